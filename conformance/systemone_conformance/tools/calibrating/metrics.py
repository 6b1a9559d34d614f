"""How good a set of answers is, with bootstrap intervals."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from systemone_reference.model import Family
from systemone_reference.values import Json

from .fitting import Calibration
from .samples import Floats, Group, Ints

BINS, RESAMPLES = 10, 1000
THRESHOLDS = [n / 10 for n in range(10)]


@dataclass(frozen=True)
class Outcomes:
    """One entry per labelled question."""

    top: Floats  # the highest probability
    correct: Floats
    loss: Floats
    brier: Floats
    confidence: Floats
    row: Ints

    @property
    def bin(self) -> Ints:
        return np.minimum((self.top * BINS).astype(np.intp), BINS - 1)

    def figures(self, weights: Floats) -> dict[str, float]:
        excess = np.bincount(self.bin, weights * (self.top - self.correct), BINS)
        sums = {"accuracy": weights @ self.correct, "log_loss": weights @ self.loss, "brier": weights @ self.brier}
        return {name: float(total / weights.sum()) for name, total in {**sums, "ece": np.abs(excess).sum()}.items()}


def outcomes(groups: Sequence[Group], calibration: Calibration, family: Family) -> Outcomes:
    parts = []
    for group in groups:
        p = group.probabilities(*calibration.of(group))
        # A noul has no confidence field. It is given that of a choice between true and false.
        formula = family.score_confidence if group.kind.type == "score" else family.choice_confidence
        brier = ((p - np.eye(p.shape[1])[group.right]) ** 2).sum(axis=1)
        correct = (p.argmax(axis=1) == group.right).astype(float)
        confidence = np.array([formula(each) for each in p.tolist()])
        parts.append((p.max(axis=1), correct, group.losses(*calibration.of(group)), brier, confidence, group.row))
    return Outcomes(*map(np.concatenate, zip(*parts, strict=True)))


def assess(found: Outcomes) -> dict[str, Json]:
    # Rows are resampled whole, because the questions of one row share its state.
    rows, index = np.unique(found.row, return_inverse=True)
    chance = np.random.RandomState(0)
    draws = [
        found.figures(np.bincount(chance.randint(len(rows), size=len(rows)), minlength=len(rows))[index].astype(float))
        for _ in range(RESAMPLES)
    ]
    figures = {
        name: dict(
            zip(("value", "low", "high"), [value, *np.percentile([d[name] for d in draws], [2.5, 97.5])], strict=True)
        )
        for name, value in found.figures(np.ones(len(index))).items()
    }
    reliability = [
        {
            "probability": found.top[inside].mean(),
            "accuracy": found.correct[inside].mean(),
            "questions": int(inside.sum()),
        }
        for inside in (found.bin == n for n in range(BINS))
        if inside.any()
    ]
    coverage = [
        {
            "threshold": threshold,
            "coverage": kept.mean(),
            "accuracy": found.correct[kept].mean() if kept.any() else None,
        }
        for threshold, kept in ((t, found.confidence >= t) for t in THRESHOLDS)
    ]
    return {"questions": len(index), **figures, "reliability": reliability, "coverage": coverage}
