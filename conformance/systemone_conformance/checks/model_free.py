"""What the golden files cover on a probe, as far as it can be seen on a model that the suite does not have."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from systemone_fixtures.cases import case
from systemone_reference import Reply
from systemone_reference.answers import mean_level
from systemone_reference.families import FAMILIES
from systemone_reference.model import Family
from systemone_reference.values import Json

from ..comparison import typesafe
from ..comparison.conventions import Conventions
from ..comparison.derived import derived_faults
from ..comparison.gaps import widest_gap
from ..comparison.replies import (
    rounding_difference,
    same,
    shape_difference,
    show,
    summary,
    tokens_in,
    with_formulas_in_use,
)
from ..core.checks import Setup
from ..core.findings import FAIL, PASS, Finding, not_applicable, worst
from ..core.options import MAKERS, TYPESAFE
from .check import Check
from .context import Bench
from .dialects import flagged
from .invariants import invariant_checks
from .own_replies import QUESTIONS, STATE, STATES, TEAM, about, agreement, ask, misshapen, unanswered

LONG_STATE = " ".join(f"Note {i}: the customer wrote again." for i in range(8))
LOUD_REPEAT = 0.5  # twice the noise that was measured on Q4_0 weights
REFUSED_BY_ALL = {
    "request.json": case.body()[:-1],
    "request.state": case.body(case.ABSENT),
    "request.questions": case.body(questions={}),
    "request.type": case.asking(case.question("boolean")),
    "request.criteria": case.asking(case.question("choice", {})),
}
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
    yield Check("response.shape", "own-replies", setup, _shape)
    yield Check("response.usage", "own-replies", setup, _usage)
    yield Check("answer.legend", "own-replies", setup, _legend)
    for requirement in ("calibration.softmax", "answer.choice", "answer.score", "answer.confidence"):
        yield Check(requirement, "own-replies", setup, partial(_derived, requirement))
    for requirement, request in REFUSED_BY_ALL.items():
        yield Check(requirement, "refused-by-all", setup, partial(_refused, request))
    for requirement, request in ANSWERED_BY_ALL.items():
        yield Check(requirement, "answered-by-all", setup, partial(_answered, request))
    asked_otherwise = {name: {**each, "instructions": "Will it rain?"} for name, each in QUESTIONS.items()}
    for name, requests in {
        "state": map(about, STATES),
        "question": [about(STATE), about(STATE, asked_otherwise)],
    }.items():
        yield Check("invariant.sensitivity", name, setup, partial(_sensitive, name, tuple(requests)))
    yield Check("state.repeat", "own-replies", setup, _repeat)
    yield Check("state.concurrency", "own-replies", setup, _together)
    yield from invariant_checks(setup)


def _shape(bench: Bench) -> Finding:
    replies = ask(bench, about(STATE))
    return replies if isinstance(replies, Finding) else Finding(PASS)


def _usage(bench: Bench) -> Finding:
    requests = about("Hi.", TEAM), about(LONG_STATE, TEAM), about(LONG_STATE)
    replies = ask(bench, *requests)
    if isinstance(replies, Finding):
        return replies
    short, long, longest = map(tokens_in, replies)
    if not 0 < short < long < longest:
        cause = "input_tokens does not grow with the state and the questions"
        return Finding(FAIL, "answer", cause, got=f"{short}, then {long}, then {longest}", request=requests[-1])
    usage = replies[0].body["usage"]
    if usage["output_tokens"] and not bench.tolerance.conventions.is_typesafe:
        return flagged(bench, Finding(FAIL, "answer", "output_tokens is not 0", got=show(usage), request=requests[0]))
    return Finding(PASS)


def _legend(bench: Bench) -> Finding:
    """Every family leaves a description as it is if it is text."""
    replies = ask(bench, about(STATE))
    if isinstance(replies, Finding):
        return replies
    right = {str(level): text for level, text in enumerate(QUESTIONS["urgency"]["criteria"])}
    legend = replies[0].body["answers"]["urgency"]["legend"]
    if same(legend, right):
        return Finding(PASS)
    return Finding(FAIL, "answer", "the legend is wrong", expected=show(right), got=show(legend), request=about(STATE))


def _sensitive(part: str, requests: tuple[str, ...], bench: Bench) -> Finding:
    asked = ask(bench, *requests, requests[0])
    if isinstance(asked, Finding):
        return asked
    *replies, repeated = asked
    noise, spread = widest_gap(replies[0], repeated), max(widest_gap(replies[0], reply) for reply in replies)
    if noise > LOUD_REPEAT and spread < 3 * noise:
        cause = f"an answer changes as much when it is asked again as with the {part}: is there a model behind it?"
        return Finding(
            FAIL, "numerics", cause, expected=summary(replies[0]), got=summary(repeated), request=requests[0]
        )
    for name, first in replies[0].body["answers"].items():
        if all(reply.body["answers"][name] == first for reply in replies):
            cause = f"an answer is the same whatever the {part} is: is there a model behind it?"
            return Finding(FAIL, "numerics", cause, got=summary(replies[0], name), request=requests[0])
    return Finding(PASS)


def _derived(requirement: str, bench: Bench) -> Finding:
    """If the family is not known, the replies must all fit the formulas of one family."""
    requests = [about(state) for state in STATES]
    replies = ask(bench, *requests)
    if isinstance(replies, Finding):
        return replies

    def first_fault(conventions: Conventions) -> Finding | None:
        families = _possible_families(bench, conventions)
        faults = (list(_derived_faults(requests, replies, family, conventions)) for family in families)
        return next((fault for fault in min(faults, key=len) if fault.blames == requirement), None)

    seen = bench.tolerance.conventions
    if fault := first_fault(seen):
        return fault if first_fault(replace(seen, dialect=TYPESAFE)) else flagged(bench, fault)
    if seen.decimals and not seen.is_typesafe and requirement == "calibration.softmax":
        rounded = rounding_difference(seen.decimals)
        return flagged(
            bench, Finding(FAIL, "answer", rounded.cause, requirement, got=summary(replies[0]), request=requests[0])
        )
    return Finding(PASS)


def _possible_families(bench: Bench, seen: Conventions) -> list[Family]:
    """TypeSafe's contract leaves the confidence free, so nothing shows the family there. Its score is the mean."""
    if bench.setup.family in FAMILIES:
        return [bench.family]
    return [each for each in FAMILIES.values() if each.score is mean_level or not seen.is_typesafe]


