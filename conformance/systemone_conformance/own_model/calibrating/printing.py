"""The result of `calibrate`, for a terminal."""

from collections.abc import Iterator

from systemone_reference.values import Json

from ...core.terminal import one_line, table

FIGURES = {"accuracy": "accuracy", "log_loss": "log loss", "brier": "Brier score", "ece": "calibration error"}


def printed(report: Json) -> str:
    name, last = list(report["metrics"].items())[-1]
    parts = [
        f"{report['rows']:,} rows; 95% intervals from resampling {report['requests']:,} distinct requests",
        "\n".join(_figures(report)),
        "\n".join(_buckets(report)),
        f"Reliability ({name})\n{_reliability(last)}",
        f"Coverage ({name})\n{_coverage(last)}",
    ]
    return "\n\n".join(parts)


def _figures(report: Json) -> Iterator[str]:
    metrics = report["metrics"]
    rows = [["questions", *(f"{found['questions']:,}" for found in metrics.values())]]
    for key, name in FIGURES.items():
        rows.append([name, *("{value:.3f} ({low:.3f}-{high:.3f})".format(**found[key]) for found in metrics.values())])
    by_chance = ("{value:.3f} (up to {high:.3f})".format(**found["ece_by_chance"]) for found in metrics.values())
    yield table(["", *metrics], [*rows, ["  by chance alone", *by_chance]])

    whole = metrics["all rows"]
    within = whole["ece"]["value"] <= whole["ece_by_chance"]["high"]
    yield f"On all rows, the calibration error is {'no more' if within else 'more'} than chance alone would give."
    same = "Every answer is the same. " if report["always_the_same"] else ""
    yield f"{same}The majority label alone gives an accuracy of {report['majority']:.3f}."
    if refused := report["refused"]:
        yield one_line(f"Left out as refused: {len(refused):,} of the requests. First, {refused[0]}.")
    if report["soft_labels"]:
        yield f"Soft labels: {report['soft_labels']:,}. Accuracy goes by the top label, and the rest by the shares."
    if (decimals := report["decimals"]) is not None:
        yield f"The server rounds to {decimals} decimals, so the fit leaves out the options that it gives 0."


def _buckets(report: Json) -> Iterator[str]:
    rows = []
    for each in report["buckets"]:
        after = "declined" if each["after"] is None else f"{each['after']:.3f}"
        rows.append([each["key"], each["fitted_on"], each["held_out"], f"{each['before']:.3f}", after, each["note"]])
    yield table(["bucket", "fitted on", "held out", "before", "after", ""], rows, left=(0, 5))
    if report["score_bias"]:
        yield "score biases: " + ", ".join(f"{key} = {value:+.3f}" for key, value in report["score_bias"].items())
    if report["relative"]:
        yield "A server does not tell its temperatures, so these are factors on top of its own."
    yield from report["notes"]


def _reliability(found: Json) -> str:
    rows = []
    for each in found["reliability"]:
        shares = [f"{each[key]:.2f}" for key in ("probability", "accuracy")]
        by_chance = "{low:.2f}-{high:.2f}".format(**each["by_chance"])
        rows.append([*shares, by_chance, each["questions"], "#" * round(20 * each["accuracy"])])
    return table(["top probability", "accuracy", "if calibrated", "questions", ""], rows, left=(4,))


def _coverage(found: Json) -> str:
    rows = [
        [f"{each['threshold']:.1f}", f"{each['coverage']:.0%}", f"{each['accuracy']:.0%}"]
        for each in found["coverage"]
        if each["accuracy"] is not None
    ]
    return table(["confidence from", "answered", "accuracy"], rows, left=())
