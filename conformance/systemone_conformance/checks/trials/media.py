"""The trials on images and clips."""

from collections.abc import Iterator
from dataclasses import replace

from systemone_fixtures.models.replicas import showing
from systemone_fixtures.models.replicas.lineages import LINEAGES
from systemone_fixtures.models.replicas.media import samples_for
from systemone_fixtures.models.replicas.projector_files import RELEASED
from systemone_fixtures.models.replicas.projectors import KIND_OF

from ...core.setups import SERVED, Setup
from .trial import AS_SERVED, FULL, GRAPH, LONG, MEDIA, SCHEDULING, WEIGHTS, Trial, changed


def media_trials(base: Setup) -> Iterator[Trial]:
    """Their answers can only be recorded, so they are the same for every seed."""
    if not (kind := KIND_OF.get(base.family)):
        return
    seeing = replace(changed(base, seed=0, shape=None), projector=RELEASED)
    # Pixels are multiplied in F16, and a prompt with media is computed in several batches.
    simpler: tuple[str, ...] = (FULL, LONG[0], f"{GRAPH}.faint", f"{WEIGHTS}.f16", f"{SCHEDULING}.small-batches")
    yield Trial(MEDIA, "images", seeing, showing.images, "lfm3vl" if kind == "lfm3omni" else kind, simpler=simpler)
    simpler += (f"{MEDIA}.images",)
    if any(sample.sense == "audio" for sample in samples_for(kind)):
        yield Trial(MEDIA, "clips", seeing, showing.clips, kind, simpler=simpler)
    simpler += (f"{MEDIA}.clips", AS_SERVED, f"{SCHEDULING}.shared-prefixes")
    subject = f"{kind} before {LINEAGES[base.family].name}"
    yield Trial(MEDIA, "as-served", replace(seeing, settings=SERVED), showing.plainest_media, subject, simpler=simpler)
