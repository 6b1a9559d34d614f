"""Families with one architecture or tokenizer run the same code, so one of them runs such a check for all."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from ..checks.check import Check, Judged, plain_setup
from ..checks.models import loaded
from ..checks.trials.catalogue import trials_of
from ..checks.trials.trial import BASE
from ..core.findings import Failed, Finding, Passed, Unsupported
from ..core.setups import CheckId

ById = dict[CheckId, Judged]
SHARED_STAGES = ("numerics", "media", "server", "tokens")  # any other fault can lie in one family's own rules


def leaders_of(checks: Sequence[Check]) -> dict[CheckId, CheckId]:
    """For each check that need not run, this gives the one that runs in its place."""
    first: dict[tuple[str, str], CheckId] = {}
    leaders = {c.id: first.setdefault((c.id.case, c.subject), c.id) for c in checks if c.subject}
    return {follower: leader for follower, leader in leaders.items() if follower != leader}


def run_sharing(checks: Sequence[Check], run: Callable[[list[Check]], ById]) -> ById:
    leaders = leaders_of(checks)
    instead = {check.id: _loading(check) if check.id in leaders else check for check in checks}
    found = run(list({check.id: check for check in instead.values()}.values()))
    for check in (check for check in checks if check.id in leaders):
        leader = found[leaders[check.id]]
        if isinstance(found[instead[check.id].id].finding, Passed) and _holds_for_all(leader.finding):
            found[check.id] = replace(leader, check=check, shared_from=leader.check.id.family)
    return found | run([check for check in checks if check.id not in found])


def _loading(check: Check) -> Check:
    """A family shares a result only if the server loads that family's own model."""
    family = check.setup.family
    if check.trial:
        return Check("model.loads", "replica-to-share", trials_of(family)[BASE].setup, loaded)
    return Check("model.loads", "probe-to-share", plain_setup(family), loaded)


def _holds_for_all(finding: Finding) -> bool:
    if isinstance(finding, Failed):
        return finding.cause.stage in SHARED_STAGES and finding.cause.blames.startswith("replica.")
    return isinstance(finding, Passed) or (isinstance(finding, Unsupported) and finding.optional)
