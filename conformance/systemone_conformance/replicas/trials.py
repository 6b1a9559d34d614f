"""A trial is a replica, a server's settings, and a series of requests. Most differ from the base in one thing."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache

from systemone_fixtures.replicas import series
from systemone_fixtures.replicas.files import BLANK, RELEASED
from systemone_fixtures.replicas.lineages import LINEAGES
from systemone_fixtures.replicas.media import samples_for
from systemone_fixtures.replicas.projectors import KIND_OF
from systemone_fixtures.replicas.replica import Replica
from systemone_fixtures.replicas.requests import Query, Writer
from systemone_fixtures.replicas.weight_types import COMMON, OTHERS
from systemone_fixtures.traits import traits

from ..core.checks import ONE_SLOT, SMALL_BATCHES, USUAL, Settings, Setup

GRAPH, WEIGHTS, ATTENTION = "replica.graph", "replica.weights", "replica.attention"
SCHEDULING, MEDIA = "replica.scheduling", "replica.media"
REQUIREMENTS_OF_TRIALS = (GRAPH, WEIGHTS, ATTENTION, SCHEDULING, MEDIA)

COMMON_CACHES = ("f16", "bf16", "q8_0", "q4_0")
OTHER_CACHES = ("f8_e4m3", "q5_1", "q5_0", "q4_1", "iq4_nl")
THREADS = 3  # few counts of rows or heads divide by it


def plain(settings: Settings) -> Settings:
    """With nothing in attention that rounds."""
    return replace(settings, flash_attention=False, cache_types=("f32", "f32"), traced=False)


PLAIN = plain(USUAL)
AS_SERVED = replace(USUAL, traced=True)


@dataclass(frozen=True)
class Trial:
    requirement: str
    name: str
    setup: Setup
    series: Callable[[Writer], list[Query]]
    subject: str  # as that of a check
    varies: tuple[str, ...] = ()  # the settings without which it would only repeat another trial
    together: bool = False  # its requests are sent all at once

    @property
    def id(self) -> str:
        return f"{self.requirement}.{self.name}"

    @property
    def replica(self) -> Replica:
        assert self.setup.replica
        return self.setup.replica

    @property
    def writer(self) -> Writer:
        return Writer(self.setup.family, self.replica.seed)

    def queries(self) -> list[Query]:
        return self.series(self.writer)


@cache
def trials_of(family: str, seed: int = 0, all_types: bool = False) -> dict[str, Trial]:
    """By id."""
    base = Setup(family, projector=BLANK if traits(family).fixed_question else None, settings=PLAIN)
    base = replace(base, replica=Replica(seed=seed))
    trials = [*_weights(base, all_types), *_graph(base), *_attention(base, all_types), *_scheduling(base)]
    return {trial.id: trial for trial in [*trials, *_media(base)]}


def changed(setup: Setup, **fields: object) -> Setup:
    """The same, with other fields in its replica."""
    assert setup.replica
    return replace(setup, replica=replace(setup.replica, **fields))  # type: ignore[arg-type]


def _weights(base: Setup, all_types: bool) -> Iterator[Trial]:
    lineage = LINEAGES[base.family]
    for kind in dict.fromkeys([*COMMON, *lineage.more_types, *(OTHERS if all_types else ())]):
        yield Trial(WEIGHTS, kind.lower(), changed(base, weights=kind), series.every_kernel, lineage.architecture)
    wide = changed(base, size="wide", weights="Q4_K")
    yield Trial(WEIGHTS, "wide", wide, series.few_lengths, lineage.architecture)
    threaded = replace(changed(base, weights="Q4_K"), settings=replace(PLAIN, threads=THREADS))
    yield Trial(WEIGHTS, "threads", threaded, series.few_lengths, lineage.architecture, ("threads",))


def _graph(base: Setup) -> Iterator[Trial]:
    lineage = LINEAGES[base.family]
    yield Trial(GRAPH, "long-prompt", base, series.long_prompt, lineage.architecture)
    yield Trial(GRAPH, "full", changed(base, size="full"), series.past_the_windows, lineage.blocks)
    yield Trial(GRAPH, "faint", changed(base, faint=True), series.few_lengths, lineage.name)
    threaded = replace(base, settings=replace(PLAIN, threads=THREADS))
    yield Trial(GRAPH, "threads", threaded, series.few_lengths, lineage.architecture, ("threads",))


def _attention(base: Setup, all_types: bool) -> Iterator[Trial]:
    lineage = LINEAGES[base.family]

    def with_settings(name: str, settings: Settings, *varies: str) -> Trial:
        setup = replace(base, settings=settings)
        return Trial(ATTENTION, name, setup, series.attention_kernels, lineage.architecture, varies)

    served = replace(changed(base, size="full"), settings=AS_SERVED)
    yield Trial(ATTENTION, "as-served", served, series.attention_kernels, lineage.blocks)
    if not lineage.cached:
        flash = with_settings("flash", replace(USUAL, flash_attention=True), "flash_attention")
        yield replace(flash, subject=lineage.name)
        return
    for kind in [*COMMON_CACHES, *(OTHER_CACHES if all_types else ())]:
        # Without flash attention, llama.cpp quantizes only keys.
        for flash_attention, values in ((True, kind), (False, kind if "16" in kind else "f16")):
            settings = replace(USUAL, flash_attention=flash_attention, cache_types=(kind, values))
            yield with_settings(
                f"{kind}-flash" if flash_attention else kind, settings, "flash_attention", "cache_types"
            )


def _scheduling(base: Setup) -> Iterator[Trial]:
    """A cache is laid out in one way for flash attention and in another without, so some trials have each."""
    lineage = LINEAGES[base.family]
    usual, small = replace(base, settings=USUAL), replace(base, settings=plain(SMALL_BATCHES))
    yield Trial(SCHEDULING, "shared-prefixes", usual, series.shared_prefixes, lineage.name)
    yield Trial(SCHEDULING, "reused-slots", usual, series.reused_slots, lineage.name)
    yield Trial(SCHEDULING, "together", usual, series.unequal_lengths, lineage.name, together=True)
    if lineage.cached:
        one_slot = replace(base, settings=ONE_SLOT)
        yield Trial(SCHEDULING, "one-slot", one_slot, series.prefixes_and_reuse, lineage.name, ("slots",))
    yield Trial(SCHEDULING, "small-batches", small, series.across_batches, lineage.name, ("batch",))
    yield Trial(SCHEDULING, "small-batches-together", small, series.unequal_lengths, lineage.name, ("batch",), True)


def _media(base: Setup) -> Iterator[Trial]:
    """Their answers can only be recorded, so they are the same for every seed."""
    if not (kind := KIND_OF.get(base.family)):
        return
    seeing = replace(changed(base, seed=0), projector=RELEASED)
    hears = any(sample.sense == "audio" for sample in samples_for(kind))
    yield Trial(MEDIA, "images", seeing, series.images, kind)
    if hears:
        yield Trial(MEDIA, "clips", seeing, series.clips, kind)
    subject = f"{kind} before {LINEAGES[base.family].name}"
    yield Trial(MEDIA, "as-served", replace(seeing, settings=USUAL), series.plainest_media, subject)
