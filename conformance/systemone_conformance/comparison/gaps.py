"""How far two answers are apart. The unit is the centred log-probability."""

import math
from collections.abc import Sequence

from systemone_reference import Reply
from systemone_reference.values import Json

FLOOR = 1e-12  # below this, 1 - p has too few digits left to compare

Pairs = Sequence[tuple[float, float]]  # the right value, and the server's


def centred_logs(answer: Json, keys: Sequence[str]) -> list[float]:
    """Log-probabilities less their mean: the scores over the temperature, up to a constant."""
    p = [answer["noul"], 1 - answer["noul"]] if answer["type"] == "noul" else [answer["probabilities"][k] for k in keys]
    logs = [math.log(max(share, FLOOR)) for share in p]
    mean = sum(logs) / len(logs)
    return [value - mean for value in logs]


def paired_logs(right: Json, answer: Json) -> list[tuple[float, float]]:
    keys = list(right.get("probabilities", ()))
    return list(zip(centred_logs(right, keys), centred_logs(answer, keys), strict=True))


def all_pairs(expected: Reply, got: Reply) -> list[tuple[float, float]]:
    answers = expected.body["answers"].items()
    return [pair for name, right in answers for pair in paired_logs(right, got.body["answers"][name])]


def answer_gap(right: Json, answer: Json) -> float:
    return max(abs(a - b) for a, b in paired_logs(right, answer))


def gaps(expected: Reply, got: Reply) -> dict[str, float]:
    """By question."""
    return {name: answer_gap(right, got.body["answers"][name]) for name, right in expected.body["answers"].items()}


def widest_gap(expected: Reply, got: Reply) -> float:
    return max(gaps(expected, got).values())


def scale_of(pairs: Pairs) -> float:
    """The least-squares factor from the right values to the server's."""
    return sum(a * b for a, b in pairs) / (sum(a * a for a, _ in pairs) or 1)


def noise_in(pairs: Pairs) -> float:
    """The largest gap that one common factor does not remove. A wrong temperature is no noise."""
    factor = scale_of(pairs)
    return max((abs(factor * right - value) for right, value in pairs), default=0.0)
