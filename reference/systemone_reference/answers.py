"""This module turns probabilities into answers. Wherever two are equal, the first in option order wins."""

import math
from collections.abc import Sequence
from itertools import accumulate

from .model import Family
from .text import as_text
from .values import Json, Reading


def answer(family: Family, reading: Reading) -> dict[str, Json]:
    question, p = reading.question, reading.probabilities
    keys = [option.key for option in question.options]
    if question.type == "noul":
        truth = mean_level(p) / (len(p) - 1) if family.noul_ratings else p[keys.index("true")]
        return {"type": "noul", "noul": truth}
    if question.type == "choice":
        return {
            "type": "choice",
            "choice": keys[mode(p)],
            "probabilities": dict(zip(keys, p, strict=True)),
            "confidence": family.choice_confidence(p),
        }
    return {
        "type": "score",
        "score": family.score(p),
        "legend": {option.key: family.legend(option.description) for option in question.options},
        "probabilities": dict(zip(keys, p, strict=True)),
        "confidence": family.score_confidence(p),
    }


def mode(p: Sequence[float]) -> int:
    return p.index(max(p))


# Scores.


def mean_level(p: Sequence[float]) -> float:
    """
    >>> mean_level([0.2, 0.3, 0.5])
    1.3
    """
    return sum(level * share for level, share in enumerate(p))


def median_level(p: Sequence[float]) -> float:
    """Return the first level at which the probabilities add up to one half.

    >>> median_level([0.25, 0.25, 0.5])
    1.0
    """
    return float(next((level for level, mass in enumerate(accumulate(p)) if mass >= 0.5), len(p) - 1))


# Confidences.


def above_uniform(p: Sequence[float]) -> float:
    """
    >>> round(above_uniform([0.6, 0.3, 0.1]), 4)
    0.4
    """
    uniform = 1 / len(p)
    return 1.0 if len(p) == 1 else max(0.0, (max(p) - uniform) / (1 - uniform))


def near_the_mode(p: Sequence[float]) -> float:
    """Compare the mean distance from the mode with that of a uniform spread from its middle.

    >>> near_the_mode([0, 0.5, 0.5]), near_the_mode([0.5, 0, 0.5])
    (0.25, 0.0)
    """
    peak, middle = mode(p), (len(p) - 1) / 2
    distance = sum(share * abs(level - peak) for level, share in enumerate(p))
    uniform = sum(abs(level - middle) for level in range(len(p))) / len(p)
    return 1.0 if len(p) == 1 else max(0.0, 1 - distance / uniform)


def low_entropy(p: Sequence[float]) -> float:
    """
    >>> round(low_entropy([0.6, 0.3, 0.1]), 4)
    0.1827
    """
    entropy = -sum(share * math.log(share) for share in p if share > 0)
    return 1.0 if len(p) == 1 else min(1.0, max(0.0, 1 - entropy / math.log(len(p))))


def gini_concentration(p: Sequence[float]) -> float:
    """Scale the sum of squares from 0 for a uniform spread to 1 for certainty. Only the makers' rules use this.

    >>> round(gini_concentration([0.8, 0.2]), 4)
    0.36
    """
    return 1.0 if len(p) == 1 else max(0.0, (len(p) * sum(share**2 for share in p) - 1) / (len(p) - 1))


def top_probability(p: Sequence[float]) -> float:
    return max(p)


# Legends.


def as_sent(description: Json) -> Json:
    return description


def canonical_text(description: Json) -> Json:
    """
    >>> canonical_text({"b": 1e15, "a": None})
    '{"a":null,"b":1000000000000000.0}'
    """
    return as_text(description, sort_keys=True, separators=(",", ":"))
