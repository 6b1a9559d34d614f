"""The faults that a reply shows by itself: in its shape, and in the values that follow from its probabilities."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from systemone_fixtures.schemas import violation
from systemone_reference import Reply, answers
from systemone_reference.model import Family, Formula
from systemone_reference.values import Json

from ..core import causes
from ..core.causes import Cause, WrongFormula
from ..core.findings import Fault
from ..core.terminal import shorten
from .compare import Comparison
from .conventions import Conventions
from .formulas import CONFIDENCES, EXACT, SCORES, fitting, in_order
from .replies import outline_of, show, summary

USAGE = {"input_tokens": 1, "output_tokens": 0}


def faults_of_form(seen: Comparison, family: Family) -> Iterator[Fault]:
    right, got, conventions = seen.right, seen.got, seen.tolerance.conventions
    if got.status != right.status or (got.status != 200 and conventions.is_typesafe):
        return
    if wrong := wrong_shape(got, right):
        yield seen.fault(wrong.cause, wrong.detail, _misshapen(got, right))
    if wrong or got.status != 200:
        return
    if got.body["usage"]["output_tokens"] and not conventions.is_typesafe:
        yield seen.fault(causes.OUTPUT_TOKENS, show(got.body["usage"]))

    def derived(conventions: Conventions) -> list[Fault]:
        return [
            seen.fault(cause, f"question {show(name)}: {detail}", name)
            for name, answer in right.body["answers"].items()
            for cause, detail in wrong_values(got.body["answers"][name], answer, family, conventions)
        ]

    yield from (faults := derived(conventions))
    if conventions.decimals and not conventions.is_typesafe:
        as_written = replace(seen, tolerance=replace(seen.tolerance, conventions=Conventions()))
        if derived(Conventions()) != faults or as_written.gap > seen.tolerance.gap >= seen.gap:
            yield seen.fault(causes.ROUNDED.of(conventions.decimals), "the other checks allow for the rounding")


def wrong_shape(got: Reply, like: Reply | None = None) -> Fault | None:
    """`like` has the same status, and the questions and options that the reply should have."""
    if broken := violation("response" if got.status == 200 else "error", got.body):
        return Fault(causes.SCHEMA, shorten(broken), got=summary(got, _misshapen(got, like)))
    if got.status != 200 and (code := got.body["error"]["code"]) != got.status:
        return Fault(causes.ERROR_CODE, f"error.code is {code} in a reply of status {got.status}", got=summary(got))
    if like and (own := outline_of(got)) != (wanted := outline_of(like)):
        first, *others = (name for name in wanted | own if own.get(name) != wanted.get(name))
        detail = f"question {show(first)} has {show(own.get(first))} instead of {show(wanted.get(first))}"
        more = f", and {len(others):,} more of the {len(wanted):,} differ too" if others else ""
        return Fault(causes.OTHER_ANSWERS, detail + more, got=summary(got, first))
    return None


def _misshapen(got: Reply, like: Reply | None) -> str | None:
    """This is the first question whose answer breaks the schema, or has other options than it should."""
    with suppress(LookupError, TypeError, AttributeError):
        for name, answer in got.body["answers"].items():
            if violation("response", {"model": "", "answers": {name: answer}, "usage": USAGE}):
                return str(name)
        return next((name for name, own in outline_of(like or got).items() if outline_of(got).get(name) != own), None)
    return None


def wrong_values(answer: Json, right: Json, family: Family, seen: Conventions) -> Iterator[tuple[Cause, str]]:
    """The order of the options in `right` decides a tie. Without `right`, a tie may go to any option."""
    if answer["type"] == "noul":
        return
    shares, family = answer["probabilities"], seen.applied_to(family)
    if abs(sum(shares.values()) - 1) > EXACT + len(shares) * seen.rounding:
        is_rounded = not seen.rounding and all(share == round(share, 8) for share in shares.values())
        yield causes.ROUNDED_SUM if is_rounded else causes.SUM, f"the probabilities sum to {sum(shares.values())!r}"
        return  # no formula is defined on them
    if answer["type"] == "score":
        yield from _wrong_formula("score", answer, family.score, list(SCORES), seen.rounding)
        yield from _wrong_formula("confidence", answer, family.score_confidence, list(CONFIDENCES), seen.rounding)
        return
    keys = list((right or answer)["probabilities"])
    best = keys[answers.mode([shares[key] for key in keys])]
    is_tie = shares.get(answer["choice"]) == shares[best]
    if answer["choice"] != best and not (is_tie and (seen.rounding or not right)):
        yield causes.TIE if is_tie else causes.CHOICE, f"choice is {answer['choice']!r} instead of {best!r}"
    yield from _wrong_formula("confidence", answer, family.choice_confidence, list(CONFIDENCES), seen.rounding)


def _wrong_formula(
    value: str, answer: Json, right: Formula, known: Sequence[Formula], rounding: float
) -> Iterator[tuple[Cause, str]]:
    if fitting([right], value, [answer], rounding):
        return
    p, others = in_order(answer), fitting(known, value, [answer], rounding)
    # Formulas agree by chance on plain distributions, and then the value names none of them.
    used = others[0].__name__ if len(others) == 1 and len(set(p)) > 2 else ""
    wanted = right.__name__ if value == "score" else ""  # a family has two for its confidence
    cause = WrongFormula(value, used, wanted=wanted, blames=f"answer.{value}", vague=bool(others) and not used)
    yield cause, f"{value} is {answer[value]!r}, but the family's formula gives {right(p)!r}"
