"""This is the endpoint, from top to bottom.

bytes -> Request -> [Prompt] -> scores -> probabilities -> response
"""

from collections import defaultdict
from collections.abc import Sequence

from .answers import answer
from .calibration import calibrate
from .model import Model
from .request import parse_request
from .runtime.limits import guard_context
from .values import Decision, Prompt, Refusal, Reply, Scores


def decide(model: Model, body: bytes | str) -> Decision:
    """Answer one request, keeping every stage. Raise Refusal where the endpoint sends an error."""
    request = parse_request(model, body)
    guard_context(model, request)
    prompts = model.family.layout(model, request)
    scores = scores_by_question(prompts, model.engine.score(prompts))
    readings = [
        calibrate(model, question, scores[question.id], has_media=bool(request.media)) for question in request.questions
    ]
    response = {
        "model": model.name,
        "answers": {reading.question.id: answer(model.family, reading) for reading in readings},
        "usage": {"input_tokens": sum(len(prompt.tokens) for prompt in prompts), "output_tokens": 0},
    }
    return Decision(request, tuple(prompts), tuple(readings), response)


def respond(model: Model, body: bytes | str) -> Reply:
    """Return the status and body that the endpoint sends, errors included."""
    try:
        return Reply(200, decide(model, body).response)
    except Refusal as refusal:
        return refusal.reply


def scores_by_question(prompts: Sequence[Prompt], outputs: Sequence[Scores]) -> dict[str, list[Scores]]:
    """Gather each question's scores from every prompt that asks it, back in the order of its options."""
    found = defaultdict(list)
    for prompt, output in zip(prompts, outputs, strict=True):
        start = 0
        for ask in prompt.asks:
            scores = output[start : start + ask.count]
            start += ask.count
            found[ask.question_id].append(scores[::-1] if ask.backwards else scores)
    return found
