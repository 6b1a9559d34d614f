"""Which revision a server follows. A revision test is a request that the revisions answer differently."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from systemone_fixtures.records import golden
from systemone_reference import Reply
from systemone_reference.families import LATEST, REVISIONS

from ..comparison.replies import tokens_in
from ..core.setups import Setup
from ..targets.servers import Servers
from ..targets.survey import RevisionFound

Fitting = frozenset[str]  # the ids of the revisions that a reply fits


@dataclass(frozen=True)
class RevisionTest:
    family: str
    case: str
    after: str | None = None  # a case that must be answered first, or some revision would crash on this one

    def run(self, servers: Servers, setup: Setup, rights: Mapping[str, Reply] | None = None) -> Fitting:
        """This goes by the status and token count, which no noise moves. Without `rights`, the recorded ones hold."""
        records = golden(self.family)
        if self.after and servers.try_send(setup, records[self.after].request).status != 200:
            return frozenset()
        recorded = {each.id: record.reply for each in REVISIONS if (record := golden(self.family, each).get(self.case))}
        got = servers.try_send(setup, records[self.case].request)
        seen = got.status, tokens_in(got)
        return frozenset(
            name for name, right in (rights or recorded).items() if (right.status, tokens_in(right)) == seen
        )


# There is one for each rule that a revision changed.
TESTS = (
    RevisionTest("openjev", "media.speech.with-projector", after="media.order.one"),
    RevisionTest("lfm3-d1", "layout.packing.2"),
    RevisionTest("lfm3-d1-omni", "layout.packing.2"),
)


def one_for_each_rule(families: Collection[str]) -> list[RevisionTest]:
    by_case = {test.case: test for test in reversed(TESTS) if test.family in families}
    return list(reversed(by_case.values()))


def conclude(results: Sequence[Fitting], age: Literal["older", "newer"] | None, assume_latest: bool) -> RevisionFound:
    """An older revision takes two tests and no contradiction: one alone could be a mistake in a newer one."""
    telling = [each for each in results if each]
    if age == "newer":
        return RevisionFound(LATEST, age=age, is_shown=len(telling) >= 2)
    if age == "older" and all(REVISIONS[0].id in fitting for fitting in telling):
        return RevisionFound(REVISIONS[0], age=age)
    if not telling and assume_latest:
        return RevisionFound()
    possible = [each for each in REVISIONS if all(each.id in fitting for fitting in telling)]
    if sum(LATEST.id not in fitting for fitting in telling) >= 2 and possible:
        return RevisionFound(possible[-1], is_shown=True)
    return RevisionFound(LATEST, tuple(each for each in possible if each != LATEST), is_shown=len(telling) >= 2)
