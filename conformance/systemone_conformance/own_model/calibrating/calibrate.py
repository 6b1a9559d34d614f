"""How well the probabilities match labelled data, and temperatures that match it better."""

from collections.abc import Sequence
from dataclasses import asdict

from systemone_reference.model import Family
from systemone_reference.values import Json

from ...core.spool import Spool
from ...core.terminal import CannotRun, progress
from ..journal import Source
from ..reading.labelled import Example, Labelled
from ..snapshots import refusal_in
from . import media
from .fitting import Calibration, fit
from .metrics import assess, outcomes
from .samples import Group, Samples

FORMAT = 1
CURE = "add labelled rows with images, or --text-only if it is never given any"


def answer_all(source: Source, requests: Spool, examples: Sequence[Example], samples: Samples) -> None:
    with progress("Answering") as update:
        for number, (request, example) in enumerate(zip(requests, examples, strict=True), start=1):
            if (reply := source(request)).status != 200:
                raise CannotRun(f"{example.where} is refused ({refusal_in(reply)}): correct it, and the run resumes")
            try:
                samples.add(number, example, reply)
            except (LookupError, ValueError):
                problem = "the reply lacks a labelled question or option"
                raise CannotRun(f"{example.where}: {problem}: run `check --url`") from None
            update(number, len(examples))


def calibrated(
    samples: Samples, labelled: Labelled, current: Calibration, min_rows: int, minds_images: bool
) -> tuple[Json, Calibration]:
    """This gives the result as its JSON has it, and what to change in the model."""
    (groups, decimals), family = samples.groups(), samples.family
    # A mean of two softmaxes, or of a rating scale, cannot be taken apart again from the reply.
    fittable = [g for g in groups if not (samples.from_server and family.both_orders and g.kind.type != "score")]
    changes, buckets = fit(
        fittable, current, min_rows, media.levels_covered(groups, min_rows) if minds_images else None
    )
    changes, notes = _sparing_images(current, changes, family) if minds_images else (changes, [])
    result = {
        "format": FORMAT,
        "family": family.name or None,
        "rows": labelled.rows,
        "requests": len(labelled.examples),
        "soft_labels": sum(bool(label.shares) for each in labelled.examples for label in each.labels.values()),
        "split": "given" if labelled.split_is_given else "by content",
        "relative": samples.from_server,
        "decimals": decimals,
        "temperatures": changes.temperatures,
        "score_bias": {f"{levels}.{level}": value for (levels, level), value in changes.biases.items()},
        "buckets": list(map(asdict, buckets)),
        "notes": notes,
        "metrics": _metrics(groups, current, changes, family, labelled.split_is_given),
    }
    return result, changes


def _sparing_images(current: Calibration, changes: Calibration, family: Family) -> tuple[Calibration, list[str]]:
    """This adds what keeps the answers for images as they are, and says what to tell the user of that."""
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
