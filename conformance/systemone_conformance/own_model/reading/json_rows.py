"""JSON Lines is streamed, and a JSON document is read whole."""

import json
import re
from collections.abc import Collection, Iterator
from itertools import chain, islice
from typing import TextIO

from systemone_reference.values import Json

from ...core.errors import CannotRun
from ...core.text import MAX_ROW, TOO_LONG, name_of, place, require_decoded
from .row import DECODER, Row

MAX_DOCUMENT = 512 * 2**20
BLANK = " \t\r\n\ufeff"
BETWEEN_ROWS = re.compile(f"[{BLANK},]*")
WRAPPERS = ("data", "rows", "records", "items", "examples", "cases", "requests", "tasks")
PARTS = ("train", "calibration", "dev", "val", "valid", "validation", "test")


def json_rows(file: TextIO, source: str, row_keys: Collection[str] = ()) -> Iterator[Row]:
    """An object that has one of `row_keys` is a row, whatever lists it holds."""
    rows = _rows(file, source)
    first = list(islice(rows, 2))
    if len(first) == 1 and first[0].fields.keys().isdisjoint(row_keys):
        first = _wrapped(first[0], source) or first
    return chain(first, rows)


def _rows(file: TextIO, source: str) -> Iterator[Row]:
    """Streams the lines that are whole rows. From the first that is not, the file is one document."""
    file.seek(0)
    for number, line in enumerate(iter(lambda: file.readline(MAX_ROW + 1), ""), start=1):
        if len(line) > MAX_ROW and number > 1:
            raise CannotRun(f"{place(source, number)} {TOO_LONG}")
        try:
            yield from list(_objects(line, source, number))
        except CannotRun:
            text = line + file.read(MAX_DOCUMENT)
            if len(text) > MAX_DOCUMENT:
                limit = f"{MAX_DOCUMENT >> 20} MiB, the limit for a JSON document"
                raise CannotRun(f"{place(source, number)} is no whole row, and the rest is past {limit}") from None
            yield from _objects(text.replace("\r\n", "\n").replace("\r", "\n"), source, number)


def _objects(text: str, source: str, first_line: int) -> Iterator[Row]:
    """Yields the rows that follow one another, bare or in an array, each with its own text."""
    require_decoded(text, source, first_line)
    line, counted = first_line, 0
    at, end = 0, len(text)
    try:
        if text.lstrip(BLANK).startswith("["):
            json.loads(text.lstrip("\ufeff"), object_pairs_hook=lambda _: None)  # only to know that it is valid
            at, end = text.index("[") + 1, text.rindex("]")
        while (gap := BETWEEN_ROWS.match(text, at)) and (start := gap.end()) < end:
            line += text.count("\n", counted, start)
            counted = start
            if text[start] not in "{[":
                raise CannotRun(f"{place(source, line)}: found {text[start]!r} where a row should start")
            value, at = DECODER.raw_decode(text, start)
            yield Row(line, place(source, line), _fields(value), text[start:at])
    except json.JSONDecodeError as error:
        end = len(text.rstrip())
        broken = first_line + text.count("\n", 0, min(error.pos, end))
        row = f", in the row from line {line}" if line != broken else ""
        cut = ": is it cut short?" if error.pos >= end else ""
        raise CannotRun(f"{place(source, broken)}: not valid JSON ({error.msg}){row}{cut}") from None
    except (RecursionError, ValueError):
        raise CannotRun(f"{place(source, line)}: the JSON is nested too deeply, or has a huge number") from None


def _fields(row: Json) -> dict[str, Json]:
    """The items of an array are numbered from 1, as the columns of a CSV are."""
    if isinstance(row, dict):
        return row
    return {str(number): item for number, item in enumerate(row, start=1)}


def _wrapped(outer: Row, source: str) -> list[Row]:
    """Returns the rows of {"data": [...]} or {"train": [...], "test": [...]}."""
    found: list[Row] = []
    for name, rows in outer.fields.items():
        if name in WRAPPERS + PARTS and isinstance(rows, list) and all(isinstance(row, dict | list) for row in rows):
            part = name if name in PARTS else None
            for index, row in enumerate(rows):
                where = f"{name_of(source)}, {name}[{index}]"
                found.append(Row(len(found) + 1, where, _fields(row), part=part))
    return found
