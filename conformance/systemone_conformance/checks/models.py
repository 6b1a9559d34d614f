"""Checks that need a model file of their own: those that must not load, and those that show a cut or a hang."""

import time
from collections.abc import Iterator
from dataclasses import replace

from systemone_fixtures.cases import case, classifier
from systemone_fixtures.models.probes.catalogue import unservable, variants
from systemone_fixtures.models.probes.vocabulary import SNOWMAN
from systemone_fixtures.records import BASELINE, golden
from systemone_fixtures.traits import traits
from systemone_reference.values import Json

from ..comparison.replies import summary
from ..core import causes
from ..core.findings import CheckEnded, Failed, Finding, Known, Passed, failed, not_applicable, worst
from ..divergences.observations import Hang
from .check import Check, plain_setup
from .context import CheckContext
from .judging import judge, known_or

SHORTEST_WAIT, SLOWDOWN = 0.3, 30  # a reply is overdue after so many seconds, and so many times a like one's time


def model_checks(family: str) -> Iterator[Check]:
    plain = plain_setup(family)
    yield Check("model.loads", "main", plain, loaded)
    for fault in unservable(family):
        yield Check("model.invalid", fault, replace(plain, variant=fault), _never_answers, may_not_load=True)
    yield Check("request.context", "huge-state", replace(plain, variant="ends"), _never_cut)
    if "snowman" in variants(family):
        yield Check("render.special-tokens", "one-character", replace(plain, variant="snowman"), _one_character)


def loaded(context: CheckContext) -> Finding:
    """A check runs only once its model has loaded."""
    return Passed()


def _never_answers(context: CheckContext) -> Finding:
    request, fault = golden(context.setup.family)[BASELINE].request, context.setup.variant
    got = context.send(request)
    # A model of no family is an ordinary one: it loads, and this endpoint says that it is not for it.
    if got.status == 200 or (fault == "no-type" and got.status != 501):
        return failed(causes.FAULTY_MODEL.of(fault), request, expected="a refusal to load, or 501", got=summary(got))
    return Passed()


def _never_cut(context: CheckContext) -> Finding:
    """This probe shows only a state's length and ends, so a state of any size makes a short prompt."""
    family = traits(context.setup.family)

    def text(length: int) -> str:
        return "ab" + "cde fgh\n" * (length // 8) + "ij"

    def request(state: Json) -> str:
        return classifier.pair(state) if family.fixed_question else case.body(state)

    # The family that cuts a state must first tokenize it, which takes long.
    pairs: list[tuple[Json, Json]] = [(text(16), text(60_000))]
    pairs += [] if family.cuts_state else [(text(16), text(1_100_000))]
    pairs += [] if family.fixed_question else [([1, 2], [n % 10 for n in range(3000)])]
    findings: list[Finding] = []
    for short, long in pairs:
        findings.append(control := judge(context, request(short)))
        if not (isinstance(control, Passed | Known) or (isinstance(control, Failed) and control.right_parts)):
            return control
        got = context.send(huge := request(long))
        if got.status == 413:  # a stated limit on the body is no cut
            findings.append(not_applicable("states past its limit on the body", "a huge state gets 413"))
            continue
        findings.append(found := judge(context, huge, context.compare(huge, got=got)))
        if isinstance(found, Failed) and found.cause == causes.UNDIAGNOSED and got.status == 200:
            detail = f"a short state is answered rightly, and one of length {len(long):,} is not"
            return found.with_fault(cause=causes.CUT.of("state"), detail=detail)
    return worst(findings)


def _one_character(context: CheckContext) -> Finding:
    """The pinned server never answers this, so the wait is kept short."""
    like, request = case.body("a☂b"), case.body(f"a{SNOWMAN}b")
    expected, started = context.expect(like), time.monotonic()
    if not isinstance(control := judge(context, like, context.compare(like, expected)), Passed | Known):
        return control
    wait = round(max(SHORTEST_WAIT, SLOWDOWN * (time.monotonic() - started)), 1)
    try:
        got = context.servers.send(context.setup, request, timeout=wait)
    except CheckEnded as ended:
        if isinstance(found := ended.finding, Failed) and found.cause == causes.Outage("lateness", wait):
            return known_or(found.with_fault(log=""), context, Hang(context.model, request))
        raise
    return judge(context, request, context.compare(request, got=got))
