"""One check: what it needs of a server, and the function that runs it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

from systemone_fixtures.records import BASELINE, golden

from ..comparison.tolerance import Tolerance
from ..core.findings import Failed, Finding
from ..core.setups import CheckId, Setup
from .context import CheckContext
from .trials.trial import Trial


@dataclass(frozen=True)
class Check:
    """A check is sent to another process, so `run` is a function of a module, or a partial of one."""

    requirement: str
    name: str
    setup: Setup
    run: Callable[[CheckContext], Finding]
    varies: tuple[str, ...] = ()  # the settings without which it would only repeat other checks
    may_not_load: bool = False  # its model is faulty, so a server may also refuse the file
    recorded: bool = False  # replayed from a family's golden file
    circumstance: str = ""  # in which it repeats requests that other checks send by themselves
    sends_users_rows: bool = False
    trial: Trial | None = None  # if it is on a replica's arithmetic
    subject: str = ""  # families in which it has the same subject run the same code in it, and share its result

    @property
    def id(self) -> CheckId:
        return CheckId(self.setup.family, self.requirement, self.name)


@dataclass(frozen=True)
class Judged:
    """This is a check that has been run."""

    check: Check
    finding: Finding
    setup: Setup  # that its server was really started with
    tolerance: Tolerance | None = None  # None if it was not admitted
    shared_from: str = ""  # the family that ran it for all those that have the same code in it

    @property
    def shown_on(self) -> Setup:
        return self.finding.simplest[0] if isinstance(self.finding, Failed) and self.finding.simplest else self.setup


@cache
def plain_setup(family: str) -> Setup:
    """This is the family's main probe (a tiny test model), with a projector if it can answer nothing without one."""
    return Setup(family, projector=golden(family)[BASELINE].projector)
