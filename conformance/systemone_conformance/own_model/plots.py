"""The pictures of `compare` and `calibrate`."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from systemone_reference.values import Json

from ..comparison.pairs import Pair
from ..core.storage import replacing


def drift(by_length: Any, sides: Any, pairs: Sequence[Pair], threshold: float | None) -> None:
    for kind, is_noise in sorted({(pair.type, pair.within_noise) for pair in pairs}):
        own = [pair for pair in pairs if (pair.type, pair.within_noise) == (kind, is_noise)]
        label = f"{kind}, within noise" if is_noise else kind
        by_length.scatter([pair.tokens for pair in own], [pair.drift for pair in own], s=14, alpha=0.6, label=label)
        sides.scatter([pair.probabilities[0] for pair in own], [pair.probabilities[1] for pair in own], s=14, alpha=0.6)
    by_length.set(xlabel="prompt tokens", ylabel="largest change in a probability", title="Drift", ylim=(0, None))
    by_length.legend()
    sides.axline((0, 0), slope=1, color="grey", linewidth=0.8)
    if threshold is not None:
        for line in (sides.axhline, sides.axvline):
            line(threshold, color="grey", linestyle=":")
    sides.set(xlabel="on A", ylabel="on B", title="Probability of A's answer", xlim=(0, 1), ylim=(0, 1))


def calibration(reliability: Any, coverage: Any, metrics: Mapping[str, Json]) -> None:
    assessed = {name: found for name, found in metrics.items() if name != "all rows"} or metrics
    reliability.axline((0, 0), slope=1, color="grey", linewidth=0.8)
    for name, found in assessed.items():
        bins = found["reliability"]
        x = [each["probability"] for each in bins]
        y = [each["accuracy"] for each in bins]
        reliability.plot(x, y, linewidth=1, label=name)
        reliability.scatter(x, y, s=[10 + 300 * each["questions"] / found["questions"] for each in bins])
        kept = [step for step in found["coverage"] if step["accuracy"] is not None]
        coverage.plot([step["coverage"] for step in kept], [step["accuracy"] for step in kept], marker="o")
    low, high = ([each["by_chance"][end] for each in bins] for end in ("low", "high"))  # of the last
    reliability.vlines(x, low, high, color="0.85", lw=7, zorder=0, label="if calibrated (95%)")
    reliability.set(xlabel="top probability", title="Reliability (area: questions)")
    reliability.legend()
    coverage.set(xlabel="share answered", title="Confidence thresholds 0, 0.1, ... 0.9")
    for axes in (reliability, coverage):
        axes.set(ylabel="accuracy", xlim=(0, 1.02), ylim=(-0.02, 1.02))


def draw(path: Path, picture: Callable[..., None], *data: Any) -> None:
    from matplotlib.figure import Figure  # it is slow to import

    figure = Figure(figsize=(9, 4), layout="constrained")
    picture(*figure.subplots(1, 2), *data)
    with replacing(path) as scratch:
        figure.savefig(scratch, format=path.suffix[1:].lower(), dpi=100)
