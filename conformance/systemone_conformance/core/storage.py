"""The user's cache folder, and writing files whole or not at all."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout
from systemone_reference.engine import cache_root

from .errors import CannotRun
from .terminal import note


def cache_folder(*parts: str) -> Path:
    folder = cache_root().joinpath(*parts).absolute()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise CannotRun(f"cannot make {folder} ({error.strerror}): set SYSTEMONE_CACHE elsewhere") from None
    return folder


@contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """Keep other runs out of `folder`. The system drops the lock if this process dies."""
    lock = FileLock(folder.with_name(folder.name + ".lock"))
    try:
        lock.acquire(timeout=2)
    except Timeout:
        note(f"Waiting for another run that is working in {folder}")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that becomes `path` only if the block ends well."""
    scratch = path.with_name(f".{path.name}.{os.getpid()}.part")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    if path.exists() and not path.is_file():  # such as /dev/stdout, which a rename would destroy
        path.write_text(text, encoding="utf-8")
        return
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="\n")


def require_writable(outputs: Sequence[Path | None], inputs: Sequence[Path | str | None]) -> None:
    """Before the long part of a command: each output has a place to go, and is none of the inputs."""
    taken = [Path(name) for name in inputs if name]
    for path in filter(None, outputs):
        if path.is_dir() or not (os.access(path, os.W_OK) or os.access(path.parent, os.W_OK)):
            raise CannotRun(f"cannot write {path}: give the path of a file, in a folder that exists")
        for other in taken:
            if path.resolve() == other.resolve() or (path.exists() and other.exists() and path.samefile(other)):
                raise CannotRun(
                    f"writing {path} would overwrite {other}, which this command also uses: choose another name"
                )
        taken.append(path)
