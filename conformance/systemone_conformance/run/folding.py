"""A fault that a replica has located often fails probes too, which cannot tell why. They are given its cause."""

from collections import Counter
from dataclasses import replace

from ..core.checks import CheckId
from ..core.findings import FAIL, Finding

# A fault in the arithmetic can fail any check, and one in the template's engine hardly any but its own.
WIDEST_FIRST = ("numerics", "server", "tokens", "media", "rendering")


def folded(found: dict[CheckId, Finding]) -> dict[CheckId, Finding]:
    failures: dict[str, dict[CheckId, Finding]] = {}
    for check, finding in found.items():
        if finding.outcome == FAIL:
            failures.setdefault(check.family, {})[check] = finding
    return found | {check: finding for own in failures.values() for check, finding in _in_family(own).items()}


def _in_family(failures: dict[CheckId, Finding]) -> dict[CheckId, Finding]:
    located = Counter((f.stage, f.cause, f.blames) for f in failures.values() if _is_located(f))
    if not located:
        return {}
    stage, cause, blames = min(located, key=lambda each: (WIDEST_FIRST.index(each[0]), -located[each]))
    # Once the fault is seen to reach the probes, it also accounts for the few numbers that fit some other
    # mistake by chance, and for the prompts that differ only by a known divergence.
    reaches_probes = stage in ("numerics", "server") and any(_is_vague(f) and not f.diff for f in failures.values())

    def gives_way(finding: Finding) -> bool:
        if finding.diff:
            return finding.vague and reaches_probes and stage == "numerics"
        return _is_vague(finding) or (reaches_probes and finding.gap is not None and not _is_located(finding))

    return {
        check: replace(finding, stage=stage, cause=cause, blames=blames, diff="")
        for check, finding in failures.items()
        if gives_way(finding)
    }


def _is_vague(finding: Finding) -> bool:
    return finding.vague or finding.stage == "unexplained"


def _is_located(finding: Finding) -> bool:
    return finding.blames.startswith("replica.") and finding.stage in WIDEST_FIRST
