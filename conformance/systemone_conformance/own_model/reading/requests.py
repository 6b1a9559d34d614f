"""Every command that takes a user's file reads its requests here."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, islice

import msgspec
from systemone_reference.values import Json

from ...core.errors import CannotRun
from ...core.options import Fields
from ...core.terminal import note
from ...core.text import MAX_ROW, TOO_LONG, as_text, name_of, open_bytes
from .json_rows import json_rows
from .layout import STATES, as_questions, find_layout
from .row import Number, Row, quoted
from .rows import read_rows

SAMPLE = 100  # rows that a file's layout is told from


@dataclass(frozen=True)
class Written:
    line: int
    text: str  # keys are in the user's order, and numbers in the user's spelling
    value: Json
    where: str  # the file and the place in it, for a message
    row: Row


def read_requests(source: str, fields: Fields | None = None) -> Iterator[Written]:
    fields = fields or Fields()
    yield from requests_in(source, fields, shared_questions(source, fields))


def shared_questions(source: str, fields: Fields) -> dict[str, Json] | None:
    if not (path := fields.questions):
        return None
    if source == path == "-":
        raise CannotRun("the rows and --questions cannot both come from standard input: save one as a file")
    with open_bytes(path) as file, as_text(file, path) as text:
        found = [row.fields for row in islice(json_rows(text, path), 2)]
    questions = as_questions(found[0].get("questions", found[0])) if len(found) == 1 else None
    if not questions or not all(isinstance(each, dict) for each in questions.values()):
        raise CannotRun(f'{name_of(path)} must be one object of questions by id, as a request\'s "questions" is')
    return questions


def requests_in(
    source: str, fields: Fields, questions: dict[str, Json] | None, columns: Collection[str] = ()
) -> Iterator[Written]:
    """`columns` are further names that a CSV's header may have."""
    names = ["request", "questions", *STATES, *(questions or ()), *columns]
    for flag in filter(None, (fields.request, fields.state)):
        names += [flag, *flag.split(","), *flag.split(".")[:1]]
    numbered = (fields.state or "").replace(",", "").isdecimal()
    rows = read_rows(source, fields.encoding, names, numbered)
    sample = list(islice(rows, SAMPLE))
    if not sample:
        raise CannotRun(f"{name_of(source)}: there is no request: the file has no rows")
    with blaming(name_of(source)):
        layout = find_layout(sample, fields, questions)
    if layout.states != ("state",):
        tell(source, f"the state is {quoted(layout.states)}")
    if layout.unpacks:
        tell(source, "a state in JSON text is sent as JSON")

    empty = []
    for count, row in enumerate(chain(sample, rows), start=1):  # noqa: B007
        with blaming(row.where):
            request, text = layout.request_in(row)
            text = text or text_of(request)
        if len(text) > MAX_ROW:
            raise CannotRun(f"{row.where} {TOO_LONG}")
        if row.in_table and not layout.request and _is_empty(request["state"]):
            empty.append(row.where)
        else:
            yield Written(row.line, text, request, row.where, row)
    tell_left_out(source, "state", empty, count)


def _is_empty(state: Json) -> bool:
    return state is None or (isinstance(state, str) and not state.strip())


def text_of(request: Json) -> str:
    """Writes JSON again as it was read. Raises ValueError."""
    try:
        return msgspec.json.encode(request, enc_hook=_as_spelt).decode()
    except (ValueError, RecursionError) as error:
        raise ValueError(f"the request cannot be written as JSON ({error})") from None


def _as_spelt(value: object) -> msgspec.Raw:
    if not isinstance(value, Number):
        raise ValueError("it holds binary data")
    return msgspec.Raw(value.spelling.encode())


@contextmanager
def blaming(where: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise CannotRun(f"{where}: {error}") from None


def tell(source: str, text: str) -> None:
    note(f"{name_of(source)}: {text}")


def tell_left_out(source: str, what: str, places: list[str], rows: int) -> None:
    if len(places) == rows:
        raise CannotRun(f"{name_of(source)}: no row has a {what}")
    if places:
        tell(source, f"left out for having no {what}: {len(places):,} of its rows, first {places[0]}")
