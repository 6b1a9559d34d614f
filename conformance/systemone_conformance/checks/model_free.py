"""What the golden files cover on a probe, as far as it can be seen on a model that the suite does not have."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from systemone_fixtures.cases import case
from systemone_reference.answers import mean_level
from systemone_reference.families import FAMILIES
from systemone_reference.model import Family

from ..comparison import typesafe
from ..comparison.compare import Comparison
from ..comparison.conventions import Conventions
from ..comparison.form import wrong_shape, wrong_values
from ..comparison.replies import same, show, summary
from ..core import causes
from ..core.findings import Failed, Finding, Passed, failed, not_applicable, worst
from ..core.options import MAKERS, TYPESAFE
from ..core.setups import Setup
from .check import Check
from .context import CheckContext
from .dialects import REFUSED_BY_ALL, flag_for
from .own_replies import QUESTIONS, STATE, STATES, TEAM, about, agreement, answered, ask, refused
from .properties import invariant_checks

LONG_STATE = " ".join(f"Note {i}: the customer wrote again." for i in range(8))
LOUD_REPEAT = 0.5  # twice the noise that was measured on Q4_0 weights
# In both dialects, and in every family that takes a question of the user's own.
ANSWERED_BY_ALL = {
    "request.json": case.body(STATE, questions=TEAM, unknown_field=1),
    "request.state": about([{"from": "customer", "text": STATE}], TEAM),
    "request.questions": about(STATE, {"Which team, café 7?": TEAM["team"], "a.b/c-d": TEAM["team"]}),
    "request.instructions": case.body(STATE, case.choice("ab", {"task": "Which team?", "hints": ["Be fair."]})),
    "request.criteria": case.body(
        STATE, case.noul({"true": "Angry"}), case.choice({"a": {"does": ["mail"]}, "b": "B"})
    ),
    "response.shape": case.body(STATE, case.choice(["Billing", "billing", "caf\u00e9", "cafe\u0301", "a b"])),
}


def model_free_checks(setup: Setup) -> Iterator[Check]:
    yield Check("response.shape", "own-replies", setup, partial(_answered, about(STATE)))
    yield Check("response.usage", "own-replies", setup, _usage)
    yield Check("answer.legend", "own-replies", setup, _legend)
    for requirement in ("calibration.softmax", "answer.choice", "answer.score", "answer.confidence"):
        yield Check(requirement, "own-replies", setup, partial(_derived, requirement))
    for _, requirement, request in REFUSED_BY_ALL:
        yield Check(requirement, "refused-by-all", setup, partial(_refused, request))
    for requirement, request in ANSWERED_BY_ALL.items():
        yield Check(requirement, "answered-by-all", setup, partial(_answered, request))
    asked_otherwise = {name: {**each, "instructions": "Will it rain?"} for name, each in QUESTIONS.items()}
    for name, requests in (
        ("state", [*map(about, STATES)]),
        ("question", [about(STATE), about(STATE, asked_otherwise)]),
    ):
        yield Check("invariant.sensitivity", name, setup, partial(_sensitive, name, requests))
    yield Check("state.repeat", "own-replies", setup, _repeat)
    yield Check("state.concurrency", "own-replies", setup, _together)
    yield from invariant_checks(setup)


def _usage(context: CheckContext) -> Finding:
    requests = about("Hi.", TEAM), about(LONG_STATE, TEAM), about(LONG_STATE)
    usages = [ask(context, request).body["usage"] for request in requests]
    short, long, longest = (usage["input_tokens"] for usage in usages)
    if not 0 < short < long < longest:
        return failed(causes.COUNT_NOT_GROWING, requests[-1], got=f"{short}, then {long}, then {longest}")
    if usages[0]["output_tokens"] and not context.tolerance.conventions.is_typesafe:
        return failed(causes.OUTPUT_TOKENS, requests[0], got=show(usages[0]), flag=flag_for(context))
    return Passed()


def _legend(context: CheckContext) -> Finding:
    """Every family leaves a description as it is if it is text."""
    right = {str(level): text for level, text in enumerate(QUESTIONS["urgency"]["criteria"])}
    got = ask(context, about(STATE)).body["answers"]["urgency"]["legend"]
    return Passed() if same(got, right) else failed(causes.LEGEND, about(STATE), expected=show(right), got=show(got))


def _sensitive(part: str, requests: list[str], context: CheckContext) -> Finding:
    first, *others, repeated = (ask(context, request) for request in [*requests, requests[0]])
    noise = Comparison(first, repeated)
    if noise.gap > LOUD_REPEAT and max(Comparison(first, other).gap for other in others) < 3 * noise.gap:
        return Failed((noise.fault(causes.RANDOM.of(part), noise.difference),), request=requests[0])
    for name, answer in first.body["answers"].items():
        if all(other.body["answers"][name] == answer for other in others):
            return failed(causes.CONSTANT.of(part), requests[0], got=summary(first, name))
    return Passed()


def _derived(requirement: str, context: CheckContext) -> Finding:
    """If the family is not known, the replies must all fit the formulas of one family."""
    replies = {request: ask(context, request) for request in map(about, STATES)}

    def failures(family: Family, seen: Conventions) -> list[Failed]:
        return [
            failed(cause, request, detail=detail, got=summary(got, name))
            for request, got in replies.items()
            for name, answer in got.body["answers"].items()
            for cause, detail in wrong_values(answer, None, family, seen)
        ]

    def first_failure(seen: Conventions) -> Failed | None:
        fewest = min((failures(family, seen) for family in _possible_families(context, seen)), key=len)
        return next((each for each in fewest if each.cause.blames == requirement), None)

    seen = context.tolerance.conventions
    if found := first_failure(seen):
        return found if first_failure(replace(seen, dialect=TYPESAFE)) else found.with_fault(flag=flag_for(context))
    if seen.decimals and not seen.is_typesafe and requirement == causes.ROUNDED.blames:
        got = summary(replies[about(STATE)])
        return failed(causes.ROUNDED.of(seen.decimals), about(STATE), got=got, flag=flag_for(context))
    return Passed()


def _possible_families(context: CheckContext, seen: Conventions) -> list[Family]:
    """TypeSafe's contract leaves the confidence free, so nothing shows the family there. Its score is the mean."""
    if context.setup.family in FAMILIES:
        return [context.family]
    return [each for each in FAMILIES.values() if each.score is mean_level or not seen.is_typesafe]


