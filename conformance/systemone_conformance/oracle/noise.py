"""A file's noise floor: how far its scores move when llama.cpp computes the same thing with other rounding."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from systemone_fixtures.cases import case, classifier
from systemone_fixtures.records import encode
from systemone_fixtures.traits import traits
from systemone_reference import Model, Prompt, Refusal, Reply, respond
from systemone_reference.values import Scores

from ..comparison.compare import spread_between
from ..comparison.noise import LEAST, Floor
from ..targets.survey import Survey
from .parsing import prompts_of
from .weights import FINE_TYPES, weight_types

if TYPE_CHECKING:
    from systemone_reference.runtime.engine.llama import Arithmetic, LlamaEngine

STATES = (
    *("Late again!", "Thank you.", "I was charged twice.", "2 + 2 = 5", "Où est-il ?", "No.", "The box was empty."),
    *("Call me at noon.", "It rains.", "Error 404", "What a day", "Two lamps, please.", "Is it open?", "ok"),
    *("We moved house.", "STOP"),
)
INSTRUCTIONS = ("How urgent?", "Polite?", "Rate it.", "How clear?", "Is it long?")
# Measuring ends at either. Each prompt costs three passes through the model.
MOST_PROMPTS, ENOUGH_NUMBERS = 16, 32
MOST_FROM_ONE = 4  # of those numbers, since the scores of one prompt share some of their noise
FEW_BLOCKS = 12

_plain_floors: dict[tuple[Path, int, str | None], Floor] = {}  # `check` needs it for its heading, and for its limits


def plain_requests(family: str, kind: str, size: int) -> list[str]:
    """These are short requests with one question of this type and size, and otherwise as unlike as can be."""
    if traits(family).fixed_question:
        return [classifier.pair(state) for state in STATES]

    def question(instructions: str) -> object:
        if kind == "noul":
            return case.noul(instructions=instructions)
        return case.score(size, instructions) if kind == "score" else case.numbered(size, None, instructions)

    return [case.body(state, question(INSTRUCTIONS[i % len(INSTRUCTIONS)])) for i, state in enumerate(STATES)]


def floor_for(survey: Survey, model: Model, requests: Sequence[str] = ()) -> float:
    """This is the floor between the reference and this server: on plain requests, or on just these."""
    cache = None if survey.has_control_server else survey.coarse_cache
    floor = measure(model, requests, cache) if requests else plain_floor(model, cache)
    is_here = survey.deployed.implementation and survey.deployed.build.backend == "cpu" and not cache
    return floor.here if is_here else floor.elsewhere


def plain_floor(model: Model, cache: str | None = None) -> Floor:
    path = _engine_of(model).path
    key = (path.resolve(), path.stat().st_mtime_ns, cache)
    if key not in _plain_floors:
        _plain_floors[key] = measure(model, with_plain_ones(model, []), cache)
    return _plain_floors[key]


def with_plain_ones(model: Model, requests: Iterable[str]) -> Iterable[str]:
    """A few requests give too few numbers, so plain ones follow them."""
    series = [plain_requests(model.family.name, *asked) for asked in (("choice", 5), ("score", 5), ("noul", 2))]
    turns = (series[(i + turn) % 3][i] for turn in range(3) for i in range(len(STATES)))
    return chain(requests, turns)


def measure(model: Model, requests: Iterable[str], cache: str | None = None) -> Floor:
    """It is measured on the first of `requests`. `cache` is the other side's KV cache, if that is coarse."""
    from systemone_reference.runtime.engine.llama import CACHE_TYPES, Arithmetic

    engine, asked = _engine_of(model), _first_prompts(model, requests)
    usual = _scores(engine, asked, Arithmetic())

    def distance(way: "Arithmetic") -> float:
        return spread_between(usual, _scores(engine, asked, way))

    here = distance(Arithmetic(flash_attention=False, cache="f32"))
    elsewhere = distance(Arithmetic(flash_attention=False, cache="bf16"))
    if set(weight_types(engine.path)) <= FINE_TYPES:
        # A GPU also sums such weights' products in half precision. A model without a cache has only `here` to go by.
        elsewhere = max(2 * elsewhere, 16 * here)
    elif int(engine.metadata.get(f"{engine.metadata['general.architecture']}.block_count", 0)) < FEW_BLOCKS:
        # Up to the first attention, all three ways round alike. In a shallow model, that is much of the noise.
        elsewhere = 1.5 * max(here, elsewhere)
    if cache in CACHE_TYPES:
        elsewhere = max(elsewhere, distance(Arithmetic(cache=cache)))
    return Floor(max(here, LEAST.here), max(here, elsewhere, LEAST.elsewhere))


def replies_with(model: Model, requests: Iterable[str], cache: str) -> list[Reply]:
    """These are the reference's replies if it has a KV cache of this type."""
    from systemone_reference.runtime.engine.llama import Arithmetic

    before = _engine_of(model).compute_with(Arithmetic(cache=cache))
    try:
        return [respond(model, encode(request)) for request in requests]
    finally:
        _engine_of(model).compute_with(before)


def _first_prompts(model: Model, requests: Iterable[str]) -> list[Prompt]:
    found: dict[Prompt, None] = {}
    numbers = 0
    for request in requests:
        for prompt in prompts_of(model, request):
            free = min(MOST_FROM_ONE, sum(ask.count - 1 for ask in prompt.asks))
            if free and prompt not in found:
                found[prompt], numbers = None, numbers + free
            if len(found) >= MOST_PROMPTS or numbers >= ENOUGH_NUMBERS:
                return list(found)
    return list(found)


def _scores(engine: "LlamaEngine", prompts: Sequence[Prompt], way: "Arithmetic") -> list[Scores]:
    """A prompt that is too long has no scores, and neither has any prompt if the way does not fit."""
    before, found = engine.compute_with(way), []
    try:
        for prompt in prompts:
            scores: Scores = ()
            with suppress(Refusal):
                (scores,) = engine.score([prompt])
            for ask in prompt.asks:
                found.append(scores[: ask.count])
                scores = scores[ask.count :]
    finally:
        engine.compute_with(before)
    return found


def _engine_of(model: Model) -> "LlamaEngine":
    from systemone_reference.runtime.engine.llama import LlamaEngine  # importing it loads llama.cpp

    assert isinstance(model.engine, LlamaEngine)
    return model.engine
