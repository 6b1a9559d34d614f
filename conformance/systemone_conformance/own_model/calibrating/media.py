"""Keeping a fit on text from changing the answers for images, which share its biases and may share its temperatures."""

from collections.abc import Sequence

from systemone_reference.model import Family
from systemone_reference.values import QUESTION_TYPES

from .fitting import Calibration
from .samples import Group

MOST_OPTIONS = 255


def levels_covered(groups: Sequence[Group], least: int) -> set[int]:
    """The numbers of score levels whose biases can be judged on images too."""
    return {
        group.kind.options
        for group in groups
        if group.kind.media and group.kind.type == "score" and (~group.held_out).sum() >= least
    }


def follow_text(current: Calibration, changes: Calibration) -> bool:
    """Whether images would take the new temperatures, for want of one of their own."""
    return (
        bool(changes.temperatures) and current.calibrates_media and "image" not in current.updated(changes).temperatures
    )


def temperature_of_images(current: Calibration, family: Family) -> float | None:
    """The one temperature that every question about an image has now, if there is one."""
    buckets = {family.bucket(options) for options in range(1, MOST_OPTIONS + 1)}
    stored = current.temperatures
    found = {
        stored.get(f"{kind}.{bucket}", stored.get(kind, 1.0))
        for kind in QUESTION_TYPES
        for bucket in ([family.bucket(2)] if kind == "noul" else buckets)
    }
    return found.pop() if len(found) == 1 else None
