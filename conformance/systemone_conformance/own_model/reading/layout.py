"""Where a file's rows keep their requests: by the flags, or by the usual names where only one fits."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

from systemone_reference.values import QUESTION_TYPES, Json

from ...core.errors import CannotRun
from ...core.options import Fields
from ...core.text import as_text, name_of, open_bytes
from .json_rows import json_rows
from .row import MISSING, Gap, Row, fields_found, named, paths_in, pick, quoted, unpacked

STATES = (
    *("text", "sentence", "input", "inputs", "prompt", "content", "message", "messages", "utterance", "query"),
    *("review", "comment", "comment_text", "tweet", "body", "document", "context", "passage", "question"),
)
OTHER_PARTS = ("images", "files", "videos", "model")  # all that the endpoint reads beside the state and the questions
NO_QUESTIONS = 'there is no "questions" object: add one, or give --questions FILE'


@dataclass(frozen=True)
class Layout:
    request: str | None = None  # the field that holds the request, if the row is not the request itself
    states: tuple[str, ...] = ()  # the fields of the state, if that is not the request's own
    questions: dict[str, Json] | None = None  # for rows that have none
    unpacks: tuple[str, ...] = ()  # a state that is JSON text and starts with one of these stands for its value

    def holder(self, row: Row) -> Json:
        """The object that the request's parts are in. Raises ValueError."""
        if self.request is None:
            return row.fields
        if not isinstance(found := unpacked(pick(row.fields, self.request)), dict):
            raise ValueError(f"{self.request!r} is {'missing' if found is MISSING else 'not a JSON object'}")
        return found

    def state(self, row: Row, holder: Json) -> Json:
        parts = {path: pick(row.fields, path) for path in self.states} or {"state": pick(holder, "state")}
        for path, part in parts.items():
            if part is MISSING:
                raise ValueError(f"there is no {path!r}: {fields_found([row])}")
        return parts if len(parts) > 1 else next(iter(parts.values()))

    def questions_of(self, row: Row) -> dict[str, Json]:
        """Raises ValueError."""
        if (questions := self._questions(row, self.holder(row))) is None:
            raise ValueError(NO_QUESTIONS)
        return questions

    def _questions(self, row: Row, holder: Json) -> dict[str, Json] | None:
        return questions_in(holder) or (questions_in(row.fields) if self.request else None) or self.questions

    def request_in(self, row: Row) -> tuple[dict[str, Json], str | None]:
        """The request, and the user's own text of it if it is there as a whole. Raises ValueError."""
        holder = self.holder(row)
        questions = self._questions(row, holder)
        is_json = self.request is not None or not row.in_table
        # A request that is written out goes as it is, even if a server will refuse it.
        if is_json and not self.states and (questions is None or questions is holder.get("questions")):
            text = pick(row.fields, self.request) if self.request else row.text
            return holder, text if isinstance(text, str) else None
        if questions is None:
            raise ValueError(NO_QUESTIONS)
        state = unpacked(self.state(row, holder), self.unpacks)
        if row.in_table and (state is None or (isinstance(state, str) and not state.strip())):
            raise ValueError("the state is empty: fill it in, or remove the row")
        others = {name: unpacked(holder[name]) for name in OTHER_PARTS if holder.get(name) not in (None, "")}
        if self.states or row.in_table:  # in a data set, "model" or "files" may be anything
            others = {name: part for name, part in others.items() if _are_data_urls(part)}
        return {"state": state, "questions": questions, **others}, None

    @property
    def taken(self) -> list[str]:
        said = [f"the request is {self.request!r}"] if self.request else []
        said += [f"the state is {quoted(self.states)}"] if self.states else []
        return said + (["a state in JSON text is sent as JSON"] if self.unpacks else [])


def _are_data_urls(value: Json) -> bool:
    return isinstance(value, list) and all(isinstance(each, str) and each.startswith("data:") for each in value)


