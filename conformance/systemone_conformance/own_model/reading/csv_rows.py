"""Rows from a CSV or TSV, as spreadsheets and scripts save them."""

import csv
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from itertools import islice, zip_longest
from typing import TextIO

from ...core.terminal import CannotRun
from ...core.text import MAX_ROW, TOO_LONG, lines_in, place
from .row import Gap, Row, plain

DELIMITERS = ",;\t|"
TITLE_ROWS = 20  # the header is sought among this many
HEAD = 2**18  # and in this many characters


@dataclass(frozen=True)
class Header:
    titles: list[str]
    lines: int  # that come before the first row
    delimiter: str
    spaced: bool  # a space follows each delimiter


def csv_rows(file: TextIO, source: str, expected: Collection[str], numbered: bool) -> Iterator[Row]:
    """`expected` are names that tell the header from a title. If `numbered`, it has none: columns are "1", "2", ..."""
    csv.field_size_limit(MAX_ROW)
    header = _find_header(file, source, {plain(name) for name in expected}, numbered)
    if header is None:
        return
    titles = [title.strip() for title in header.titles]
    width = max(index for index, title in enumerate(titles) if title) + 1  # spreadsheets add empty columns
    repeated = {title: Gap.REPEATED for title, count in Counter(titles).items() if title and count > 1}
    quoting = not _has_bare_quotes(file, source, header)
    for line, cells in _records(file, source, header, quoting):
        if not any(map(str.strip, cells)) or [cell.strip() for cell in cells] == titles:
            continue
        if any(map(str.strip, cells[width:])):
            problem = f"the row has {len(cells)} cells and the header {width}"
            cure = f"quote any text that has {header.delimiter!r} or a line break"
            raise CannotRun(f"{place(source, line)}: {problem}: {cure}")
        # Many programs leave out the empty cells at the end of a row.
        fields = {title: cell for title, cell in zip_longest(titles, cells, fillvalue="") if title}
        yield Row(line, fields | repeated, in_table=True)


def _find_header(file: TextIO, source: str, expected: set[str], numbered: bool) -> Header | None:
    """The row, and the delimiter, that give the most expected names; among equals, the first of the usual width."""
    head, size = [], 0
    for line in lines_in(file, source):
        head.append(line)
        if (size := size + len(line)) > HEAD:
            break
    found = [header for delimiter in DELIMITERS for header in _first_rows(head, delimiter)]
    # A row of data may have more cells than the header, so a width counts by how many rows share it.
    shared = Counter((each.delimiter, len(each.titles)) for each in found if len(each.titles) > 1)

    def merit(header: Header) -> tuple[int, int]:
        names = 0 if numbered else len(expected.intersection(map(plain, header.titles)))
        return names, shared[header.delimiter, len(header.titles)]

    best = max(found, key=merit, default=None)
    if best and numbered:
        return replace(best, titles=[str(index + 1) for index in range(len(best.titles))], lines=0)
    return best


def _first_rows(head: list[str], delimiter: str) -> Iterator[Header]:
    tight, loose = (csv.reader(head, delimiter=delimiter, skipinitialspace=skip) for skip in (False, True))
    for cells, titles in islice(zip(tight, loose, strict=False), TITLE_ROWS):
        if any(map(str.strip, titles)):
            spaced = len(cells) > 1 and cells[1].startswith(" ") and cells[-1] != titles[-1]
            yield Header(titles, loose.line_num, delimiter, spaced)


def _has_bare_quotes(file: TextIO, source: str, header: Header) -> bool:
    """Whether " is a character like any other, as in most published TSV files.

    It is if every line is a whole row as it stands, and reading quotes would fail or run lines together.
    """
    if header.delimiter not in "\t|":
        return False
    count = 0
    for _, cells in _records(file, source, header, quoting=False):
        if any(map(str.strip, cells)) and len(cells) != len(header.titles):
            return False
        count += 1
    try:
        return sum(1 for _ in _records(file, source, header, quoting=True)) != count
    except CannotRun:
        return True


def _records(file: TextIO, source: str, header: Header, quoting: bool) -> Iterator[tuple[int, list[str]]]:
    """The cells of each row below the header, with the line that it starts on."""
    start, size = header.lines + 1, 0

    def bounded() -> Iterator[str]:
        nonlocal size
        for line in islice(lines_in(file, source), header.lines, None):
            if (size := size + len(line)) > MAX_ROW:
                raise CannotRun(f"{place(source, start)}: the row {TOO_LONG}: check its quotes")
            yield line

    reader = csv.reader(
        bounded(),
        delimiter=header.delimiter,
        quoting=csv.QUOTE_MINIMAL if quoting else csv.QUOTE_NONE,
        skipinitialspace=header.spaced,
        strict=True,
    )
    try:
        for cells in reader:
            yield start, cells
            start, size = header.lines + reader.line_num + 1, 0
    except csv.Error as error:
        raise CannotRun(f"{place(source, start)}: {error}: check this row's quotes") from None
