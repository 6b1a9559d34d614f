"""The ways in which a reply differs from the right one. None of them hides another."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

from systemone_fixtures.schemas import violation
from systemone_reference import Reply
from systemone_reference.model import Family
from systemone_reference.values import Json

from ..core.terminal import shorten
from .conventions import Conventions, unrounded
from .derived import Fault, derived_faults
from .gaps import gaps
from .tolerance import Tolerance


@dataclass(frozen=True)
class Difference:
    kind: Literal["status", "tokens", "numbers", "legend", "shape", "derived"]
    text: str
    question: str | None = None
    cause: str = ""  # if the reply alone shows it, which makes it a fault of its form
    blames: str = ""  # and the requirement that it then breaks
    vague: bool = False


def first_difference(expected: Reply, got: Reply, family: Family, tolerance: Tolerance) -> Difference | None:
    return content_difference(expected, got, tolerance) or next(faults_of_form(expected, got, family, tolerance), None)


def content_difference(expected: Reply, got: Reply, tolerance: Tolerance, legends: bool = True) -> Difference | None:
    """In what the reply says, as far as that can be made out, however it is written."""
    if expected.status != 200 or got.status != 200:
        return _status_difference(expected, got, tolerance.conventions)
    numbers = None
    if has_numbers(got, expected):
        name, gap = worst_question(expected, got, tolerance)
        text = f"question {show(name)} is off by {gap:.3g}; the tolerance is {tolerance.gap:.3g}"
        numbers = Difference("numbers", text, name) if gap > tolerance.gap else None
    # TypeSafe's contract does not say which tokens count. There a count only helps to explain wrong numbers.
    counted, right = counted_in(got), tokens_in(expected)
    if counted not in (None, right) and (numbers or not tolerance.conventions.is_typesafe):
        return Difference("tokens", f"{counted} input tokens instead of {right}", numbers.question if numbers else None)
    return numbers or (legend_difference(expected, got) if legends else None)


def faults_of_form(expected: Reply, got: Reply, family: Family, tolerance: Tolerance) -> Iterator[Difference]:
    """Those that the reply shows by itself."""
    conventions = tolerance.conventions
    if got.status != expected.status or (got.status != 200 and conventions.is_typesafe):
        return
    if wrong := shape_difference(got, expected):
        yield wrong
    if wrong or got.status != 200:
        return
    if got.body["usage"]["output_tokens"] and not conventions.is_typesafe:
        yield Difference("derived", show(got.body["usage"]), cause="output_tokens is not 0", blames="response.usage")
    faults = list(_derived(expected, got, family, conventions))
    for name, fault in faults:
        text = f"question {show(name)}: {fault.text}"
        yield Difference("derived", text, name, fault.cause, fault.requirement, fault.vague)
    if conventions.decimals and not conventions.is_typesafe:
        unforgiving = replace(tolerance, conventions=Conventions())
        strictly = list(_derived(expected, got, family, Conventions()))
        gap, forgiven = (worst_question(expected, got, each)[1] for each in (unforgiving, tolerance))
        if strictly != faults or gap > tolerance.gap >= forgiven:
            yield rounding_difference(conventions.decimals)


def rounding_difference(decimals: int) -> Difference:
    cause = f"the numbers are rounded to {decimals} decimals"
    return Difference("derived", "the other checks allow for that", cause=cause, blames="calibration.softmax")


def _derived(expected: Reply, got: Reply, family: Family, conventions: Conventions) -> Iterator[tuple[str, Fault]]:
    family = with_formulas_in_use(family, conventions)
    for name, right in expected.body["answers"].items():
        keys = list(right.get("probabilities", ()))
        for fault in derived_faults(got.body["answers"][name], keys, family, conventions.rounding):
            yield name, fault


def with_formulas_in_use(family: Family, conventions: Conventions) -> Family:
    """TypeSafe's contract only recommends its confidence, so there a server is held to the one that it uses."""
    if not (conventions.is_typesafe and conventions.may_choose_confidence):
        return family
    choice, score = conventions.choice_confidence, conventions.score_confidence
    return replace(
        family, choice_confidence=choice or family.choice_confidence, score_confidence=score or family.score_confidence
    )


def _status_difference(expected: Reply, got: Reply, conventions: Conventions) -> Difference | None:
    """Under TypeSafe's contract, a check of its own holds a refusal to its status and body."""
    if conventions.is_typesafe and got.status // 100 == expected.status // 100:
        return None
    if got.status != expected.status:
        return Difference("status", f"status {got.status} instead of {expected.status}")
    if violation("error", got.body):
        return None
    kind, right = got.body["error"]["type"], expected.body["error"]["type"]
    return None if kind == right else Difference("status", f"an error of type {kind} instead of {right}")


