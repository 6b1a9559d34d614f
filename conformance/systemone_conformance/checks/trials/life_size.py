"""The trials that are as large as life in one thing: the range of values, the prompt, a size, or the server's age."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from systemone_fixtures.models.probes.catalogue import CONTEXT
from systemone_fixtures.models.replicas import series
from systemone_fixtures.models.replicas.lineages import LINEAGES
from systemone_fixtures.models.replicas.loud import RESIDUAL_STREAM
from systemone_fixtures.models.replicas.sizes import Sizes

from ...core.setups import SERVED, USUAL, Setup
from .trial import (
    AS_SERVED,
    FULL,
    GRAPH,
    HEADROOM,
    LENGTH,
    LONG,
    PLACEMENT,
    RANGE,
    SCHEDULING,
    SHAPE,
    WEIGHTS,
    Trial,
    changed,
)

# Past 65,504 a float16 overflows. The residual stream is past it in three of these, and the activations in the first.
LOUDER = (1_000_000, 250_000, 100_000, 60_000, 40_000)
LENGTHS = (2100, 4200, 8300, 16_384)  # each is past a power of 2, but for the last
LONGEST_ON_A_CPU = {True: 8300, False: 4200}  # by whether the prompt can be computed in pieces
LEFT_TO_GPUS = (
    "the costliest sizes, which need a GPU or --all-types: prompts past 8,300 tokens, or 4,200 in one micro-batch, "
    "and the largest matrices and images"
)
MANY_ROWS = 70_000  # heads times tokens. A GPU's grid has room for 65,535 in two of its three directions.
OWN_SIZES = replace(USUAL, batch=None, context=None)  # with one thread, so that these slow trials run side by side
PLACEMENTS = {
    "cache-on-cpu": ("-nkvo",),
    "some-layers": ("-ngl", "3"),
    "some-tensors": ("-ot", "ffn_up=CPU"),
    "split-layers": ("-sm", "layer", "-ts", "1,1"),
    "split-rows": ("-sm", "row"),
    "split-tensors": ("-sm", "tensor"),
}


def loud(base: Setup, types: Sequence[str]) -> Iterator[Trial]:
    lineage, what = LINEAGES[base.family], f"values of up to {RESIDUAL_STREAM:,}, as real models have"
    trial = partial(Trial, RANGE, series=series.loud_first, only_with=what)
    simpler: tuple[str, ...]
    for kind in types:
        setup, name = changed(base, loud=RESIDUAL_STREAM, weights=kind), kind.lower()
        if kind == "F32":
            yield trial(name, setup, subject=lineage.blocks)
            simpler = (f"{RANGE}.f32", AS_SERVED)
            yield trial("as-served", replace(setup, settings=SERVED), subject=lineage.blocks, simpler=simpler)
        else:
            simpler = (f"{WEIGHTS}.{name}", f"{WEIGHTS}.exact-{name}", f"{RANGE}.f32")
            yield trial(name, setup, subject_on_a_cpu="plain", simpler=simpler)


def headroom(base: Setup, types: Sequence[str]) -> Iterator[Trial]:
    """Each has the loudest replica. checks/replicas.py goes down from there."""
    for kind in types:
        setup, subject = changed(base, loud=LOUDER[0], weights=kind), LINEAGES[base.family].products
        yield Trial(HEADROOM, kind.lower(), setup, series.loud_first, subject, subject_on_a_cpu="plain")


def long(base: Setup, sizes: Sizes) -> Iterator[Trial]:
    """A prompt that must fit one micro-batch gets one as large as itself, unless the user has set that."""
    lineage = LINEAGES[base.family]
    subject = lineage.blocks if lineage.cached else lineage.name
    simpler: tuple[str, ...] = (AS_SERVED, *LONG)
    for length in sorted({min(length, sizes.longest) for length in LENGTHS if sizes.longest > LENGTHS[0]}):
        context = length + 256 if lineage.cached else length  # a cache needs some room
        setup = replace(changed(base, size="narrow", context=context), settings=OWN_SIZES)
        setup = setup if lineage.cached else replace(setup, settings=replace(OWN_SIZES, batch=length))
        is_costly, asked = length > LONGEST_ON_A_CPU[lineage.cached], partial(series.of_length, length)
        yield Trial(LENGTH, str(length), setup, asked, subject, simpler=simpler, for_gpus=is_costly)
        simpler = (*simpler, f"{LENGTH}.{length}")


def shaped(base: Setup, sizes: Sizes, published: Sequence[str]) -> Iterator[Trial]:
    lineage, narrow = LINEAGES[base.family], changed(base, size="narrow")

    def trial(name: str, setup: Setup, what: str, *simpler: str, asked: series.Series = series.few_lengths) -> Trial:
        return Trial(SHAPE, name, setup, asked, simpler=(FULL, *simpler), only_with=what)

    for shape in sizes.shapes(lineage.architecture):
        setup = replace(changed(base, shape=shape, blocks=2), settings=USUAL)
        what = f"{shape.heads} heads on {shape.key_heads} key heads"
        yield trial(f"heads-{shape.heads}-on-{shape.key_heads}", setup, what, AS_SERVED, asked=series.some_attention)
    for width in sizes.widths:
        setup, what = changed(base, stretched=(width, 256), blocks=2), f"a model that is {width:,} wide"
        found = Trial(GRAPH, f"width-{width}", setup, series.few_lengths, lineage.blocks, simpler=(FULL,))
        yield replace(found, only_with=what, for_gpus=width < max(sizes.widths))
    for kind in published:
        setup = changed(base, stretched=(256, sizes.inner), blocks=2, weights=kind, first_only=True)
        what, name = f"a feed-forward network that is {sizes.inner:,} wide", kind.lower()
        found = trial(f"feed-forward-{name}", setup, what, f"{WEIGHTS}.{name}", f"{WEIGHTS}.exact-{name}")
        yield found if kind == published[0] else replace(found, subject_on_a_cpu="plain")
    yield trial("depth", changed(narrow, blocks=sizes.blocks), f"{sizes.blocks} blocks")
    setup, what = changed(narrow, tokens=sizes.tokens), f"a vocabulary of {sizes.tokens:,} tokens"
    yield trial("vocabulary", setup, what)
    if sizes.tokens * (width := max(sizes.widths, default=0)) > 2**30:  # so in BF16, an offset passes 32 bits' range
        setup = changed(base, stretched=(width, 256), blocks=2, weights="BF16", tokens=sizes.tokens)
        simpler = (f"{WEIGHTS}.bf16", f"{GRAPH}.width-{width}", f"{SHAPE}.vocabulary")
        yield replace(trial("embeddings", setup, f"{what} in a model that is {width:,} wide", *simpler), for_gpus=True)


def many_rows(base: Setup, sizes: Sizes) -> Iterator[Trial]:
    """Some operations have a row for each head of each token in a micro-batch."""
    assert base.replica
    *_, shape = base.replica.shape, *sizes.shapes(LINEAGES[base.family].architecture)  # the user's, or the largest
    if shape and (length := MANY_ROWS // shape.most_heads) < min(CONTEXT, sizes.longest):
        setup = replace(changed(base, shape=shape, blocks=2), settings=replace(USUAL, batch=length))
        simpler = (FULL, AS_SERVED, *LONG, f"{SHAPE}.heads-{shape.heads}-on-{shape.key_heads}")
        what, asked = f"{shape.most_heads} heads in one micro-batch", partial(series.of_length, length)
        yield Trial(SHAPE, "rows", setup, asked, simpler=simpler, only_with=what, for_gpus=length > LENGTHS[0])


def placements(base: Setup) -> Iterator[Trial]:
    for name, flags in PLACEMENTS.items():
        setup = replace(changed(base, size="full"), settings=replace(USUAL, placement=flags))
        asked, subject = series.some_attention, LINEAGES[base.family].blocks
        yield Trial(PLACEMENT, name, setup, asked, subject, simpler=(FULL, AS_SERVED), only_with=" ".join(flags))


def worn(base: Setup) -> Trial:
    setup = replace(changed(base, size="narrow"), settings=OWN_SIZES)
    simpler = (AS_SERVED, *(f"{SCHEDULING}.{name}" for name in ("shared-prefixes", "reused-slots", "together")))
    return Trial(SCHEDULING, "hundreds", setup, series.hundreds, simpler=simpler)
