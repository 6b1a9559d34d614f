"""Two sides' answers, paired by question, and held against the noise floor. `compare` and `check` both do it here."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Literal

from systemone_reference import Reply

from .compare import Comparison, Sample
from .conventions import Conventions, decimals_in
from .formulas import lead
from .noise import ALL, BOTH, FACTOR, FLOORS, SCALED, Bias, biases, scatter
from .replies import outline_of, shares_of, tokens_in
from .tolerance import Tolerance

USUAL_MOVE = 2 * math.sqrt(2)  # floors: two standard deviations of the difference of two scores
UNEXPLAINED = 3  # after this many requests that are far off and not noisy, no more are measured
ROUNDING_SEEN_IN = 50  # replies
UNRECORDED = Reply(0, None)  # a snapshot lacks the request
Pairing = Literal["answered", "refused", "unlike", "unrecorded"]


@dataclass(frozen=True)
class Exchange:
    line: int
    place: int  # in the spool
    a: Reply
    b: Reply

    @property
    def outcome(self) -> Pairing:
        if self.a is UNRECORDED or self.b is UNRECORDED:
            return "unrecorded"
        if outline_of(self.a) != outline_of(self.b):
            return "unlike"
        return "answered" if self.a.status == 200 else "refused"

    @property
    def is_recounted(self) -> bool:
        return len({tokens_in(self.a), tokens_in(self.b)} - {None}) > 1  # a publisher's snapshot has no count

    def temperatures(self, name: str) -> list[float]:
        answers = (reply.body["answers"][name] for reply in (self.a, self.b))
        return [answer["temperature"] for answer in answers if "temperature" in answer]


@dataclass(frozen=True)
class Pair:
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
    within_noise: bool

    @property
    def flips(self) -> bool:
        return self.decisions[0] != self.decisions[1]


@dataclass(frozen=True)
class Assessment:
    pairs: list[Pair]
    outliers: list[Pair]  # those that are beyond the tolerance by themselves
    biases: list[Bias]
    scatter: float  # the standard deviation of a score between the sides

    @property
    def is_noise(self) -> bool:
        return not (self.outliers or self.biases)


def assess(
    answered: Sequence[Exchange],
    threshold: float | None,
    floor: float,
    measure: Callable[[list[int]], float] = lambda _: 0,
) -> Assessment:
    """Before anything counts as real, `measure` gives the floor on the requests at its places."""
    first = answered[:ROUNDING_SEEN_IN]
    a, b = (Conventions(decimals=decimals_in(map(attrgetter(side), first))) for side in "ab")
    found = []
    for each in answered:
        # The lower temperature makes more of the same noise.
        temperatures = {name: min(each.temperatures(name), default=1) for name in each.a.body["answers"]}
        seen = Comparison(each.a, each.b, Tolerance(temperatures=temperatures, conventions=b), a.rounding)
        found += [(each, name, sample) for name, sample in seen.samples.items()]
    # Other prompts give other scores, which says nothing of the weights. But some servers count in their own way.
    counts_otherwise = all(each.is_recounted for each in answered)
    alike = [(each, sample) for each, _, sample in found if counts_otherwise or not each.is_recounted]

    def again(kind: str) -> float:
        places = (each.place for each, _, sample in found if kind in (sample.kind, ALL))
        return measure(list(dict.fromkeys(places)))

    samples = [sample for _, sample in alike]
    leaning = biases(samples, floor, again) if floor else []
    tolerances = dict[int, float]()
    misses = 0
    for each, sample in sorted(alike, key=lambda item: item[1].gap):
        if not leaning and sample.gap > FLOORS * floor and each.place not in tolerances:
            tolerances[each.place] = FLOORS * max(floor, measure([each.place]))
            if (misses := misses + (sample.gap > tolerances[each.place])) == UNEXPLAINED:
                break
    pairs, outliers = [], []
    for each, name, sample in found:
        is_near = sample.gap <= tolerances.get(each.place, FLOORS * floor)
        # Between sides that do differ, noise gets the blame only for a move that it would usually make.
        is_usual = not leaning or _widest_move(sample) <= USUAL_MOVE * floor
        is_noise = bool(floor) and is_near and is_usual and (counts_otherwise or not each.is_recounted)
        pairs.append(_pair(each, name, threshold, sample.gap, is_noise))
        outliers += [] if is_near else pairs[-1:]
    return Assessment(pairs, outliers, leaning, scatter(samples))


def knowing_temperatures(found: Assessment, answered: Sequence[Exchange]) -> Assessment:
    """Temperatures that are known to be equal cannot be the cause of a factor."""
    known = [each.temperatures(name) for each in answered for name in each.a.body["answers"]]
    if not all(len(both) == 2 and math.isclose(*both, rel_tol=1e-4) for both in known):
        return found
    return replace(found, biases=[replace(b, shape=SCALED) if b.shape in (FACTOR, BOTH) else b for b in found.biases])


def _widest_move(sample: Sample) -> float:
    """Two options decide: the best on either side, or else A's first two."""
    ranked = sorted(range(len(sample.right)), key=lambda i: -sample.right[i])
    rival = sample.got.index(max(sample.got))
    second = rival if rival != ranked[0] else ranked[:2][-1]
    return abs(sample.errors()[ranked[0]] - sample.errors()[second])


def _pair(each: Exchange, name: str, threshold: float | None, gap: float, within_noise: bool) -> Pair:
    answers = each.a.body["answers"]
    p, q = (shares_of(side.body["answers"][name]) for side in (each.a, each.b))
    decided = max(p, key=p.__getitem__)
    watched = ["true"] if answers[name]["type"] == "noul" else p
    return Pair(
        line=each.line,
        question=name,
        type=answers[name]["type"],
        tokens=(tokens_in(each.a) or tokens_in(each.b) or 0) // len(answers),
        drift=max(abs(p[key] - q[key]) for key in p),
        decisions=(decided, max(p, key=q.__getitem__)),
        margins=(lead([*p.values()]), lead([*q.values()])),
        probabilities=(p[decided], q[decided]),
        crossed=[
            (k, p[k], q[k]) for k in watched if threshold is not None and (p[k] >= threshold) != (q[k] >= threshold)
        ],
        gap=gap,
        within_noise=within_noise,
    )
