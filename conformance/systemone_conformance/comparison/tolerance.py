"""How far a right server may be from the reference. docs/method.md has the measurements behind these."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from .conventions import Conventions

# All in centred log-probabilities.
BY_BACKEND = {"cpu": 0.006}
WIDEST = 0.02  # half the weakest one-byte change; for every other backend
EXACT_SCORES = 1e-5  # where every score is 0, and only the golden file's rounding is left
LOUDEST = 0.1  # more than this on a short plain prompt is a fault, not noise
LOUDEST_CACHE = 0.45  # the same, where the server may have a cache of 8 bits and does not say

# What a type of KV cache may add on a probe. With fewer than 8 bits, its noise is as large as any fault.
FINE_CACHES = ("f32", "f16")
BY_CACHE = {"bf16": 0.06, "q8_0": 1.0, "f8_e4m3": 1.0}

# In scores, for real weights whose file is not at hand. Otherwise noise.py gives the limit.
UNKNOWN_FILE = 1.0

NOISY = "this build is too noisy to tell a small fault from its noise"


@dataclass(frozen=True)
class Tolerance:
    gap: float  # up to this passes
    doubt: float = 0  # and a larger gap up to this could be noise, so it is not judged
    why_in_doubt: str = NOISY
    # By question. With these, both limits are in scores, and each question's temperature scales them.
    temperatures: Mapping[str, float] = field(default_factory=dict)
    conventions: Conventions = field(default_factory=Conventions)

    @property
    def with_doubt(self) -> "Tolerance":
        return replace(self, gap=max(self.gap, self.doubt))


def for_backend(backend: str, noise: float, cache_is_hidden: bool = False) -> Tolerance:
    usual = BY_BACKEND.get(backend, WIDEST)
    if noise > (LOUDEST_CACHE if cache_is_hidden else LOUDEST):
        return Tolerance(usual)
    why = f"{NOISY}, as it is with a quantized KV cache" if cache_is_hidden else NOISY
    return Tolerance(min(max(usual, 3 * noise), WIDEST), min(6 * noise, BY_CACHE["q8_0"]), why)


def for_cache(cache_type: str) -> float:
    return BY_CACHE.get(cache_type, math.inf)
