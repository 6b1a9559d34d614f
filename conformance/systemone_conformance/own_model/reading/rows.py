"""A file's format is told by its content, so a pipe is read as a file is."""

import csv
import json
import math
import re
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, islice, zip_longest
from pathlib import PurePath
from typing import Any, BinaryIO, TextIO

from systemone_reference.values import Json

from ...core.terminal import CannotRun, installing, note
from ...core.text import MAX_ROW, PAST_MAX_ROW, as_text, lines_in, name_of, open_bytes, place, require_decoded
from .row import DECODER, REPEATED, Row, quoted, tidied

DELIMITERS = ",;\t|"
TITLE_LINES = 30  # the header is sought among this many
MAX_DOCUMENT = 512 * 2**20
BLANK = " \t\r\n\ufeff"
BETWEEN_ROWS = re.compile(f"[{BLANK},]*")
WRAPPERS = ("data", "rows", "records", "items", "examples", "cases", "requests", "tasks")
PARTS = ("train", "calibration", "dev", "val", "valid", "validation", "test")


def read_rows(source: str, encoding: str | None, columns: Collection[str], numbered: bool) -> Iterator[Row]:
    """`columns` are names that tell a header from a title. If `numbered`, a CSV has no header."""
    suffix = PurePath(source.lower().removesuffix(".gz")).suffix
    with open_bytes(source) as file:
        if file.read(4) == b"PAR1":
            yield from _parquet_rows(file, source)
            return
        with as_text(file, source, encoding) as text:
            looks_like_json = text.read(4096).lstrip(BLANK).startswith(("{", "["))
            if suffix in (".json", ".jsonl") or (looks_like_json and suffix not in (".csv", ".tsv")):
                yield from json_rows(text, source, columns)
            else:
                yield from _csv_rows(text, source, columns, numbered)


def _parquet_rows(file: BinaryIO, source: str) -> Iterator[Row]:
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError:
        cure = installing("parquet")
        raise CannotRun(f"{name_of(source)} is Parquet, which needs the extra `parquet`: {cure}") from None
    try:
        table = pyarrow.parquet.ParquetFile(file)
        class_names, number = _class_names(table.schema_arrow.metadata), 0
        for batch in table.iter_batches(batch_size=256):
            for cells in batch.to_pylist(maps_as_pydicts="strict"):
                number += 1
                fields = {column.name: _as_json(cells[column.name], column.type) for column in batch.schema}
                yield Row(number, f"{name_of(source)}, row {number}", fields, in_table=True, class_names=class_names)
    except (pyarrow.ArrowException, OSError, KeyError, UnicodeError) as error:
        raise CannotRun(f"{name_of(source)} is not valid Parquet ({error}): is the file whole?") from None


def _as_json(value: Any, kind: Any) -> Json:
    if isinstance(value, bytes):
        return object()  # msgspec would send bytes as base64 text
    if isinstance(value, float) and math.isnan(value):  # how pandas marks a blank
        return None
    if isinstance(value, list):
        return [_as_json(each, kind.value_type) for each in value]
    if isinstance(value, dict) and hasattr(kind, "item_type"):  # a map
        return {str(key): _as_json(each, kind.item_type) for key, each in value.items()}
    if isinstance(value, dict):
        # A struct has the keys of all rows, with null where this row had none.
        # Only a key that is null in every row was written as null.
        kept = [member for member in kind if value[member.name] is not None or str(member.type) == "null"]
        return {member.name: _as_json(value[member.name], member.type) for member in kept}
    return value


def _class_names(metadata: Json) -> dict[str, list[str]]:
    """Hugging Face's `datasets` stores the names of class ids."""
    with suppress(AttributeError, LookupError, TypeError, ValueError):
        features = json.loads(metadata[b"huggingface"])["info"]["features"]
        return {tidied(column): list(map(str, each["names"])) for column, each in features.items() if "names" in each}
    return {}


@dataclass(frozen=True)
class Header:
    titles: list[str]
    lines: int  # that come before the first row
    delimiter: str
    spaced: bool  # a space follows each delimiter
    starts_table: bool  # a row below one as wide is data, whatever words it has


def _csv_rows(file: TextIO, source: str, expected: Collection[str], numbered: bool) -> Iterator[Row]:
    csv.field_size_limit(MAX_ROW)
    header = _find_header(file, source, set() if numbered else set(map(tidied, expected)))
    if header is None:
        return
    if numbered:
        numbers = [str(index + 1) for index in range(len(header.titles))]
        header = replace(header, titles=numbers, lines=0)
    titles = header.titles
    width = _width(titles)
    repeated = {title: REPEATED for title, count in Counter(titles).items() if title and count > 1}
    quoting = not _has_bare_quotes(file, source, header)
    for line, cells in _records(file, source, header, quoting):
        ends_a_fence = cells == ["```"] and width > 1  # as around a table that is pasted from a chat
        if not _width(cells) or [cell.strip() for cell in cells] == titles or ends_a_fence:
            continue
        if _width(cells) > width:
            problem = f"the row has {_width(cells)} cells and the header {width}"
            cure = f"quote any text that has {header.delimiter!r} or a line break"
            raise CannotRun(f"{place(source, line)}: {problem}: {cure}")
        # Many programs leave out the empty cells at the end of a row.
        fields = {title: cell for title, cell in zip_longest(titles, cells, fillvalue="") if title}
        yield Row(line, place(source, line), fields | repeated, in_table=True)


