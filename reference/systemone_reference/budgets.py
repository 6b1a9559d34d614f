"""These two layouts cut a prompt to the size the model was trained on. Both score mask tokens."""

from itertools import chain, pairwise

from .inputs import render
from .layouts import MARK_OPTION, MARK_QUESTION, MARK_STATE, MARKS, SEP, asks, expect_layout, places, unmarked
from .metadata import head_budget, mask_token, separator_token
from .model import Model
from .values import AUDIO, MEDIA_MARKER, QUESTION_TYPES, Column, Prompt, Question, Request, Tokens, require

MAX_OPTION_TOKENS = 48
MAX_POSITIONS, MAX_AFTER_IMAGES, MAX_AFTER_AUDIO, MIN_AFTER_MEDIA = 16_384, 896, 15_360, 64


def budgeted_head(model: Model, request: Request) -> list[Prompt]:
    return [head_prompt(model, request, question) for question in request.questions]


def head_prompt(model: Model, request: Request, question: Question) -> Prompt:
    """The prompt is [start] question [sep] ([mask] option)* [sep] state [sep]. The state is never cut."""
    mask, sep, budget = mask_token(model.engine), separator_token(model.engine), head_budget(model.engine)
    text = render(model, request, question)
    whole = model.engine.tokenize(text)
    starts = places(whole, mask)
    expect_layout(len(starts) == len(question.options) and starts[0] >= 2)
    expect_layout(whole[starts[0] - 1] == sep and whole[-1] == sep)
    end = whole.index(sep, starts[-1])
    expect_layout(end < len(whole) - 1)

    options = [whole[start:stop] for start, stop in pairwise((*starts, end))]
    head, options = within_budget(whole[: starts[0] - 1], options, budget)
    tokens = (*head, sep, *chain(*options), *whole[end:])
    readout = Column(places(tokens, mask), QUESTION_TYPES.index(question.type))
    return Prompt(text, tokens, readout, asks(question), cut=len(whole) - len(tokens))


def within_budget(head: Tokens, options: list[Tokens], budget: int) -> tuple[Tokens, list[Tokens]]:
    """The options are cut first, and the question gets what is left. Each begins with its control token."""
    options = [option[: 1 + MAX_OPTION_TOKENS] for option in options]
    if sum(map(len, options)) + 16 > budget:
        share = max(4, (budget - 16) // len(options))
        options = [option[:share] for option in options]
    room = max(8, budget - sum(map(len, options)))
    return head[: 1 + room], options


def budgeted_pieces(model: Model, request: Request) -> list[Prompt]:
    media: Tokens = ()
    limit = MAX_POSITIONS
    if request.media:
        media = model.engine.tokenize_media(MEDIA_MARKER * len(request.media), request.media)
        require(AUDIO not in media or len(request.media) == 1, "an audio clip must be the only file")
        limit = min(MAX_AFTER_AUDIO if AUDIO in media else MAX_AFTER_IMAGES, MAX_POSITIONS - len(media))
        require(limit >= MIN_AFTER_MEDIA, "the media leaves too little room for text")
    return [piece_prompt(model, request, question, media, limit) for question in request.questions]


def piece_prompt(model: Model, request: Request, question: Question, media: Tokens, limit: int) -> Prompt:
    """The media comes first, then `limit` tokens at most. Each piece has a budget, and the state gets the rest."""
    text = render(model, request, question, audio=AUDIO in media, mark_state=MARK_STATE, **MARKS)
    opening, *texts = text.split(SEP)
    marks = [piece[:1] for piece in texts]
    expect_layout(opening == MEDIA_MARKER * len(request.media) and marks.count(MARK_STATE) == 1)

    count = len(question.options)
    budget = max(96, min(24 * count + 32, limit // 2))
    caps = {MARK_QUESTION: budget, MARK_OPTION: max(2, (budget - 3 * count) // count), MARK_STATE: 0}
    whole = [model.engine.tokenize(unmarked(piece)) for piece in texts]
    pieces = [piece[: caps.get(mark)] for mark, piece in zip(marks, whole, strict=True)]
    state = marks.index(MARK_STATE)
    pieces[state] = whole[state][: max(0, limit - sum(map(len, pieces)))]
    kept = tuple(chain(*pieces))[:limit]

    markers = tuple(len(media) + i for i in places(kept, mask_token(model.engine)))
    require(len(markers) == count, "the options do not fit the model's budget")
    readout = Column(markers, QUESTION_TYPES.index(question.type))
    cut = sum(map(len, whole)) - len(kept)
    return Prompt(unmarked(text), media + kept, readout, asks(question), request.media, cut)
