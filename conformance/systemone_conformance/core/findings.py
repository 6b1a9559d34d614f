"""What a check finds."""

from dataclasses import dataclass

PASS, FAIL, KNOWN, UNSUPPORTED, NOT_JUDGED = "pass", "fail", "known", "unsupported", "not-judged"
OUTCOMES = (PASS, FAIL, KNOWN, UNSUPPORTED, NOT_JUDGED)
UNEXPLAINED = "unexplained"


@dataclass(frozen=True)
class Finding:
    outcome: str
    stage: str = ""
    cause: str = ""  # the same words for every check that the one mistake fails
    blames: str = ""  # the requirement that the cause breaks, which need not be the check's own
    detail: str = ""
    expected: str = ""
    got: str = ""
    diff: str = ""
    log: str = ""
    request: str = ""
    divergence: str = ""
    gap: float | None = None
    tolerance: float | None = None
    fatal: bool = False  # a crash or a time-out, which no known-failure entry absorbs
    optional: bool = False  # unsupported, but nothing that the server has to offer

    @property
    def fine(self) -> bool:
        return self.outcome in (PASS, KNOWN)


class Settled(Exception):
    """Ends a check early with this finding."""

    def __init__(self, finding: Finding) -> None:
        super().__init__(finding.cause)
        self.finding = finding


def worst(findings: list[Finding]) -> Finding:
    order = (PASS, KNOWN, UNSUPPORTED, NOT_JUDGED, FAIL)
    return max(findings, key=lambda finding: (order.index(finding.outcome), finding.gap or 0))
