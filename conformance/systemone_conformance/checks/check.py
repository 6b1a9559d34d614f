"""One check: what it needs of a server, and the function that runs it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

from systemone_fixtures.records import BASELINE, golden

from ..core.checks import CheckId, Setup
from ..core.findings import Finding
from .context import Bench
from .trials.catalogue import Trial


@dataclass(frozen=True)
class Check:
    """It is sent to another process, so `run` is a function of a module, or a partial of one."""

    requirement: str
    name: str
    setup: Setup
    run: Callable[[Bench], Finding]
    varies: tuple[str, ...] = ()  # the settings without which it would only repeat other checks
    may_not_load: bool = False  # its model is faulty, so a server may also refuse the file
    recorded: bool = False  # replayed from a family's golden file
    trial: Trial | None = None  # if it is on a replica's arithmetic
    subject: str = ""  # families in which it has the same subject run the same code in it, and share its result

    @property
    def id(self) -> CheckId:
        return CheckId(self.setup.family, self.requirement, self.name)


@cache
def plain_setup(family: str) -> Setup:
    """The family's main probe, with a projector if it can answer nothing without one."""
    return Setup(family, projector=golden(family)[BASELINE].projector)
