"""The numbers that a conversion copies from config.json, and can get wrong without changing any tensor."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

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


def differing(config: Any, metadata: Mapping[str, str]) -> Iterator[Setting]:
    """Each is only a suspect: a converter may change a number on purpose."""
    for words, name, default, paths in SETTINGS:
        key = f"{metadata.get('general.architecture')}.{name}"
        converted = float(metadata[key]) if key in metadata else default
        values = ((path, _at(config, path.split("."))) for path in paths)
        path, original = next(((p, value) for p, value in values if isinstance(value, int | float)), ("", None))
        # llama.cpp shows a float with 6 decimals.
        if not (original is None or converted is None or math.isclose(original, converted, rel_tol=1e-5, abs_tol=6e-7)):
            yield Setting(words, key, path, original, converted)


def _at(value: Any, path: list[str]) -> Any:
    for name in path:
        value = value.get(name) if isinstance(value, dict) else getattr(value, name, None)
    return value
