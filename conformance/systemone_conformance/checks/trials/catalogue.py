"""The trials that there are."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

from systemone_fixtures.models.replicas import series
from systemone_fixtures.models.replicas.likeness import Likeness
from systemone_fixtures.models.replicas.lineages import LINEAGES
from systemone_fixtures.models.replicas.projector_files import BLANK
from systemone_fixtures.models.replicas.replica import Replica
from systemone_fixtures.models.replicas.weight_types import BLOCKS, COMMON, OTHERS
from systemone_fixtures.traits import traits

from ...core.setups import ONE_SLOT, SERVED, SMALL_BATCHES, USUAL, Settings, Setup
from . import life_size
from .media import media_trials
from .trial import AS_SERVED, ATTENTION, FULL, GRAPH, LONG, PLAIN, SCHEDULING, TRACED, WEIGHTS, Trial, changed, plain

COMMON_CACHES = ("f16", "bf16", "q8_0", "q4_0")
OTHER_CACHES = ("f8_e4m3", "q5_1", "q5_0", "q4_1", "iq4_nl")

WORN = f"{SCHEDULING}.hundreds"

# Rows of two blocks in any type, and too few of them for the last tile of 128.
EXACT = (512, 576)
# Rows this long are divided among as many warps as a released model's.
LONG_ROWS = (1024, 1792)
# ModernBERT's rows are no multiple of 128, so its files fall back to the types with short blocks.
UNEVEN_ROWS = (1024, 1856)
# For a single token, such as the last one's scores, CUDA has another kernel for rows as long as these.
BROAD = 4096
# CUDA fuses a feed-forward network's products only if their tiles fill all of the GPU's multiprocessors.
TALL = (256, 17408)
# For 9 to 16 tokens, it has a kernel for rows of 2,048 weights or more, with 32 rows for each multiprocessor.
LARGE, WITH_A_KERNEL_FOR_LARGE = (2048, 6144), ("Q3_K", "Q4_K", "Q5_K", "IQ3_S", "IQ4_NL", "IQ4_XS")


@cache
def trials_of(family: str, seed: int = 0, all_types: bool = False, like: Likeness | None = None) -> dict[str, Trial]:
    """These are by id. With `like`, they have the shape and types of a user's file, and only the user's KV cache."""
    base = Setup(family, projector=BLANK if traits(family).fixed_question else None, settings=PLAIN)
    base = replace(base, replica=Replica(seed=seed, shape=like.shape if like else None))
    sizes, published = (like.sizes, like.weight_types) if like else (LINEAGES[family].sizes, ("Q4_K", "Q6_K", "Q8_0"))
    common = list(dict.fromkeys(["F32", *(like.weight_types if like else COMMON)]))
    types = list(dict.fromkeys([*common, *(OTHERS if all_types or not like else ())]))
    caches = [*COMMON_CACHES, *OTHER_CACHES] if all_types else [] if like else COMMON_CACHES
    trials = [*_weights(base, types, published[0]), *_exact(base, types, published), *_lookups(base, common)]
    trials += [*_graph(base), *_attention(base, caches), *_scheduling(base), life_size.worn(base)]
    trials += [*life_size.loud(base, common), *life_size.long(base, sizes), *life_size.shaped(base, sizes, published)]
    trials += [*life_size.many_rows(base, sizes), *life_size.placements(base)]
    trials += [*life_size.headroom(base, common[1:] if like else ("F16", "Q8_0", "Q4_K")), *media_trials(base, like)]
    for_gpus = [replace(trial, for_gpus=True) for trial in (*_stretched(base, types), *_attention_tiles(base))]
    return {trial.id: trial for trial in [*trials, *for_gpus]}


def _roomy(base: Setup) -> Settings:
    """These are the user's settings, with room for a long prompt if the family needs it in one micro-batch."""
    return SERVED if LINEAGES[base.family].cached else replace(SERVED, batch=USUAL.batch)


def _threaded(trial: Trial, **settings: Any) -> Trial:
    """Few counts of rows or heads divide by 3."""
    setup = replace(trial.setup, settings=replace(trial.setup.settings, threads=3, **settings))
    return replace(trial, setup=setup, varies=("threads",), only_with="3 threads")


