"""What came of asking a replica some requests."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from systemone_fixtures.models.replicas.recorded import Scored
from systemone_fixtures.models.replicas.requests import Query

from ...comparison.gaps import scale_of
from ...comparison.limits import distance
from ...core.findings import Finding


@dataclass(frozen=True)
class Answer:
    query: Query
    right: Scored
    got: Scored

    @property
    def pairs(self) -> list[list[tuple[float, float]]]:
        """For each question, the right values beside the server's."""
        questions = zip(self.right.values, self.got.values, strict=True)
        return [list(zip(right, got, strict=True)) for right, got in questions]


def distance_of(answers: Sequence[Answer], factor: float = 1) -> float:
    return distance([[got - factor * right for right, got in pairs] for each in answers for pairs in each.pairs])


@dataclass(frozen=True)
class Measurement:
    answers: tuple[Answer, ...]
    limit: float
    trouble: Finding | None = None  # a crash or a refusal, which ended the series
    troubled: Query | None = None  # the request that met it
    operations: tuple[tuple[str, str], ...] = ()

    @cached_property
    def groups(self) -> list[list[Answer]]:
        """Prompts of one length are judged together, and any other by itself."""
        found: dict[int | str, list[Answer]] = {}
        for answer in self.answers:
            found.setdefault(answer.query.length or answer.query.name, []).append(answer)
        return list(found.values())

    @cached_property
    def distance(self) -> float:
        """A fault at one length shows in its group, and a slight one at every length in all of them together."""
        return max(map(distance_of, [*self.groups, self.answers])) if self.answers else 0.0

    @property
    def is_wrong(self) -> bool:
        return self.trouble is not None or self.distance > self.limit

    @property
    def wrong_groups(self) -> list[list[Answer]]:
        """The worst first."""
        return sorted((g for g in self.groups if distance_of(g) > self.limit), key=distance_of, reverse=True)

    @property
    def telling(self) -> list[Query]:
        """A few of the requests, which show the fault by themselves."""
        if self.troubled:
            return [self.troubled]
        groups = self.wrong_groups[:2] or self.groups  # a slight fault shows only in all of them
        return [answer.query for group in groups for answer in group]

    @property
    def worst_alone(self) -> Query | None:
        """The request that is furthest off, if that is far enough for a right answer to it to mean something."""
        worst = max(self.answers, key=lambda answer: distance_of([answer]))
        return worst.query if distance_of([worst]) > 1.5 * self.limit else None

    def lengths(self) -> tuple[list[int], list[int]]:
        """The lengths that are wrong, and those that are right by a wide margin."""
        by_length = {group[0].query.length: distance_of(group) for group in self.groups}
        known = sorted(length for length in by_length if length)
        clearly_right = min(self.limit, self.distance / 4)
        return [n for n in known if by_length[n] > self.limit], [n for n in known if by_length[n] <= clearly_right]

    @property
    def is_only_scaled(self) -> bool:
        """Whether one factor on all scores, such as a temperature, would make them right."""
        return not self.trouble and distance_of(self.answers, self._factor) <= self.limit

    @property
    def resembles_the_right_answers(self) -> bool:
        """Up to a factor. Scores that are read in the wrong place do not."""
        return not self.trouble and distance_of(self.answers, self._factor) < 0.7 * distance_of(self.answers, 0)

    @property
    def is_flat(self) -> bool:
        """Whether all options score alike, so that no fault could show."""
        return distance_of(self.answers, 0) <= self.limit

    @property
    def _factor(self) -> float:
        return scale_of([pair for answer in self.answers for pairs in answer.pairs for pair in pairs])
