"""What a diagnosis is."""

from dataclasses import dataclass, replace

from ..checks.trials.trial import Trial
from ..core.causes import Cause, Part
from ..core.findings import Failed
from ..core.graphs import Lead


@dataclass(frozen=True)
class Diagnosis:
    cause: Cause
    note: str = ""
    diff: str = ""
    flag: str = ""
    also: tuple["Diagnosis", ...] = ()  # further causes of the same wrong numbers
    right_parts: tuple[Part, ...] = ()
    simplest: Trial | None = None  # that shows it
    lead: Lead | None = None

    def given_to(self, failure: Failed) -> Failed:
        first, *others = failure.faults
        faults = (
            replace(
                first,
                cause=each.cause,
                detail="; ".join(filter(None, [each.note, first.detail if each is self else ""])),
                diff=each.diff,
                flag=each.flag or first.flag,
                lead=each.lead,
            )
            for each in (self, *self.also)
        )
        return replace(failure, faults=(*faults, *others), right_parts=self.right_parts)
