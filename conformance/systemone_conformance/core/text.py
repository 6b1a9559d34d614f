"""A user's file is read as bytes, or as text. "-" is standard input."""

import gzip
import io
import re
import shutil
import stat
import sys
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO, TextIO, cast

from .terminal import CannotRun, note

MAX_ROW = 16 * 2**20  # characters in one line, row or request
PAST_MAX_ROW = f"is longer than {MAX_ROW >> 20} MiB, the limit for one row"
SAMPLE = 16 * 2**20  # bytes that the encoding is told from
BAD_BYTE = "[\udc80-\udcff]"  # as "surrogateescape" keeps it
ENCODING_CURE = "save the file as UTF-8, or give --encoding NAME if it holds rows"


def name_of(source: str) -> str:
    return "standard input" if source == "-" else source


def place(source: str, line: int) -> str:
    return f"{name_of(source)}, line {line}"


def is_private(source: str) -> bool:
    """Standard input and pipes are, since nothing says who may read what comes through them."""
    return source == "-" or not (Path(source).is_file() and Path(source).stat().st_mode & stat.S_IROTH)


@contextmanager
def open_bytes(source: str) -> Iterator[BinaryIO]:
    """The file can be read more than once, also if it is a pipe or a .gz."""
    with ExitStack() as stack:
        try:
            file = sys.stdin.buffer if source == "-" else stack.enter_context(Path(source).open("rb"))
        except OSError as error:
            raise CannotRun(f"cannot read {source} ({error.strerror}): check the path") from None
        if source == "-" or not file.seekable():
            pipe, file = file, stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(pipe, file)
            file.seek(0)
        if source.lower().endswith(".gz"):
            file = cast(BinaryIO, stack.enter_context(gzip.open(file)))
        try:
            yield file
        except (gzip.BadGzipFile, zlib.error, EOFError) as error:
            raise CannotRun(f"cannot unpack {source} ({error}): is the file whole?") from None


@contextmanager
def as_text(file: BinaryIO, source: str, encoding: str | None = None) -> Iterator[TextIO]:
    """Line ends stay as they are, since one inside a quoted cell is part of the user's text."""
    file.seek(0)
    encoding = encoding or _detect(file.read(SAMPLE), source)
    file.seek(0)
    try:
        text = io.TextIOWrapper(file, encoding, errors="surrogateescape", newline="")
    except LookupError:
        raise CannotRun(f"--encoding {encoding!r} is unknown: give a name such as cp1250") from None
    try:
        with text:
            yield text
    except UnicodeError:
        raise CannotRun(f"{name_of(source)} is not valid {encoding}: {ENCODING_CURE}") from None


def _detect(sample: bytes, source: str) -> str:
    import chardet

    found = chardet.detect(sample, max_bytes=SAMPLE, encoding_era=chardet.EncodingEra.MODERN_WEB, compat_names=False)
    encoding, kind = found["encoding"], found["mime_type"]
    if encoding is None and kind != "application/octet-stream":
        raise CannotRun(f"{name_of(source)} is not text but {kind}: unpack it, or save it as CSV or JSON Lines")
    if encoding is None or encoding == "ascii":  # None is for text with control characters
        return "utf-8"
    if not encoding.startswith("utf"):
        # One stray byte makes UTF-8 look like a code page, which would garble all its other accents.
        text = sample.decode(errors="surrogateescape")
        if 2 * len(re.findall(BAD_BYTE, text)) <= len(re.findall(r"[^\0-\x7f]", text)):
            require_decoded(text, source, 1)
        note(f"{name_of(source)} is read as {encoding}. If that is wrong, {ENCODING_CURE}.")
    return encoding


def require_decoded(text: str, source: str, line: int) -> None:
    if not text.isascii() and (bad := re.search(BAD_BYTE, text)):
        where = place(source, line + text.count("\n", 0, bad.start()))
        raise CannotRun(f"{where}: the byte 0x{ord(bad[0]) - 0xDC00:02x} is not valid text: {ENCODING_CURE}")


def lines_in(file: TextIO, source: str) -> Iterator[str]:
    """Reads from the start of the file."""
    file.seek(0)
    for number, line in enumerate(iter(lambda: file.readline(MAX_ROW + 1), ""), start=1):
        if len(line) > MAX_ROW:
            raise CannotRun(f"{place(source, number)} {PAST_MAX_ROW}")
        require_decoded(line, source, number)
        yield line.removeprefix("\ufeff")  # files joined with cat keep their marks


def numbered_lines(source: str) -> Iterator[tuple[int, str]]:
    with open_bytes(source) as file, as_text(file, source) as text:
        for number, line in enumerate(lines_in(text, source), start=1):
            yield number, line.rstrip("\r\n") + "\n"