def _weights(base: Setup, types: Sequence[str], commonest: str) -> Iterator[Trial]:
    lineage, trial = LINEAGES[base.family], partial(Trial, WEIGHTS)
    for kind in types:
        subject = lineage.products if kind in BLOCKS else ""
        on_a_cpu = "" if kind in ("F32", "F16") else lineage.products_on_a_cpu
        setup = changed(base, weights=kind)
        yield trial(kind.lower(), setup, series.up_to_a_micro_batch, subject, subject_on_a_cpu=on_a_cpu)
    typed, alone = changed(base, weights=commonest), f"{WEIGHTS}.{commonest.lower()}"
    wide, what = changed(typed, size="wide"), "rows of 1,024 weights or more"
    yield trial("wide", wide, series.few_lengths, simpler=(alone, FULL), only_with=what)
    yield _threaded(trial("threads", typed, series.few_lengths, lineage.products, simpler=(alone, f"{GRAPH}.threads")))
    served, simpler = replace(typed, settings=SERVED), (alone, f"{GRAPH}.threads", f"{WEIGHTS}.threads", AS_SERVED)
    yield trial("as-served", served, series.past_a_micro_batch, simpler=simpler, only_with="the server's own settings")


def _exact(base: Setup, types: Sequence[str], published: Sequence[str]) -> Iterator[Trial]:
    """A CPU has no kernel for each size of tile."""
    trial = partial(Trial, WEIGHTS, subject=LINEAGES[base.family].products, subject_on_a_cpu="plain")
    for kind in types[1:]:
        setup, name = changed(base, weights=kind, exact=True, stretched=EXACT, blocks=2), f"exact-{kind.lower()}"
        yield trial(name, setup, series.every_kernel, simpler=(f"{WEIGHTS}.{kind.lower()}",))
        tiles = trial(f"{name}-tiles", setup, series.one_tile_of_each_size, simpler=(f"{WEIGHTS}.{name}",))
        yield replace(tiles, only_with="a GPU's tiles", for_gpus=True)
        if kind in published:
            again = trial(f"{name}-again", setup, series.again_and_again, simpler=(f"{WEIGHTS}.{name}", WORN))
            yield replace(again, only_with="hundreds of requests")


def _lookups(base: Setup, types: Sequence[str]) -> Iterator[Trial]:
    """A lookup rounds nothing. Its rows have two blocks, since a norm would undo the error of a single scale."""
    for kind in types[1:]:
        setup = changed(base, weights=kind, lookup_only=True, stretched=(512, 256), blocks=2)
        simpler = (f"{WEIGHTS}.{kind.lower()}",)
        yield Trial(WEIGHTS, f"lookup-{kind.lower()}", setup, series.few_lengths, "any lookup", simpler=simpler)


def _stretched(base: Setup, types: Sequence[str]) -> Iterator[Trial]:
    """A GPU has kernels that only matrices as large as a released model's are given to."""
    lineage = LINEAGES[base.family]

    def product(shape: str, widths: tuple[int, int], kind: str, asked: series.Series) -> Trial:
        setup, simpler = changed(base, weights=kind, stretched=widths), (f"{WEIGHTS}.{kind.lower()}", LONG[0])
        what = "matrices of {:,} by {:,} weights".format(*widths)
        return Trial(
            WEIGHTS, f"{shape}-{kind.lower()}", setup, asked, lineage.products, simpler=simpler, only_with=what
        )

    for kind in types:
        is_uneven = (
            lineage.architecture == "modern-bert" and kind in BLOCKS and UNEVEN_ROWS[1] % BLOCKS[kind].weights == 0
        )
        yield product("tiles", UNEVEN_ROWS if is_uneven else LONG_ROWS, kind, series.every_tile)
        yield product("tall", TALL, kind, series.filling_a_gpu)
        if kind in BLOCKS and lineage.sizes.widths:
            yield product("broad", (min(BROAD, max(lineage.sizes.widths)), 256), kind, series.few_tokens)
        if kind in WITH_A_KERNEL_FOR_LARGE and lineage.sizes.widths:
            yield product("large", LARGE, kind, series.few_lengths)


