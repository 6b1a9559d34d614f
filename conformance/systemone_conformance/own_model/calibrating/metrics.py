"""How good a set of answers is, with bootstrap intervals."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from systemone_reference.model import Family
from systemone_reference.values import Json

from ...comparison.compare import SMALLEST
from .fitting import Calibration
from .samples import Floats, Ints, QuestionGroup

BINS, RESAMPLES = 10, 1000
THRESHOLDS = [n / 10 for n in range(10)]


@dataclass(frozen=True)
class Outcomes:
    top: Floats  # the highest probability of each question
    correct: Floats  # 1 if that option is the label, or else 0
    share: Floats  # how much of a soft label that option has; otherwise the same
    loss: Floats
    brier: Floats
    confidence: Floats
    request: Ints

    @cached_property
    def bin(self) -> Ints:
        return np.minimum((self.top * BINS).astype(np.intp), BINS - 1)

    def figures(self, weights: Floats) -> dict[str, float]:
        excess = np.bincount(self.bin, weights * (self.top - self.share), BINS)
        sums = {"accuracy": weights @ self.correct, "log_loss": weights @ self.loss, "brier": weights @ self.brier}
        sums["ece"] = np.abs(excess).sum()
        return {name: float(total / weights.sum()) for name, total in sums.items()}


def outcomes(groups: Sequence[QuestionGroup], calibration: Calibration, family: Family) -> Outcomes:
    parts = []
    for group in groups:
        p = group.probabilities(*calibration.of(group))
        # A noul has no confidence field. It is given that of a choice between true and false.
        formula = family.score_confidence if group.kind.type == "score" else family.choice_confidence
        # Both are means over the hard labels that a soft one stands for.
        brier = (p * p - 2 * p * group.shares).sum(axis=1) + 1
        loss = -(group.shares * np.log(np.maximum(p, SMALLEST))).sum(axis=1)
        chosen = p.argmax(axis=1)
        correct = (chosen == group.right).astype(float)
        share = group.shares[np.arange(len(group)), chosen]
        confidence = np.array([formula(each) for each in p.tolist()])
        parts.append((p.max(axis=1), correct, share, loss, brier, confidence, group.request))
    return Outcomes(*map(np.concatenate, zip(*parts, strict=True)))


def _accuracies_by_chance(top: Floats, share: Floats, chance: np.random.RandomState) -> Floats:
    """A perfectly calibrated model could have these in one bin, with this many questions."""
    expected = min(float(top.mean()), 1.0)
    drawn = chance.binomial(len(top), expected, RESAMPLES) / len(top)
    # A soft label is a mean of several hard ones, so it scatters less than a drawn one.
    softness = (share * (1 - share)).mean() / max(expected * (1 - expected), SMALLEST)
    found: Floats = expected + (drawn - expected) * np.sqrt(max(0.0, 1 - softness))
    return found


def _interval(draws: Sequence[float] | Floats) -> dict[str, float]:
    low, high = np.percentile(draws, [2.5, 97.5])
    return {"low": low, "high": high}


def metrics_of(found: Outcomes) -> dict[str, Json]:
    # Requests are resampled whole, because the questions of one request share its state.
    rows, index = np.unique(found.request, return_inverse=True)
    chance = np.random.RandomState(0)
    draws = [
        found.figures(np.bincount(chance.randint(len(rows), size=len(rows)), minlength=len(rows))[index].astype(float))
        for _ in range(RESAMPLES)
    ]
    figures: dict[str, Json] = {}
    for name, value in found.figures(np.ones(len(index))).items():
        figures[name] = {"value": value, **_interval([draw[name] for draw in draws])}
    reliability, errors = [], np.zeros(RESAMPLES)
    for inside in (found.bin == n for n in np.unique(found.bin)):
        top = found.top[inside]
        share = found.share[inside]
        drawn = _accuracies_by_chance(top, share, chance)
        errors += inside.mean() * abs(drawn - top.mean())
        seen = {"probability": top.mean(), "accuracy": share.mean(), "questions": len(top)}
        reliability.append({**seen, "by_chance": _interval(drawn)})
    figures["ece_by_chance"] = {"value": errors.mean(), "high": np.percentile(errors, 95)}
    coverage = []
    for threshold in THRESHOLDS:
        kept = found.confidence >= threshold
        accuracy = found.correct[kept].mean() if kept.any() else None
        coverage.append({"threshold": threshold, "coverage": kept.mean(), "accuracy": accuracy})
    return {"questions": len(index), **figures, "reliability": reliability, "coverage": coverage}
