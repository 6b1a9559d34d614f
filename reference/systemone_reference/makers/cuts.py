"""These are the layouts of the makers' code, which cuts a long state where llama.cpp keeps all of it."""

from dataclasses import replace
from itertools import chain

from ..budgets import within_budget
from ..inputs import render
from ..layouts import MARKS, SEP, asks, expect_layout, places, unmarked
from ..metadata import head_budget, mask_token, separator_token
from ..model import Model
from ..text import map_text
from ..values import QUESTION_TYPES, Column, Prompt, Question, Request, Spans, require
from .change import Layout

# A GGUF stores the budget of the question and its options, but not that of the whole prompt. The released
# checkpoints pair a head of 192 tokens with 512 in all, and one of 256 with 1,024.
SMALL_HEAD, SHORT_PROMPT, LONG_PROMPT = 192, 512, 1024
MAX_JOINT_PROMPT = 16_384

# These stand in for a request's own mask and separator while the text is split. No request holds a lone surrogate.
OWN_MASK, OWN_SEPARATOR = "\ud804", "\ud805"


def head_in_parts(model: Model, request: Request) -> list[Prompt]:
    return [prompt_in_parts(model, request, question, limit=None) for question in request.questions]


def head_in_parts_then_cut(model: Model, request: Request) -> list[Prompt]:
    limit = SHORT_PROMPT if head_budget(model.engine) <= SMALL_HEAD else LONG_PROMPT
    return [prompt_in_parts(model, request, question, limit) for question in request.questions]


def prompt_in_parts(model: Model, request: Request, question: Question, limit: int | None) -> Prompt:
    """This is budgets.head_prompt, but each part is tokenized alone, and the state gets what is left of `limit`."""
    engine = model.engine
    mask, sep = mask_token(engine), separator_token(engine)
    text, head_text, option_texts, state_text = parts_of(model, request, question)
    head, state = engine.tokenize(head_text), engine.tokenize(state_text)
    options = [(mask, *engine.tokenize(option)) for option in option_texts]
    whole = len(head) + sum(map(len, options)) + len(state) + 3  # with the three separators

    head, options = within_budget(head, options, head_budget(engine))
    opening = (*head, sep, *chain(*options), sep)
    if limit is not None and (excess := len(opening) + len(state) + 1 - limit) > 0:
        # A list is taken for a conversation, whose end matters most.
        state = state[excess:] if isinstance(request.state, list) else state[:-excess]
    tokens = (*opening, *state, sep)[:limit]

    markers = places(tokens, mask)
    require(len(markers) == len(options), "the options do not fit the model's budget")
    readout = Column(markers, QUESTION_TYPES.index(question.type))
    return Prompt(text, tokens, readout, asks(question), cut=whole - len(tokens))


def parts_of(model: Model, request: Request, question: Question) -> tuple[str, str, list[str], str]:
    """Return the whole text, and its head, options and state. A request's own mask becomes a space."""
    engine = model.engine
    mask, sep = (engine.spell([token]).decode() for token in (mask_token(engine), separator_token(engine)))

    def hidden(text: str) -> str:
        return text.replace(mask, OWN_MASK).replace(sep, OWN_SEPARATOR)

    def shown(text: str) -> str:
        return text.replace(OWN_MASK, " ").replace(OWN_SEPARATOR, sep)

    text = model.template({**map_text(model.family.inputs(model, request, question), hidden), "images": []})
    head, *options = text.split(mask)
    expect_layout(len(options) == len(question.options) and head.endswith(sep))
    options[-1], _, state = options[-1].partition(sep)
    expect_layout(state.endswith(sep))
    return shown(text), shown(head.removesuffix(sep)), list(map(shown, options)), shown(state.removesuffix(sep))


def spans_then_cut(layout: Layout, model: Model, request: Request) -> list[Prompt]:
    """Take the one prompt of layouts.joint_spans, and cut the state's end until the prompt fits."""
    (prompt,) = layout(model, request)
    excess = len(prompt.tokens) - MAX_JOINT_PROMPT
    if excess <= 0 or request.media:
        return [prompt]
    pieces = render(model, request, request.questions[0], **MARKS).split(SEP)[:2]  # the opening, and the state
    expect_layout(len(pieces) == 2 and all(piece == unmarked(piece) for piece in pieces))
    opening, state = (len(model.engine.tokenize(piece)) for piece in pieces)
    require(excess <= state, f"the questions alone take more than {MAX_JOINT_PROMPT:,} tokens")

    assert isinstance(prompt.readout, Spans)
    end = opening + state
    tokens, kinds = (each[: end - excess] + each[end:] for each in (prompt.tokens, prompt.readout.kinds))
    return [replace(prompt, tokens=tokens, readout=Spans(kinds), cut=excess)]
