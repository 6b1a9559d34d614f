"""`calibrate`: how well the probabilities match labelled data, and temperatures that match it better."""

import json
import tempfile
from dataclasses import asdict
from pathlib import Path

from systemone_reference.families import FAMILIES, USUAL
from systemone_reference.values import Json

from ..core.errors import CannotRun
from ..core.spool import Spool
from ..core.storage import require_writable, write_text
from ..core.terminal import progress, say
from ..core.text import place
from ..oracle.opening import open_model
from .calibrating.fitting import Calibration, fit
from .calibrating.metrics import assess, outcomes
from .calibrating.rewriting import write_calibrated
from .calibrating.samples import Samples
from .reading.labelled import read_labelled
from .sources import Journal, open_source, refusal_in

FORMAT = 1
FIGURES = {"accuracy": "accuracy", "log_loss": "log loss", "brier": "Brier score", "ece": "calibration error"}


def calibrate(
    data: str,
    model: Path | None,
    mmproj: Path | None,
    url: str | None,
    model_name: str | None,
    family: str | None,
    questions: str | None,
    min_rows: int,
    output: Path | None,
    json_file: Path | None,
    plot: Path | None,
    fresh: bool,
) -> int:
    if (model is None) == (url is None):
        raise CannotRun("give either --model FILE or --url URL")
    if output and url:
        raise CannotRun("--output writes a copy of the model, so it needs --model")
    require_writable([output, json_file, plot], inputs=[model, mmproj, data, questions])
    row, current = FAMILIES[family] if family else USUAL, Calibration()
    if model:
        with open_model(model, mmproj) as opened:
            row, current = (
                opened.family,
                Calibration(opened.temperatures, opened.score_bias, opened.family.calibrates_media),
            )

    samples = Samples(row)
    with tempfile.TemporaryDirectory(prefix="systemone-") as folder:
        spool = Spool(Path(folder))  # every row is read first, so a bad one is named before the long part
        total = spool.fill(asdict(each) for each in read_labelled(data, questions) if each.labels)
        if not total:
            raise CannotRun(f"{data} has no labelled row")
        with open_source(url or str(model), mmproj, model_name) as (source, identity), progress("Answering") as update:
            journal = Journal(["calibrate", identity], fresh)
            answer_to = journal.remembering(source, identity)
            for number, each in enumerate(spool, start=1):
                answer, where = answer_to(each["request"]), place(data, each["line"])
                if answer["status"] != 200:
                    raise CannotRun(f"{where} is refused ({refusal_in(answer)}): correct it, and the run resumes")
                try:
                    samples.add(number, each["request"], each["labels"], answer)
                except (LookupError, ValueError):
                    raise CannotRun(
                        f"{where}: the reply lacks a labelled question or option: run `check --url`"
                    ) from None
                update(number, total)

    groups = list(samples.groups())
    # A mean of two softmaxes, or of a rating scale, cannot be taken apart again from the reply.
    fittable = [g for g in groups if model or not (row.both_orders and g.kind.type != "score")]
    changes, buckets = fit(fittable, current, min_rows)
    report: dict[str, Json] = {
        "format": FORMAT,
        "family": row.name or None,
        "rows": total,
        "relative": url is not None,
        "temperatures": changes.temperatures,
        "score_bias": {f"{levels}.{level}": value for (levels, level), value in changes.biases.items()},
        "buckets": list(map(asdict, buckets)),
        "metrics": {"all rows": assess(outcomes(groups, current, row))},
    }
    if changes.temperatures:
        unseen = [group.only(group.held_out) for group in groups if group.held_out.any()]
        for name, calibration in {"held out, before": current, "held out, after": current.updated(changes)}.items():
            report["metrics"][name] = assess(outcomes(unseen, calibration, row))
    _print(report)
    _write(report, json_file, plot)
    if output and model:
        if not changes.temperatures:
            raise CannotRun(f"no bucket was fitted, so {output} is not written: label more rows")
        write_calibrated(model, output, changes)
        say(f"Wrote {output}")
    journal.finish()
    return 0


def _write(report: Json, json_file: Path | None, plot: Path | None) -> None:
    if json_file:
        write_text(json_file, json.dumps(report, indent=1) + "\n")
    if plot:
        from . import plots

        shown = {name: found for name, found in report["metrics"].items() if name != "all rows"}
        plots.calibration(shown or report["metrics"], plot)


def _print(report: Json) -> None:
    metrics = report["metrics"]
    say(f"{report['rows']:,} rows; 95% intervals from resampling rows\n")
    say(" " * 18 + "".join(f"{name:>24}" for name in metrics))
    say(f"{'questions':<18}" + "".join(f"{found['questions']:>24,}" for found in metrics.values()))
    for key, name in FIGURES.items():
        say(
            f"{name:<18}"
            + "".join("{value:.3f} ({low:.3f}-{high:.3f})".format(**found[key]).rjust(24) for found in metrics.values())
        )

    say(f"\n{'bucket':<14}{'fitted on':>10}{'held out':>10}{'before':>9}{'after':>9}")
    for bucket in report["buckets"]:
        after = "declined" if bucket["after"] is None else f"{bucket['after']:.3f}"
        say("{key:<14}{fitted_on:>10}{held_out:>10}{before:>9.3f}{:>9}  {note}".format(after, **bucket).rstrip())
    if report["score_bias"]:
        say("score biases: " + ", ".join(f"{key} = {value:+.3f}" for key, value in report["score_bias"].items()))
    if report["relative"]:
        say("A server does not tell its temperatures, so these are factors on top of its own.")

    name, last = list(metrics.items())[-1]
    say(f"\nReliability ({name})\n{'top probability':>16}{'accuracy':>10}{'questions':>11}")
    for each in last["reliability"]:
        say(
            "{probability:>16.2f}{accuracy:>10.2f}{questions:>11}  ".format(**each) + "#" * round(20 * each["accuracy"])
        )
    say(f"\nCoverage ({name})\n{'confidence from':>16}{'answered':>10}{'accuracy':>11}")
    for each in last["coverage"]:
        if each["accuracy"] is not None:
            say(f"{each['threshold']:>16.1f}{each['coverage']:>10.0%}{each['accuracy']:>11.0%}")
