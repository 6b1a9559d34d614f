"""Request files: one JSON object, an array of them, or JSON Lines. Read as a stream."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TextIO

from systemone_reference.values import Json

from ...core.errors import CannotRun
from ...core.options import Fields
from ...core.text import MAX_ROW, TOO_LONG, open_text, place, require_decoded

CHUNK = 2**16
BLANK = re.compile(r"[\s\ufeff]*")


@dataclass(frozen=True)
class Written:
    line: int
    text: str  # exactly as it was written, since 1.50 and 1.5 could be rendered differently
    value: Json


def read_requests(source: str, fields: Fields | None = None) -> Iterator[Written]:
    count = 0
    with open_text(source) as file:
        stream = _Stream(file, source)
        in_array = stream.take("[")
        while stream.next_character() and not (in_array and stream.take("]")):
            if stream.next_character() != "{":
                found = stream.next_character()
                raise CannotRun(f"{stream.where}: found {found!r} where a request, a JSON object, should start")
            yield stream.value()
            count += 1
            if in_array and not stream.take(",") and stream.next_character() != "]":
                raise CannotRun(f"{stream.where}: the array needs a comma or its closing ] here")
            if in_array and not stream.next_character():
                raise CannotRun(f"{stream.where}: the array is not closed: is the file cut short?")
        if stream.next_character():
            raise CannotRun(f"{stream.where}: there is more after the array: remove it, or move it inside")
    if not count:
        raise CannotRun(f"{place(source, 1)}: there is no request")


class _Stream:
    def __init__(self, file: TextIO, source: str) -> None:
        self._file, self._source = file, source
        self._text, self._at, self._line = "", 0, 1

    @property
    def where(self) -> str:
        return place(self._source, self._line)

    def next_character(self) -> str:
        """The next one that is not blank, or nothing at the end."""
        while True:
            blank = BLANK.match(self._text, self._at)
            assert blank
            self._advance(blank.end())
            if self._at < len(self._text) or not self._read_more():
                return self._text[self._at : self._at + 1]

    def take(self, character: str) -> bool:
        found = self.next_character() == character
        self._at += found
        return found

    def value(self) -> Written:
        while True:
            try:
                value, end = json.JSONDecoder().raw_decode(self._text, self._at)
                break
            except json.JSONDecodeError as error:
                unfinished = error.msg.startswith("Unterminated") or len(self._text) - error.pos < 12
                line = self._line + self._text.count("\n", self._at, error.pos)
                if not (unfinished and self._read_more()):
                    start = f", in the request from line {self._line}" if line != self._line else ""
                    raise CannotRun(f"{place(self._source, line)}: not valid JSON ({error.msg}){start}") from None
            except (RecursionError, ValueError):
                raise CannotRun(f"{self.where}: the request is nested too deeply, or has a huge number") from None
        written = Written(self._line, self._text[self._at : end], value)
        if len(written.text) > MAX_ROW:
            raise CannotRun(f"{self.where}: the request {TOO_LONG}")
        require_decoded(written.text, self._source, self._line)
        self._advance(end)
        return written

    def _advance(self, end: int) -> None:
        self._line += self._text.count("\n", self._at, end)
        self._at = end

    def _read_more(self) -> bool:
        held = len(self._text) - self._at
        if held > MAX_ROW:
            raise CannotRun(f"{self.where}: the request {TOO_LONG}")
        more = self._file.read(max(CHUNK, held))
        self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)
