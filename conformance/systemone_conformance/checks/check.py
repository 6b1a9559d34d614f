"""One check, and running it to a finding whatever happens."""

from collections.abc import Callable
from dataclasses import dataclass

from ..core.errors import CannotRun
from ..core.findings import FAIL, NOT_JUDGED, PASS, Finding, Settled
from ..targets.process import NotStarted
from ..targets.servers import Setup
from .bench import Judge, not_loaded

FAULTY_VARIANTS = ("nan", "misshapen", "wordless")  # a server may also refuse to load these


@dataclass(frozen=True)
class Check:
    requirement: str
    name: str
    setup: Setup
    run: Callable[[Judge, Setup], Finding]
    recorded: bool = False  # replayed from a family's golden file

    @property
    def case(self) -> str:
        return f"{self.requirement}.{self.name}"

    @property
    def id(self) -> str:
        return f"{self.setup.family}/{self.case}"


def execute(check: Check, judge: Judge) -> Finding:
    try:
        return check.run(judge, check.setup)
    except Settled as settled:
        return settled.finding
    except CannotRun as error:
        return Finding(NOT_JUDGED, cause=str(error))
    except NotStarted as failure:
        if check.setup.variant in FAULTY_VARIANTS and not failure.hung:
            return Finding(PASS)
        if check.setup.projector or check.setup.profile != "usual" or check.requirement.startswith("json."):
            return not_loaded(failure)
        # The family's main probe loaded, so the server has the family.
        cause = f"a valid model is not loaded: {failure.last_words}"
        return Finding(FAIL, "server", cause, "model.loads", log=failure.log[-1500:], fatal=failure.hung)
