"""A user's file as bytes, and as text. "-" is standard input."""

import gzip
import io
import re
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO, TextIO, cast

from .terminal import CannotRun, note

MAX_ROW = 16 * 2**20  # characters in one line, row or request
TOO_LONG = f"is longer than {MAX_ROW >> 20} MiB, the limit for one row"
SAMPLE = 16 * 2**20  # bytes that the encoding is told from
UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be")
CODE_PAGES = ("cp1252", "cp1251", "cp932", "cp949", "gb18030")  # what Excel on Windows saves as "CSV"


def name_of(source: str) -> str:
    return "standard input" if source == "-" else source


def place(source: str, line: int) -> str:
    return f"{name_of(source)}, {'row' if source.lower().endswith('.parquet') else 'line'} {line}"


@contextmanager
def open_bytes(source: str) -> Iterator[BinaryIO]:
    """A file that can be read more than once, also if it comes through a pipe or its name ends in .gz."""
    with ExitStack() as stack:
        try:
            file = sys.stdin.buffer if source == "-" else stack.enter_context(Path(source).open("rb"))
        except OSError as error:
            raise CannotRun(f"cannot read {source} ({error.strerror}): check the path") from None
        if not file.seekable() or file.tell():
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
def as_text(file: BinaryIO, source: str) -> Iterator[TextIO]:
    """With its line ends as they are, since one inside a quoted cell is part of the user's text."""
    import chardet

    file.seek(0)
    found = chardet.detect(
        file.read(SAMPLE), max_bytes=SAMPLE, include_encodings=UNICODE + CODE_PAGES, compat_names=False
    )
    if found["encoding"] is None and found["mime_type"] != "application/octet-stream":
        raise CannotRun(
            f"{name_of(source)} is not text but {found['mime_type']}: unpack it, or save it as CSV or JSON Lines"
        )
    # ASCII so far, or with control characters in it, is read as the UTF-8 that it is a part of.
    encoding = "utf-8" if found["encoding"] in (None, "ascii") else found["encoding"]
    if encoding not in UNICODE:
        note(f"{name_of(source)} is not valid UTF-8, so it is read as {encoding}. If that is wrong, save it as UTF-8.")
    file.seek(0)
    text = io.TextIOWrapper(file, encoding, errors="surrogateescape", newline="")
    try:
        yield text
    except UnicodeError:
        raise CannotRun(f"{name_of(source)} is not valid {encoding}: save it as UTF-8") from None
    finally:
        if not file.closed:
            text.detach()  # the file is for its opener to close


def require_decoded(text: str, source: str, line: int) -> None:
    if not text.isascii() and (bad := re.search("[\udc80-\udcff]", text)):
        where = place(source, line + text.count("\n", 0, bad.start()))
        raise CannotRun(f"{where}: the byte 0x{ord(bad[0]) - 0xDC00:02x} is not UTF-8: save the file as UTF-8")


def lines_in(file: TextIO, source: str) -> Iterator[str]:
    """From the start of the file."""
    file.seek(0)
    for number, line in enumerate(iter(lambda: file.readline(MAX_ROW + 1), ""), start=1):
        if len(line) > MAX_ROW:
            raise CannotRun(f"{place(source, number)} {TOO_LONG}")
        require_decoded(line, source, number)
        yield line.removeprefix("\ufeff")  # files joined with cat keep their marks


def numbered_lines(source: str) -> Iterator[tuple[int, str]]:
    with open_bytes(source) as file, as_text(file, source) as text:
        for number, line in enumerate(lines_in(text, source), start=1):
            yield number, line.rstrip("\r\n") + "\n"
