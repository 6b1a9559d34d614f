"""The one way to hold a reply against another. It looks at what they say, and not at how they are written.

Numbers are compared as centred log-probabilities: the scores over the temperature, less their mean.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean

from systemone_fixtures.schemas import violation
from systemone_reference import Reply
from systemone_reference.values import Json

from ..core.causes import Cause
from ..core.findings import Fault
from .replies import same, shares_of, show, summary, tokens_in
from .tolerance import Tolerance

SMALLEST = 1e-12  # below this, 1 - p has too few digits left to compare


@dataclass(frozen=True)
class Sample:
    """A sample is one question's numbers on both sides."""

    kind: str  # such as "score of 3". Answers of one kind share a temperature and biases.
    right: tuple[float, ...]
    got: tuple[float, ...]

    def errors(self, factor: float = 1) -> list[float]:
        return [got - factor * right for right, got in zip(self.right, self.got, strict=True)]

    @property
    def gap(self) -> float:
        return max(map(abs, self.errors()))


@dataclass(frozen=True)
class Comparison:
    right: Reply
    got: Reply
    tolerance: Tolerance = Tolerance()  # noqa: RUF009
    right_rounding: float = 0  # where `right` is also a server's reply

    @cached_property
    def samples(self) -> dict[str, Sample]:
        """These are by question. There are none unless both sides have a probability for every option."""
        if not self.right.status == self.got.status == 200:
            return {}
        try:
            return {name: self._sample(name, answer) for name, answer in self.right.body["answers"].items()}
        except (LookupError, TypeError, ValueError):
            return {}

    @cached_property
    def question(self) -> str | None:
        """This is the question that is furthest off."""
        return max(self.samples, key=lambda name: self.samples[name].gap, default=None)

    @property
    def gap(self) -> float:
        return math.inf if self.question is None else self.samples[self.question].gap

    @property
    def same_count(self) -> bool:
        """A count of tokens that is missing is a fault of the form, and no difference."""
        return tokens_in(self.got) in (None, tokens_in(self.right))

    @cached_property
    def difference(self) -> str:
        """This tells how the status, the count of tokens or the numbers differ. It is empty if they do not."""
        if not self.right.status == self.got.status == 200:
            return self._status_difference()
        is_off = self.tolerance.gap < self.gap < math.inf
        # TypeSafe's contract does not say which tokens count. There a count only helps to explain wrong numbers.
        if not self.same_count and (is_off or not self.tolerance.conventions.is_typesafe):
            return f"{tokens_in(self.got)} input tokens instead of {tokens_in(self.right)}"
        off = f"question {show(self.question)} is off by {self.gap:.3g}; the tolerance is {self.tolerance.gap:.3g}"
        return off if is_off else ""

    @property
    def agrees(self) -> bool:
        return not self.difference and (bool(self.samples) or self.right.status != 200)

    @property
    def wrong_legend(self) -> str | None:
        """This is the first question whose legend differs. A legend that is missing is a fault of the form."""
        for name in self.samples:
            right, got = (reply.body["answers"][name].get("legend") for reply in (self.right, self.got))
            if right is not None and isinstance(got, dict) and not same(got, right):
                return name
        return None

    def has_the_legends_of(self, reply: Reply) -> bool:
        return reply.status == 200 and replace(self, right=reply).wrong_legend is None

    def within(self, gap: float) -> "Comparison":
        return replace(self, tolerance=replace(self.tolerance, gap=gap))

    def fault(self, cause: Cause, detail: str, question: str | None = None) -> Fault:
        """This shows a question from both replies: by default the one that is furthest off."""
        question = self.question if question is None else question
        return Fault(cause, detail, summary(self.right, question), summary(self.got, question))

    def _sample(self, name: str, answer: Json) -> Sample:
        own = self.got.body["answers"][name]
        shares, own_shares = shares_of(answer), shares_of(own)
        right, got = list(shares.values()), [own_shares[key] for key in shares]
        if own["type"] != answer["type"] or not all(type(share) in (int, float) for share in got):
            raise TypeError
        right = _nearest(right, got, self.right_rounding)
        got = _nearest(got, right, self.tolerance.conventions.rounding)
        temperature = self.tolerance.temperatures.get(name, 1)
        kind = "noul" if answer["type"] == "noul" else f"{answer['type']} of {len(right)}"
        return Sample(kind, centred_logs(right, temperature), centred_logs(got, temperature))

    def _status_difference(self) -> str:
        """Under TypeSafe's contract, a check of its own holds a refusal to its status and body."""
        right, got = self.right, self.got
        if self.tolerance.conventions.is_typesafe and got.status // 100 == right.status // 100:
            return ""
        if got.status != right.status:
            return f"status {got.status} instead of {right.status}"
        if violation("error", got.body) or violation("error", right.body):
            return ""
        kind, wanted = got.body["error"]["type"], right.body["error"]["type"]
        return "" if kind == wanted else f"an error of type {kind} instead of {wanted}"


def _nearest(rounded: list[float], others: list[float], rounding: float) -> list[float]:
    """Of all the numbers that round to these, it gives those that are nearest to the others."""
    return [min(max(other, own - rounding), own + rounding) for own, other in zip(rounded, others, strict=True)]


def centred_logs(shares: Iterable[float], temperature: float = 1) -> tuple[float, ...]:
    logs = [math.log(max(share, SMALLEST)) for share in shares]
    mean = sum(logs) / len(logs)
    return tuple((value - mean) * temperature for value in logs)


def samples_in(comparisons: Iterable[Comparison]) -> list[Sample]:
    return [sample for each in comparisons for sample in each.samples.values()]


def scale_of(samples: Sequence[Sample]) -> float:
    """This is the least-squares factor from the right values to the server's."""
    products = sum(right * got for each in samples for right, got in zip(each.right, each.got, strict=True))
    return products / (sum(right * right for each in samples for right in each.right) or 1)


def noise_in(samples: Sequence[Sample]) -> float:
    """This is the largest gap that one common factor does not remove. A wrong temperature is no noise."""
    factor = scale_of(samples)
    return max((abs(error) for each in samples for error in each.errors(factor)), default=0.0)


def spread(rows: Sequence[Sequence[float]]) -> float:
    """This is the standard deviation of one score, from centred rows. A row of n has n - 1 free numbers.

    >>> round(spread([[1, -1], [1, -1]]), 3)
    1.414
    """
    free = sum(len(row) - 1 for row in rows)
    return math.sqrt(sum(value * value for row in rows for value in row) / free) if free else 0.0


def spread_between(ours: Sequence[Sequence[float]], theirs: Sequence[Sequence[float]]) -> float:
    """The rows are scores that are not centred. Those that are missing or not finite are left out."""
    pairs = (zip(*rows, strict=False) for rows in zip(ours, theirs, strict=True))
    moves = ([a - b for a, b in row if math.isfinite(a - b)] for row in pairs)
    return spread([[move - fmean(row) for move in row] for row in moves if row])


def distance(errors: Sequence[Sequence[float]]) -> float:
    """This is the spread of the errors, less what chance can add. So one limit holds for few numbers and for many.

    >>> round(distance([[0.1, -0.1]]), 3), round(distance([[0.1, -0.1]] * 900), 3)
    (0.035, 0.129)
    """
    return spread(errors) / (1 + 3 / math.sqrt(sum(len(row) - 1 for row in errors) or 1))
