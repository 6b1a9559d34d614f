"""The first way in which a reply differs from the right one."""

import json
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from systemone_fixtures.schemas import violation
from systemone_reference import Reply
from systemone_reference.model import Family
from systemone_reference.values import Json

from ..core.terminal import shorten
from .derived import derived_fault

FLOOR = 1e-12  # below this, 1 - p has too few digits left to compare


@dataclass(frozen=True)
class Difference:
    kind: str  # status, shape, tokens, numbers, or the requirement that an exact value breaks
    text: str
    question: str | None = None
    cause: str = ""  # if the reply alone shows it


def compare(expected: Reply, got: Reply, family: Family, tolerance: float) -> Difference | None:
    return (
        status_difference(expected, got)
        or shape_difference(got, expected)
        or content_difference(expected, got, family, tolerance)
    )


def status_difference(expected: Reply, got: Reply) -> Difference | None:
    if got.status != expected.status:
        return Difference("status", f"status {got.status} instead of {expected.status}")
    return None


def shape_difference(got: Reply, like: Reply) -> Difference | None:
    """`like` has the same status, and the questions and options that the reply should have."""
    if broken := violation("response" if got.status == 200 else "error", got.body):
        return Difference("shape", shorten(broken), cause="the reply does not fit its schema")
    if got.status != 200:
        return None
    for what, outline in (("questions", _types), ("options", _keys)):
        if outline(got) != outline(like):
            text = f"{show(outline(got))} instead of {show(outline(like))}"
            return Difference("shape", text, cause=f"the answers do not match the request's {what}")
    return None


def content_difference(expected: Reply, got: Reply, family: Family, tolerance: float) -> Difference | None:
    if got.status != 200:
        kinds = got.body["error"]["type"], expected.body["error"]["type"]
        if kinds[0] != kinds[1]:
            return Difference("status", "an error of type {} instead of {}".format(*kinds))
        return length_difference(expected, got)
    counts = got.body["usage"]["input_tokens"], expected.body["usage"]["input_tokens"]
    if counts[0] != counts[1]:
        return Difference("tokens", "{} input tokens instead of {}".format(*counts))
    if got.body["usage"]["output_tokens"]:
        return Difference("response.usage", show(got.body["usage"]), cause="output_tokens is not 0")
    for name, right in expected.body["answers"].items():
        answer = got.body["answers"][name]
        if fault := derived_fault(answer, list(right.get("probabilities", ())), family):
            return Difference(fault.requirement, f"question {show(name)}: {fault.text}", name, fault.cause)
        if right["type"] == "score" and not same(answer["legend"], right["legend"]):
            text = f"legend {show(answer['legend'])} instead of {show(right['legend'])}"
            return Difference("answer.legend", text, name)
    name, gap = widest_gap(expected, got)
    if gap > tolerance:
        return Difference(
            "numbers", f"question {show(name)} is off by {gap:.3g}; the tolerance is {tolerance:.3g}", name
        )
    return None


def length_difference(expected: Reply, got: Reply) -> Difference | None:
    """A refusal for size may say how long the prompt was, and then it must be right."""
    lengths = stated_length(got), stated_length(expected)
    if all(lengths) and lengths[0] != lengths[1]:
        return Difference("tokens", "a prompt of {} tokens instead of {}".format(*lengths))
    return None


def error_message(reply: Reply) -> str:
    error = reply.body.get("error") if isinstance(reply.body, dict) else None
    return str(error.get("message", "") if isinstance(error, dict) else error or "")


def stated_length(reply: Reply) -> int | None:
    found = re.search(r"\((\d{1,9}) tokens\)", error_message(reply))
    return int(found[1]) if found else None


def centred_logs(answer: Json, keys: Sequence[str]) -> list[float]:
    """Log-probabilities less their mean: the scores over the temperature, up to a constant."""
    p = [answer["noul"], 1 - answer["noul"]] if answer["type"] == "noul" else [answer["probabilities"][k] for k in keys]
    logs = [math.log(max(share, FLOOR)) for share in p]
    mean = sum(logs) / len(logs)
    return [value - mean for value in logs]


def paired_logs(right: Json, answer: Json) -> list[tuple[float, float]]:
    keys = list(right.get("probabilities", ()))
    return list(zip(centred_logs(right, keys), centred_logs(answer, keys), strict=True))


def answer_gap(right: Json, answer: Json) -> float:
    return max(abs(a - b) for a, b in paired_logs(right, answer))


def widest_gap(expected: Reply, got: Reply) -> tuple[str, float]:
    gaps = {name: answer_gap(right, got.body["answers"][name]) for name, right in expected.body["answers"].items()}
    return max(gaps.items(), key=lambda item: item[1])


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
