"""Text in the encodings and line ends that editors and spreadsheets save. "-" is standard input."""

import codecs
import io
import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TextIO

from .errors import CannotRun

MAX_ROW = 16 * 2**20  # characters in one line, row or request
TOO_LONG = f"is longer than {MAX_ROW >> 20} MiB, the limit for one row"
MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


def place(source: str, line: int) -> str:
    return f"{'standard input' if source == '-' else source}, line {line}"


@contextmanager
def open_text(source: str) -> Iterator[TextIO]:
    with ExitStack() as stack:
        try:
            raw = sys.stdin.buffer if source == "-" else stack.enter_context(Path(source).open("rb"))
        except OSError as error:
            raise CannotRun(f"cannot read {source} ({error.strerror}): check the path") from None
        buffered = io.BufferedReader(raw)  # type: ignore[type-var]
        start = buffered.peek(4)[:4]
        if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b", b"GGUF")):
            raise CannotRun(f"{source} is not a text file: unpack it, or save it as CSV or JSON Lines")
        unmarked = "utf-16-be" if start[:1] == b"\0" else "utf-16-le" if start[1:2] == b"\0" else "utf-8-sig"
        encoding = next((name for mark, name in MARKS.items() if start.startswith(mark)), unmarked)
        try:
            yield io.TextIOWrapper(buffered, encoding, errors="surrogateescape")
        except UnicodeError:
            raise CannotRun(f"{source} is not valid {encoding}: save it as UTF-8") from None


def require_decoded(text: str, source: str, line: int) -> None:
    """Another encoding cannot be guessed safely, and a wrong guess would change the prompt."""
    if bad := re.search("[\udc80-\udcff]", text):
        where = place(source, line + text.count("\n", 0, bad.start()))
        raise CannotRun(f"{where}: the byte 0x{ord(bad[0]) - 0xDC00:02x} is not UTF-8: save the file as UTF-8")


def numbered_lines(source: str) -> Iterator[tuple[int, str]]:
    with open_text(source) as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_ROW + 1), ""), start=1):
            if len(line) > MAX_ROW:
                raise CannotRun(f"{place(source, number)} {TOO_LONG}")
            require_decoded(line, source, number)
            yield number, line.removeprefix("\ufeff")  # files joined with cat keep their marks