def _attention_tiles(base: Setup) -> Iterator[Trial]:
    """A GPU's flash attention has a kernel for each number of tokens and of heads on a key."""
    for size in ("full", "wide"):
        setup, subject = replace(changed(base, size=size), settings=_roomy(base)), LINEAGES[base.family].blocks
        simpler = (AS_SERVED, LONG[1], f"{WEIGHTS}.wide")
        yield Trial(ATTENTION, f"tiles-{size}", setup, series.every_attention_tile, subject, simpler=simpler)


def _graph(base: Setup) -> Iterator[Trial]:
    lineage = LINEAGES[base.family]
    yield Trial(GRAPH, "long-prompt", base, series.longer_prompt)
    full, what = changed(base, size="full"), "the released grouping of heads and order of blocks"
    yield Trial(GRAPH, "full", full, series.some_lengths, lineage.blocks, simpler=LONG[:1], only_with=what)
    faint, what = changed(base, faint=True), "inputs that are small enough for a norm's epsilon to matter"
    yield Trial(GRAPH, "faint", faint, series.few_lengths, lineage.name, only_with=what)
    yield _threaded(Trial(GRAPH, "threads", base, series.few_lengths))


def _attention(base: Setup, caches: Sequence[str]) -> Iterator[Trial]:
    lineage, full = LINEAGES[base.family], changed(base, size="full")
    trial = partial(Trial, ATTENTION, series=series.attention_kernels)
    simpler = (FULL, LONG[0], *(f"{ATTENTION}.{name}" for name in ("f16-flash", "f16", "flash")))
    served = replace(full, settings=TRACED)
    yield trial("as-served", served, subject=lineage.blocks, simpler=(*simpler, f"{ATTENTION}.threads"))
    roomy = replace(base, settings=_roomy(base))
    yield Trial(ATTENTION, "long-prompt", roomy, series.longest_prompt, simpler=(LONG[0], AS_SERVED))
    # With one slot, threads divide the keys of a single token among them. Otherwise they divide the tokens.
    yield _threaded(trial("threads", replace(full, settings=USUAL), simpler=(*simpler, f"{GRAPH}.threads")), slots=1)
    if not lineage.cached:
        flash = replace(base, settings=replace(USUAL, flash_attention=True))
        yield trial("flash", flash, subject=lineage.name, varies=("flash_attention",), simpler=LONG[:1])
        return
    for kind in caches:
        # Without flash attention, llama.cpp quantizes only keys.
        for flash_attention, values in ((True, kind), (False, kind if "16" in kind else "f16")):
            name = f"{kind}-flash" if flash_attention else kind
            settings = replace(USUAL, flash_attention=flash_attention, cache_types=(kind, values))
            is_commonest = name == "q8_0-flash"  # so it is tried on several heads, as the server's own settings are
            yield trial(
                name,
                replace(full if is_commonest else base, settings=settings),
                varies=("flash_attention", "cache_types"),
                simpler=(FULL, LONG[0], f"{WEIGHTS}.{kind}", *([AS_SERVED] if is_commonest else [])),
            )


def _scheduling(base: Setup) -> Iterator[Trial]:
    """A cache is laid out in one way for flash attention and in another without, so some trials have each."""
    lineage = LINEAGES[base.family]
    served, small = replace(base, settings=SERVED), replace(base, settings=plain(SMALL_BATCHES))

    def trial(name: str, setup: Setup, asked: series.Series, *simpler: str, varies: tuple[str, ...] = ()) -> Trial:
        simpler = (FULL, AS_SERVED, *(f"{SCHEDULING}.{other}" for other in simpler))
        return Trial(SCHEDULING, name, setup, asked, lineage.name, varies, simpler)

    yield trial("shared-prefixes", served, series.shared_prefixes)
    yield trial("reused-slots", served, series.reused_slots)
    yield trial("lookalikes", served, series.lookalikes, "reused-slots")
    yield trial("together", served, series.unequal_lengths, "shared-prefixes", "reused-slots")
    if lineage.cached:
        one_slot = replace(base, settings=ONE_SLOT)
        yield trial(
            "one-slot", one_slot, series.prefixes_and_reuse, "shared-prefixes", "reused-slots", varies=("slots",)
        )
    yield trial("small-batches", small, series.across_batches, "shared-prefixes", varies=("batch",))
    yield trial("small-batches-together", small, series.out_of_step, "together", "small-batches", varies=("batch",))
