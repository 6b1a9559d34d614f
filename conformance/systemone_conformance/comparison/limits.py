"""How far a right server may be from a replica's answers. docs/replicas.md has the noise that these are set from.

A *distance* is the root mean square of the errors in centred log-probabilities.
"""

import math
from collections.abc import Sequence

FLOAT32 = 0.0002  # where every step is in float32
ROUNDING = 0.03  # where float32 may be rounded to 10 bits on its way into a product, as GPUs do
HALF_PRECISION = 0.012  # what an f16 cache or flash attention adds
PROJECTOR = 0.004  # llama.cpp rounds pixels to float16
PROJECTOR_ROUNDING = 0.06  # and a GPU may also sum their products in float16
# Products with quantized weights also quantize what they multiply, and that is most of their noise.
BY_WEIGHTS = {"F32": 0.0, "F16": ROUNDING, "BF16": 0.08, "Q8_0": 0.2, "Q3_K": 0.3, "Q6_K": 0.3}
LOW_BIT = 0.25
BY_CACHE = {"f32": 0.0, "f16": HALF_PRECISION, "bf16": 0.03, "q8_0": 0.08, "f8_e4m3": 0.25}
LOW_BIT_CACHE = 0.6


def limit_for(weights: str, cache: str, flash_attention: bool, media: bool, in_float32: bool) -> float:
    """`in_float32`: the server was seen to round nothing when it is asked not to."""
    return math.hypot(
        FLOAT32 if in_float32 else ROUNDING,
        BY_WEIGHTS.get(weights, LOW_BIT),
        max(BY_CACHE.get(cache, LOW_BIT_CACHE), HALF_PRECISION if flash_attention else 0),
        (PROJECTOR if in_float32 else PROJECTOR_ROUNDING) if media else 0,
    )


def distance(errors: Sequence[Sequence[float]]) -> float:
    """Over several questions, less what chance can add: a mean of few squares is often well above its expectation.

    So one limit holds for a few numbers and for many.

    >>> round(distance([[0.1, -0.1]]), 3), round(distance([[0.1, -0.1]] * 900), 3)
    (0.035, 0.129)
    """
    free_numbers = sum(len(question) - 1 for question in errors)  # each question's errors sum to 0
    squares = sum(error * error for question in errors for error in question)
    return math.sqrt(squares / free_numbers) / (1 + 3 / math.sqrt(free_numbers))
