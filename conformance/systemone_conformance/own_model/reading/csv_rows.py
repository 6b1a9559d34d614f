"""A CSV or TSV is read as spreadsheets and scripts save it."""

import csv
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from itertools import islice, zip_longest
from typing import TextIO

from ...core.errors import CannotRun
from ...core.text import MAX_ROW, lines_in, place
from .row import REPEATED, Row, plain

DELIMITERS = ",;\t|"
TITLE_LINES = 30  # the header is sought among this many


@dataclass(frozen=True)
class Header:
    titles: list[str]
    lines: int  # that come before the first row
    delimiter: str
    spaced: bool  # a space follows each delimiter
    starts_table: bool  # a row below one as wide is data, whatever words it has


def csv_rows(file: TextIO, source: str, expected: Collection[str], numbered: bool) -> Iterator[Row]:
    """`expected` are names that tell the header from a title. If `numbered`, it has none: columns are "1", "2", ..."""
    csv.field_size_limit(MAX_ROW)
    header = _find_header(file, source, set() if numbered else set(map(plain, expected)))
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
        if not _width(cells) or [cell.strip() for cell in cells] == titles:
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
        is_named = header.starts_table and not expected.isdisjoint(map(plain, header.titles))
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
    count = 0
    for _, cells in _records(file, source, header, quoting=False):
        if _width(cells) and len(cells) != len(header.titles):
            return False
        count += 1
    try:
        return sum(1 for _ in _records(file, source, header, quoting=True)) != count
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
