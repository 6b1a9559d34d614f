"""Families with one architecture or tokenizer run the same code, so one of them runs such a check for all."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from ..checks.check import Check
from ..core.checks import CheckId
from ..core.findings import FAIL, PASS, UNSUPPORTED, Finding

Findings = dict[CheckId, Finding]
SHARED_STAGES = ("numerics", "media", "server", "tokens")  # any other fault can lie in one family's own rules


def leaders_of(checks: Sequence[Check]) -> dict[CheckId, CheckId]:
    """For each check that need not run, the one that runs in its place."""
    first: dict[tuple[str, str], CheckId] = {}
    leaders = {c.id: first.setdefault((c.id.case, c.subject), c.id) for c in checks if c.subject}
    return {follower: leader for follower, leader in leaders.items() if follower != leader}


def run_sharing(checks: Sequence[Check], run: Callable[[list[Check]], Findings]) -> Findings:
    leaders = leaders_of(checks)
    found = run([check for check in checks if check.id not in leaders])
    lacked = {check.family for check in found} - {c.family for c, f in found.items() if f.outcome != UNSUPPORTED}
    for follower, leader in leaders.items():
        if follower.family not in lacked and _holds_for_all(found[leader]):
            found[follower] = replace(found[leader], shared_from=leader.family)
    return found | run([check for check in checks if check.id not in found])


def _holds_for_all(finding: Finding) -> bool:
    located = finding.outcome == FAIL and finding.stage in SHARED_STAGES and finding.blames.startswith("replica.")
    return finding.outcome == PASS or finding.optional or located
