"""Every command that takes a user's file reads its requests here."""

import sys
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, islice

import msgspec
from systemone_reference.values import QUESTION_TYPES, Json

from ...core.options import Fields
from ...core.terminal import CannotRun, note, shorten
from ...core.text import MAX_ROW, PAST_MAX_ROW, as_text, is_private, name_of, open_bytes
from .row import MISSING, Number, Row, by_path, fields_found, has, named, pick, quoted, require, unpacked
from .rows import json_rows, read_rows

SAMPLE = 100  # rows that a file's layout is told from
STATES = (
    *("state", "text", "sentence", "input", "inputs", "prompt", "content", "message", "messages", "utterance"),
    *("query", "review", "comment", "comment_text", "tweet", "body", "document", "context", "passage", "question"),
)
MEDIA_FIELDS = ("images", "files", "videos")
QUESTION_PARTS = ("type", "instructions", "criteria")
ONLY = "q"  # the id of a question that comes without one


@dataclass(frozen=True)
class Written:
    line: int
    text: str  # keys are in the user's order, and numbers in the user's spelling
    value: Json
    where: str  # the file and the place in it, for a message
    row: Row


def read_requests(source: str, fields: Fields | None = None) -> Iterator[Written]:
    fields = fields or Fields()
    for number, written in enumerate(requests_in(source, fields, shared_questions(source, fields))):
        if not number:
            show_first(source, written.text)
        yield written


def show_first(source: str, request: str) -> None:
    """A log may be public, so a private file's request is shown only on a terminal."""
    if sys.stderr.isatty() or not is_private(source):
        tell(source, f"the first request is {shorten(request, 600)}")


def shared_questions(source: str, fields: Fields) -> dict[str, Json] | None:
    if not (path := fields.questions):
        return None
    if source == path == "-":
        raise CannotRun("the rows and --questions cannot both come from standard input: save one as a file")
    with open_bytes(path) as file, as_text(file, path) as text:
        found = [row.fields for row in islice(json_rows(text, path), 2)]
    questions = as_questions(found[0].get("questions", found[0])) if len(found) == 1 else None
    if not questions or not all(isinstance(each, dict) for each in questions.values()):
        raise CannotRun(f"{name_of(path)} must be one question, or one object of questions by id")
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
            text = text or as_written(request)
        if len(text) > MAX_ROW:
            raise CannotRun(f"{row.where} {PAST_MAX_ROW}")
        state = request.get("state")
        if row.in_table and not layout.request and (state is None or not str(state).strip()):
            empty.append(row.where)
        else:
            yield Written(row.line, text, request, row.where, row)
    tell_left_out(source, "state", empty, count)


def as_written(request: Json) -> str:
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


@dataclass(frozen=True)
class Layout:
    request: str | None  # the field that holds the request, if the row is not the request itself
    states: tuple[str, ...]  # the fields of the state
    questions: dict[str, Json] | None  # for rows that have none
    unpacks: tuple[str, ...]  # a state that is JSON text and starts with one of these stands for its value

    def request_in(self, row: Row) -> tuple[dict[str, Json], str | None]:
        """Returns the request, with the user's own text of it if there is one. Raises ValueError."""
        written = pick(row.fields, self.request) if self.request else row.text
        holder = unpacked(written) if self.request else row.fields
        if not isinstance(holder, dict):
            raise ValueError(f"{self.request!r} is missing, or not a JSON object")
        questions = _questions_in(holder) or _questions_in(row.fields) or self.questions
        is_request = self.states == (_own_state(self.request),) and bool(self.request or not row.in_table)
        # A request that is written out goes as it is, even if a server will refuse it.
        if is_request and (questions is None or questions is holder.get("questions")):
            return holder, written if isinstance(written, str) else None
        if questions is None:
            raise ValueError('there is no "questions" object: add one, or give --questions FILE')

        request = {"state": self._state(row), "questions": questions}
        for name in MEDIA_FIELDS:
            if files := unpacked(holder.get(name)):
                if not (isinstance(files, list) and all(str(each).startswith("data:") for each in files)):
                    raise ValueError(f"{name!r} must be a list of data: URLs, or be renamed if it is not to be sent")
                request[name] = files
        if is_request and "model" in holder:  # in a data set, it may be anything
            request["model"] = holder["model"]
        return request, None

    def _state(self, row: Row) -> Json:
        parts = {path: pick(row.fields, path) for path in self.states}
        for path, part in parts.items():
            if part is MISSING:
                raise ValueError(f"there is no {path!r}: {fields_found([row])}")
        return parts if len(parts) > 1 else unpacked(part, self.unpacks)


