"""The questions of a row, or of a file of their own, as a request's `questions` object."""

from itertools import islice

from systemone_reference.values import QUESTION_TYPES, Json

from ...core.terminal import CannotRun
from ...core.text import as_text, name_of, open_bytes
from .json_rows import json_rows
from .row import pick
from .values import unpacked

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