def find_layout(sample: Sequence[Row], given: Fields, questions: dict[str, Json] | None) -> Layout:
    """Raises ValueError, with the fields found and the flag to add."""
    if given.request and not _has(sample, given.request):
        raise ValueError(f"--request {given.request!r} is not in it: {fields_found(sample)}")
    request = given.request or (None if given.state or named(sample, ["state"]) else _find_request(sample))
    states = _given_states(sample, given.state) if given.state else _find_state(sample, request)

    pairs = [(row, unpacked(pick(row.fields, request)) if request else row.fields) for row in sample]
    pairs = [(row, holder) for row, holder in pairs if isinstance(holder, dict)]
    has_own = any(questions_in(holder) or questions_in(row.fields) for row, holder in pairs)
    if not (has_own or questions) and (states or (sample[0].in_table and not request)):
        raise ValueError(f"it has no questions, so give --questions FILE: {fields_found(sample)}")

    # Text is a state in its own right. It stands for JSON only where the file has no other way to hold that.
    found = [pick(row.fields, states[0]) if states else pick(holder, "state") for row, holder in pairs]
    texts = [state for state in found if isinstance(state, str) and state.strip() and len(states) < 2]
    packed = has_own and any(isinstance(pick(holder, "questions"), str) for _, holder in pairs)
    unpacks: tuple[str, ...] = ()
    if packed:
        all_json = texts and all(unpacked(text, ("{", "[", '"')) != text for text in texts)
        unpacks = ("{", "[", '"') if all_json else ("{", "[")
    elif sample[0].in_table and not request and texts and all(unpacked(text) != text for text in texts):
        unpacks = ("{", "[")
    return Layout(request, states, questions, unpacks)


def _has(sample: Sequence[Row], path: str) -> bool:
    return any(pick(row.fields, path) is not MISSING for row in sample)


def _find_request(sample: Sequence[Row]) -> str | None:
    """An address may have a "state" too, so a request is told by its questions or by its name."""
    first = {key: value for key, value in sample[0].fields.items() if value is not Gap.REPEATED}
    inside = {path: unpacked(pick(first, path)) for path in paths_in(sample[:1], 2)}
    found = [
        path
        for path, value in inside.items()
        if isinstance(value, dict) and "state" in value and (path == "request" or questions_in(value))
    ]
    if len(found) > 1:
        raise ValueError(f"the request could be {quoted(found)}: add --request FIELD")
    return found[0] if found else None


def _given_states(sample: Sequence[Row], flag: str) -> tuple[str, ...]:
    paths = [flag] if _has(sample, flag) else [path.strip() for path in flag.split(",")]
    for path in paths:
        if not _has(sample, path):
            raise ValueError(f"--state {path!r} is not in it: {fields_found(sample)}")
    return tuple(paths)


def _find_state(sample: Sequence[Row], request: str | None) -> tuple[str, ...]:
    if request or any("state" in row.fields for row in sample):
        return ()
    found = named(sample, ["state"]) or [
        path
        for path in named(sample, STATES)
        if not any(questions_in({"question": row.fields.get(path)}) for row in sample)
    ]
    if len(found) == 1:
        return (found[0],)
    if found:
        together = ",".join(found)
        raise ValueError(f"the state could be {quoted(found)}: add --state FIELD, or --state {together!r} for all")
    if not sample[0].in_table and all(row.fields.keys() <= {"questions", *OTHER_PARTS} for row in sample):
        return ()  # requests without a state, which a server is to refuse
    raise ValueError(f"no field has a usual name for the state, so add --state FIELD: {fields_found(sample)}")


ONLY = "q"  # the id of a question that comes without one
PARTS = ("type", "instructions", "criteria")


def read_questions(source: str) -> dict[str, Json]:
    """A `questions` object, a request that has one, a list of questions with ids, or a single question."""
    with open_bytes(source) as file, as_text(file, source) as text:
        found = [row.fields for row in islice(json_rows(text, source), 10_000)]
    if len(found) == 1 and not _is_question(found[0]):
        questions = _by_id(found[0].get("questions", found[0]))
    else:
        questions = _by_id(found)
    if not questions or not all(isinstance(question, dict) for question in questions.values()):
        raise CannotRun(f'{name_of(source)} must be one object of questions by id, as a request\'s "questions" is')
    return questions


def questions_in(fields: Json) -> dict[str, Json] | None:
    """From `questions`, from `question`, or from a row that has one question's parts among its own fields."""
    if questions := _by_id(unpacked(pick(fields, "questions"))):
        return questions
    if _is_question(single := unpacked(pick(fields, "question"))):
        return _by_id([single])
    if _is_question(fields) and "instructions" in fields:
        return {ONLY: {part: unpacked(fields[part]) for part in PARTS if fields.get(part) not in (None, "")}}
    return None


def _is_question(value: Json) -> bool:
    return isinstance(value, dict) and value.get("type") in QUESTION_TYPES


def _by_id(value: Json) -> dict[str, Json] | None:
    if _is_question(value):
        value = [value]
    if isinstance(value, list) and all(map(_is_question, value)):
        by_id = {str(question.get("id", ONLY)): question for question in value}
        return by_id if len(by_id) == len(value) else None
    return value if isinstance(value, dict) else None
