"""What a check finds. Findings are returned, never raised."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Final, Literal, TypeAlias

from systemone_reference import Reply

from .checks import CheckId, Invocation, Setup

Outcome: TypeAlias = Literal["pass", "fail", "known", "unsupported", "not-judged"]
PASS: Final = "pass"
FAIL: Final = "fail"
KNOWN: Final = "known"
UNSUPPORTED: Final = "unsupported"
NOT_JUDGED: Final = "not-judged"
OUTCOMES: tuple[Outcome, ...] = (PASS, FAIL, KNOWN, UNSUPPORTED, NOT_JUDGED)
BEST_FIRST: tuple[Outcome, ...] = (PASS, KNOWN, UNSUPPORTED, NOT_JUDGED, FAIL)

Stage: TypeAlias = Literal[
    "", "parsing", "rendering", "tokens", "media", "labels", "calibration", "answer", "numerics", "server",
    "unexplained",
]  # fmt: skip


@dataclass(frozen=True)
class Evidence:
    """What the diagnosis of a failure starts from."""

    expected: Reply
    got: Reply | None  # None: the server crashed, hung or sent no JSON
    circumstance: str = ""  # such as "beside other requests"


@dataclass(frozen=True)
class Finding:
    outcome: Outcome
    stage: Stage = ""
    cause: str = ""  # the same words for every check that the one mistake fails
    blames: str = ""  # the requirement that the cause breaks, which need not be the check's own
    detail: str = ""
    expected: str = ""
    got: str = ""
    diff: str = ""
    log: str = ""
    request: str = ""
    gap: float | None = None
    tolerance: float | None = None
    fatal: bool = False  # a crash or a time-out, which no known-failure entry absorbs
    divergences: tuple[str, ...] = ()  # the ids of those that account for it
    listed: str = ""  # the reason that the user's list of known failures gives
    unchecked: str = ""  # what this leaves unchecked, in a few words for the verdict's line
    optional: bool = False  # unsupported, but nothing that the server has to offer
    operations: tuple[tuple[str, str], ...] = ()  # each device, with each operation that it was seen to run
    shared_from: str = ""  # the family that ran this check for all those that have the same code in it
    vague: bool = False  # its cause says little, and gives way to one that can account for it
    follows: bool = False  # it was given another check's cause, as one of its consequences
    also: tuple["Finding", ...] = ()  # further faults of the same reply, each with a cause of its own
    right_parts: tuple[str, ...] = ()  # of the verdict, that this failure showed to be right
    flag: str = ""  # with this flag, it would be no fault
    conventions: tuple[str, ...] = ()  # how the server was seen to write its replies, in words
    evidence: Evidence | None = None
    setup: Setup | None = None  # of the server that it was found on

    @property
    def fine(self) -> bool:
        return self.outcome in (PASS, KNOWN)

    @property
    def faults(self) -> tuple["Finding", ...]:
        """Itself and the further ones, if it is a failure."""
        return (self, *self.also) if self.outcome == FAIL else ()


@dataclass(frozen=True)
class Result:
    id: CheckId
    finding: Finding
    repeat: str = ""  # the command that runs this check again
    request_file: str = ""
    server: Invocation | None = None


def not_applicable(unchecked: str, why: str) -> Finding:
    """The server need not offer this, so the run can still pass. The verdict names it."""
    return Finding(UNSUPPORTED, cause=why, unchecked=unchecked, optional=True)


def worst(findings: Iterable[Finding]) -> Finding:
    """A crash comes before any other failure, or a list of known failures could absorb it."""

    def badness(finding: Finding) -> tuple[int, bool, bool, float]:
        return BEST_FIRST.index(finding.outcome), finding.fatal, finding.evidence is not None, finding.gap or 0

    return max(findings, key=badness)
