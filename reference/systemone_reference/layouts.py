"""A layout turns a request into prompts, and says where their scores are read. budgets.py has two more."""

from collections.abc import Sequence
from dataclasses import replace

from .inputs import render
from .metadata import box_end_token
from .model import Model
from .values import (
    MEDIA_MARKER,
    Ask,
    Logits,
    Pointer,
    Pooled,
    Prompt,
    Question,
    Refusal,
    Request,
    Spans,
    Tokens,
    require,
)

# Marks that a template places in its text. No valid request can hold a lone surrogate.
SEP, MARK_STATE, MARK_QUESTION, MARK_OPTION = "\ud800", "\ud801", "\ud802", "\ud803"
MARKS = {"sep": SEP, "mark_question": MARK_QUESTION, "mark_option": MARK_OPTION}
QUESTION_SPAN = {"noul": 1, "choice": 2, "score": 3}
OPTION_SPAN = 4

SET_SIZE = 16
SET_OPENING = "<|startoftext|><|im_start|>user\n"
SET_HEADING = "QUESTION:\n"


def label(model: Model, request: Request) -> list[Prompt]:
    """Each question has a prompt, and its scores are the logits of its labels at the last token."""
    prompts = []
    for question in request.questions:
        prompts.append(label_prompt(model, request, question))
        if model.family.both_orders and question.type == "choice" and len(question.options) > 1:
            prompts.append(label_prompt(model, request, question, backwards=True))
    return prompts


def label_prompt(model: Model, request: Request, question: Question, backwards: bool = False) -> Prompt:
    assert model.family.labels
    shown = replace(question, options=question.options[::-1]) if backwards else question
    text = render(model, request, shown)
    media = request.media if question.speech is None else (*request.media, question.speech)
    tokens = encode(model, text, media)
    labels = model.family.labels(model, shown)
    readout = Logits(labels, positions=(len(tokens) - 1,) * len(labels))
    return Prompt(text, tokens, readout, (Ask(question.id, len(labels), backwards),), media)


def packed(model: Model, request: Request) -> list[Prompt]:
    """Up to 16 questions follow one state. With any spoken question, each has a prompt of its own."""
    questions = request.questions
    if any(question.speech is not None for question in questions):
        return label(model, request)
    return [pack(model, request, questions[i : i + SET_SIZE]) for i in range(0, len(questions), SET_SIZE)]


def pack(model: Model, request: Request, questions: Sequence[Question]) -> Prompt:
    assert model.family.labels
    opening = SET_OPENING + MEDIA_MARKER * len(request.media)

    def own_text(question: Question) -> str:
        stateless = render(model, replace(request, state=None), question)
        expect_layout(stateless.startswith(opening))
        return stateless.removeprefix(opening)

    first = label_prompt(model, request, questions[0])
    text, tokens = first.text, first.tokens
    own = len(model.engine.tokenize(own_text(questions[0])))
    expect_layout(own < len(tokens))
    groups = (0,) * (len(tokens) - own) + (1,) * own
    labels = model.family.labels(model, questions[0])
    positions = (len(tokens) - 1,) * len(labels)

    for group, question in enumerate(questions[1:], start=2):
        more = ("" if request.state is None else SET_HEADING) + own_text(question)
        text += more
        tokens += model.engine.tokenize(more)
        groups += (group,) * (len(tokens) - len(groups))
        labels += model.family.labels(model, question)
        positions += (len(tokens) - 1,) * len(question.options)
    return Prompt(text, tokens, Logits(labels, positions, groups), asks(*questions), request.media)


def pointer(model: Model, request: Request) -> list[Prompt]:
    """Each question has a prompt, whose last token points at the token that ends each option."""
    prompts = []
    for question in request.questions:
        text = render(model, request, question)
        tokens = model.engine.tokenize(text)
        markers = places(tokens, box_end_token(model.engine))
        expect_layout(len(markers) == len(question.options))
        prompts.append(Prompt(text, tokens, Pointer(markers), asks(question)))
    return prompts


def pooled(model: Model, request: Request) -> list[Prompt]:
    """There is one prompt, and a classifier reads it."""
    (question,) = request.questions
    text = render(model, request, question)
    return [Prompt(text, encode(model, text, request.media), Pooled(), asks(question), request.media)]


def joint_spans(model: Model, request: Request) -> list[Prompt]:
    """All the questions share one prompt, whose pieces are tokenized one by one."""
    text = render(model, request, request.questions[0], **MARKS)
    pieces = text.split(SEP)
    tokens: list[int] = []
    if request.media:  # the pieces up to the one that holds the media are tokenized as one
        count = next((i + 1 for i, piece in enumerate(pieces) if MEDIA_MARKER in piece), 0)
        opening, pieces = "".join(pieces[:count]), pieces[count:]
        expect_layout(count > 0 and opening == unmarked(opening))
        tokens += encode(model, opening, request.media)

    marks = [piece[:1] for piece in pieces]
    expect_layout(marks.count(MARK_QUESTION) == len(request.questions))
    expect_layout(marks.count(MARK_OPTION) == sum(len(question.options) for question in request.questions))
    question_spans = (QUESTION_SPAN[question.type] for question in request.questions)
    kinds = [0] * len(tokens)
    for mark, piece in zip(marks, pieces, strict=True):
        kind = next(question_spans) if mark == MARK_QUESTION else OPTION_SPAN if mark == MARK_OPTION else 0
        span = model.engine.tokenize(unmarked(piece))
        require(span or not kind, "instructions and options must not render as nothing")
        tokens += span
        kinds += [kind] * len(span)
    return [Prompt(unmarked(text), tuple(tokens), Spans(tuple(kinds)), asks(*request.questions), request.media)]


def separate_spans(model: Model, request: Request) -> list[Prompt]:
    """Each question gets the prompt that `joint_spans` would give it alone."""
    return [joint_spans(model, replace(request, questions=(question,)))[0] for question in request.questions]


def encode(model: Model, text: str, media: Sequence[bytes]) -> Tokens:
    return model.engine.tokenize_media(text, media) if media else model.engine.tokenize(text)


def asks(*questions: Question) -> tuple[Ask, ...]:
    return tuple(Ask(question.id, len(question.options)) for question in questions)


def places(tokens: Tokens, wanted: int) -> tuple[int, ...]:
    return tuple(i for i, token in enumerate(tokens) if token == wanted)


def unmarked(text: str) -> str:
    return text.translate(dict.fromkeys(map(ord, (SEP, MARK_STATE, MARK_QUESTION, MARK_OPTION))))


def expect_layout(condition: bool) -> None:
    if not condition:
        raise Refusal("the model's template does not have the layout of its family", 500)
