"""Telling a real model's rounding noise from a difference. docs/noise.md has the method and the measurements.

The unit is the score: a centred log-probability times its question's temperature. The *floor* is the standard
deviation of one score between two right ways of computing it, which oracle/noise.py measures on the file.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from .compare import Sample, spread

FLOORS = 6  # one score may be off by this many
STANDARD_ERRORS = 5  # and a mean of many by this many, or by one floor, since like prompts share some of their noise
HINT = 0.45  # of a limit. Beyond this, more answers are worth asking for.
OTHER_CPU = 3  # times the floor here, for another processor, or for weights that were not rounded to F16
ALL = "all"

FACTOR, BIASES, BOTH, LEAN, SCATTER = "factor", "biases", "factor-and-biases", "lean", "scatter"
SCALED = "scaled"  # a factor, between sides that are known to have the same temperatures


@dataclass(frozen=True)
class Floor:
    here: float  # between two runs of llama.cpp on this CPU
    elsewhere: float  # between this CPU and any other device or runtime

    def between(self, kinds: Collection[str | None]) -> float:
        """`kinds` says what gave each side's answers. Only behind a "url" can there be a GPU.

        >>> [Floor(0.25, 4.0).between(["gguf", other]) for other in ("gguf", "original", "url")]
        [0.25, 0.75, 4.0]
        """
        if set(kinds) == {"gguf"}:
            return self.here
        on_a_cpu = min(self.elsewhere, max(OTHER_CPU * self.here, LEAST.elsewhere))
        return on_a_cpu if set(kinds) <= {"gguf", "original", "recorded"} else self.elsewhere


LEAST = Floor(here=0.0005, elsewhere=0.002)  # a measured floor can be 0 by chance, or for a tiny model
HIGHEST_FLOOR = 0.2  # where no floor is known: about twice the highest that was measured


@dataclass(frozen=True)
class Bias:
    shape: str  # FACTOR, BIASES and so on
    kind: str  # of the samples that show it, or ALL
    detail: str


def scatter(samples: Sequence[Sample], factor: float = 1) -> float:
    """This is how far the sides are apart, in the floor's own terms, once a factor is removed."""
    return spread([sample.errors(factor) for sample in samples])


def biases(samples: Sequence[Sample], floor: float, again: Callable[[str], float] | None = None) -> list[Bias]:
    """These are what many answers show together, for each kind of question, or else for all.

    `again` measures the floor on the requests of one kind. A bias has to stand against that too.
    """
    kinds: dict[str, list[Sample]] = defaultdict(list)
    for sample in _distinct(samples):
        kinds[sample.kind].append(sample)

    def bias_in(kind: str, own: Sequence[Sample]) -> Bias | None:
        if len(own) < 2 or _Lean(own, floor).size <= 1:
            return None
        lean = _Lean(own, max(floor, again(kind)) if again else floor)
        return lean.bias(kind) if lean.size > 1 else None

    found = [bias for kind, own in kinds.items() if (bias := bias_in(kind, own))]
    return found if found or len(kinds) < 2 else list(filter(None, [bias_in(ALL, _distinct(samples))]))


def is_in_doubt(samples: Sequence[Sample], floor: float) -> bool:
    """These answers of one kind hint at a bias, but do not yet show that it is there and what shape it has."""
    own = _distinct(samples)
    return bool(own) and HINT < _Lean(own, floor).size < (2 if len(own) >= 6 else math.inf)


def _distinct(samples: Sequence[Sample]) -> list[Sample]:
    """A repeated prompt repeats its noise, and is no further evidence. One option has nothing to compare."""
    return [sample for sample in dict.fromkeys(samples) if len(sample.right) > 1]


class _Lean:
    """This has three measures of how far some answers are off together, each as a share of its limit."""

    def __init__(self, samples: Sequence[Sample], floor: float) -> None:
        self._samples, self._floor, count = samples, floor, len(samples)
        # The scores of one answer share some of their noise, so each answer counts for two numbers at the most.
        numbers = sum(min(2, len(sample.right) - 1) for sample in samples)
        right, got = spread([s.right for s in samples]), spread([s.got for s in samples])
        self._factor = _factor_of(samples)
        self._offsets: list[float] = []
        if len({sample.kind for sample in samples}) == 1:
            self._offsets = [fmean(s.got[i] - s.right[i] for s in samples) for i in range(len(samples[0].right))]
        self.size = max(
            abs(got - right) / (floor * max(1, STANDARD_ERRORS / math.sqrt(numbers))),
            max(map(abs, self._offsets), default=0) / (floor * max(1, STANDARD_ERRORS / math.sqrt(count))),
            scatter(samples) / (floor * (2 + 4 / math.sqrt(numbers))),
        )

    def bias(self, kind: str) -> Bias:
        """A factor or an offset is named only if it leaves no more than noise."""
        samples, count, is_score = self._samples, len(self._samples), kind.startswith("score")
        left = {FACTOR: _left_by_factor(samples, self._factor)}
        fitted = math.sqrt(count / (count - 1))  # offsets are fitted to these answers, which uses one of them up
        if self._offsets:
            left[BIASES if is_score else LEAN] = scatter(_less_their_means(samples)) * fitted
        shape, factor, whole = min(left, key=left.__getitem__), self._factor, scatter(samples)

        def explains(rest: float) -> bool:
            """Other weights also shrink and shift the scores a little, but leave more than noise."""
            is_noise = rest <= self._floor * (1 + 1.5 / math.sqrt(count))
            return is_noise or (rest <= 2 * self._floor and 2 * rest < whole)

        if not explains(left[shape]):
            shape = SCATTER
            if is_score and count > 3:
                factor = _factor_of(varying := _less_their_means(samples))
                rest = _left_by_factor(varying, factor) * fitted
                shape = BOTH if explains(rest) and 2 * rest < left[BIASES] else SCATTER
        offsets = f"the scores are off by {', '.join(f'{offset:+.2g}' for offset in self._offsets[:10])}"
        details = {
            **dict.fromkeys((FACTOR, BOTH), f"the factor is {factor:.3g}"),
            **dict.fromkeys((BIASES, LEAN), offsets),
            SCATTER: f"the scores differ by {whole:.2g}, which is {whole / self._floor:.1f} floors",
        }
        which = f"{count} answers" if kind == ALL else f"{count} answers to a {kind}"
        return Bias(shape, kind, f"over {which}, {details[shape]}; the noise floor is {self._floor:.2g}")


def _factor_of(samples: Sequence[Sample]) -> float:
    """It is a ratio of sizes, because both sides are noisy, and a least-squares factor would then lean below 1."""
    right, got = spread([each.right for each in samples]), spread([each.got for each in samples])
    return got / right if right else 1.0


def _left_by_factor(samples: Sequence[Sample], factor: float) -> float:
    """A factor above 1 enlarges the noise too. That is allowed for only if it explains most of the difference."""
    left = scatter(samples, factor)
    return left / max(1, factor) if 2 * left < scatter(samples) else left


def _less_their_means(samples: Sequence[Sample]) -> list[Sample]:
    """This takes each option's mean out of answers of one kind, and any bias with it."""
    right, got = (np.array([getattr(each, side) for each in samples]) for side in ("right", "got"))
    return [Sample("", tuple(a), tuple(b)) for a, b in zip(right - right.mean(0), got - got.mean(0), strict=True)]
