"""A fault that a replica has located often fails probes too, which cannot tell why. They are given its cause."""

from collections import Counter
from dataclasses import replace

from ..core.checks import CheckId
from ..core.findings import FAIL, Finding

FIRST_TO_LAST = ("rendering", "tokens", "numerics", "server", "media")  # an earlier step's fault explains a later one


def folded(found: dict[CheckId, Finding]) -> dict[CheckId, Finding]:
    failures: dict[str, dict[CheckId, Finding]] = {}
    for check, finding in found.items():
        if finding.outcome == FAIL:
            failures.setdefault(check.family, {})[check] = finding
    return found | {check: finding for own in failures.values() for check, finding in _in_family(own).items()}


def _in_family(failures: dict[CheckId, Finding]) -> dict[CheckId, Finding]:
    located = Counter(
        (finding.stage, finding.cause, finding.blames)
        for finding in failures.values()
        if finding.blames.startswith("replica.") and finding.stage in FIRST_TO_LAST
    )
    others = {check: finding for check, finding in failures.items() if not finding.blames.startswith("replica.")}
    if not located or not any(map(_is_vague, others.values())):
        return {}
    stage, cause, blames = min(located, key=lambda each: (FIRST_TO_LAST.index(each[0]), -located[each]))
    # Where the arithmetic is wrong, a few numbers fit some other mistake by chance.
    return {
        check: replace(finding, stage=stage, cause=cause, blames=blames)
        for check, finding in others.items()
        if _is_vague(finding) or (stage == "numerics" and finding.gap is not None and not finding.diff)
    }


def _is_vague(finding: Finding) -> bool:
    return finding.cause.startswith(
        ("unexplained", "the same build is right on the CPU", "scores are right, but the sc")
    )
