"""The first way in which a reply differs from the right one."""

import json
from dataclasses import dataclass
from typing import Literal

from systemone_fixtures.schemas import violation
from systemone_reference import Reply
from systemone_reference.model import Family
from systemone_reference.values import Json

from ..core.terminal import shorten
from .derived import derived_fault
from .gaps import gaps
from .tolerance import Tolerance


@dataclass(frozen=True)
class Difference:
    kind: Literal["status", "shape", "tokens", "derived", "legend", "numbers"]
    text: str
    question: str | None = None
    cause: str = ""  # if the reply alone shows it
    blames: str = ""  # and the requirement that it then breaks


def first_difference(expected: Reply, got: Reply, family: Family, tolerance: Tolerance) -> Difference | None:
    if got.status != expected.status:
        return Difference("status", f"status {got.status} instead of {expected.status}")
    if wrong := shape_difference(got, expected):
        return wrong
    if got.status != 200:
        kind, right = got.body["error"]["type"], expected.body["error"]["type"]
        return None if kind == right else Difference("status", f"an error of type {kind} instead of {right}")
    if wrong := usage_difference(expected, got) or exact_difference(expected, got, family):
        return wrong
    name, gap = worst_question(expected, got, tolerance)
    if gap > tolerance.gap:
        text = f"question {show(name)} is off by {gap:.3g}; the tolerance is {tolerance.gap:.3g}"
        return Difference("numbers", text, name)
    return None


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


def usage_difference(expected: Reply, got: Reply) -> Difference | None:
    usage, right = got.body["usage"], expected.body["usage"]
    if usage["input_tokens"] != right["input_tokens"]:
        return Difference("tokens", f"{usage['input_tokens']} input tokens instead of {right['input_tokens']}")
    if usage["output_tokens"]:
        return Difference("derived", show(usage), cause="output_tokens is not 0", blames="response.usage")
    return None


def exact_difference(expected: Reply, got: Reply, family: Family) -> Difference | None:
    """In the values that no noise can move."""
    for name, right in expected.body["answers"].items():
        answer = got.body["answers"][name]
        if fault := derived_fault(answer, list(right.get("probabilities", ())), family):
            return Difference("derived", f"question {show(name)}: {fault.text}", name, fault.cause, fault.requirement)
        if right["type"] == "score" and not same(answer["legend"], right["legend"]):
            return Difference("legend", f"legend {show(answer['legend'])} instead of {show(right['legend'])}", name)
    return None


def worst_question(expected: Reply, got: Reply, tolerance: Tolerance) -> tuple[str, float]:
    """The question that is furthest off, and its gap in the tolerance's unit."""
    scaled = {name: gap * tolerance.temperatures.get(name, 1) for name, gap in gaps(expected, got).items()}
    return max(scaled.items(), key=lambda item: item[1])


def error_message(reply: Reply) -> str:
    error = reply.body.get("error") if isinstance(reply.body, dict) else None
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
