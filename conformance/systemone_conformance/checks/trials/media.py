"""The trials on images and clips."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from systemone_fixtures.models.replicas import showing
from systemone_fixtures.models.replicas.likeness import Likeness
from systemone_fixtures.models.replicas.lineages import LINEAGES
from systemone_fixtures.models.replicas.media import samples_for
from systemone_fixtures.models.replicas.projector_files import LIFE_SIZE, RELEASED, in_type
from systemone_fixtures.models.replicas.projectors import KIND_OF
from systemone_fixtures.models.replicas.projectors.storing import TYPES

from ...core.setups import SERVED, USUAL, Setup
from .trial import AS_SERVED, FULL, GRAPH, LONG, MEDIA, SCHEDULING, WEIGHTS, Trial, changed


def media_trials(base: Setup, like: Likeness | None) -> Iterator[Trial]:
    """Their answers can only be recorded, so they are the same for every seed."""
    if not (kind := KIND_OF.get(base.family)) or (like and not like.projector_types):
        return
    seeing = replace(changed(base, seed=0, shape=None), projector=RELEASED)
    # Pixels are multiplied in F16, and a prompt with media is computed in several batches.
    simpler: tuple[str, ...] = (FULL, LONG[0], f"{GRAPH}.faint", f"{WEIGHTS}.f16", f"{SCHEDULING}.small-batches")
    yield Trial(MEDIA, "images", seeing, showing.images, "lfm3vl" if kind == "lfm3omni" else kind, simpler=simpler)
    simpler += (f"{MEDIA}.images",)
    if any(sample.sense == "audio" for sample in samples_for(kind)):
        yield Trial(MEDIA, "clips", seeing, showing.clips, kind, simpler=simpler)
    simpler += (f"{MEDIA}.clips",)
    yield from _life_like(seeing, kind, like, simpler)
    simpler += (AS_SERVED, f"{SCHEDULING}.shared-prefixes")
    subject = f"{kind} before {LINEAGES[base.family].name}"
    yield Trial(MEDIA, "as-served", replace(seeing, settings=SERVED), showing.plainest_media, subject, simpler=simpler)


def _life_like(seeing: Setup, kind: str, like: Likeness | None, basics: tuple[str, ...]) -> Iterator[Trial]:
    """These have the weight types that are published, and the files that people send. A CPU is spared the slowest."""
    kind, types = kind.removesuffix("-bounded"), [name for name in TYPES if not like or name in like.projector_types]
    trial = partial(Trial, MEDIA, subject="lfm3vl" if kind == "lfm3omni" else kind, simpler=basics)
    life_size, is_slow = replace(seeing, projector=LIFE_SIZE), kind == "d1omni"  # its tiles are never small
    yield trial("jpeg", seeing, showing.jpegs, subject="any projector")
    yield trial("screenshot", life_size if is_slow else seeing, showing.screenshot, for_gpus=is_slow)
    yield trial("square", life_size, showing.square, for_gpus=True)
    usual = replace(seeing, projector=in_type("F16" if "F16" in types else "F32"), settings=USUAL)
    simpler = (*basics, LONG[1], f"{MEDIA}.f16", f"{MEDIA}.as-served")
    if kind not in ("lfm2", "d1omni"):  # these attend to one tile at a time, and `images` has as many patches
        yield trial("many-patches", usual, showing.many_patches, simpler=simpler)
    simpler += tuple(f"{MEDIA}.{name}" for name in ("many-patches", "jpeg", "screenshot", "square"))
    yield trial("photo", usual, showing.photo, simpler=simpler, for_gpus=True)
    for name in map(str.lower, types):
        typed, is_rare = replace(seeing, projector=in_type(name)), name == "bf16" and not like
        small = (*basics, f"{WEIGHTS}.{name}", *([f"{MEDIA}.f16"] if name == "q8_0" else []))
        yield trial(name, typed, showing.each_sense, subject=kind, simpler=small, for_gpus=is_rare)
        typed, large = replace(typed, settings=USUAL), (*simpler, f"{MEDIA}.{name}")
        yield trial(f"square-{name}", typed, showing.square, simpler=large, for_gpus=True)
