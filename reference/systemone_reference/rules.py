"""Only some families have these request rules and option orders."""

from .values import Json, Option, require

# Rules for the whole body.


def state_not_null(body: Json) -> None:
    require(body["state"] is not None, '"state" must not be null')


def state_is_payload(body: Json) -> None:
    require(is_payload(body["state"]), '"state" must be a string, an object or an array')


def one_text_two_images(body: Json) -> None:
    require(isinstance(body["state"], str), '"state" must be a string')
    require(len(body["questions"]) == 1, "this model takes exactly one question")
    lists = [body[key] for key in ("files", "images") if isinstance(body.get(key), list)]
    require(sum(map(len, lists)) == 2, "this model takes exactly two images")


# Rules for one question. Each returns the question, with whatever it fills in.


def needs_instructions(question: Json) -> Json:
    require(question.get("instructions") is not None, '"instructions" must be given')
    return question


def choice_by_default(question: Json) -> Json:
    """A missing or null type is a choice. Missing instructions are empty, but null ones stay null."""
    kind = question.get("type")
    return {"instructions": "", **question, "type": "choice" if kind is None else kind}


def yes_and_no(question: Json) -> Json:
    """A noul may describe "yes" and "no". "true" and "false" win, even when they are null."""
    criteria = question.get("criteria")
    if question.get("type") != "noul" or not isinstance(criteria, dict):
        return question
    return {**question, "criteria": {"true": criteria.get("yes"), "false": criteria.get("no"), **criteria}}


def only_payloads(question: Json) -> Json:
    kind, instructions, criteria = (question.get(key) for key in ("type", "instructions", "criteria"))
    require(is_payload(instructions) and instructions != "", '"instructions" must be a payload, and not ""')
    if kind == "choice" and isinstance(criteria, dict):
        require(len(criteria) >= 2, "a choice needs at least 2 options")
        require("" not in criteria, "an option's key must not be empty")
        require(all(d is None or is_payload(d) for d in criteria.values()), "an option is a payload or null")
    if kind == "score" and isinstance(criteria, list):
        require(all(map(is_payload, criteria)), "a level must be a payload")
    if kind == "noul" and isinstance(criteria, dict):
        require(criteria.keys() <= {"false", "true"}, 'a noul describes only "false" and "true"')
        require(all(map(is_payload, criteria.values())), "a noul's description must be a payload")
    return question


def fixed_question(question: Json) -> Json:
    require(question.get("instructions") is None, 'the task is fixed, so "instructions" must be left out')
    shape = (question.get("type"), question.get("criteria"))
    allowed = [("choice", {"0": None, "1": None}), ("noul", None)]
    require(shape in allowed, 'it must be a choice of {"0": null, "1": null}, or a noul without criteria')
    return question


def is_payload(value: Json) -> bool:
    return isinstance(value, str | dict | list)


# Orders. Options arrive as the request lists them, and a noul's as false, true.


def false_first(kind: str, criteria: Json, options: list[Option]) -> list[Option]:
    return options


def true_first(kind: str, criteria: Json, options: list[Option]) -> list[Option]:
    return options[::-1] if kind == "noul" else options


def noul_as_written(kind: str, criteria: Json, options: list[Option]) -> list[Option]:
    """True comes first only if both are described, and true is written first."""
    return options[::-1] if kind == "noul" and list(criteria or ()) == ["true", "false"] else options


def by_key(kind: str, criteria: Json, options: list[Option]) -> list[Option]:
    """Keys compare by code point, which is also the order of their UTF-8 bytes."""
    return sorted(options, key=lambda option: option.key) if kind == "choice" else options


def by_key_true_first(kind: str, criteria: Json, options: list[Option]) -> list[Option]:
    return true_first(kind, criteria, by_key(kind, criteria, options))
