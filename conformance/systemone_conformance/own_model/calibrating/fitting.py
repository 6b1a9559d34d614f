"""Fitting temperatures and score biases by log loss, and judging the fit on rows that it has not seen."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from .samples import Floats, QuestionGroup

COLDEST, HOTTEST = 0.05, 50.0
ROWS_PER_LEVEL = 10  # for a bias
MOST_OFFSET = 10.0


@dataclass(frozen=True)
class Calibration:
    temperatures: Mapping[str, float] = field(default_factory=dict)
    biases: Mapping[tuple[int, int], float] = field(default_factory=dict)
    calibrates_media: bool = True

    def of(self, group: QuestionGroup) -> tuple[float, Floats]:
        """The endpoint would use this temperature and these biases."""
        kind = group.kind
        keys = [kind.key] + [kind.usual_key, kind.type] * (self.calibrates_media or not kind.media)
        stored = self.biases if kind.type == "score" else {}
        biases = [stored.get((kind.options, level), 0.0) for level in range(kind.outputs)]
        return self.temperature(keys), np.array(biases)

    def temperature(self, keys: Sequence[str]) -> float:
        return next((self.temperatures[key] for key in keys if key in self.temperatures), 1.0)

    @property
    def images_follow_text(self) -> bool:
        return self.calibrates_media and "image" not in self.temperatures

    def updated(self, other: "Calibration") -> "Calibration":
        temperatures = {**self.temperatures, **other.temperatures}
        return replace(self, temperatures=temperatures, biases={**self.biases, **other.biases})


@dataclass(frozen=True)
class Bucket:
    key: str
    fitted_on: int
    held_out: int
    before: float = 1
    after: float | None = None
    note: str = ""


def fit(
    groups: Sequence[QuestionGroup],
    current: Calibration,
    least: int,
    bias_levels: Collection[int] | None = None,
    holds_out: bool = True,
) -> tuple[Calibration, list[Bucket]]:
    """Scores outside `bias_levels` keep their biases."""
    changes, buckets = Calibration(), []
    # "image" comes last, because it uses the biases that the others fit.
    for key in sorted({group.kind.key for group in groups}, key=lambda key: (key == "image", key)):
        mine = [group for group in groups if group.kind.key == key]
        found, bucket = _judged(key, mine, current.updated(changes), least, bias_levels, holds_out)
        changes = changes.updated(found)
        buckets.append(replace(bucket, before=current.of(mine[0])[0]))
    return changes, buckets


def _judged(
    key: str,
    groups: Sequence[QuestionGroup],
    current: Calibration,
    least: int,
    bias_levels: Collection[int] | None,
    holds_out: bool,
) -> tuple[Calibration, Bucket]:
    """Nothing changes if there is too little to go on, or if the fit is worse on the held-out rows."""
    seen, unseen = ([g.only(g.telling & (g.held_out == side)) for g in groups] for side in (False, True))
    bucket = Bucket(key, sum(map(len, seen)), sum(map(len, unseen)))
    least_held_out = max(2, least // 3) if holds_out else 0
    if bucket.fitted_on < least or bucket.held_out < least_held_out:
        mute = sum(map(len, groups)) - bucket.fitted_on - bucket.held_out
        cause = f"; {mute} more say nothing, since the server gives their label 0 or 1" if mute else ""
        note = f"too few: it needs {least} to fit and {least_held_out} held out{cause}"
        return Calibration(), replace(bucket, note=note)

    scales = [group for group in seen if key.startswith("score.") and group.kind.options > 1]
    enough = [group for group in scales if len(group) >= max(least, ROWS_PER_LEVEL * group.kind.options)]
    biased = [group for group in enough if bias_levels is None or group.kind.options in bias_levels]
    found = _fit_bucket(key, seen, biased, current)
    after = found.temperatures[key]
    gains = np.concatenate([g.losses(*current.of(g)) - g.losses(*current.updated(found).of(g)) for g in unseen])
    if holds_out and gains.mean() < -2 * gains.std(ddof=1) / math.sqrt(len(gains)):
        return Calibration(), replace(bucket, note=f"the fit, {after:g}, is clearly worse on the held-out rows")

    notes = {
        "no held-out rows confirm it": not holds_out,
        "the scores say next to nothing about these labels": after > 0.99 * HOTTEST,
        "no row is decided wrongly, so this is only the lower limit": after < 1.01 * COLDEST,
        "no biases are fitted, since images would get them too (see --text-only)": len(biased) < len(enough),
    }
    return found, replace(bucket, after=after, note="; ".join(note for note, holds in notes.items() if holds))


def _fit_bucket(
    key: str, groups: Sequence[QuestionGroup], biased: Sequence[QuestionGroup], current: Calibration
) -> Calibration:
    """The unknowns are the log of the temperature, and then an offset for each level of each biased group."""
    from iminuit import Minuit

    ends = np.cumsum([1, *(group.kind.options for group in biased)])
    places = {group.kind: slice(ends[index], ends[index + 1]) for index, group in enumerate(biased)}
    means = {group.kind: group.scores.mean(axis=(0, 1)) for group in biased}

    def bias(group: QuestionGroup, unknowns: Floats) -> Floats:
        if group.kind not in places:
            return current.of(group)[1]
        # An offset is added to the centred logits, where it hardly depends on the temperature.
        found: Floats = unknowns[places[group.kind]] * math.exp(unknowns[0]) - means[group.kind]
        return found - float(found.mean())

    def loss(unknowns: Floats) -> float:
        total = sum(group.losses(math.exp(unknowns[0]), bias(group, unknowns)).sum() for group in groups)
        return float(total + (unknowns[1:] ** 2).sum() / 8)  # keeps a level that no row has within reach

    search = Minuit(loss, np.zeros(ends[-1]))
    search.limits = [(math.log(COLDEST), math.log(HOTTEST)), *[(-MOST_OFFSET, MOST_OFFSET)] * (ends[-1] - 1)]
    search.errordef = Minuit.LIKELIHOOD
    search.strategy = 0
    search.tol = 1e-7
    best = np.array(search.migrad().values)
    # Where every row is right, the loss falls ever more slowly, and the search stops short of the limit.
    if loss(coldest := np.array([math.log(COLDEST), *best[1:]])) < loss(best):
        best = coldest

    # Rounded, because the server reads only 6 decimals.
    biases = {(g.kind.options, level): round(float(x), 4) for g in biased for level, x in enumerate(bias(g, best))}
    return Calibration({key: round(math.exp(best[0]), 4)}, biases)
