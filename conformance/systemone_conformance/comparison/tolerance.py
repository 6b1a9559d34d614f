"""How far a right server may be from the reference. docs/method.md has the measurements behind these."""

from collections.abc import Sequence
from dataclasses import dataclass

from systemone_reference import Reply

from .replies import paired_logs

# All in centred log-probabilities.
BY_BACKEND = {"cpu": 0.006}
WIDEST = 0.02  # half the weakest one-byte change; for every other backend
EXACT_SCORES = 1e-5  # where every score is 0, and only the golden file's rounding is left
LOUDEST = 0.1  # more than this on a short plain prompt is a fault, not noise

# In scores, for real weights, by GGUF's general.file_type.
FILE_TYPES = {0: "F32", 1: "F16", 32: "BF16", 7: "Q8_0"}
BY_QUANTIZATION = {"F32": 0.05, "F16": 0.05, "BF16": 0.25, "Q8_0": 0.5}
LOW_BIT = 1.0


@dataclass(frozen=True)
class Margin:
    tolerance: float  # a gap up to this passes
    doubt: float = 0  # and a larger one up to this could be noise, so it is not judged


def for_backend(backend: str, noise: float) -> Margin:
    usual = BY_BACKEND.get(backend, WIDEST)
    if noise > LOUDEST:
        return Margin(usual)
    return Margin(min(max(usual, 3 * noise), WIDEST), doubt=6 * noise)


def for_file(file_type: str) -> tuple[str, float]:
    name = FILE_TYPES.get(int(file_type) % 1024 if file_type.isdecimal() else 0, "fewer than 8 bits")
    return name, BY_QUANTIZATION.get(name, LOW_BIT)


def noise_of(replies: Sequence[tuple[Reply, Reply]]) -> float:
    """The largest gap that one common factor does not remove. A wrong temperature is no noise."""
    pairs = [
        pair
        for expected, got in replies
        for name, right in expected.body["answers"].items()
        for pair in paired_logs(right, got.body["answers"][name])
    ]
    factor = scale_of(pairs)
    return max((abs(factor * right - value) for right, value in pairs), default=0.0)


def scale_of(pairs: Sequence[tuple[float, float]]) -> float:
    """The least-squares factor from the first of each pair to the second."""
    return sum(a * b for a, b in pairs) / (sum(a * a for a, _ in pairs) or 1)
