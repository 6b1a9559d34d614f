"""Telling a real model's rounding noise from a difference. docs/noise.md has the method and the measurements.

The unit is the score: a centred log-probability times its question's temperature. The *floor* is the standard
deviation of one score between two right ways of computing it, which oracle/noise.py measures on the file.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean

from systemone_reference.values import Json

from .gaps import paired_logs

FLOORS = 6  # one score may be off by this many
STANDARD_ERRORS = 5  # and a mean of many by this many, or by one floor, since like prompts share some of their noise
HINT = 0.45  # of a limit. Beyond this, more answers are worth asking for.
ALL = "all"

FACTOR, OFFSET, SCATTER = "factor", "offset", "scatter"
CAUSES = {
    FACTOR: "all the answers are off by a common factor: the temperatures differ",
    OFFSET: "all the answers lean towards the same options: the score biases differ, or the weights do",
    SCATTER: "the scores are further apart than the file's noise: the weights, the arithmetic or the prompts differ",
}


@dataclass(frozen=True)
class Floor:
    here: float  # between two runs of llama.cpp on this CPU
    elsewhere: float  # between this CPU and any other device or runtime


LEAST = Floor(here=0.0005, elsewhere=0.002)  # a measured floor can be 0 by chance, or for a tiny model
LOUDEST = 0.2  # where no floor is known: about twice the highest that was measured


@dataclass(frozen=True)
class Sample:
    """One question's centred scores on both sides."""

    kind: str  # such as "score of 3". Answers of one kind share a temperature and biases.
    right: tuple[float, ...]
    got: tuple[float, ...]

    @property
    def gap(self) -> float:
        return max(abs(a - b) for a, b in zip(self.right, self.got, strict=True))


@dataclass(frozen=True)
class Bias:
    shape: str  # a key of CAUSES
    kind: str  # of the samples that show it, or ALL
    detail: str

    @property
    def cause(self) -> str:
        return CAUSES[self.shape]


def sample_of(right: Json, answer: Json, temperature: float) -> Sample:
    """
    >>> sample = sample_of({"type": "noul", "noul": 0.5}, {"type": "noul", "noul": 0.6}, temperature=2)
    >>> sample.kind, round(sample.gap, 3)
    ('noul', 0.405)
    """
    ours, theirs = zip(*((a * temperature, b * temperature) for a, b in paired_logs(right, answer)), strict=True)
    return Sample("noul" if right["type"] == "noul" else f"{right['type']} of {len(ours)}", ours, theirs)


def spread(differences: Sequence[Sequence[float]]) -> float:
    """The standard deviation of one score, from centred rows. A row of n has n - 1 free numbers.

    >>> round(spread([[1, -1], [1, -1]]), 3)
    1.414
    """
    free = sum(len(row) - 1 for row in differences)
    return math.sqrt(sum(value * value for row in differences for value in row) / free) if free else 0.0


def scatter(samples: Sequence[Sample], factor: float = 1, offsets: Sequence[float] = ()) -> float:
    """How far the sides are apart, in the floor's own terms, once a factor or an offset for each option is removed."""
    return spread(
        [
            [
                b - factor * a - (offsets[i] if offsets else 0)
                for i, (a, b) in enumerate(zip(s.right, s.got, strict=True))
            ]
            for s in samples
        ]
    )


def biases(samples: Sequence[Sample], floor: float, again: Callable[[str], float] | None = None) -> list[Bias]:
    """What many answers show together, for each kind of question, or else for all.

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
    """Whether these answers of one kind hint at a bias, without yet showing beyond doubt that it is there and what
    shape it has.
    """
    own = _distinct(samples)
    return bool(own) and HINT < _Lean(own, floor).size < (2 if len(own) >= 6 else math.inf)


def _distinct(samples: Sequence[Sample]) -> list[Sample]:
    """A repeated prompt repeats its noise, and is no further evidence. One option has nothing to compare."""
    return [sample for sample in dict.fromkeys(samples) if len(sample.right) > 1]


class _Lean:
    """Three measures of how far some answers are off together, each as a share of its limit."""

    def __init__(self, samples: Sequence[Sample], floor: float) -> None:
        self._samples, self._floor, count = samples, floor, len(samples)
        # The scores of one answer share some of their noise, so each answer counts for two numbers at the most.
        numbers = sum(min(2, len(sample.right) - 1) for sample in samples)
        right, got = spread([s.right for s in samples]), spread([s.got for s in samples])
        # A ratio of sizes, because both sides are noisy, and a least-squares factor would then lean below 1.
        self._factor = got / right if right else 1.0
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
        samples, count = self._samples, len(self._samples)
        left = {FACTOR: scatter(samples, factor=self._factor)}
        if self._offsets:  # they are fitted to these answers, which uses one of them up
            left[OFFSET] = scatter(samples, offsets=self._offsets) * math.sqrt(count / (count - 1))
        shape, whole = min(left, key=left.__getitem__), scatter(samples)
        if left[shape] > 2 * self._floor:
            shape = SCATTER
        details = {
            FACTOR: f"the factor is {self._factor:.3g}",
            OFFSET: f"the options' scores are off by {', '.join(f'{offset:+.2g}' for offset in self._offsets[:10])}",
            SCATTER: f"the scores differ by {whole:.2g}, which is {whole / self._floor:.1f} floors",
        }
        which = f"{count} answers" if kind == ALL else f"{count} answers to a {kind}"
        return Bias(shape, kind, f"over {which}, {details[shape]}; the noise floor is {self._floor:.2g}")
