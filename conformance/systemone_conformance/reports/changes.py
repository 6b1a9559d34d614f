"""What has changed from an older report to a newer one."""

from .known import is_same_fault
from .outline import figure
from .report import Report, Result

MOST_IDS = 3  # to name for one cause
NOTABLE = 1.5  # times more or less noise


def changes(old: Report, new: Report) -> dict[str, list[str]]:
    """These are lines by their heading. A check that only one report has judged is neither new nor mended."""
    before, after = _judged(old), _judged(new)
    both = [name for name in after if name in before]
    found = {
        "Newly failing": [fault for name in both if not before[name] for fault in after[name]],
        "Failing in another way": [fault for name in both if before[name] for fault in _new(before[name], after[name])],
        "Failing, and not judged before": [fault for name in after if name not in before for fault in after[name]],
        "Mended": [fault for name in both if not after[name] for fault in before[name]],
        "No longer judged": [result for result in old.results if result.id in before and result.id not in after],
    }
    lines = {heading: _by_cause(results) for heading, results in found.items()} | {"Noise": _noise(old, new)}
    heading = f"Against {old.build.version or old.target}" + (f" of {old.date}" if old.date else "")
    return {heading: [] if any(lines.values()) else ["nothing has changed"], **{k: v for k, v in lines.items() if v}}


def _judged(report: Report) -> dict[str, list[Result]]:
    """These are each check's faults. Listed ones count, so that a change to the list is no change to the server."""
    return {r.id: list(r.faults()) for r in report.results if r.binding and (r.fine or r.outcome == "fail")}


def _new(before: list[Result], after: list[Result]) -> list[Result]:
    """A report that has no ids of causes shows only in which stages a check failed, and for which requirements."""
    if not all(fault.cause_ids for fault in before + after):
        return [each for each in after if (each.stage, each.blames) not in {(old.stage, old.blames) for old in before}]
    return [each for each in after if not any(is_same_fault(each, old.cause_ids, old.reply) for old in before)]


def _by_cause(results: list[Result]) -> list[str]:
    groups: dict[str, list[str]] = {}
    for result in results:
        groups.setdefault(result.cause if any(result.faults()) else "the check passed", []).append(result.id)
    return [
        f"{cause}: {', '.join(ids[:MOST_IDS])}" + (f" and {len(ids) - MOST_IDS:,} more" if ids[MOST_IDS:] else "")
        for cause, ids in groups.items()
    ]


def _noise(old: Report, new: Report) -> list[str]:
    before, lines = {family.name: family for family in old.families}, []
    for family in (each for each in new.families if each.name in before):
        was, moves = before[family.name], []
        if _has_moved(was.noise, family.noise):
            moves.append(f"{figure(was.noise)} to {figure(family.noise)} on its probe")
        if was.replicas is not None and family.replicas is not None and _has_moved(was.replicas, family.replicas):
            moves.append(f"{was.replicas:.0%} to {family.replicas:.0%} of a replica's limit")
        lines += [f"{family.name}: from {', and from '.join(moves)}"] if moves else []
    return lines


def _has_moved(was: float | None, now: float | None) -> bool:
    return was is not None and now is not None and max(was, now) > NOTABLE * min(was, now)
