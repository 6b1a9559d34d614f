"""Where a GGUF first parts from its original: in the token ids, or in the scores for the same tokens."""

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING, Any, Literal, cast

from systemone_reference import BadModel, Model, Prompt, Refusal
from systemone_reference.values import Scores

from ...comparison.compare import spread_between
from ...core.spool import Spool
from ...oracle.parsing import prompts_of
from ...oracle.weights import FLOAT_TYPES, weight_types
from ..asking import Run
from . import tokens

if TYPE_CHECKING:
    from .engine import OriginalEngine

TRIED_ON = 8  # prompts, to try a suspect setting
EXPLAINS = 0.8  # a setting is the cause if it leaves at most this share of the distance
# What pre-tokenizers differ on. The user's requests may have none of it today.
TEXTS = (
    "Shelf 1234567, card 89.",
    "I'LL say it's $5.00 (or 4%)...",
    "a  b   c\n\n\td \n",
    "x_y-z/w::v",
    "naïve 東京 🙂",
)
ROPE = "rope_parameters"
# The words for it, its key in a GGUF, what llama.cpp takes without that key, and where a config may have it.
SETTINGS: tuple[tuple[str, str, float | None, tuple[str, ...]], ...] = (
    ("the RoPE base", "rope.freq_base", 10_000, (f"{ROPE}.rope_theta", f"{ROPE}.full_attention.rope_theta")),
    ("the local layers' RoPE base", "rope.freq_base_swa", None, (f"{ROPE}.sliding_attention.rope_theta",)),
    ("the RoPE scaling", "rope.scaling.factor", 1, (f"{ROPE}.factor", f"{ROPE}.full_attention.factor")),
    ("the norms' epsilon", "attention.layer_norm_rms_epsilon", None, ("rms_norm_eps", "norm_eps")),
    ("the norms' epsilon", "attention.layer_norm_epsilon", None, ("norm_eps", "layer_norm_eps")),
    ("the sliding window", "attention.sliding_window", None, ("local_attention", "sliding_window")),
)


@dataclass(frozen=True)
class Setting:
    words: str
    key: str
    path: str  # in the config
    original: float
    converted: float

    def __str__(self) -> str:
        return f"{self.words} ({self.key}) is {self.converted:g} in the GGUF, and {self.original:g} in the original"

    def apply_to(self, config: Any) -> None:
        *way, last = self.path.split(".")
        value = int(self.converted) if isinstance(self.original, int) and self.converted % 1 == 0 else self.converted
        if way:
            _at(config, way)[last] = value
        else:
            setattr(config, last, value)


@dataclass(frozen=True)
class ConversionFault:
    stage: Literal["tokens", "scores"]
    cause: str
    lines: tuple[str, ...]  # all that is said of it
    is_a_fault: bool = False  # it fails the run, whatever the limits
    is_expected: bool = False  # quantization accounts for it


def conversion_faults(run: Run, is_noise: bool, floor: float) -> list[ConversionFault]:
    original = next((side.model for side in run.sides if side.kind == "original"), None)
    other = next((side for side in run.sides if side.path), None)
    if not (original and other and other.model and other.path):
        return []
    in_tokens = list(_in_tokens(original, other.model, run.spool))
    has_faults = any(each.is_a_fault for each in in_tokens)
    in_scores = list(_in_settings(original, other.model, run.spool, floor))
    if not (in_scores or has_faults or is_noise):
        types = [name for name in weight_types(other.path) if name not in FLOAT_TYPES]
        cause = "the token ids are the same, and the scores differ"
        why = "no setting that is compared explains that, so look at the tensors"
        if types:
            why = f"weights in {', '.join(types)} do that, so compare an F16 file to find small mistakes"
        in_scores = [ConversionFault("scores", cause, (f"scores: {cause}: {why}",), is_expected=bool(types))]
    return in_tokens + in_scores


def _in_tokens(original: Model, converted: Model, spool: Spool) -> Iterator[ConversionFault]:
    added = cast("OriginalEngine", original.engine).added
    found: dict[str, tuple[tokens.Split, list[int]]] = {}
    for line, request in spool:
        if split := tokens.on_request(original, converted, request):
            found.setdefault(split.cause, (split, []))[1].append(line)
    for cause, (split, lines) in found.items():
        where = f"in {len(lines)} of the requests; first on line {lines[0]}"
        evidence = (f"  {line}" for line in (where, *split.evidence))
        yield ConversionFault("tokens", cause, (f"tokens: {cause}", *evidence), is_a_fault=True)

    splits = (tokens.on_text(original.engine, converted.engine, text) for text in (*TEXTS, *added.values()))
    unmet = {split.cause: split for split in splits if split and split.cause not in found}
    for cause, split in islice(unmet.items(), 3):
        evidence = (f"  {line}" for line in split.evidence)
        yield ConversionFault("tokens", cause, (f"warning, on text that none of the requests has: {cause}", *evidence))


def _in_settings(original: Model, converted: Model, spool: Spool, floor: float) -> Iterator[ConversionFault]:
    """A setting is named only if the original, given the GGUF's value, comes nearer to the GGUF's scores.

    Both score the GGUF's own tokens, so a fault in those hides nothing here.
    """
    engine = cast("OriginalEngine", original.engine)
    suspects = list(differing(engine.config.get_text_config(), converted.engine.metadata))
    prompts = (prompt for _, request in spool for prompt in prompts_of(converted, request))
    scored: dict[Prompt, Scores] = {}
    for prompt in islice(prompts, TRIED_ON if suspects else 0):
        with suppress(Refusal):
            (scored[prompt],) = converted.engine.score([prompt])

    def distance() -> float:
        return spread_between(engine.score(list(scored)), list(scored.values()))

    with suppress(Refusal):
        before = distance() if scored else 0
        for setting in suspects if scored else ():
            with suppress(BadModel), engine.with_setting(setting):
                after = distance()
                cause = str(setting)
                proof = f"  the same tokens score {before:.2g} apart, and {after:.2g} once the original has that value"
                if after < EXPLAINS * before:
                    is_a_fault = before > floor
                    heading = "scores" if is_a_fault else "warning, within the noise on these requests"
                    yield ConversionFault("scores", cause, (f"{heading}: {cause}", proof), is_a_fault)


def differing(config: Any, metadata: Mapping[str, str]) -> Iterator[Setting]:
    """Each is only a suspect: a converter may change a number on purpose."""
    for words, name, default, paths in SETTINGS:
        key = f"{metadata.get('general.architecture')}.{name}"
        converted = float(metadata[key]) if key in metadata else default
        values = {path: _at(config, path.split(".")) for path in paths}
        path = next((path for path in paths if isinstance(values[path], int | float)), None)
        # llama.cpp shows a float with 6 decimals.
        if path and converted is not None and not math.isclose(values[path], converted, rel_tol=1e-5, abs_tol=6e-7):
            yield Setting(words, key, path, values[path], converted)


def _at(value: Any, path: list[str]) -> Any:
    for name in path:
        value = value.get(name) if isinstance(value, dict) else getattr(value, name, None)
    return value
