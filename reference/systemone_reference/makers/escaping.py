"""Here the makers' code escapes a request's text otherwise than llama.cpp does."""

from collections.abc import Callable
from dataclasses import replace

from ..inputs import describe, raw
from ..model import Engine, Inputs, Model
from ..text import as_text, break_bars, break_with_zero_width, map_text, sort_keys
from ..values import Json, Option, Question, Request
from .wording import with_descriptions

# As inputs.for_spans and inputs.for_pieces, without breaking up the marks that llama.cpp uses internally.


def for_spans_unescaped(model: Model, request: Request, question: Question) -> Inputs:
    return dict(sort_keys({"state": request.state, "questions": [describe(model, q) for q in request.questions]}))


def for_pieces_unescaped(model: Model, request: Request, question: Question) -> Inputs:
    return dict(map_text(raw(model, request, question), break_bars))


def spaced_keys(question: Question) -> Question:
    """An undescribed option shows its key, with spaces for underscores. `<|im end|>` then needs no escaping."""

    def spaced(option: Option) -> Option:
        like_a_control_token = "<" in option.key and "_" in option.key
        if like_a_control_token and not option.description:
            return Option(option.key, option.key.replace("_", " "))
        return option

    return replace(question, options=tuple(map(spaced, question.options)))


# llama.cpp escapes an object and then prints it, so two keys can become one. The makers print it first.


def state_before_bars(engine: Engine, state: Json) -> Json:
    return printed_if_keys_merge(state, break_bars)


def descriptions_before_bars(question: Question) -> Question:
    return with_descriptions(question, lambda value: printed_if_keys_merge(value, break_bars))


def state_before_zero_width(engine: Engine, state: Json) -> Json:
    return printed_if_keys_merge(state, lambda text: break_with_zero_width(text, engine.control_texts), indent=2)


def printed_if_keys_merge(value: Json, escape: Callable[[str], str], **style: Json) -> Json:
    """
    >>> printed_if_keys_merge({"a": 1, "A": 2}, str.lower), printed_if_keys_merge({"A": 2}, str.lower)
    ('{"a": 1, "A": 2}', {'A': 2})
    """
    return value if size(map_text(value, escape)) == size(value) else as_text(value, **style)


def size(value: Json) -> int:
    """Count the value and all the values inside it."""
    inside = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return 1 + sum(map(size, inside))
