"""What came of asking a replica some requests."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from systemone_fixtures.models.replicas.requests import Query

from ...comparison.compare import Comparison, distance, samples_in, scale_of
from ...comparison.replies import tokens_in
from ...core.causes import UNDIAGNOSED, Outage
from ...core.findings import Failed, Operations, Unsupported, failed

SHOWN = 6  # values of a wrong answer, with the furthest off among them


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

    @property
    def plainest(self) -> Query:
        """This is the shortest request that is clearly wrong by itself, or else the one that is furthest off."""
        off = {query: round(self.distance_of([query]), 4) for query in self.answers}  # so no last bit chooses
        clear = [query for query in off if off[query] > max(1.5 * self.limit, max(off.values()) / 10)]
        return min(
            clear or [max(off, key=off.__getitem__)], key=lambda query: tokens_in(self.answers[query].right) or 0
        )

    @property
    def failure(self) -> Failed:
        if self.trouble:
            return self.trouble
        seen = self.answers[query := self.plainest]
        sample = seen.samples[seen.question or ""]
        start, count = max(0, int(np.abs(sample.errors()).round(4).argmax()) + 1 - SHOWN), len(sample.right)
        which = f" {start + 1} to {start + SHOWN} of {count}" if count > SHOWN else ""
        expected, got = (
            f"{tokens_in(reply)} tokens, question {seen.question!r}, centred log-probabilities{which}: "
            f"{[round(each, 4) for each in values[start:][:SHOWN]]}"
            for reply, values in ((seen.right, sample.right), (seen.got, sample.got))
        )
        detail = f"the answers are {self.distance:.2g} from the right ones; the limit is {self.limit:.2g}"
        texts = {"detail": detail, "expected": expected, "got": got, "reply": f"200,0,{self.distance:.3g}"}
        found = failed(UNDIAGNOSED, query.request, **texts)
        return replace(found, replies=(seen.right, seen.got), gap=self.distance, tolerance=self.limit)

    @property
    def may_be_the_machine(self) -> bool:
        """A busy machine alone can make a server late, or keep it from loading."""
        cause = self.trouble and self.trouble.cause
        return isinstance(cause, Outage) and (cause.how == "lateness" or cause.loading)

    def is_right_where_wrong_in(self, other: "Measurement") -> bool:
        """Some request that is clearly wrong in the other is clearly right here, and not just under the limit."""
        if self.trouble or other.trouble:
            return not self.is_wrong
        off = {query: other.distance_of([query]) for query in other.answers.keys() & self.answers.keys()}
        wrong = (query for query in off if off[query] > 1.5 * self.limit)
        return any(self.distance_of([query]) <= min(self.limit, off[query] / 4) for query in wrong)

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
