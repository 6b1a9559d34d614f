"""Asking and comparing where no reference is at hand, so that a server is held against its own replies."""

import json
from collections.abc import Sequence

from systemone_fixtures.cases import case
from systemone_reference import Reply
from systemone_reference.values import Json

from ..comparison.conventions import unrounded
from ..comparison.gaps import widest_gap
from ..comparison.replies import Difference, shape_difference, summary, tokens_in
from ..core.findings import FAIL, NOT_JUDGED, PASS, Finding
from ..targets.llama.messages import over_any_size
from .context import Bench

STATE = "The parcel came two days late, and the box was crushed."
STATES = (STATE, "Thank you, all is well.", "?")
QUESTIONS = {
    "team": case.choice({"billing": None, "shipping": "Delivery", "other": None, "sales": None}, "Which team?"),
    "urgency": case.score(["low", "middle", "high"], "How urgent is it?"),
    "angry": case.noul(instructions="Is the customer angry?"),
}
TEAM = {"team": QUESTIONS["team"]}
RENAMED = "new "  # a question may have this before its id


def about(state: Json, questions: Json = QUESTIONS) -> str:
    return case.body(state, questions=questions)


def ask(bench: Bench, *requests: str) -> list[Reply] | Finding:
    """A well-formed answer to each request in turn, or the first thing that went wrong."""
    replies = []
    for request in requests:
        got = bench.send(request)
        if isinstance(got, Finding):
            return got
        if wrong := unanswered([request], [got]):
            return wrong
        replies.append(got)
    return replies


def unanswered(requests: Sequence[str], replies: Sequence[Reply]) -> Finding | None:
    for request, got in zip(requests, replies, strict=True):
        if got.status != 200:
            cause = f"a plain request gets {got.status}"
            if got.status >= 500 and not over_any_size(got):
                return Finding(FAIL, "server", cause, got=summary(got), request=request, vague=True)
            return Finding(NOT_JUDGED, "server", cause, got=summary(got), request=request)
        if wrong := shape_difference(got, _outline(request)):
            return misshapen(wrong, got, request)
    return None


def misshapen(wrong: Difference, got: Reply, request: str) -> Finding:
    return Finding(FAIL, "answer", wrong.cause, wrong.blames, wrong.text, got=summary(got), request=request)


def agreement(bench: Bench, first: Reply, second: Reply, request: str, cause: str) -> Finding:
    """Whether `second`, the reply to `request`, repeats `first` in the questions that it has."""
    before, after = first.body["answers"], second.body["answers"]
    like = Reply(200, {"answers": {name: before[name.removeprefix(RENAMED)] for name in after}})
    gap = widest_gap(like, unrounded(second, like, 2 * bench.tolerance.conventions.rounding))
    counted_alike = (
        len(before) != len(after) or bench.tolerance.conventions.is_typesafe or tokens_in(first) == tokens_in(second)
    )
    if counted_alike and gap <= 2 * bench.tolerance.gap:  # both replies have noise
        return Finding(PASS)
    if counted_alike and gap <= 2 * bench.tolerance.doubt:
        return Finding(NOT_JUDGED, cause=bench.tolerance.why_in_doubt, unchecked="small faults, under the noise")
    detail = f"the answers are {gap:.3g} apart"
    return Finding(FAIL, "unexplained", cause, "", detail, summary(first), summary(second), request=request)


def _outline(request: str) -> Reply:
    """The questions and options that the answer must have."""
    answers = {}
    for name, question in json.loads(request)["questions"].items():
        criteria = () if question["type"] == "noul" else question["criteria"]
        keys = map(str, range(len(criteria))) if question["type"] == "score" else criteria
        answers[name] = {"type": question["type"], "probabilities": list(keys)}
    return Reply(200, {"answers": answers})
