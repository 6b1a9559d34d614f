"""The values that a reply's own probabilities determine. They are checked tightly on every backend."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from systemone_reference import answers
from systemone_reference.model import Family, Formula
from systemone_reference.values import Json

EXACT = 1e-9
INSTEAD = "instead of"  # in a cause that names the formula in use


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


@dataclass(frozen=True)
class Fault:
    requirement: str
    cause: str
    text: str
    vague: bool = False  # another answer may show which formula it is


def derived_faults(answer: Json, keys: Sequence[str], family: Family, rounding: float = 0) -> Iterator[Fault]:
    """`keys` are the options in the model's order, which decides ties. Each number may be off by `rounding`."""
    if answer["type"] == "noul":
        return
    p = [answer["probabilities"][key] for key in keys]
    if abs(sum(p) - 1) > EXACT + len(p) * rounding:
        rounded = not rounding and all(share == round(share, 8) for share in p)
        cause = "probabilities are rounded, so they do not" if rounded else "probabilities do not"
        yield Fault("calibration.softmax", f"{cause} sum to 1", f"they sum to {sum(p)!r}")
        return  # no formula is defined on them
    if answer["type"] == "score":
        yield from _formula("score", answer, p, family.score, rounding)
        yield from _formula("confidence", answer, p, family.score_confidence, rounding)
        return
    best, tie = keys[answers.mode(p)], answer["probabilities"].get(answer["choice"]) == max(p)
    if answer["choice"] != best and not (tie and rounding):
        cause = "a tie does not go to the first option" if tie else "choice is not the most probable option"
        yield Fault("answer.choice", cause, f"choice is {answer['choice']!r} instead of {best!r}", vague=tie)
    yield from _formula("confidence", answer, p, family.choice_confidence, rounding)


def fits(formula: Formula, p: list[float], value: float, rounding: float) -> bool:
    """Whether `value` can be the formula's result, if it and each of `p` may be off by `rounding`."""
    result = formula(p)
    if abs(value - result) <= EXACT + rounding or not rounding:
        return abs(value - result) <= EXACT + rounding

    def moved(steps: Sequence[float]) -> float:
        return abs(formula([max(0.0, share + step) for share, step in zip(p, steps, strict=True)]) - result)

    alone = [[rounding if i == j else 0 for j in range(len(p))] for i in range(len(p))]
    each = sum(max(moved(steps), moved([-step for step in steps])) for steps in alone)
    together = max(moved([sign * rounding] * len(p)) for sign in (1, -1))  # as a median needs
    return abs(value - result) <= EXACT + rounding + max(each, together)


def confidence_in_use(seen: Sequence[Json], rounding: float) -> Formula | None:
    """The one known formula that fits all these answers, which are of one type."""

    def fits_all(formula: Formula) -> bool:
        return all(fits(formula, in_order(answer), answer["confidence"], rounding) for answer in seen)

    found = list(filter(fits_all, CONFIDENCES)) if seen else []
    return found[0] if len(found) == 1 else None


def in_order(answer: Json) -> list[float]:
    shares = answer["probabilities"]
    return [shares[key] for key in (sorted(shares, key=int) if answer["type"] == "score" else shares)]


def _formula(field: str, answer: Json, p: list[float], right: Formula, rounding: float) -> Iterator[Fault]:
    if fits(right, p, answer[field], rounding):
        return
    known = SCORES if field == "score" else CONFIDENCES
    others = [name for formula, name in known.items() if fits(formula, p, answer[field], rounding)]
    wanted = known[right] if field == "score" else "the family's formula"
    text = f"{field} is {answer[field]!r}, but {known.get(right, wanted)} is {right(p)!r}"
    # Formulas agree by chance on plain distributions, and then the value names none of them.
    if len(others) == 1 and len(set(p)) > 2:
        yield Fault(f"answer.{field}", f"{field} is {others[0]} {INSTEAD} {wanted}", text)
    else:
        yield Fault(f"answer.{field}", f"{field} is not {wanted}", text, vague=bool(others))
