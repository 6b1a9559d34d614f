"""This module turns bytes into a Request, with the checks of every family. The rules that differ are in rules.py."""

import json
import math

from .media import clip, take_media
from .model import Model
from .runtime import limits
from .values import QUESTION_TYPES, Json, Option, Question, Refusal, Request, TooMany, require

MAX_OPTIONS = 255


def parse_request(model: Model, body: bytes | str) -> Request:
    limits.guard_body(body)
    fields = parse_json(body)
    require(isinstance(fields, dict) and "state" in fields, 'the body must be an object with a "state"')
    asked = fields.get("questions")
    require(isinstance(asked, dict) and asked, '"questions" must be an object with at least one question')
    limits.guard_questions(len(asked))
    for rule in model.family.body_rules:
        rule(fields)

    questions = []
    for question_id, question in asked.items():
        try:
            questions.append(parse_question(model, question_id, question))
        except Refusal as refusal:
            raise type(refusal)(f"question {question_id!r}: {refusal}") from None

    state, media = take_media(model.family, fields, questions)
    if media and not (model.family.takes_media and model.engine.sees):
        raise Refusal("media needs a family that takes it, and a projector with vision", 501)
    limits.guard_work(model.family, state, questions)
    return Request(model.family.state(model.engine, state), tuple(questions), media)


def parse_json(body: bytes | str) -> Json:
    """Read RFC 8259 in UTF-8. Unlike json.loads, refuse NaN, numbers beyond a double, and lone surrogates.

    >>> parse_json('{"a": 1, "b": 2, "a": 3.0}')
    {'a': 3.0, 'b': 2}
    """

    def finite(text: str) -> float:
        if not math.isfinite(number := float(text)):
            raise ValueError(f"{text[:20]} is not a finite number")
        return number

    def whole(text: str) -> int:
        finite(text)
        return int(text)

    try:
        text = body.decode() if isinstance(body, bytes) else body
        value = json.loads(text.removeprefix("\ufeff"), parse_int=whole, parse_float=finite, parse_constant=finite)
        json.dumps(value, ensure_ascii=False).encode()  # fails on a lone surrogate
    except (ValueError, RecursionError) as error:
        raise Refusal(f"the body is not valid JSON: {error}") from None
    return value


def parse_question(model: Model, question_id: str, fields: Json) -> Question:
    family = model.family
    require(isinstance(fields, dict), "it must be an object")
    for rule in family.question_rules:
        fields = rule(fields)
    kind, instructions, criteria = fields.get("type"), fields.get("instructions"), fields.get("criteria")
    require(kind in QUESTION_TYPES, '"type" must be choice, score or noul')

    if kind == "choice":
        require(isinstance(criteria, dict) and criteria, '"criteria" must be an object with an option')
        options = [Option(key, description) for key, description in criteria.items()]
    elif kind == "score":
        require(isinstance(criteria, list), '"criteria" must be an array of levels')
        require(len(criteria) >= family.min_levels, f"a score needs at least {family.min_levels} levels")
        if family.max_levels:
            require(len(criteria) <= family.max_levels, f"a score has at most {family.max_levels} levels", TooMany)
        options = [Option(str(level), description) for level, description in enumerate(criteria)]
    else:
        require(criteria is None or isinstance(criteria, dict), '"criteria" must be an object or null')
        options = [Option(key, (criteria or {}).get(key)) for key in ("false", "true")]
    most = len(model.alphabet) or family.max_options
    require(most is None or len(options) <= most, f"this model takes at most {most} options", TooMany)

    speech = None
    if isinstance(instructions, dict) and instructions.get("type") == "input_audio":
        require(family.takes_speech and model.engine.hears, "this model cannot hear a spoken question")
        audio = instructions.get("input_audio")
        speech = clip(audio.get("data") if isinstance(audio, dict) else None)

    return Question(question_id, kind, instructions, tuple(family.order(kind, criteria, options)), speech)
