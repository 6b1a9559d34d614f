"""Rows from JSON Lines, which is streamed, and from a JSON document, which is read whole."""

import json
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from typing import TextIO

from ...core.errors import CannotRun
from ...core.text import MAX_ROW, TOO_LONG, lines_in, name_of, place, require_decoded
from .row import DECODER, Row

MAX_DOCUMENT = 512 * 2**20
BLANK = " \t\r\n\ufeff"
BETWEEN_ROWS = re.compile(f"[{BLANK},]*")
WRAPPERS = ("data", "rows", "records", "items", "examples", "cases", "requests", "tasks")
PARTS = ("train", "calibration", "dev", "val", "valid", "validation", "test")


def json_rows(file: TextIO, source: str, row_keys: Collection[str] = ()) -> Iterator[Row]:
    """An object that has one of `row_keys` is a row, whatever lists it holds."""
    rows = _by_line(file, source) if _has_a_row_to_a_line(file) else _whole(file, source)
    first = list(islice(rows, 2))
    inner = _wrapped(first[0]) if len(first) == 1 and first[0].fields.keys().isdisjoint(row_keys) else []
    for row in inner or chain(first, rows):
        if len(row.text or "") > MAX_ROW:
            raise CannotRun(f"{place(source, row.line)} {TOO_LONG}")
        yield row


def _has_a_row_to_a_line(file: TextIO) -> bool:
    file.seek(0)
    first = next((line for line in iter(lambda: file.readline(MAX_ROW), "") if line.strip(BLANK)), "")
    try:
        return isinstance(json.loads(first.strip(BLANK)), dict)
    except (ValueError, RecursionError):
        return False


def _by_line(file: TextIO, source: str) -> Iterator[Row]:
    held: list[str] = []  # the lines of a row that goes over several
    for number, line in enumerate(lines_in(file, source), start=1):
        if held:
            held.append(line)
            continue
        try:
            yield from list(_objects(line, 0, len(line), source, number))
        except CannotRun:
            if not line.rstrip().endswith(("{", "[", ",")):
                raise
            held, first = [line], number
    if held:
        text = _with_plain_line_ends("".join(held))
        yield from _objects(text, 0, len(text), source, first)


def _whole(file: TextIO, source: str) -> Iterator[Row]:
    file.seek(0)
    if len(text := file.read(MAX_DOCUMENT + 1)) > MAX_DOCUMENT:
        limit = f"{MAX_DOCUMENT >> 20} MiB, the limit for a JSON document"
        raise CannotRun(f"{name_of(source)} is longer than {limit}: save it as JSON Lines")
    text = _with_plain_line_ends(text)
    require_decoded(text, source, 1)
    if not text.lstrip().startswith("["):
        return _objects(text, 0, len(text), source, 1)
    with _naming_the_line(source, 1):
        json.loads(text, object_pairs_hook=lambda _: None)  # only to know that it is valid
    return _objects(text, text.index("[") + 1, text.rindex("]"), source, 1)


def _with_plain_line_ends(text: str) -> str:
    """Valid JSON has them only between its values."""
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _objects(text: str, at: int, end: int, source: str, first_line: int) -> Iterator[Row]:
    """The objects that follow one another in text[at:end], each with its own text."""
    line, counted = first_line, 0
    while (gap := BETWEEN_ROWS.match(text, at)) and (start := gap.end()) < end:
        line, counted = line + text.count("\n", counted, start), start
        if text[start] != "{":
            raise CannotRun(f"{place(source, line)}: found {text[start]!r} where a row, a JSON object, should start")
        with _naming_the_line(source, first_line, line):
            fields, at = DECODER.raw_decode(text, start)
        yield Row(line, fields, text[start:at])


@contextmanager
def _naming_the_line(source: str, first_line: int, row_line: int | None = None) -> Iterator[None]:
    try:
        yield
    except json.JSONDecodeError as error:
        end = len(error.doc.rstrip())
        line = first_line + error.doc.count("\n", 0, min(error.pos, end))
        start = f", in the row from line {row_line}" if row_line not in (None, line) else ""
        cut = ": is it cut short?" if error.pos >= end else ""
        raise CannotRun(f"{place(source, line)}: not valid JSON ({error.msg}){start}{cut}") from None
    except (RecursionError, ValueError):
        where = place(source, row_line or first_line)
        raise CannotRun(f"{where}: the JSON is nested too deeply, or has a huge number") from None


def _wrapped(outer: Row) -> list[Row]:
    """The rows of {"data": [...]} or {"train": [...], "test": [...]}. They are numbered in place of lines."""
    lists = {
        name: rows
        for name, rows in outer.fields.items()
        if name in WRAPPERS + PARTS and isinstance(rows, list) and all(isinstance(row, dict) for row in rows)
    }
    items = [(name, index, fields) for name, rows in lists.items() for index, fields in enumerate(rows)]
    return [
        Row(number, fields, part=name if name in PARTS else None, item=f"{name}[{index}]")
        for number, (name, index, fields) in enumerate(items, start=1)
    ]
