"""How far a right server may be from the reference. docs/method.md and docs/replicas.md have the measurements."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from systemone_fixtures.models.replicas.replica import Replica

from .conventions import Conventions

# On probes, these bound the largest gap in centred log-probabilities.
ON_A_CPU = 0.006
WIDEST = 0.02  # half the weakest one-byte change; for every other backend
EXACT_SCORES = 1e-5  # where every score is 0, and only the golden file's rounding is left
MOST_NOISE = 0.1  # more than this on a short plain prompt is a fault
MOST_CACHE_NOISE = 0.45  # the same, where the server may have a cache of 8 bits and does not say
FINE_CACHES = ("f32", "f16")
CACHE_GAPS = {"bf16": 0.06, "q8_0": 1.0, "f8_e4m3": 1.0}  # with fewer than 8 bits, noise is as large as any fault
UNKNOWN_FILE = 1.0  # in scores, for real weights whose file is not at hand. Otherwise noise.py gives the limit.

# On replicas, these bound the distance, and add up as the sides of a right triangle do.
IN_FLOAT32 = 0.0002  # where every step is in float32
TEN_BITS = 0.03  # where float32 may be rounded on its way into a product, as GPUs do
HALF_PRECISION = 0.012  # what an f16 cache or flash attention adds
PROJECTOR_ON_A_CPU = 0.004  # llama.cpp rounds pixels to float16
PROJECTOR_ON_A_GPU = 0.06  # and a GPU may also sum their products in float16
# What a projector's products round, by its type. Right decoders of JPEG differ by up to 3 of a pixel's 255 levels.
MEDIA_DISTANCES = {"F32": 0.0, "F16": 0.008, "BF16": 0.03, "Q8_0": 0.12, "JPEG": 0.06}
# Products with quantized weights also quantize what they multiply, and that is most of their noise.
WEIGHT_DISTANCES = {"F32": 0.0, "F16": TEN_BITS, "BF16": 0.08, "Q8_0": 0.2, "Q3_K": 0.3, "Q6_K": 0.3}
EXACT_PRODUCTS = 0.01  # in any type, where 8 bits hold the inputs
LOUD_PRODUCTS, FIRST_PRODUCTS = 0.06, 0.15  # where only one feed-forward network is quantized
FEW_KEYS = 2  # times the noise of attention, where that is sharp or has few heads, so that less of it averages out
ANGLES = 3e-7  # for each position, since the angle of a rotation is a float32
CACHE_DISTANCES = {"f32": 0.0, "f16": HALF_PRECISION, "bf16": 0.03, "q8_0": 0.08, "f8_e4m3": 0.25}
LOW_BIT_WEIGHTS, LOW_BIT_CACHE = 0.25, 0.6

NOISY = "this build is too noisy to tell a small fault from its noise"


@dataclass(frozen=True)
class Tolerance:
    gap: float = WIDEST  # up to this passes
    doubt: float = 0  # and a larger gap up to this could be noise, so it is not judged
    why_in_doubt: str = NOISY
    # By question. With these, both limits are in scores, and each question's temperature scales them.
    temperatures: Mapping[str, float] = field(default_factory=dict)
    conventions: Conventions = field(default_factory=Conventions)

    @property
    def with_doubt(self) -> float:
        return max(self.gap, self.doubt)


def for_backend(backend: str, noise: float, cache_is_hidden: bool = False) -> Tolerance:
    usual = ON_A_CPU if backend == "cpu" else WIDEST
    if noise > (MOST_CACHE_NOISE if cache_is_hidden else MOST_NOISE):
        return Tolerance(usual)
    why = f"{NOISY}, as it is with a quantized KV cache" if cache_is_hidden else NOISY
    return Tolerance(min(max(usual, 3 * noise), WIDEST), min(6 * noise, CACHE_GAPS["q8_0"]), why)


def for_cache(cache_type: str) -> float:
    return CACHE_GAPS.get(cache_type, math.inf)


def for_replica(replica: Replica, cache: str, flash_attention: bool, in_float32: bool, *media: str) -> float:
    """With `in_float32`, the server was seen to round nothing if asked not to. `media` are keys of MEDIA_DISTANCES."""
    weights = 0 if replica.lookup_only else WEIGHT_DISTANCES.get(replica.weights, LOW_BIT_WEIGHTS)
    if replica.exact:
        weights = EXACT_PRODUCTS if in_float32 else 0
    elif replica.is_made_to_measure:
        weights = min(weights, LOUD_PRODUCTS if replica.loud else FIRST_PRODUCTS)
    attention = max(CACHE_DISTANCES.get(cache, LOW_BIT_CACHE), HALF_PRECISION if flash_attention else 0)
    return math.hypot(
        IN_FLOAT32 if in_float32 else TEN_BITS,
        weights,
        attention * (FEW_KEYS if replica.loud or replica.size == "narrow" else 1),
        ANGLES * (replica.context or 0),
        (PROJECTOR_ON_A_CPU if in_float32 else PROJECTOR_ON_A_GPU) if media else 0,
        *(MEDIA_DISTANCES[name] for name in media),
    )
