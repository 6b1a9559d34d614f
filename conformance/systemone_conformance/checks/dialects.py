"""Judging by TypeSafe's contract: what it leaves open, what it adds, and when a failure is only its convention."""

import json
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from systemone_fixtures.cases import case
from systemone_fixtures.records import BASELINE, encode, golden
from systemone_fixtures.traits import traits
from systemone_reference import Reply
from systemone_reference.families import FAMILIES

from ..comparison import typesafe
from ..comparison.replies import content_difference, error_message, faults_of_form, show, summary
from ..core.checks import OWN, Setup
from ..core.findings import FAIL, PASS, Finding, not_applicable
from ..core.options import TYPESAFE
from ..oracle.answers import is_too_long
from ..targets.llama.server import IMPLEMENTATION
from .check import Check
from .context import Bench
from .own_replies import STATE, about, ask

FLAG = f"--dialect {TYPESAFE}"
INVALID = {
    "not-json": case.body()[:-1],
    "no-state": case.body(case.ABSENT),
    "no-questions": case.body(questions={}),
    "unknown-type": case.asking(case.question("boolean")),
    "no-options": case.asking(case.question("choice", {})),
}
LARGEST = {
    "most-options": case.asking(case.numbered(typesafe.MOST_OPTIONS)),
    "most-levels": case.asking(case.score(typesafe.MOST_LEVELS)),
}


def typesafe_checks(setup: Setup) -> Iterator[Check]:
    for name, request in INVALID.items():
        yield Check("typesafe.errors", name, setup, partial(_invalid, request))
    yield Check("response.usage", "typesafe-integers", setup, _counted_in_integers)
    for name, request in () if traits(setup.family).fixed_question else LARGEST.items():
        yield Check("typesafe.limits", name, setup, partial(_answered, request))


def _invalid(request: str, bench: Bench) -> Finding:
    got = bench.send(request)
    if isinstance(got, Finding):
        return got
    if typesafe.is_validation_error(got):
        return Finding(PASS)
    cause = "an invalid request does not get 422 with a list of its faults"
    if got.status == 200:
        return Finding(FAIL, "parsing", "answers an invalid request", got=summary(got), request=request, vague=True)
    expected = '422, {"detail": [{"loc": [...], "msg": "...", "type": "..."}]}'
    return Finding(
        FAIL, "parsing", cause, expected=expected, got=summary(got), request=request, vague=got.status >= 500
    )


def _counted_in_integers(bench: Bench) -> Finding:
    """To a schema 5.0 is an integer, but not to a typed client."""
    request = golden(bench.setup.family)[BASELINE].request if bench.setup.family in FAMILIES else about(STATE)
    replies = ask(bench, request)
    if isinstance(replies, Finding):
        return replies
    usage = replies[0].body["usage"]
    if all(isinstance(usage[key], int) for key in ("input_tokens", "output_tokens")):
        return Finding(PASS)
    return Finding(FAIL, "answer", "a count of tokens is written as a float", got=show(usage), request=request)


def _answered(request: str, bench: Bench) -> Finding:
    has_a_model = bench.setup.variant != OWN or bench.options.model
    if has_a_model and bench.expect(request).status != 200:
        return not_applicable("the contract's largest questions", "this model cannot take so large a question")
    got = bench.send(request)
    if isinstance(got, Finding):
        return got
    cause = "refuses a question that is within the contract's limits"
    return Finding(PASS) if got.status == 200 else Finding(FAIL, "parsing", cause, got=summary(got), request=request)


def left_open(bench: Bench, request: str, expected: Reply, got: Reply) -> Finding | None:
    """Where the contract and the rules disagree on whether to answer, a server may follow either."""
    is_admitted, is_refused = typesafe.admits(encode(request)), 400 <= got.status < 500
    if expected.status == 200 and got.status == typesafe.TOO_LARGE:
        return not_applicable("requests past the server's stated limits", "the server says that this is too large")
    if expected.status == 200 and is_refused and not is_admitted:
        return not_applicable("requests outside TypeSafe's contract", "the contract does not admit this request")
    if is_admitted and not bench.setup.projector and _has_media(request) and expected.status != 200:
        return not_applicable("media", "TypeSafe's contract has no media")
    is_too_large = is_too_long(expected) or "at most" in error_message(expected)
    if expected.status == 400 and got.status == 200 and is_admitted and not is_too_large:
        return not_applicable("requests that only TypeSafe's contract admits", "the rules give no prompt for this")
    return None


def _has_media(request: str) -> bool:
    return bool({"images", "files", "videos"} & json.loads(request).keys()) or any(
        f'"{kind}"' in request for kind in ("image_url", "video_url", "input_audio")
    )


def flagged(bench: Bench, fault: Finding) -> Finding:
    """For a fault that is a convention of the other dialect. llama-server has none of those."""
    return fault if bench.survey.implementation == IMPLEMENTATION else replace(fault, flag=FLAG)


def with_flags(bench: Bench, failure: Finding, expected: Reply, got: Reply) -> Finding:
    """Marks each fault that the other dialect would not have."""
    tolerance = bench.tolerance_for(failure.request)
    if tolerance.conventions.is_typesafe or (got.status != 200 and not typesafe.has_detail(got)):
        return failure
    other = replace(tolerance, conventions=replace(tolerance.conventions, dialect=TYPESAFE))
    is_open = left_open(bench, failure.request, expected, got) is not None
    remaining = {fault.cause for fault in faults_of_form(expected, got, bench.family, other)}
    remaining |= {""} if content_difference(expected, got, other) else set()  # that one has no cause yet

    def marked(fault: Finding) -> Finding:
        return flagged(bench, fault) if is_open or fault.cause not in remaining else fault

    return replace(marked(failure), also=tuple(map(marked, failure.also)))