def has_numbers(got: Reply, like: Reply) -> bool:
    """Whether it has a probability for each option of `like`, whatever else it lacks."""
    try:
        for name, right in like.body["answers"].items():
            own = got.body["answers"][name]
            shares = [own["probabilities"][key] for key in right.get("probabilities", ())] or [own["noul"]]
            if own["type"] != right["type"] or not all(type(share) in (int, float) for share in shares):
                return False
    except (LookupError, TypeError):
        return False
    return True


def shape_difference(got: Reply, like: Reply | None = None) -> Difference | None:
    """`like` has the same status, and the questions and options that the reply should have."""

    def misshapen(text: str, cause: str) -> Difference:
        return Difference("shape", text, cause=cause, blames="response.shape")

    if broken := violation("response" if got.status == 200 else "error", got.body):
        return misshapen(shorten(broken), "the reply does not fit its schema")
    if got.status != 200:
        code = got.body["error"]["code"]
        return None if code == got.status else misshapen(f"{code} in a {got.status}", "error.code is not the status")
    for what, outline in (("questions", _types), ("options", _keys)):
        if like and outline(got) != outline(like):
            text = f"{show(outline(got))} instead of {show(outline(like))}"
            return misshapen(text, f"the answers do not match the request's {what}")
    return None


def tokens_in(reply: Reply) -> int:
    """`usage` may have further fields, which are free."""
    return int(reply.body["usage"]["input_tokens"])


def counted_in(reply: Reply) -> int | None:
    """The same, of a reply that may have any shape."""
    usage = reply.body.get("usage") if isinstance(reply.body, dict) else None
    count = usage.get("input_tokens") if isinstance(usage, dict) else None
    return int(count) if isinstance(count, int | float) else None


def legend_difference(expected: Reply, got: Reply) -> Difference | None:
    """A legend that is missing is a fault of the shape."""
    for name, right in expected.body["answers"].items() if has_numbers(got, expected) else ():
        legend = got.body["answers"][name].get("legend")
        if right["type"] == "score" and isinstance(legend, dict) and not same(legend, right["legend"]):
            return Difference("legend", f"legend {show(legend)} instead of {show(right['legend'])}", name)
    return None


def worst_question(expected: Reply, got: Reply, tolerance: Tolerance) -> tuple[str, float]:
    """The question that is furthest off, and its gap in the tolerance's unit."""
    got = unrounded(got, expected, tolerance.conventions.rounding)
    scaled = {name: gap * tolerance.temperatures.get(name, 1) for name, gap in gaps(expected, got).items()}
    return max(scaled.items(), key=lambda item: item[1])


def error_message(reply: Reply) -> str:
    error = reply.body.get("error", reply.body.get("detail")) if isinstance(reply.body, dict) else None
    if isinstance(error, list) and error and isinstance(error[0], dict):
        return f"{error[0].get('msg')}, at {show([each.get('loc') for each in error if isinstance(each, dict)])}"
    return str(error.get("message", "") if isinstance(error, dict) else error or "")


def same(a: Json, b: Json) -> bool:
    """Equal as JSON, where true is not 1."""
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and all(same(a[key], b[key]) for key in a)
    if isinstance(a, list) and isinstance(b, list):
        return len(a) == len(b) and all(map(same, a, b))
    return bool(a == b and isinstance(a, bool) == isinstance(b, bool))


def show(value: Json) -> str:
    return shorten(json.dumps(value, ensure_ascii=False))


def summary(reply: Reply, question: str | None = None) -> str:
    """A reply in one line: its status, and its error or one of its answers."""
    try:
        answers = reply.body["answers"]
        answer = answers.get(question) or next(iter(answers.values()))
        brief = json.loads(json.dumps(answer), parse_float=lambda text: float(f"{float(text):.5g}"))
        return f"{reply.status}, {show(reply.body['usage']['input_tokens'])} tokens, {show(brief)}"
    except (LookupError, TypeError, AttributeError, StopIteration):
        return f"{reply.status}, {show(reply.body)}"


def _types(reply: Reply) -> list[tuple[str, str]]:
    return sorted((name, answer["type"]) for name, answer in reply.body["answers"].items())


def _keys(reply: Reply) -> list[list[str]]:
    return [sorted(answer.get("probabilities", ())) for _, answer in sorted(reply.body["answers"].items())]
