"""What has changed from an older report to a newer one."""

from collections.abc import Callable

from ..core.findings import FAIL, Finding, Result
from .outline import figure
from .report import Report

MOST_IDS = 3  # to name for one cause
NOTABLE = 1.5  # times more or less noise


def changes(old: Report, new: Report) -> dict[str, list[str]]:
    """Lines by their heading. A check that only one report has judged is neither new nor mended."""
    before = {result.id: result.finding for result in old.results if result.id.binding}
    after = {result.id: result.finding for result in new.results if result.id.binding}

    def where(holds: Callable[[Finding | None, Finding | None], bool], source: Report) -> list[str]:
        return _by_cause([r for r in source.results if r.id.binding and holds(before.get(r.id), after.get(r.id))])

    found = {
        "Newly failing": where(lambda was, now: _fails(now) and was is not None and was.fine and not _fails(was), new),
        "Failing, and not judged before": where(
            lambda was, now: _fails(now) and not (was and (was.fine or _fails(was))), new
        ),
        "Mended": where(lambda was, now: _fails(was) and now is not None and now.fine and not _fails(now), old),
        "No longer judged": where(
            lambda was, now: was is not None and (was.fine or _fails(was)) and not (now and (now.fine or _fails(now))),
            old,
        ),
        "Noise": _noise(old, new),
    }
    heading = f"Against {old.build.version or old.target}" + (f" of {old.date}" if old.date else "")
    return {heading: [] if any(found.values()) else ["nothing has changed"], **{k: v for k, v in found.items() if v}}


def _fails(finding: Finding | None) -> bool:
    """A listed failure is one too, so that a change to the list is no change to the server."""
    return finding is not None and (finding.outcome == FAIL or bool(finding.listed))


def _by_cause(results: list[Result]) -> list[str]:
    groups: dict[str, list[str]] = {}
    for result in results:
        groups.setdefault(result.finding.cause if _fails(result.finding) else "it passed", []).append(str(result.id))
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
