"""Two sides' answers, paired by question, and held against the noise floor."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from ...comparison.conventions import Conventions, decimals_in, unrounded
from ...comparison.noise import ALL, BOTH, FACTOR, FLOORS, SCALED, Bias, Sample, biases, sample_of, scatter
from .records import Record, distribution

USUAL_MOVE = 2 * math.sqrt(2)  # floors: two standard deviations of the difference of two scores
UNEXPLAINED = 3  # after this many requests that are far off and not noisy, no more are measured
ROUNDING_SEEN_IN = 50  # replies


@dataclass(frozen=True)
class Exchange:
    """One request that both sides answer alike."""

    line: int
    place: int  # in the spool
    a: Record
    b: Record


@dataclass(frozen=True)
class Pair:
    """One question's two answers."""

    line: int
    question: str
    type: str
    tokens: int  # of A's request, per question
    drift: float  # the largest change in one probability
    decisions: tuple[str, str]
    margins: tuple[float, float]  # of each side's decision over its runner-up
    probabilities: tuple[float, float]  # of A's decision
    crossed: list[tuple[str, float, float]]  # the options that cross the threshold
    gap: float  # the largest change in one score
    within_noise: bool = False

    @property
    def flips(self) -> bool:
        return self.decisions[0] != self.decisions[1]


@dataclass(frozen=True)
class Assessment:
    pairs: list[Pair]
    places: list[int]  # of each pair's request
    outliers: list[int]  # the pairs that are beyond the tolerance by themselves, by index
    biases: list[Bias]
    scatter: float  # the standard deviation of a score between the sides
    recounted: list[Exchange]  # those whose counts of tokens differ

    @property
    def is_noise(self) -> bool:
        return not (self.outliers or self.biases)


def assess(
    exchanges: Sequence[Exchange],
    threshold: float | None,
    floor: float,
    measure: Callable[[list[int]], float] | None = None,
) -> Assessment:
    """`measure` gives the floor on just the requests at some places. It is asked before anything counts as real."""
    rounding = [_rounding([getattr(each, side) for each in exchanges[:ROUNDING_SEEN_IN]]) for side in "ab"]
    found = [(each, *paired) for each in exchanges for paired in _paired(each, threshold, rounding)]
    # Other prompts give other scores, which says nothing of the weights. But some servers count in their own way.
    recounted = [each for each in exchanges if each.a.tokens != each.b.tokens]
    counts_alike = len(recounted) < len(exchanges)

    def has_same_prompt(each: Exchange) -> bool:
        return each.a.tokens == each.b.tokens or not counts_alike

    def again(kind: str) -> float:
        places = (each.place for each, _, sample in found if kind in (sample.kind, ALL))
        return measure(list(dict.fromkeys(places))) if measure else 0

    samples = [sample for each, _, sample in found if has_same_prompt(each)]
    leaning = biases(samples, floor, again) if floor else []
    tolerances: dict[int, float] = {}
    misses = 0
    for each, pair, _ in sorted(found, key=lambda item: item[1].gap) if measure and not leaning else ():
        if pair.gap > FLOORS * floor and each.place not in tolerances and has_same_prompt(each):
            assert measure
            tolerances[each.place] = FLOORS * max(floor, measure([each.place]))
            if (misses := misses + (pair.gap > tolerances[each.place])) == UNEXPLAINED:
                break

    pairs, outliers = [], []
    for index, (each, pair, sample) in enumerate(found):
        is_near = pair.gap <= tolerances.get(each.place, FLOORS * floor)
        outliers += [] if is_near else [index]
        # Between sides that do differ, noise gets the blame only for a move that it would usually make.
        is_usual = not leaning or _widest_move(sample) <= USUAL_MOVE * floor
        pairs.append(replace(pair, within_noise=bool(floor) and is_near and is_usual and has_same_prompt(each)))
    return Assessment(pairs, [each.place for each, _, _ in found], outliers, leaning, scatter(samples), recounted)


def knowing_temperatures(found: Assessment, exchanges: Sequence[Exchange]) -> Assessment:
    """For sides whose temperatures were read from their own files. Equal ones cannot be the cause of a factor."""
    both = [(each.a.temperatures.get(name, 0), t) for each in exchanges for name, t in each.b.temperatures.items()]
    if not both or not all(math.isclose(a, b, rel_tol=1e-4) for a, b in both):
        return found
    return replace(found, biases=[replace(b, shape=SCALED) if b.shape in (FACTOR, BOTH) else b for b in found.biases])


def _widest_move(sample: Sample) -> float:
    """Of the lead between the two options that decide: the best on either side, or else A's first two."""
    ranked, rival = sorted(range(len(sample.right)), key=lambda i: -sample.right[i]), sample.got.index(max(sample.got))
    first, second = ranked[0], rival if rival != ranked[0] else ranked[:2][-1]
    return abs(sample.got[first] - sample.got[second] - sample.right[first] + sample.right[second])


def _rounding(records: Sequence[Record]) -> float:
    return Conventions(decimals=decimals_in(record.reply for record in records)).rounding


def _paired(each: Exchange, threshold: float | None, rounding: Sequence[float]) -> Iterator[tuple[Pair, Sample]]:
    near_a = unrounded(each.a.reply, each.b.reply, rounding[0])
    near_b = unrounded(each.b.reply, near_a, rounding[1])
    for name, answer in each.a.answers.items():
        # The lower temperature makes more of the same noise.
        temperature = min(
            (side.temperatures[name] for side in (each.a, each.b) if name in side.temperatures), default=1
        )
        sample = sample_of(near_a.body["answers"][name], near_b.body["answers"][name], temperature)
        p, q = distribution(answer), distribution(each.b.answers[name])
        ranked = [sorted(p, key=lambda key: -side[key]) for side in (p, q)]
        lead = [side[keys[0]] - (side[keys[1]] if keys[1:] else 0) for side, keys in zip((p, q), ranked, strict=True)]
        watched = ["true"] if answer["type"] == "noul" else p
        crossed = [
            (k, p[k], q[k]) for k in watched if threshold is not None and (p[k] >= threshold) != (q[k] >= threshold)
        ]
        best = ranked[0][0]
        pair = Pair(
            line=each.line,
            question=name,
            type=answer["type"],
            tokens=each.a.tokens // len(each.a.answers),
            drift=max(abs(p[key] - q[key]) for key in p),
            decisions=(best, ranked[1][0]),
            margins=(lead[0], lead[1]),
            probabilities=(p[best], q[best]),
            crossed=crossed,
            gap=sample.gap,
        )
        yield pair, sample
