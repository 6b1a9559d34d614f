"""`calibrate`: how well the probabilities match labelled data, and temperatures that match it better."""

import json
import tempfile
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from systemone_reference.families import FAMILIES, USUAL
from systemone_reference.model import Family
from systemone_reference.values import Json

from ...core.errors import CannotRun
from ...core.options import Fields
from ...core.spool import Spool
from ...core.storage import require_writable, write_text
from ...core.terminal import progress, say
from ...oracle.opening import open_model
from ..journal import Journal
from ..reading.labelled import Example, Labelling, read_labelled
from ..sources import Source, open_source, refusal_in
from . import media
from .fitting import Calibration, fit
from .metrics import assess, outcomes
from .printing import printed
from .rewriting import write_calibrated
from .samples import Group, Samples

FORMAT = 1
CURE = "add labelled rows with images, or --text-only if it is never given any"


def calibrate(
    data: str,
    fields: Fields,
    labels: Sequence[str],
    first_id: int | None,
    split: str | None,
    test: str | None,
    model: Path | None,
    mmproj: Path | None,
    url: str | None,
    model_name: str | None,
    family: str | None,
    min_rows: int,
    text_only: bool,
    output: Path | None,
    json_file: Path | None,
    plot: Path | None,
    fresh: bool,
) -> int:
    if (model is None) == (url is None):
        raise CannotRun("give either --model FILE or --url URL")
    if output and url:
        raise CannotRun("--output writes a copy of the model, so it needs --model")
    require_writable([output, json_file, plot], inputs=[model, mmproj, data, test, fields.questions])
    rules, current = FAMILIES[family] if family else USUAL, Calibration()
    if model:
        with open_model(model, mmproj) as opened:
            rules = opened.family
            current = Calibration(opened.temperatures, opened.score_bias, rules.calibrates_media)

    samples = Samples(rules, from_server=url is not None)
    with tempfile.TemporaryDirectory(prefix="systemone-") as folder:
        requests = Spool(Path(folder))
        labelled = read_labelled(data, fields, Labelling(labels, first_id, split, test), requests)
        with open_source(url or str(model), mmproj, model_name) as (source, identity):
            journal = Journal(["calibrate", identity], fresh)
            _ask(journal.remembering(source, identity), requests, labelled.examples, samples)

    groups, decimals = samples.groups()
    # A mean of two softmaxes, or of a rating scale, cannot be taken apart again from the reply.
    fittable = [g for g in groups if model or not (rules.both_orders and g.kind.type != "score")]
    minds_images = model is not None and rules.takes_media and not text_only
    changes, buckets = fit(
        fittable, current, min_rows, media.levels_covered(groups, min_rows) if minds_images else None
    )
    changes, notes = _sparing_images(current, changes, rules) if minds_images else (changes, [])
    report: dict[str, Json] = {
        "format": FORMAT,
        "family": rules.name or None,
        "rows": labelled.rows,
        "requests": len(labelled.examples),
        "soft_labels": sum(bool(label.shares) for each in labelled.examples for label in each.labels.values()),
        "split": "given" if labelled.split_is_given else "by content",
        "relative": url is not None,
        "decimals": decimals,
        "temperatures": changes.temperatures,
        "score_bias": {f"{levels}.{level}": value for (levels, level), value in changes.biases.items()},
        "buckets": list(map(asdict, buckets)),
        "notes": notes,
        "metrics": _metrics(groups, current, changes, rules, labelled.split_is_given),
    }
    say(printed(report))
    _write(report, json_file, plot)
    if output and model:
        if not changes.temperatures:
            raise CannotRun(f"no bucket was fitted, so {output} is not written: label more rows")
        if mmproj and minds_images and media.follow_text(current, changes):
            raise CannotRun(f"{output} is not written, since it would change the answers for images unchecked: {CURE}")
        write_calibrated(model, output, changes)
        say(f"Wrote {output}")
    journal.finish()
    return 0


def _ask(answer_to: Source, requests: Spool, examples: Sequence[Example], samples: Samples) -> None:
    with progress("Answering") as update:
        for number, (request, example) in enumerate(zip(requests, examples, strict=True), start=1):
            answer = answer_to(request)
            if answer["status"] != 200:
                raise CannotRun(f"{example.where} is refused ({refusal_in(answer)}): correct it, and the run resumes")
            try:
                samples.add(number, example, answer)
            except (LookupError, ValueError):
                problem = "the reply lacks a labelled question or option"
                raise CannotRun(f"{example.where}: {problem}: run `check --url`") from None
            update(number, len(examples))


def _sparing_images(current: Calibration, changes: Calibration, family: Family) -> tuple[Calibration, list[str]]:
    """The changes, with what keeps the answers for images as they are; and what to tell the user of that."""
    if not media.follow_text(current, changes):
        return changes, []
    if (kept := media.temperature_of_images(current, family)) is not None:
        said = f"No rows with images were fitted on, so the temperature `image` is set to keep them at {kept:g}."
        return changes.updated(Calibration({"image": kept})), [said]
    return changes, [f"warning: this file gives images the temperatures of text, so their answers change too: {CURE}."]


def _metrics(
    groups: Sequence[Group], current: Calibration, changes: Calibration, family: Family, split_is_given: bool
) -> dict[str, Json]:
    metrics = {"all rows": assess(outcomes(groups, current, family))}
    unseen = [group.only(group.held_out) for group in groups if group.held_out.any()]
    if changes.temperatures or split_is_given:
        metrics["held out, before"] = assess(outcomes(unseen, current, family))
    if changes.temperatures:
        metrics["held out, after"] = assess(outcomes(unseen, current.updated(changes), family))
    return metrics


def _write(report: Json, json_file: Path | None, plot: Path | None) -> None:
    if json_file:
        write_text(json_file, json.dumps(report, indent=1) + "\n")
    if plot:
        from .. import plots

        shown = {name: found for name, found in report["metrics"].items() if name != "all rows"}
        plots.calibration(shown or report["metrics"], plot)