def _derived_faults(requests: list[str], replies: list[Reply], family: Family, seen: Conventions) -> Iterator[Finding]:
    family = with_formulas_in_use(family, seen)
    for request, reply in zip(requests, replies, strict=True):
        for name, answer in reply.body["answers"].items():
            for fault in derived_faults(answer, _in_order(answer), family, seen.rounding):
                got = summary(reply, name)
                yield Finding(FAIL, "answer", fault.cause, fault.requirement, fault.text, got=got, request=request)


def _in_order(answer: Json) -> list[str]:
    """The model's order is not known here, so a tie may go to any option."""
    keys = list(answer.get("probabilities", ()))
    if answer["type"] == "score":
        return sorted(keys, key=int)
    return sorted(keys, key=lambda key: key != answer.get("choice"))


def _refused(request: str, bench: Bench) -> Finding:
    got = bench.send(request)
    if isinstance(got, Finding):
        return got
    if bench.tolerance.conventions.is_typesafe and 400 <= got.status < 500:
        return Finding(PASS)
    if got.status != 400:
        cause = f"an invalid request gets {got.status}"
        fault = Finding(FAIL, "parsing", cause, expected="400", got=summary(got), request=request)
    elif wrong := shape_difference(got):
        fault = misshapen(wrong, got, request)
    else:
        return Finding(PASS)
    return flagged(bench, fault) if got.status < 500 and typesafe.has_detail(got) else fault


def _answered(request: str, bench: Bench) -> Finding:
    if isinstance(plain := ask(bench, about(STATE)), Finding):
        return plain
    got = bench.send(request)
    if isinstance(got, Finding):
        return got
    if 400 <= got.status < 500:
        if bench.options.rules == MAKERS:
            return not_applicable("requests that some makers' code refuses", summary(got))
        cause = "refuses a request that every family answers"
        return Finding(FAIL, "parsing", cause, got=summary(got), request=request)
    return unanswered([request], [got]) or Finding(PASS)


def _repeat(bench: Bench) -> Finding:
    before = ask(bench, about(STATE), about(LONG_STATE, TEAM))
    if isinstance(before, Finding):
        return before
    if isinstance(refusal := bench.send("{"), Finding):
        return refusal
    after = ask(bench, about(STATE))
    if isinstance(after, Finding):
        return after
    return agreement(bench, before[0], after[0], about(STATE), "a repeated request gets another answer")


def _together(bench: Bench) -> Finding:
    requests = [about(state, TEAM) for state in (LONG_STATE, "Hi.", STATE)]
    alone = ask(bench, *requests)
    if isinstance(alone, Finding):
        return alone
    together = bench.send_together(requests)
    if isinstance(together, Finding):
        return together
    cause = "a request gets another answer beside others"
    return unanswered(requests, together) or worst(
        agreement(bench, *each, cause) for each in zip(alone, together, requests, strict=True)
    )
