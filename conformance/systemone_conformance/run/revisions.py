"""Which revision a server follows. A witness is a request that the revisions answer differently."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from systemone_reference import Reply
from systemone_reference.families import LATEST, REVISIONS
from systemone_reference.model import Revision

from ..comparison.replies import shape_difference, tokens_in
from ..core.findings import Finding
from ..targets.survey import RevisionFound


@dataclass(frozen=True)
class Witness:
    family: str
    case: str
    after: str | None = None  # a case that must be answered first, or some revision would crash on this one


# One for each rule that a revision changed.
WITNESSES = (
    Witness("openjev", "media.speech.with-projector", after="media.order.one"),
    Witness("lfm3-d1", "layout.packing.2"),
    Witness("lfm3-d1-omni", "layout.packing.2"),
)

Testimony = frozenset[str]  # the ids of the revisions that a reply fits


def testimony(got: Reply | Finding, expected: Mapping[str, Reply]) -> Testimony:
    """By its status and token count alone, which no noise moves."""

    def fits(right: Reply) -> bool:
        if not isinstance(got, Reply) or got.status != right.status:
            return False
        return got.status != 200 or (not shape_difference(got) and tokens_in(got) == tokens_in(right))

    return frozenset(name for name, right in expected.items() if fits(right))


def conclude(
    testimonies: Sequence[Testimony], age: Literal["older", "newer"] | None, assume_latest: bool
) -> RevisionFound:
    """An older revision takes two witnesses and no contradiction: one alone could be a mistake in a newer one."""
    heard = [each for each in testimonies if each]
    if age == "newer":
        return RevisionFound(LATEST, age=age, witnessed=len(heard) >= 2)
    if age == "older" and all(REVISIONS[0].id in fitting for fitting in heard):
        return RevisionFound(REVISIONS[0], age=age)
    if not heard and assume_latest:
        return RevisionFound()
    possible: list[Revision] = [each for each in REVISIONS if all(each.id in fitting for fitting in heard)]
    if sum(LATEST.id not in fitting for fitting in heard) >= 2 and possible:
        return RevisionFound(possible[-1], witnessed=True)
    return RevisionFound(LATEST, tuple(each for each in possible if each != LATEST), witnessed=len(heard) >= 2)
