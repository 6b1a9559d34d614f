"""Fitting temperatures and score biases by log loss, and judging the fit on rows that it has not seen."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from .samples import Floats, Group

COLDEST, HOTTEST = 0.05, 50.0
ROWS_PER_LEVEL = 10  # for a bias
ROUNDS = 6


@dataclass(frozen=True)
class Calibration:
    temperatures: Mapping[str, float] = field(default_factory=dict)
    biases: Mapping[tuple[int, int], float] = field(default_factory=dict)
    calibrates_media: bool = True

    def of(self, group: Group) -> tuple[float, Floats]:
        """The temperature and the biases that the endpoint would use."""
        kind = group.kind
        keys = [kind.key] + [kind.usual_key, kind.type] * (self.calibrates_media or not kind.media)
        temperature = next((self.temperatures[key] for key in keys if key in self.temperatures), 1.0)
        biases = [self.biases.get((kind.options, level), 0.0) * (kind.type == "score") for level in range(kind.outputs)]
        return temperature, np.array(biases)

    def updated(self, other: "Calibration") -> "Calibration":
        temperatures, biases = {**self.temperatures, **other.temperatures}, {**self.biases, **other.biases}
        return Calibration(temperatures, biases, self.calibrates_media)


@dataclass(frozen=True)
class Bucket:
    key: str
    fitted_on: int
    held_out: int
    before: float
    after: float | None = None
    note: str = ""


def fit(groups: Sequence[Group], current: Calibration, least: int) -> tuple[Calibration, list[Bucket]]:
    """What to change, and an account of each bucket."""
    changes, buckets = Calibration(), []
    # "image" comes last, because it uses the biases that the others fit.
    for key in sorted({group.kind.key for group in groups}, key=lambda key: (key == "image", key)):
        mine = [group for group in groups if group.kind.key == key]
        seen, unseen = ([group.only(group.held_out == side) for group in mine] for side in (False, True))
        counts = sum(len(group.right) for group in seen), sum(len(group.right) for group in unseen)
        before, standing = current.of(mine[0])[0], current.updated(changes)
        if counts[0] < least or counts[1] < max(2, least // 3):
            buckets.append(
                Bucket(key, *counts, before, note=f"too few: it needs {least} to fit and {max(2, least // 3)} held out")
            )
            continue
        found = _fit_bucket(key, [group for group in seen if len(group.right)], standing, least)
        gains = np.concatenate([g.losses(*standing.of(g)) - g.losses(*standing.updated(found).of(g)) for g in unseen])
        after = found.temperatures[key]
        if gains.mean() < -2 * gains.std(ddof=1) / math.sqrt(len(gains)):
            buckets.append(
                Bucket(key, *counts, before, note=f"the fit, {after:g}, is clearly worse on the held-out rows")
            )
            continue
        edge = "the scores say next to nothing about these labels" if after > 0.99 * HOTTEST else ""
        edge = "no row is decided wrongly, so this is only the lower limit" if after < 1.01 * COLDEST else edge
        buckets.append(Bucket(key, *counts, before, after, edge))
        changes = changes.updated(found)
    return changes, buckets


def _fit_bucket(key: str, groups: Sequence[Group], current: Calibration, least: int) -> Calibration:
    biased = [
        group
        for group in groups
        if key.startswith("score.")
        and group.kind.options > 1
        and len(group.right) >= max(least, ROWS_PER_LEVEL * group.kind.options)
    ]
    # A fitted bias is held as an offset to the centred logits, where it hardly depends on the temperature.
    offsets = {group.kind: np.zeros(group.kind.options) for group in biased}
    means = {group.kind: group.scores.mean(axis=(0, 1)) for group in biased}

    def bias(group: Group, temperature: float) -> Floats:
        return offsets[group.kind] * temperature - means[group.kind] if group.kind in offsets else current.of(group)[1]

    def loss(temperature: float, among: Sequence[Group]) -> float:
        return float(sum(group.losses(temperature, bias(group, temperature)).sum() for group in among))

    def shift(group: Group, level: int, temperature: float) -> None:
        def shifted(offset: float) -> float:
            offsets[group.kind][level] = offset
            return loss(temperature, [group]) + offset**2 / 8  # keeps a level that no row has within reach

        shifted(_minimum(shifted, -10, 10))

    temperature = 1.0
    for _ in range(ROUNDS if biased else 1):
        temperature = math.exp(_minimum(lambda t: loss(math.exp(t), groups), math.log(COLDEST), math.log(HOTTEST)))
        for group in biased:
            for level in range(group.kind.options):
                shift(group, level, temperature)

    # Rounded, because the server reads only 6 decimals.
    fitted = {group.kind.options: bias(group, temperature) - bias(group, temperature).mean() for group in biased}
    biases = {(n, level): round(float(value), 4) for n, values in fitted.items() for level, value in enumerate(values)}
    return Calibration({key: round(temperature, 4)}, biases)


def _minimum(function: Callable[[float], float], low: float, high: float) -> float:
    """By ever finer grids. A loss with a floor has flat stretches, which would mislead a bisection."""
    for _ in range(6):
        grid = np.linspace(low, high, 13)
        best = int(np.argmin([function(float(x)) for x in grid]))
        low, high = grid[max(best - 1, 0)], grid[min(best + 1, 12)]
    return float(grid[best])
