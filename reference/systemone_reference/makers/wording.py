"""This module rewords the released templates' inputs, so that they print what the makers' code prints."""

from collections.abc import Callable
from dataclasses import replace

from ..model import Engine, Inputs, Model
from ..text import as_text
from ..values import Json, Option, Prompt, Question, Request
from .change import Layout

# A description that a template takes for present, and that `erasing` then removes from the text.
# No request holds a lone surrogate.
NOTHING = "\ud806"


def erasing(layout: Layout, model: Model, request: Request) -> list[Prompt]:
    """Where the template has written NOTHING as a member of a JSON object, the whole member goes."""

    def template(inputs: Inputs) -> str:
        return model.template(inputs).replace(f'"description":"{NOTHING}",', "").replace(NOTHING, "")

    return layout(replace(model, template=template), request)


def as_python(value: Json) -> Json:
    """Return the text that an f-string gives. Where JSON's is the same, the value stays for the template to print.

    >>> as_python(["é", None]), as_python(None), as_python([1, 2])
    ("['é', None]", 'None', [1, 2])
    """
    return value if as_text(value) == str(value) else str(value)


# Rewordings of a question.


def with_descriptions(question: Question, change: Callable[[Json], Json]) -> Question:
    return replace(question, options=tuple(Option(each.key, change(each.description)) for each in question.options))


def empty_values_as_json(question: Question) -> Question:
    """A template's `if` passes over 0, false, [] and {}, but not over their text."""
    return with_descriptions(question, lambda value: value if value or value is None else as_text(value))


def empty_noul_shown(question: Question) -> Question:
    if question.type != "noul":
        return question
    return with_descriptions(empty_values_as_json(question), lambda value: NOTHING if value == "" else value)


def empty_containers_shown(question: Question) -> Question:
    return with_descriptions(question, lambda value: NOTHING if value in ([], {}) else value)


def descriptions_as_ascii(question: Question) -> Question:
    def escaped(value: Json) -> Json:
        text = as_text(value, ensure_ascii=True, sort_keys=True)
        return value if text == as_text(value, sort_keys=True) else text

    return with_descriptions(question, escaped)


def descriptions_as_python(question: Question) -> Question:
    """Every level is printed, but an option that is empty, 0 or false stays undescribed."""
    if question.type == "noul":
        return question
    return with_descriptions(question, lambda value: as_python(value) if value or question.type == "score" else value)


def instructions_as_python(question: Question) -> Question:
    given = question.instructions
    return question if given is None else replace(question, instructions=as_python(given))


def id_as_instructions(question: Question) -> Question:
    return replace(question, instructions=question.id) if question.instructions in (None, "") else question


# What is done to the state once per request.


def python_unless_object(engine: Engine, state: Json) -> Json:
    return state if isinstance(state, dict) else as_python(state)
