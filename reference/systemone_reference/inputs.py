"""This module builds what each family's template is given."""

from dataclasses import replace

from .metadata import mask_token
from .model import Engine, Inputs, Model
from .text import as_text, break_bars, break_with_zero_width, flatten, map_text, quote_angles, sort_keys
from .values import MEDIA_MARKER, Json, Question, Request

MAX_STATE_TOKENS = 32_000


def render(model: Model, request: Request, question: Question, **extra: Json) -> str:
    """Render the template with the family's inputs, one marker per file, and `extra`."""
    spoken = question.speech is not None
    inputs = model.family.inputs(model, request, replace(question, instructions="") if spoken else question)
    if request.media or spoken:
        inputs = map_text(inputs, lambda text: text.replace(MEDIA_MARKER, " "))
    if spoken:
        inputs["instructions"] = MEDIA_MARKER
    return model.template({**inputs, "images": [MEDIA_MARKER] * len(request.media), **extra})


def describe(model: Model, question: Question) -> Inputs:
    options = [{"key": option.key, "description": option.description} for option in question.options]
    labels = model.family.labels(model, question) if model.family.labels else ()
    for option, label in zip(options, labels, strict=False):  # a rating scale has more labels than options
        if label.text is not None:
            option["label"] = label.text
    return {"id": question.id, "type": question.type, "instructions": question.instructions, "options": options}


def raw(model: Model, request: Request, question: Question) -> Inputs:
    """JSON values stay as they were sent. The template turns them into text."""
    return {**describe(model, question), "state": request.state}


def with_sorted_keys(model: Model, request: Request, question: Question) -> Inputs:
    return dict(sort_keys(raw(model, request, question)))


def with_all_questions(model: Model, request: Request, question: Question) -> Inputs:
    return {**raw(model, request, question), "questions": [describe(model, q) for q in request.questions]}


def with_escaped_state(model: Model, request: Request, question: Question) -> Inputs:
    return {**raw(model, request, question), "state": break_bars(request.state)}


def without_masks(model: Model, request: Request, question: Question) -> Inputs:
    mask = model.engine.spell([mask_token(model.engine)]).decode()
    return dict(map_text(raw(model, request, question), lambda text: text.replace(mask, " ")))


def with_zero_width_breaks(model: Model, request: Request, question: Question) -> Inputs:
    spellings = model.engine.control_texts
    return dict(map_text(raw(model, request, question), lambda text: break_with_zero_width(text, spellings)))


def for_pieces(model: Model, request: Request, question: Question) -> Inputs:
    inputs = map_text(raw(model, request, question), break_bars)
    return dict(map_text(inputs, lambda text: text.replace("<<d1omni:", "<<d1omni "), keys=False))


def for_spans(model: Model, request: Request, question: Question) -> Inputs:
    inputs = sort_keys({"state": request.state, "questions": [describe(model, q) for q in request.questions]})
    return dict(map_text(inputs, lambda text: text.replace("<<clef:", "<<clef "), keys=False))


def flattened(model: Model, request: Request, question: Question) -> Inputs:
    """Every value becomes text, except that a null description stays null."""

    def text(value: Json) -> str:
        return break_bars(flatten(value))

    options = [
        {"key": text(option.key), "description": None if option.description is None else text(option.description)}
        for option in question.options
    ]
    texts = {"state": text(request.state), "instructions": text(question.instructions), "options": options}
    return {**describe(model, question), **texts}


def quoted(model: Model, request: Request, question: Question) -> Inputs:
    """Every value becomes text, in one of three styles of JSON. There is no id, and `cut_and_quoted` does the state."""
    options = describe(model, question)["options"]
    for option in options:
        option["key"] = quote(model.engine, option["key"])
        if option["description"] is not None or question.type == "score":
            option["description"] = quote(model.engine, as_text(option["description"]))

    # The last option ends the user's turn, which was stripped in training. The template shows the
    # key of a choice that has no description, and a space keeps it from doing so for a blank one.
    last = options[-1]
    ending = last["key"] if last["description"] is None and question.type == "choice" else last["description"]
    if ending is not None and ending != ending.rstrip():
        last["description"] = ending.rstrip() or " "

    instructions = quote(model.engine, as_text(question.instructions, ensure_ascii=True, indent=1).lstrip())
    return {"type": question.type, "state": request.state, "instructions": instructions, "options": options}


def quote(engine: Engine, text: str) -> str:
    return quote_angles(text, [*engine.control_texts, *engine.user_defined_texts])


# What is done to the state once per request.


def unchanged(engine: Engine, state: Json) -> Json:
    return state


def cut_and_quoted(engine: Engine, state: Json) -> Json:
    """The state becomes compact JSON. A long one keeps its two ends; a character that is cut in two becomes U+FFFD."""
    text = as_text(state, separators=(",", ":"))
    if len(text.encode()) > MAX_STATE_TOKENS and len(tokens := engine.tokenize(text)) > MAX_STATE_TOKENS:
        ends = tokens[: MAX_STATE_TOKENS // 2], tokens[-MAX_STATE_TOKENS // 2 :]
        text = "\n...\n".join(engine.spell(end).decode(errors="replace") for end in ends)
    return quote(engine, text)
