"""The formulas that servers use for `score` and `confidence`, and which of them an answer fits."""

from collections.abc import Iterable, Sequence

from systemone_reference import answers
from systemone_reference.model import Formula
from systemone_reference.values import Json

EXACT = 1e-9  # on every backend


def lead(p: Sequence[float]) -> float:
    """No family has this formula, but servers do."""
    first, second, *_ = [*sorted(p, reverse=True), 0.0]
    return first - second


CONFIDENCES: dict[Formula, str] = {
    answers.above_uniform: "the top probability's excess over uniform",
    answers.near_the_mode: "closeness to the mode",
    answers.low_entropy: "one less the normalised entropy",
    answers.top_probability: "the top probability",
    answers.gini_concentration: "the normalised sum of squares",
    lead: "the top probability's lead over the second",
}
SCORES: dict[Formula, str] = {
    answers.mean_level: "the mean level",
    answers.median_level: "the median level",
    answers.mode: "the most probable level",
}


def fitting(formulas: Iterable[Formula], value: str, seen: Sequence[Json], rounding: float) -> list[Formula]:
    """These are the formulas that give this value of each answer, if every number may be off by `rounding`."""
    return [each for each in formulas if all(_fits(each, in_order(one), one[value], rounding) for one in seen)]


def in_order(answer: Json) -> list[float]:
    shares = answer["probabilities"]
    return [shares[key] for key in (sorted(shares, key=int) if answer["type"] == "score" else shares)]


def _fits(formula: Formula, p: list[float], value: float, rounding: float) -> bool:
    result = formula(p)
    if abs(value - result) <= EXACT + rounding or not rounding:
        return abs(value - result) <= EXACT + rounding

    def moved(steps: Sequence[float]) -> float:
        return abs(formula([max(0.0, share + step) for share, step in zip(p, steps, strict=True)]) - result)

    alone = [[rounding if i == j else 0 for j in range(len(p))] for i in range(len(p))]
    each = sum(max(moved(steps), moved([-step for step in steps])) for steps in alone)
    together = max(moved([sign * rounding] * len(p)) for sign in (1, -1))  # as a median needs
    return abs(value - result) <= EXACT + rounding + max(each, together)