def _width(cells: list[str]) -> int:
    """Empty cells at the end do not count, since spreadsheets add them."""
    return next((n for n in range(len(cells), 0, -1) if cells[n - 1].strip()), 0)


def _find_header(file: TextIO, source: str, expected: set[str]) -> Header | None:
    """Finds the first row of the usual width, among those with an expected name if there are any."""
    head = list(islice(lines_in(file, source), TITLE_LINES))
    found = [each for delimiter in DELIMITERS for each in _first_rows(head, delimiter)]
    widths = Counter((each.delimiter, _width(each.titles)) for each in found if _width(each.titles) > 1)

    def merit(header: Header) -> tuple[bool, int]:
        is_named = header.starts_table and not expected.isdisjoint(map(tidied, header.titles))
        return is_named, widths[header.delimiter, _width(header.titles)]

    return max(found, key=merit, default=None)


def _first_rows(head: list[str], delimiter: str) -> Iterator[Header]:
    reader = csv.reader(head, delimiter=delimiter, skipinitialspace=True)
    above = 0
    for cells in reader:
        line = head[reader.line_num - 1]
        spaced = line.count(delimiter + " ") == line.count(delimiter) > 0
        if width := _width(cells):
            titles = [cell.strip() for cell in cells]
            yield Header(titles, reader.line_num, delimiter, spaced, above < max(width, 2))
        above = width


def _has_bare_quotes(file: TextIO, source: str, header: Header) -> bool:
    """Says whether " is a character like any other, as in most published TSV files.

    It is if every line is a whole row as it stands, and reading quotes would fail or run lines together.
    """
    if header.delimiter not in "\t|":
        return False
    for _, cells in _records(file, source, header, quoting=False):
        if _width(cells) and len(cells) != len(header.titles):
            return False
    rows = _records(file, source, header, quoting=True)
    try:
        return any(re.search("[\r\n]", "".join(cells)) for _, cells in rows)
    except CannotRun:
        return True


def _records(file: TextIO, source: str, header: Header, quoting: bool) -> Iterator[tuple[int, list[str]]]:
    """Yields the cells of each row below the header, with the line that it starts on."""
    start = header.lines + 1
    reader = csv.reader(
        islice(lines_in(file, source), header.lines, None),
        delimiter=header.delimiter,
        quoting=csv.QUOTE_MINIMAL if quoting else csv.QUOTE_NONE,
        skipinitialspace=header.spaced,
        strict=True,
    )
    try:
        for cells in reader:
            yield start, cells
            start = header.lines + reader.line_num + 1
    except csv.Error as error:
        raise CannotRun(f"{place(source, start)}: {error}: check this row's quotes") from None


def json_rows(file: TextIO, source: str, row_keys: Collection[str] = ()) -> Iterator[Row]:
    """An object that has one of `row_keys` is a row, whatever lists it holds."""
    rows = _all_objects(file, source)
    first = list(islice(rows, 2))
    if len(first) == 1 and first[0].fields.keys().isdisjoint(row_keys):
        first = _wrapped(first[0], source) or first
    return chain(first, rows)


def _all_objects(file: TextIO, source: str) -> Iterator[Row]:
    """Streams the lines that are whole rows. From the first that is not, the file is one document."""
    file.seek(0)
    for number, line in enumerate(iter(lambda: file.readline(MAX_ROW + 1), ""), start=1):
        if len(line) > MAX_ROW and number > 1:
            raise CannotRun(f"{place(source, number)} {PAST_MAX_ROW}")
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
        row = f", in what starts on line {line}" if line != broken else ""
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
    """Returns the rows of {"data": [...]} or {"train": [...], "test": [...]}. "hard_test" is more of "test"."""
    found: list[Row] = []
    others = []
    for name, rows in outer.fields.items():
        if not (isinstance(rows, list) and rows and all(isinstance(row, dict | list) for row in rows)):
            continue
        part = next((each for each in PARTS if each in re.split("[_.-]", name)), None)
        if not part and name not in WRAPPERS:
            others.append(name)
            continue
        for index, row in enumerate(rows):
            found.append(Row(len(found) + 1, f"{name_of(source)}, {name}[{index}]", _fields(row), part=part))
    if found and others:
        note(f"{name_of(source)}: the rows under {quoted(others)} are left out")
    return found
