"""What the reference makes of a request before it runs the model."""

from contextlib import suppress

from systemone_fixtures.records import encode
from systemone_reference import Model, Prompt, Refusal, Reply
from systemone_reference.calibration import temperature_of
from systemone_reference.request import parse_request


def prompts_of(model: Model, request: str) -> list[Prompt]:
    """There are no prompts if the request is refused before that."""
    with suppress(Refusal):
        return model.family.layout(model, parse_request(model, encode(request)))
    return []


def refusal_of(model: Model, request: str) -> Refusal | None:
    try:
        parse_request(model, encode(request))
    except Refusal as refusal:
        return refusal
    return None


def temperatures_of(model: Model, request: str) -> dict[str, float]:
    """These are by question."""
    with suppress(Refusal):
        parsed = parse_request(model, encode(request))
        return {question.id: temperature_of(model, question, bool(parsed.media)) for question in parsed.questions}
    return {}


def is_too_long(reply: Reply) -> bool:
    """The reference refused because a prompt does not fit the context."""
    return reply.status == 400 and reply.body["error"]["type"] == "exceed_context_size_error"
