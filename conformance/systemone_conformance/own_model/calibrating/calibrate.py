"""How well the probabilities match labelled data, and temperatures that match it better."""

import shutil
from collections.abc import Sequence
from dataclasses import asdict
from itertools import product
from pathlib import Path

from systemone_fixtures.models.header import read_header
from systemone_reference import Model
from systemone_reference.model import Family
from systemone_reference.values import Json

from ...core.storage import replacing
from ...core.terminal import CannotRun, progress
from ..reading.labelled import Example, Labelled
from ..sides import Run
from ..snapshots import refusal_in
from .fitting import Calibration, fit
from .metrics import assess, outcomes
from .samples import Group, Rows, add_rows, grouped

FORMAT = 1
MOST_OPTIONS = 255
CURE = "add labelled rows with images, or --text-only if it is never given any"


def answer_all(run: Run, examples: Sequence[Example], family: Family) -> Rows:
    rows: Rows = {}
    with progress("Answering") as update:
        for number, (request, example) in enumerate(zip(run.spool, examples, strict=True), start=1):
            if (reply := run.ask(request)).status != 200:
                raise CannotRun(f"{example.where} is refused ({refusal_in(reply)}): correct it, and the run resumes")
            try:
                add_rows(rows, number, example, reply, family)
            except (LookupError, ValueError):
                problem = "the reply lacks a labelled question or option"
                raise CannotRun(f"{example.where}: {problem}: run `check --url`") from None
            update(number, len(examples))
    return rows


def calibration_of(model: Model | None) -> Calibration:
    if not model:
        return Calibration()
    return Calibration(model.temperatures, model.score_bias, model.family.calibrates_media)


def calibrated(
    rows: Rows, labelled: Labelled, family: Family, model: Model | None, min_rows: int, minds_images: bool
) -> tuple[Json, Calibration]:
    groups, decimals = grouped(rows, from_server=not model)
    current = calibration_of(model)
    # A mean of two softmaxes, or of a rating scale, cannot be taken apart again from the reply.
    fittable = [group for group in groups if model or not family.both_orders or group.kind.type == "score"]
    changes, buckets = fit(fittable, current, min_rows, levels_covered(groups, min_rows) if minds_images else None)
    changes, notes = _sparing_images(current, changes, family) if minds_images else (changes, [])
    result = {
        "format": FORMAT,
        "family": family.name or None,
        "rows": labelled.rows,
        "requests": len(labelled.examples),
        "soft_labels": sum(bool(label.shares) for each in labelled.examples for label in each.labels.values()),
        "split": "given" if labelled.split_is_given else "by content",
        "relative": not model,
        "decimals": decimals,
        "temperatures": changes.temperatures,
        "score_bias": {f"{levels}.{level}": value for (levels, level), value in changes.biases.items()},
        "buckets": list(map(asdict, buckets)),
        "notes": notes,
        "metrics": _metrics(groups, current, changes, family, labelled.split_is_given),
    }
    return result, changes


def levels_covered(groups: Sequence[Group], least: int) -> set[int]:
    """Images share the biases of text, which can be judged on them for these numbers of levels."""
    scales = [group for group in groups if group.kind.media and group.kind.type == "score"]
    return {group.kind.options for group in scales if (~group.held_out).sum() >= least}


def _sparing_images(current: Calibration, changes: Calibration, family: Family) -> tuple[Calibration, list[str]]:
    """This adds what keeps the answers for images as they are."""
    if not (changes.temperatures and current.updated(changes).images_follow_text):
        return changes, []
    asked = [("noul", 2), *product(("choice", "score"), range(1, MOST_OPTIONS + 1))]
    kept, *others = {current.temperature([f"{kind}.{family.bucket(options)}", kind]) for kind, options in asked}
    if not others:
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


def write_calibrated(source: Path, target: Path, changes: Calibration) -> None:
    """Every byte but the calibration is carried over as it is."""
    header = read_header(source)
    if header.metadata.get("split.count", 1) > 1:
        raise CannotRun(f"{source} is one part of a split model: merge it with llama-gguf-split first")
    prefix = f"{header.metadata['general.architecture']}.decision"
    new = {f"{prefix}.temperature.{key}": value for key, value in changes.temperatures.items()}
    new |= {f"{prefix}.score_bias.{levels}.{level}": value for (levels, level), value in changes.biases.items()}
    with source.open("rb") as old, replacing(target) as scratch, scratch.open("wb") as copy:
        copy.write(header.with_floats(new))
        old.seek(header.data_offset)
        shutil.copyfileobj(old, copy, 2**20)
