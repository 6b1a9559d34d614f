"""Judging by TypeSafe's contract: what it leaves open, what it adds, and when a failure is only its convention."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from systemone_fixtures.cases import case
from systemone_fixtures.records import BASELINE, encode, golden
from systemone_fixtures.traits import traits
from systemone_reference.families import FAMILIES
from systemone_reference.values import TooMany

from ..comparison import typesafe
from ..comparison.compare import Comparison
from ..comparison.form import faults_of_form
from ..comparison.replies import show, summary
from ..core import causes
from ..core.findings import Fault, Finding, Passed, failed, not_applicable
from ..core.options import TYPESAFE
from ..core.setups import Setup
from ..oracle.parsing import is_too_long, refusal_of
from ..targets.llama.server import IMPLEMENTATION
from .check import Check
from .context import CheckContext
from .own_replies import STATE, about, ask, refused

# Each of these is invalid in both dialects. A row is its name, the requirement that it breaks, and the request.
REFUSED_BY_ALL = [
    ("not-json", "request.json", case.body()[:-1]),
    ("no-state", "request.state", case.body(case.ABSENT)),
    ("no-questions", "request.questions", case.body(questions={})),
    ("unknown-type", "request.type", case.asking(case.question("boolean"))),
    ("no-options", "request.criteria", case.asking(case.question("choice", {}))),
]
LARGEST = {
    "most-options": case.asking(case.numbered(typesafe.MOST_OPTIONS)),
    "most-levels": case.asking(case.score(typesafe.MOST_LEVELS)),
}


def typesafe_checks(setup: Setup) -> Iterator[Check]:
    for name, _, request in REFUSED_BY_ALL:
        yield Check("typesafe.errors", name, setup, partial(_invalid, request))
    yield Check("response.usage", "typesafe-integers", setup, _counted_in_integers)
    for name, request in () if traits(setup.family).fixed_question else LARGEST.items():
        yield Check("typesafe.limits", name, setup, partial(_takes_the_largest, request))


def _invalid(request: str, context: CheckContext) -> Finding:
    got = context.send(request)
    if typesafe.is_validation_error(got):
        return Passed()
    if got.status == 200:
        return failed(causes.WrongStatus(typesafe.INVALID, 200, stage="parsing", vague=True), request, got=summary(got))
    expected = '422, {"detail": [{"loc": [...], "msg": "...", "type": "..."}]}'
    cause = replace(causes.NO_LIST_OF_FAULTS, vague=got.status >= 500)
    return failed(cause, request, expected=expected, got=summary(got))


def _counted_in_integers(context: CheckContext) -> Finding:
    """To a schema 5.0 is an integer, but not to a typed client."""
    request = golden(context.setup.family)[BASELINE].request if context.setup.family in FAMILIES else about(STATE)
    usage = ask(context, request).body["usage"]
    are_integers = all(isinstance(usage[key], int) for key in ("input_tokens", "output_tokens"))
    return Passed() if are_integers else failed(causes.FLOAT_COUNT, request, got=show(usage))


def _takes_the_largest(request: str, context: CheckContext) -> Finding:
    if context.has_reference and context.expect(request).status != 200:
        return not_applicable("the contract's largest questions", "this model cannot take so large a question")
    got = context.send(request)
    return Passed() if got.status == 200 else refused(request, got)


def left_open(context: CheckContext, request: str, seen: Comparison) -> Finding | None:
    """Where the contract and the rules disagree on whether to answer, a server may follow either."""
    expected, got, is_admitted = seen.right.status, seen.got.status, typesafe.admits(encode(request))
    if expected == 200 and got == typesafe.TOO_LARGE:
        return not_applicable("requests past the server's stated limits", "the server says that this is too large")
    if expected == 200 and 400 <= got < 500 and not is_admitted:
        return not_applicable("requests outside TypeSafe's contract", "the contract does not admit this request")
    if is_admitted and not context.setup.projector and _has_media(request) and expected != 200:
        return not_applicable("media", "TypeSafe's contract has no media")
    if (expected, got) == (400, 200) and is_admitted:
        is_too_large = is_too_long(seen.right) or isinstance(refusal_of(context.model, request), TooMany)
        what = "requests that only TypeSafe's contract admits"
        return None if is_too_large else not_applicable(what, "the rules give no prompt for this")
    return None


def _has_media(request: str) -> bool:
    return bool({"images", "files", "videos"} & json.loads(request).keys()) or any(
        f'"{kind}"' in request for kind in ("image_url", "video_url", "input_audio")
    )


def flag_for(context: CheckContext) -> str:
    """This marks a fault that is a convention of the other dialect. llama-server has none of those."""
    return "" if context.survey.implementation == IMPLEMENTATION else f"--dialect {TYPESAFE}"


def with_flags(context: CheckContext, request: str, seen: Comparison, faults: Sequence[Fault]) -> tuple[Fault, ...]:
    """This marks each fault that the other dialect would not have."""
    conventions = seen.tolerance.conventions
    if conventions.is_typesafe or (seen.got.status != 200 and not typesafe.has_detail(seen.got)):
        return tuple(faults)
    other = replace(seen, tolerance=replace(seen.tolerance, conventions=replace(conventions, dialect=TYPESAFE)))
    remaining = [causes.LEGEND, *(fault.cause for fault in faults_of_form(other, context.family))]
    remaining += [causes.UNDIAGNOSED] if other.difference else []
    remaining = [] if left_open(context, request, seen) else remaining
    return tuple(each if each.cause in remaining else replace(each, flag=flag_for(context)) for each in faults)
