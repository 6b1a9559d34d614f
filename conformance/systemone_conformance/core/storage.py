"""The user's cache folder, and writing files whole or not at all."""

import errno
import json
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout
from systemone_reference.runtime.engine import cache_root

from .terminal import CannotRun, note


def cache_folder(*parts: str) -> Path:
    folder = cache_root().joinpath(*parts).absolute()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise CannotRun(f"cannot make {folder} ({error.strerror}): set SYSTEMONE_CACHE elsewhere") from None
    return folder


def private_folder(name: str) -> Path:
    """This is a folder of the cache for what comes from the user's own requests."""
    folder = cache_folder(name)
    folder.chmod(0o700)
    return folder


def exclusive(folder: Path) -> AbstractContextManager[object]:
    """Keep other runs out of `folder`. The system drops the lock if this process dies."""
    lock = FileLock(folder.with_name(folder.name + ".lock"))
    try:
        return lock.acquire(timeout=2)
    except Timeout:
        note(f"Waiting for another run that is working in {folder}")
        return lock.acquire()


@contextmanager
def renaming_to(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the name `path`, whatever has it now, only if the block ends well."""
    scratch = _scratch_beside(path)
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path whose content reaches the output `path` only if the block ends well.

    A file is replaced in one step and keeps its mode. A link stays a link, and a pipe or a device is written to.
    """
    try:
        if file := _file_to_replace(path):
            with renaming_to(file) as scratch:
                if file.exists():
                    scratch.touch(0o600)  # the file may be private
                yield scratch
                with suppress(FileNotFoundError, PermissionError):  # it is new, or this file system has no modes
                    shutil.copymode(file, scratch)
                    os.chown(scratch, file.stat().st_uid, file.stat().st_gid)
            return
        with tempfile.NamedTemporaryFile(prefix="systemone-") as content:
            yield Path(content.name)
            stream = _own_stream(path)  # opened again, it would lose what has been printed to it
            with os.fdopen(os.dup(stream), "wb") if stream else path.open("wb") as output:
                shutil.copyfileobj(content, output)
    except OSError as error:
        raise CannotRun(f"cannot write {path} ({error.strerror or error})") from None


def write_text(path: Path, text: str, is_private: bool = False) -> None:
    """A file that is there already keeps its mode, but for what would let others read private text."""
    if is_private and (file := _file_to_replace(path)) and file.exists():
        file.chmod(file.stat().st_mode & 0o700)
    with replacing(path) as scratch:
        scratch.touch(0o600 if is_private else 0o666)
        scratch.write_text(text, encoding="utf-8", newline="\n")


def write_json(path: Path, value: object) -> None:
    write_text(path, json.dumps(value, indent=1) + "\n")


def _scratch_beside(path: Path) -> Path:
    return path.with_name(f".{path.name[:40]}.{os.getpid()}.part")  # a long name has no room to grow


def _file_to_replace(path: Path) -> Path | None:
    """Where its links lead. None for what a rename would destroy or miss, such as /dev/stdout."""
    try:
        path.stat()
    except FileNotFoundError:
        return path.resolve()
    return path.resolve() if path.resolve().is_file() and not _own_stream(path) else None


def _own_stream(path: Path) -> int | None:
    """The descriptor of our standard output or error, if `path` is the same file."""
    for descriptor in (1, 2):
        with suppress(OSError):  # it is closed
            if os.path.samestat(path.stat(), os.fstat(descriptor)):
                return descriptor
    return None


def _try_writing(path: Path) -> None:
    """Raises OSError where `replacing` would. A pipe is not opened, since its reader would take that for the end."""
    if file := _file_to_replace(path):
        _scratch_beside(file).touch()
        _scratch_beside(file).unlink()
    elif path.is_dir():
        raise OSError(errno.EISDIR, "it is a folder")
    elif not _own_stream(path) and (path.is_socket() or not os.access(path, os.W_OK)):
        raise OSError(errno.EACCES, "it cannot be opened")


def require_writable(outputs: Sequence[Path | None], inputs: Sequence[Path | str | None]) -> None:
    """Before the long part of a command: each output has a place to go, and is none of the inputs."""
    taken = [Path(name) for name in inputs if name]
    for path in filter(None, outputs):
        try:
            _try_writing(path)
        except OSError as error:
            cure = "give the path of a file, in a folder that exists and that you may write in"
            raise CannotRun(f"cannot write {path} ({error.strerror}): {cure}") from None
        for other in taken:
            if path.resolve() == other.resolve() or (path.exists() and other.exists() and path.samefile(other)):
                raise CannotRun(
                    f"writing {path} would overwrite {other}, which this command also uses: choose another name"
                )
        taken.append(path)
