"""How well the probabilities match labelled data, and temperatures that match it better."""

import shutil
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from itertools import product
from pathlib import Path

from systemone_fixtures.models.header import read_header
from systemone_reference import Model
from systemone_reference.model import Family
from systemone_reference.values import Json

from ...comparison.replies import shares_of
from ...core.storage import replacing
from ...core.terminal import CannotRun, progress
from ..asking import Run
from ..reading.labelled import NO_SPLIT, Example, Labelled
from ..snapshots import refusal_in
from .fitting import Calibration, fit
from .metrics import metrics_of, outcomes
from .samples import QuestionGroup, Rows, add_rows, grouped

FORMAT = 1
MOST_OPTIONS = 255
CURE = "add labelled rows with images, or --text-only if it is never given any"


@dataclass
class Answered:
    rows: Rows = field(default_factory=dict)
    refused: list[str] = field(default_factory=list)  # where each such request is, and why
    labels: Counter[tuple[str, str]] = field(default_factory=Counter)  # by question id and option
    decisions: Counter[tuple[str, str]] = field(default_factory=Counter)


def answer_all(run: Run, examples: Sequence[Example], family: Family, is_private: bool) -> Answered:
    """A request that is refused is left out. A server error may come from anything, so it ends the run."""
    found = Answered()
    with progress("Answering") as update:
        for place, example in enumerate(examples):
            update(place + 1, len(examples))
            if (reply := run.ask(place)).status != 200:
                found.refused.append(
                    f"{example.where} is refused ({reply.status if is_private else refusal_in(reply)})"
                )
                if reply.status == 500:
                    raise CannotRun(f"{found.refused[-1]}: correct the server or the row, and run it again")
                continue
            try:
                add_rows(found.rows, place, example, reply, family)
            except (LookupError, ValueError):
                problem = "the reply lacks a labelled question or option"
                raise CannotRun(f"{example.where}: {problem}: run `check --url`") from None
            for name, label in example.labels.items():
                shares = shares_of(reply.body["answers"][name])
                found.labels[name, label.key] += 1
                found.decisions[name, max(shares, key=shares.__getitem__)] += 1
    if 2 * len(found.refused) > len(examples):
        raise CannotRun(f"{len(found.refused):,} of {len(examples):,} requests are refused. First, {found.refused[0]}")
    return found


def _baseline(answered: Answered) -> dict[str, Json]:
    """An accuracy says little without what the commonest label of each question would score."""
    commonest = {name: count for (name, _), count in reversed(answered.labels.most_common())}
    return {
        "majority": sum(commonest.values()) / answered.labels.total(),
        "always_the_same": len(answered.decisions) == len(commonest) < answered.labels.total(),
    }


def calibration_of(model: Model | None) -> Calibration:
    if not model:
        return Calibration()
    return Calibration(model.temperatures, model.score_bias, model.family.calibrates_media)


def calibrated(
    answered: Answered, labelled: Labelled, family: Family, model: Model | None, min_rows: int, minds_images: bool
) -> tuple[Json, Calibration]:
    groups, decimals = grouped(answered.rows, from_server=not model)
    current = calibration_of(model)
    # A mean of two softmaxes, or of a rating scale, cannot be taken apart again from the reply.
    fittable = [group for group in groups if model or not family.both_orders or group.kind.type == "score"]
    bias_levels = levels_covered(groups, min_rows) if minds_images else None
    changes, buckets = fit(fittable, current, min_rows, bias_levels, holds_out=labelled.split != NO_SPLIT)
    changes, notes = _sparing_images(current, changes, family) if minds_images else (changes, [])
    result = {
        "format": FORMAT,
        "family": family.name or None,
        "rows": labelled.rows,
        "requests": len(labelled.examples),
        "refused": answered.refused,
        **_baseline(answered),
        "soft_labels": sum(bool(label.shares) for each in labelled.examples for label in each.labels.values()),
        "split": labelled.split,
        "relative": not model,
        "decimals": decimals,
        "temperatures": changes.temperatures,
        "score_bias": {f"{levels}.{level}": value for (levels, level), value in changes.biases.items()},
        "buckets": list(map(asdict, buckets)),
        "notes": notes,
        "metrics": _metrics(groups, current, changes, family, labelled.split),
    }
    return result, changes


def levels_covered(groups: Sequence[QuestionGroup], least: int) -> set[int]:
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
    groups: Sequence[QuestionGroup], current: Calibration, changes: Calibration, family: Family, split: str
) -> dict[str, Json]:
    metrics = {"all rows": metrics_of(outcomes(groups, current, family))}
    unseen = [group.only(group.held_out) for group in groups if group.held_out.any()]
    if unseen and (changes.temperatures or split == "given"):
        metrics["held out, before"] = metrics_of(outcomes(unseen, current, family))
    if changes.temperatures:
        name = "held out, after" if unseen else "all rows, after"
        metrics[name] = metrics_of(outcomes(unseen or groups, current.updated(changes), family))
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
