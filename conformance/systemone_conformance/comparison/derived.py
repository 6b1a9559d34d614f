"""The values that a reply's own probabilities determine. They are checked tightly on every backend."""

from collections.abc import Sequence
from dataclasses import dataclass

from systemone_reference import answers
from systemone_reference.model import Family, Formula
from systemone_reference.values import Json

EXACT = 1e-9
CONFIDENCES: dict[Formula, str] = {
    answers.above_uniform: "the top probability's excess over uniform",
    answers.near_the_mode: "closeness to the mode",
    answers.low_entropy: "one less the normalised entropy",
    answers.top_probability: "the top probability",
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


def derived_fault(answer: Json, keys: Sequence[str], family: Family) -> Fault | None:
    """`keys` are the options in the model's order, which decides ties."""
    if answer["type"] == "noul":
        return None
    p = [answer["probabilities"][key] for key in keys]
    if abs(sum(p) - 1) > EXACT:
        rounded = all(share == round(share, 8) for share in p)
        cause = "probabilities are rounded, so they do not" if rounded else "probabilities do not"
        return Fault("calibration.softmax", f"{cause} sum to 1", f"they sum to {sum(p)!r}")
    if answer["type"] == "score":
        return _formula("score", answer, p, family.score, SCORES) or _formula(
            "confidence", answer, p, family.score_confidence, CONFIDENCES
        )
    best = keys[answers.mode(p)]
    if answer["choice"] != best:
        tie = answer["probabilities"].get(answer["choice"]) == max(p)
        cause = "a tie does not go to the first option" if tie else "choice is not the most probable option"
        return Fault("answer.choice", cause, f"choice is {answer['choice']!r} instead of {best!r}")
    return _formula("confidence", answer, p, family.choice_confidence, CONFIDENCES)


def _formula(field: str, answer: Json, p: list[float], right: Formula, known: dict[Formula, str]) -> Fault | None:
    if abs(answer[field] - right(p)) <= EXACT:
        return None
    # Several formulas agree on plain distributions, and then the value names none of them.
    others = [name for formula, name in known.items() if abs(answer[field] - formula(p)) <= EXACT]
    instead = f"{others[0]} instead of" if len(others) == 1 else "not"
    text = f"{field} is {answer[field]!r}, but its own probabilities give {right(p)!r}"
    return Fault(f"answer.{field}", f"{field} is {instead} {known[right]}", text)
