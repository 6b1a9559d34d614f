"""The requests in a user's file, for every command that takes them."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, islice

from systemone_reference.values import Json

from ...core.errors import CannotRun
from ...core.options import Fields
from ...core.terminal import note
from ...core.text import MAX_ROW, TOO_LONG, name_of
from .layout import STATES, Layout, find_layout, read_questions
from .row import Row, as_json
from .rows import read_rows

SAMPLE = 100  # rows that a file's layout is told from


@dataclass(frozen=True)
class Written:
    line: int
    text: str  # keys are in the user's order, and numbers in the user's spelling
    value: Json
    where: str  # the file and the place in it, for a message


@dataclass(frozen=True)
class Opened:
    layout: Layout
    sample: list[Row]
    rows: Iterator[Row]  # all of them, the sample too


def read_requests(source: str, fields: Fields | None = None) -> Iterator[Written]:
    fields = fields or Fields()
    opened = open_rows(source, fields, shared_questions(source, fields))
    tell(source, opened.layout.taken)
    for row in opened.rows:
        with blaming(where := row.where(source)):
            request, text = opened.layout.request_in(row)
            written = Written(row.line, text or text_of(request), request, where)
        yield written


def shared_questions(source: str, fields: Fields) -> dict[str, Json] | None:
    if source == fields.questions == "-":
        raise CannotRun("the rows and --questions cannot both come from standard input: save one as a file")
    return read_questions(fields.questions) if fields.questions else None


def open_rows(source: str, fields: Fields, questions: dict[str, Json] | None, columns: Collection[str] = ()) -> Opened:
    """`columns` are further names that a CSV's header may have."""
    flagged = [path for flag in (fields.request, fields.state) if flag for path in (flag, *flag.split(","))]
    usual = ["state", "request", "questions", *STATES, *(questions or ()), *columns]
    numbered = bool(fields.state) and (fields.state or "").replace(",", "").isdecimal()
    rows = read_rows(source, [*usual, *flagged, *(path.split(".")[0] for path in flagged)], numbered)
    if not (sample := list(islice(rows, SAMPLE))):
        raise CannotRun(f"{name_of(source)}: there is no request: the file has no rows")
    with blaming(name_of(source)):
        return Opened(find_layout(sample, fields, questions), sample, chain(sample, rows))


def text_of(request: Json) -> str:
    """Raises ValueError."""
    try:
        text = as_json(request)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"the request cannot be written as JSON ({error})") from None
    if len(text) > MAX_ROW:
        raise ValueError(f"the request {TOO_LONG}")
    return text


@contextmanager
def blaming(where: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise CannotRun(f"{where}: {error}") from None


def tell(source: str, taken: list[str]) -> None:
    if taken:
        note(f"{name_of(source)}: {'; '.join(taken)}")