def _own_state(request: str | None) -> str:
    return f"{request}.state" if request else "state"


def as_questions(value: Json) -> dict[str, Json] | None:
    """Takes an object of questions by id, or a single question."""
    if _is_question(value):
        return {str(value.get("id", ONLY)): value}
    return value if isinstance(value, dict) else None


def _is_question(value: Json) -> bool:
    return isinstance(value, dict) and value.get("type") in QUESTION_TYPES


def _questions_in(fields: Json) -> dict[str, Json] | None:
    if questions := as_questions(unpacked(pick(fields, "questions"))):
        return questions
    if _is_question(single := unpacked(pick(fields, "question"))):
        return as_questions(single)
    if _is_question(fields) and "instructions" in fields:
        parts = [part for part in QUESTION_PARTS if fields.get(part) not in (None, "")]
        return {ONLY: {part: unpacked(fields[part]) for part in parts}}
    return None


def find_layout(sample: Sequence[Row], given: Fields, questions: dict[str, Json] | None) -> Layout:
    """Raises ValueError, with the flag to add."""
    request = require(sample, "--request", given.request) if given.request else None
    if given.state:
        paths = [given.state] if has(sample, given.state) else given.state.split(",")
        states = tuple(require(sample, "--state", path.strip()) for path in paths)
    else:
        request = request or _find_request(sample)
        states = (_own_state(request) if request else _find_state(sample),)

    # Text stands for JSON only where the file has no other way to hold that.
    found = [pick(row.fields, states[0]) for row in sample]
    texts = [state for state in found if isinstance(state, str) and state.strip()]
    asked = pick(sample[0].fields, f"{request}.questions" if request else "questions")
    unpacks: tuple[str, ...] = ()
    if unpacked(asked) is not asked:
        all_json = all(unpacked(text, ("{", "[", '"')) != text for text in texts)
        unpacks = ("{", "[", '"') if all_json else ("{", "[")
    elif sample[0].in_table and not request and texts and all(unpacked(text) != text for text in texts):
        unpacks = ("{", "[")
    return Layout(request, states, questions, unpacks)


def _find_request(sample: Sequence[Row]) -> str | None:
    """An address may have a "state" too, so a request is told by its questions or by its name."""
    if has(sample, "state"):
        return None
    found = [
        path
        for path, value in by_path(sample[0]).items()
        if isinstance(value, dict) and "state" in value and (path == "request" or _questions_in(value))
    ]
    if len(found) > 1:
        raise ValueError(f"the request could be {quoted(found)}: add --request FIELD")
    return found[0] if found else None


def _find_state(sample: Sequence[Row]) -> str:
    found = named(sample, STATES)
    # Beside questions, "state" is the endpoint's word. In a data set, it may be a ticket's status.
    if any(_questions_in(row.fields) for row in sample):
        found.pop("question", None)
        if "state" in found:
            return found["state"]
    if len(found) != 1:
        problem = f"could be {quoted(found.values())}" if found else "has no usual name"
        numbers = ". If that is a row and no header, give column numbers" if sample[0].in_table and not found else ""
        raise ValueError(f"the state {problem}: add --state FIELD: {fields_found(sample)}{numbers}")
    return found.popitem()[1]
