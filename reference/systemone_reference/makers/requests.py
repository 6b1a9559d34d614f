"""Only the makers' code has these request rules. As in rules.py, one for a question returns it, filled in or not."""

from ..rules import is_payload
from ..text import as_text
from ..values import Json, require
from .wording import NOTHING, as_python

SHAPES = {"choice": dict, "score": list, "noul": dict}


def criteria_of(question: Json, kind: str) -> Json:
    """The result is empty for another type of question, and for misshapen criteria, which request.py refuses."""
    criteria = question.get("criteria")
    return criteria if question.get("type") == kind and isinstance(criteria, SHAPES[kind]) else SHAPES[kind]()


def is_blank(value: Json) -> bool:
    return isinstance(value, str) and not value.strip()


# Rules for the whole body.


def ids_not_blank(body: Json) -> None:
    require(not any(map(is_blank, body["questions"])), "a question's id must not be blank")


def state_not_blank(body: Json) -> None:
    require(not is_blank(body["state"]), '"state" must not be blank')


# Rules that rewrite a question.


def choice_from_a_list(question: Json) -> Json:
    """
    >>> choice_from_a_list({"type": "choice", "criteria": ["a", "b"]})["criteria"]
    {'a': None, 'b': None}
    """
    keys = question.get("criteria")
    if question.get("type") != "choice" or not isinstance(keys, list):
        return question
    require(all(isinstance(key, str) for key in keys), "a list of options must hold only strings")
    require(len(set(keys)) == len(keys), "a list of options must not repeat one")
    return {**question, "criteria": dict.fromkeys(keys)}


def lower_case_noul(question: Json) -> Json:
    given = criteria_of(question, "noul")
    return {**question, "criteria": {key.lower(): value for key, value in given.items()}} if given else question


def noul_as_python(question: Json) -> Json:
    """With any criteria at all, both answers are described.

    >>> noul_as_python({"type": "noul", "criteria": {"true": {"a": 1}}})["criteria"]
    {'false': 'None', 'true': "{'a': 1}"}
    """
    given = criteria_of(question, "noul")
    described = {key: as_python(given.get(key)) for key in ("false", "true")}
    return {**question, "criteria": described} if given else question


def null_noul_as_nothing(question: Json) -> Json:
    """An answer that is left out gets the template's default description. One that is null gets none."""
    given = criteria_of(question, "noul")
    described = {key: NOTHING if value is None else value for key, value in given.items()}
    return {**question, "criteria": described} if given else question


# Rules that refuse a question.


def instructions_not_blank(question: Json) -> Json:
    require(not is_blank(question.get("instructions")), '"instructions" must not be blank')
    return question


def instructions_not_empty(question: Json) -> Json:
    require(question.get("instructions") not in ([], {}), '"instructions" must not be empty')
    return question


def only_true_and_false(question: Json) -> Json:
    require(criteria_of(question, "noul").keys() <= {"false", "true"}, 'a noul describes only "false" and "true"')
    return question


def two_options(question: Json) -> Json:
    require(len(criteria_of(question, "choice")) != 1, "a choice needs at least 2 options")
    return question


def keys_not_empty(question: Json) -> Json:
    require("" not in criteria_of(question, "choice"), "an option's key must not be empty")
    return question


def keys_not_blank(question: Json) -> Json:
    require(not any(map(is_blank, criteria_of(question, "choice"))), "an option's key must not be blank")
    return question


def levels_not_null(question: Json) -> Json:
    require(None not in criteria_of(question, "score"), "a level must not be null")
    return question


def distinct_levels(question: Json) -> Json:
    texts = [as_text(level) for level in criteria_of(question, "score")]
    require(all(texts) and len(set(texts)) == len(texts), "levels must be different, and not empty")
    return question


def no_scalars(question: Json) -> Json:
    """Instructions and descriptions may be null, but a level may not."""
    described = [*criteria_of(question, "choice").values(), *criteria_of(question, "noul").values()]
    given = [value for value in (question.get("instructions"), *described) if value is not None]
    values = [*given, *criteria_of(question, "score")]
    require(all(map(is_payload, values)), "each value must be a string, an object or an array")
    return question


def only_text(question: Json) -> Json:
    """A noul's descriptions may be anything, and instructions may be spoken."""
    instructions = question.get("instructions")
    spoken = isinstance(instructions, dict) and instructions.get("type") == "input_audio"
    require(spoken or isinstance(instructions, str), '"instructions" must be a string')
    described = [value for value in criteria_of(question, "choice").values() if value is not None]
    values = [*described, *criteria_of(question, "score")]
    require(all(isinstance(value, str) for value in values), "options and levels must be described by strings")
    return question