def _refused(request: str, context: CheckContext) -> Finding:
    got = context.send(request)
    if context.tolerance.conventions.is_typesafe and 400 <= got.status < 500:
        return Passed()
    flag = flag_for(context) if got.status < 500 and typesafe.has_detail(got) else ""
    if got.status != 400:
        return failed(causes.WrongStatus(400, got.status, stage="parsing"), request, got=summary(got), flag=flag)
    return Failed((replace(wrong, flag=flag),), request=request) if (wrong := wrong_shape(got)) else Passed()


def _answered(request: str, context: CheckContext) -> Finding:
    ask(context, about(STATE))  # if even that is refused, this check has nothing to say
    got = context.send(request)
    if 400 <= got.status < 500:
        if context.options.rules == MAKERS:
            return not_applicable("requests that some makers' code refuses", summary(got))
        return refused(request, got)
    answered(context, request, got)
    return Passed()


def _repeat(context: CheckContext) -> Finding:
    before = ask(context, about(STATE))
    ask(context, about(LONG_STATE, TEAM))
    context.send("{")
    return agreement(context, before, ask(context, about(STATE)), about(STATE), causes.INCONSISTENT.of("repeated"))


def _together(context: CheckContext) -> Finding:
    requests = [about(state, TEAM) for state in (LONG_STATE, "Hi.", STATE)]
    alone = [ask(context, request) for request in requests]
    together = map(partial(answered, context), requests, context.send_together(requests))
    cause = causes.INCONSISTENT.of("beside-others")
    return worst(agreement(context, *each, cause) for each in zip(alone, together, requests, strict=True))
