"""What a check finds: Passed, Failed, Known, Unsupported or NotJudged."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from systemone_reference import Reply

from .causes import Cause, Outage, Part
from .graphs import Lead
from .setups import Setup

Operations: TypeAlias = tuple[tuple[str, str], ...]  # a device, and an operation that it was seen to run


@dataclass(frozen=True)
class Fault:
    """A fault is one thing that is wrong with a reply: its cause, and the texts that show it."""

    cause: Cause
    detail: str = ""
    expected: str = ""
    got: str = ""
    diff: str = ""
    log: str = ""
    flag: str = ""  # with this flag of `check`, it would be no fault
    reply: str = ""  # its status, count of tokens and gap, by which a list of known failures knows it again
    root: Cause | None = None  # another check's cause, of which this fault is a consequence
    lead: Lead | None = None


@dataclass(frozen=True, kw_only=True)
class Finding:
    request: str = ""
    gap: float | None = None  # between the right numbers and the server's. A trial has its distance here,
    tolerance: float | None = None  # and its limit here.
    unchecked: str = ""  # what this leaves unchecked, in a few words for the verdict's line
    limit: str = ""  # what this shows that the deployment cannot do, in words for that line too
    operations: Operations = ()


@dataclass(frozen=True)
class Passed(Finding):
    pass


@dataclass(frozen=True)
class Failed(Finding):
    faults: tuple[Fault, ...]
    right_parts: tuple[Part, ...] = ()  # of the verdict, that this failure showed to be right
    replies: tuple[Reply, Reply] | None = None  # the right one and the server's, for the diagnosis
    simplest: tuple[Setup, float] | None = None  # a simpler trial's setup and limit, if the request is from that one
    fatal: bool = False  # a crash or a time-out, which no list of known failures absorbs

    @property
    def cause(self) -> Cause:
        return self.faults[0].cause

    def with_fault(self, **fields: Any) -> "Failed":
        """This changes the first fault, which is the one that a diagnosis is about."""
        return replace(self, faults=(replace(self.faults[0], **fields), *self.faults[1:]))


@dataclass(frozen=True)
class Known(Finding):
    """Known divergences account for this failure."""

    divergences: tuple[str, ...]
    failure: Failed


@dataclass(frozen=True)
class Unsupported(Finding):
    why: str
    optional: bool = False  # the server need not offer it, so the run can still pass


@dataclass(frozen=True)
class NotJudged(Finding):
    why: str
    detail: str = ""
    log: str = ""


class CheckEnded(Exception):
    """This ends a check early, as when the server gives no reply."""

    def __init__(self, finding: Finding) -> None:
        self.finding = finding


def failed(cause: Cause, request: str = "", **texts: Any) -> Failed:
    return Failed((Fault(cause, **texts),), request=request, fatal=isinstance(cause, Outage) and cause.is_fatal)


def not_applicable(unchecked: str, why: str) -> Unsupported:
    return Unsupported(why, optional=True, unchecked=unchecked)


def finding_of(check: Callable[..., Finding], *arguments: Any) -> Finding:
    """This is what the function finds, whether it returns or ends early."""
    try:
        return check(*arguments)
    except CheckEnded as ended:
        return ended.finding


def worst(findings: Iterable[Finding]) -> Finding:
    """A crash comes before any other failure, or a list of known failures could absorb it."""

    def badness(finding: Finding) -> tuple[int, bool, bool, float]:
        rank = [Passed, Known, Unsupported, NotJudged, Failed].index(type(finding))
        is_fatal, can_diagnose = (finding.fatal, bool(finding.replies)) if isinstance(finding, Failed) else (False,) * 2
        return rank, is_fatal, can_diagnose, finding.gap or 0

    return max(findings, key=badness)
