"""What came of asking a replica some requests."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from systemone_fixtures.models.replicas.requests import Query

from ...comparison.compare import Comparison, distance, samples_in, scale_of
from ...core.findings import Failed, Operations, Unsupported


@dataclass(frozen=True)
class Measurement:
    answers: dict[Query, Comparison]
    limit: float
    trouble: Failed | None = None  # a crash or a refusal, which ended the series
    troubled: Query | None = None  # the request that met it
    operations: Operations = ()
    too_long: Unsupported | None = None  # why some requests are left out

    def distance_of(self, queries: Iterable[Query], factor: float = 1) -> float:
        return distance([sample.errors(factor) for sample in samples_in(self.answers[query] for query in queries)])

    @cached_property
    def groups(self) -> list[list[Query]]:
        """Prompts of one length are judged together, and any other by itself."""
        found: dict[int | str, list[Query]] = {}
        for query in self.answers:
            found.setdefault(query.length or query.name, []).append(query)
        return list(found.values())

    @cached_property
    def distance(self) -> float:
        """A fault at one length shows in its group, and a slight one at every length in all of them together."""
        return max(map(self.distance_of, [*self.groups, list(self.answers)]))

    @property
    def is_wrong(self) -> bool:
        return self.trouble is not None or self.distance > self.limit

    @property
    def wrong_groups(self) -> list[list[Query]]:
        """The worst comes first."""
        wrong = [group for group in self.groups if self.distance_of(group) > self.limit]
        return sorted(wrong, key=self.distance_of, reverse=True)

    @property
    def telling(self) -> list[Query]:
        """These few requests show the fault by themselves."""
        groups = self.wrong_groups[:2] or self.groups  # a slight fault shows only in all of them
        return [self.troubled] if self.troubled else [query for group in groups for query in group]

    @property
    def worst_alone(self) -> Query | None:
        """This request is furthest off, and far enough for a right answer to it to mean something."""
        worst = max(self.answers, key=lambda query: self.distance_of([query]))
        return worst if self.distance_of([worst]) > 1.5 * self.limit else None

    def lengths(self) -> tuple[list[int], list[int]]:
        """These are the lengths that are wrong, and those that are right by a wide margin."""
        by_length = {group[0].length: self.distance_of(group) for group in self.groups}
        known = sorted(length for length in by_length if length)
        clearly_right = min(self.limit, self.distance / 4)
        return [n for n in known if by_length[n] > self.limit], [n for n in known if by_length[n] <= clearly_right]

    @property
    def is_only_scaled(self) -> bool:
        """One factor on all scores, such as a temperature, would make them right."""
        return not self.trouble and self._left_by_a_factor <= self.limit

    @property
    def resembles_the_right_answers(self) -> bool:
        """They do up to a factor. Scores that are read in the wrong place do not."""
        return not self.trouble and self._left_by_a_factor < 0.7 * self.distance_of(self.answers, 0)

    @property
    def is_flat(self) -> bool:
        """All options score alike, so that no fault could show."""
        return self.distance_of(self.answers, 0) <= self.limit

    @property
    def _left_by_a_factor(self) -> float:
        return self.distance_of(self.answers, scale_of(samples_in(self.answers.values())))
