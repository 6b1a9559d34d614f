"""What a diagnosis is."""

from dataclasses import dataclass, replace

from ..core.findings import FAIL, Finding, Stage


@dataclass(frozen=True)
class Diagnosis:
    """It has no outcome, and so cannot change one."""

    stage: Stage
    cause: str
    blames: str = ""
    note: str = ""
    diff: str = ""
    vague: bool = False
    flag: str = ""
    also: tuple["Diagnosis", ...] = ()
    right_parts: tuple[str, ...] = ()

    def given_to(self, finding: Finding) -> Finding:
        further = (
            each.given_to(replace(finding, outcome=FAIL, detail="", also=(), evidence=None)) for each in self.also
        )
        return replace(
            finding,
            stage=self.stage,
            cause=self.cause,
            blames=self.blames,
            detail="; ".join(filter(None, [self.note, finding.detail])),
            diff=self.diff,
            vague=self.vague,
            flag=self.flag or finding.flag,
            right_parts=self.right_parts,
            also=(*further, *finding.also),
        )


FLAKY = Diagnosis("server", "a request was answered wrongly once, and rightly when sent again", vague=True)
