"""The pictures of `compare` and `calibrate`."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from matplotlib.figure import Figure
from systemone_reference.values import Json

from ..core.storage import replacing


def drift(
    points: Mapping[str, Sequence[tuple[float, float, float, float]]], threshold: float | None, path: Path
) -> None:
    """By type of question: the prompt's length, the drift, and the probability of A's answer on each side."""
    figure = Figure(figsize=(9, 4), layout="constrained")
    by_length, sides = figure.subplots(1, 2)
    for kind, found in points.items():
        lengths, drifts, first, second = zip(*found, strict=True)
        by_length.scatter(lengths, drifts, s=14, alpha=0.6, label=kind)
        sides.scatter(first, second, s=14, alpha=0.6)
    by_length.set(xlabel="prompt tokens", ylabel="largest change in a probability", title="Drift", ylim=(0, None))
    by_length.legend()
    sides.axline((0, 0), slope=1, color="grey", linewidth=0.8)
    if threshold is not None:
        for line in (sides.axhline, sides.axvline):
            line(threshold, color="grey", linestyle=":")
    sides.set(xlabel="on A", ylabel="on B", title="Probability of A's answer", xlim=(0, 1), ylim=(0, 1))
    _save(figure, path)


def calibration(assessed: Mapping[str, Json], path: Path) -> None:
    figure = Figure(figsize=(9, 4), layout="constrained")
    reliability, coverage = figure.subplots(1, 2)
    reliability.axline((0, 0), slope=1, color="grey", linewidth=0.8)
    for name, found in assessed.items():
        x, y, counts = (
            [each[key] for each in found["reliability"]] for key in ("probability", "accuracy", "questions")
        )
        reliability.plot(x, y, linewidth=1, label=name)
        reliability.scatter(x, y, s=[10 + 300 * count / found["questions"] for count in counts])
        kept = [step for step in found["coverage"] if step["accuracy"] is not None]
        coverage.plot([step["coverage"] for step in kept], [step["accuracy"] for step in kept], marker="o")
    bins = list(assessed.values())[-1]["reliability"]
    low, high = ([each["by_chance"][end] for each in bins] for end in ("low", "high"))
    band = "if calibrated (95%)"
    reliability.vlines([each["probability"] for each in bins], low, high, color="0.85", lw=7, zorder=0, label=band)
    reliability.set(
        xlabel="top probability",
        ylabel="accuracy",
        title="Reliability (area: questions)",
        xlim=(0, 1.02),
        ylim=(-0.02, 1.02),
    )
    reliability.legend()
    coverage.set(
        xlabel="share answered",
        ylabel="accuracy",
        title="Confidence thresholds 0, 0.1, ... 0.9",
        xlim=(0, 1.02),
        ylim=(0, 1.02),
    )
    _save(figure, path)


def _save(figure: Figure, path: Path) -> None:
    with replacing(path) as scratch:
        figure.savefig(scratch, format=path.suffix[1:].lower(), dpi=100)
