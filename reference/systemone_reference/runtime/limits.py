"""These limits give the largest request that the reference takes. They are no rules of the endpoint."""

from dataclasses import replace

from ..inputs import with_all_questions
from ..model import Family, Model
from ..text import MAX_DEPTH
from ..values import Json, Question, Refusal, Request

TOO_LARGE = 413
MAX_BODY = 32 * 2**20  # bytes, with the media
MAX_QUESTIONS = 4096
MAX_TEXT = 2_000_000  # characters of the state and the questions
LONG_STATE = 50_000  # characters, which take a noticeable time to tokenize
MAX_WORK = 32_000_000  # the same, counted again for each prompt that may show them


def limit(amount: int, most: int, what: str) -> None:
    if amount > most:
        raise Refusal(f"the reference takes at most {most:,} {what}, and this has {amount:,}", TOO_LARGE)


def guard_body(body: object) -> None:
    if not isinstance(body, bytes | str):
        raise TypeError(f"the body must be JSON as str or bytes, not {type(body).__name__}: use json.dumps")
    limit(len(body), MAX_BODY, "bytes in a body")


def guard_questions(count: int) -> None:
    limit(count, MAX_QUESTIONS, "questions")


def guard_work(family: Family, state: Json, questions: list[Question]) -> None:
    """Refuse a request whose prompts would be too long, before any is rendered."""
    of_state = length_of(state)
    of_questions = length_of([shown(question) for question in questions])
    limit(of_state + of_questions, MAX_TEXT, "characters of state and questions")
    repeats = len(questions) if family.inputs is with_all_questions else 1
    work = of_state * len(questions) + of_questions * repeats
    limit(work, MAX_WORK, "characters in all the prompts of a request")


def guard_context(model: Model, request: Request) -> None:
    """Refuse a long state on its first question, before the prompts of all the others are made."""
    metadata = model.engine.metadata
    context = int(metadata.get(f"{metadata.get('general.architecture')}.context_length", MAX_TEXT))
    if request.questions[1:] and length_of(request.state) > max(context, LONG_STATE):
        prompts = model.family.layout(model, replace(request, questions=request.questions[:1]))
        if any(len(prompt.tokens) > context for prompt in prompts):
            model.engine.score(prompts)  # which refuses them in its own words


def shown(question: Question) -> list[Json]:
    options = [part for option in question.options for part in (option.key, option.description)]
    return [question.id, question.instructions if question.speech is None else None, *options]


def length_of(value: Json) -> int:
    """Estimate its length as indented text: every key and value, with two spaces for each container around it.

    >>> length_of("abc"), length_of({"k": [10, 20]})
    (3, 17)
    """
    length, depth, level = 0, 0, [value]
    while level:
        length += 2 * min(depth, MAX_DEPTH) * len(level)
        length += sum(len(str(each)) for each in level if not isinstance(each, dict | list))
        inner = [item for each in level if isinstance(each, dict | list) for item in each]
        depth, level = depth + 1, inner + [item for each in level if isinstance(each, dict) for item in each.values()]
    return length
