"""The user's list of known failures: a glob on our ids, then the reason, on each line."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from fnmatch import filter as matching
from pathlib import Path

from ..core.errors import CannotRun
from ..core.findings import FAIL, KNOWN, Result
from ..core.terminal import visible
from ..core.text import numbered_lines

FORMAT = 1
HEADER = f"# systemone-conformance known failures, format {FORMAT}"


@dataclass(frozen=True)
class Entry:
    glob: str
    reason: str
    where: str
    checks: int = 0  # that it matches, those that the run left out among them


def read_known(path: Path) -> list[Entry]:
    entries = []
    for number, line in numbered_lines(str(path)):
        where, line = f"{path}, line {number}", line.strip()
        if (stated := re.fullmatch(r"#.*known failures, format (\d+)", line)) and int(stated[1]) > FORMAT:
            raise CannotRun(f"{where}: format {stated[1]} is newer than this release reads: upgrade it")
        if line and not line.startswith("#"):
            glob, *rest = line.split(maxsplit=1)
            if not (reason := "".join(rest).lstrip("#: \t")):
                raise CannotRun(f"{where}: {glob} has no reason: write one after it, on the same line")
            entries.append(Entry(glob.removesuffix(":"), reason, where))
    return entries


def strictly(result: Result) -> Result:
    """As --strict counts it."""
    finding = result.finding
    if not (finding.outcome == KNOWN and result.id.binding):
        return result
    cause = f"the known divergence {', '.join(finding.divergences)} (--strict)"
    return replace(result, finding=replace(finding, outcome=FAIL, cause=cause))


def accepting(results: Sequence[Result], entries: Sequence[Entry]) -> list[Result]:
    """The results, with each failure that an entry lists made known."""
    failed = [str(result.id) for result in results if result.finding.outcome == FAIL and not result.finding.fatal]
    reasons = {name: entry.reason for entry in reversed(entries) for name in matching(failed, entry.glob)}
    return [
        replace(result, finding=replace(result.finding, outcome=KNOWN, listed=reasons[str(result.id)]))
        if str(result.id) in reasons
        else result
        for result in results
    ]


def unlisted(result: Result) -> Result:
    """As it was before any list accepted it."""
    finding = result.finding
    return replace(result, finding=replace(finding, outcome=FAIL, listed="")) if finding.listed else result


def counted(entries: Sequence[Entry], every_id: Sequence[str]) -> list[Entry]:
    return [replace(entry, checks=len(matching(every_id, entry.glob))) for entry in entries]


def stale(results: Sequence[Result], entries: Sequence[Entry], every_id: Sequence[str]) -> list[str]:
    """What is wrong with the list. `every_id` includes the checks that this run left out."""
    fine = {str(result.id) for result in results if result.finding.fine}
    problems = []
    for entry in entries:
        names = matching(every_id, entry.glob)
        if not names:
            problems.append(f"{entry.where}: {entry.glob} matches no check: correct it or remove it")
        elif fine.issuperset(names):  # only a run of all its checks can show this
            problems.append(f"{entry.where}: {entry.glob} no longer fails: remove it")
    return problems


def first_list(results: Iterable[Result]) -> str:
    """A list that accepts this run's failures, other than crashes and time-outs."""
    lines = [HEADER, "# Each line is a glob on the ids of checks, then the reason."]
    for result in results:
        finding = result.finding
        if result.id.binding and (finding.outcome == FAIL or finding.listed) and not finding.fatal:
            lines.append(f"{result.id}  {' '.join(visible(finding.cause or 'fails').split())}")
    return "\n".join(lines) + "\n"
