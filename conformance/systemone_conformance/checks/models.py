"""Checks that need a model file of their own: those that must not load, and those that show a cut or a hang."""

import time
from collections.abc import Iterator
from dataclasses import replace

from systemone_fixtures.cases import case, classifier
from systemone_fixtures.models.probes.catalogue import unservable, variants
from systemone_fixtures.models.probes.vocabulary import SNOWMAN
from systemone_fixtures.records import BASELINE, golden
from systemone_fixtures.traits import traits
from systemone_reference import Reply
from systemone_reference.values import Json

from ..comparison.replies import summary
from ..core.findings import FAIL, PASS, Finding, not_applicable, worst
from ..divergences.observations import Hang
from .check import Check, plain_setup
from .context import Bench
from .judging import judge, known_or, trial

SHORTEST_WAIT, SLOWDOWN = 0.3, 30  # a reply is overdue after so many seconds, and so many times a like one's time


def model_checks(family: str) -> Iterator[Check]:
    plain = plain_setup(family)
    yield Check("model.loads", "main", plain, _loaded)
    for fault in unservable(family):
        yield Check("model.invalid", fault, replace(plain, variant=fault), _never_answers, may_not_load=True)
    yield Check("request.context", "huge-state", replace(plain, variant="ends"), _never_cut)
    if "snowman" in variants(family):
        yield Check("render.special-tokens", "one-character", replace(plain, variant="snowman"), _one_character)


def _loaded(bench: Bench) -> Finding:
    """A check runs only once its model has loaded."""
    return Finding(PASS)


def _never_answers(bench: Bench) -> Finding:
    request, fault = golden(bench.setup.family)[BASELINE].request, bench.setup.variant
    got = bench.send(request)
    if isinstance(got, Finding):
        return got
    # A model of no family is an ordinary one: it loads, and this endpoint says that it is not for it.
    if got.status == 200 or (fault == "no-type" and got.status != 501):
        cause = f"a model with the fault {fault!r} is served"
        return Finding(FAIL, "server", cause, expected="a refusal to load, or 501", got=summary(got), request=request)
    return Finding(PASS)


def _never_cut(bench: Bench) -> Finding:
    """This probe shows only a state's length and ends, so a state of any size makes a short prompt."""
    family = traits(bench.setup.family)

    def text(length: int) -> str:
        return "ab" + "cde fgh\n" * (length // 8) + "ij"

    def request(state: Json) -> str:
        return classifier.pair(state) if family.fixed_question else case.body(state)

    # The family that cuts a state must first tokenize it, which takes long.
    pairs: list[tuple[Json, Json]] = [(text(16), text(60_000))]
    pairs += [] if family.cuts_state else [(text(16), text(1_100_000))]
    pairs += [] if family.fixed_question else [([1, 2], [n % 10 for n in range(3000)])]
    findings = []
    for short, long in pairs:
        if not (control := trial(bench, request(short))).fine and not control.right_parts:
            return control
        got = bench.send(huge := request(long))
        if isinstance(got, Reply) and got.status == 413:  # a stated limit on the body is no cut
            findings.append(not_applicable("states past its limit on the body", "a huge state gets 413"))
            continue
        found = judge(bench, huge, bench.expect(huge), got)
        if found.evidence and isinstance(got, Reply) and got.status == 200:
            detail = f"a short state is answered right, and one of length {len(long):,} is not"
            return replace(
                found,
                stage="parsing",
                cause="the state is cut",
                detail=detail,
                vague=True,
                evidence=None,
                also=found.also,
            )
        findings.append(found)
    return worst([control, *findings])


def _one_character(bench: Bench) -> Finding:
    """The pinned server never answers this, so the wait is kept short."""
    like, request = case.body("a☂b"), case.body(f"a{SNOWMAN}b")
    expected, started = bench.expect(like), time.monotonic()
    got = bench.send(like)
    wait = max(SHORTEST_WAIT, SLOWDOWN * (time.monotonic() - started))
    if not (control := judge(bench, like, expected, got)).fine:
        return control
    got = bench.servers.send(bench.setup, request, timeout=round(wait, 1))
    if isinstance(got, Finding) and got.cause.startswith("no reply within"):
        return known_or(replace(got, cause="no reply comes", log=""), bench, Hang(bench.model, request))
    return judge(bench, request, bench.expect(request), got)
