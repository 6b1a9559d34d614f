"""Questions reworded so that the released template prints what the makers' code prints."""

from collections.abc import Callable
from dataclasses import replace

from ..text import as_text
from ..values import Json, Option, Question


def with_descriptions(question: Question, change: Callable[[Json], Json]) -> Question:
    return replace(question, options=tuple(Option(each.key, change(each.description)) for each in question.options))


def empty_values_as_json(question: Question) -> Question:
    """A template's `if` passes over 0, false, [] and {}, but not over their text."""
    return with_descriptions(question, lambda value: value if value or value is None else as_text(value))
