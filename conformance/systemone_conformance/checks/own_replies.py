"""Asking and comparing where no reference is at hand, so that a server is held against its own replies."""

from dataclasses import replace

from systemone_fixtures.cases import case
from systemone_reference import Reply
from systemone_reference.values import Json

from ..comparison.compare import Comparison
from ..comparison.form import wrong_shape
from ..comparison.replies import blank_reply, summary
from ..comparison.tolerance import Tolerance
from ..core.causes import Cause, WrongStatus
from ..core.findings import CheckEnded, Failed, Finding, NotJudged, Passed, failed, not_applicable
from ..targets.llama.output import gist_of
from .context import CheckContext
from .limits import limit_met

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


def ask(context: CheckContext, request: str) -> Reply:
    """This gives a well-formed answer to a plain request, or ends the check."""
    return answered(context, request, context.send(request))


def answered(context: CheckContext, request: str, got: Reply) -> Reply:
    if got.status != 200 and (limit := limit_met(got, context.setup, context.sizes)):
        raise CheckEnded(limit.finding)
    if got.status != 200 and context.has_reference and context.expect(request).status == got.status:
        raise CheckEnded(not_applicable("questions that this file does not take", f"both sides refuse: {summary(got)}"))
    if got.status >= 500:
        raise CheckEnded(refused(request, got, vague=True))
    if got.status != 200:
        raise CheckEnded(NotJudged(f"a plain request gets {got.status}", summary(got), request=request))
    if wrong := wrong_shape(got, blank_reply(request)):
        raise CheckEnded(Failed((wrong,), request=request))
    return got


def refused(request: str, got: Reply, vague: bool = False) -> Failed:
    """The request is valid, so any refusal of it is a failure."""
    cause = WrongStatus(200, got.status, stage="parsing" if got.status < 500 else "server", message=gist_of(got))
    return failed(replace(cause, vague=vague), request, got=summary(got))


def agreement(context: CheckContext, first: Reply, second: Reply, request: str, cause: Cause) -> Finding:
    """`second` is the reply to `request`. It must repeat `first` in the questions that it has."""
    before, after, tolerance = first.body["answers"], second.body["answers"], context.tolerance
    answers = {name: before[name.removeprefix(RENAMED)] for name in after}
    usage = (first if len(before) == len(after) else second).body["usage"]
    repeated = Reply(200, {"answers": answers, "usage": usage})
    seen = Comparison(repeated, second, tolerance, tolerance.conventions.rounding)
    if seen.within(2 * tolerance.gap).agrees:  # both replies have noise
        return Passed()
    if seen.within(2 * tolerance.doubt).agrees:
        return too_noisy(tolerance)
    return Failed((seen.fault(cause, f"the answers are {seen.gap:.3g} apart"),), request=request)


def too_noisy(tolerance: Tolerance) -> NotJudged:
    return NotJudged(tolerance.why_in_doubt, unchecked="small faults, under the noise")
