"""The user's list of known failures: a glob on our ids, then the reason, on each line."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import filter as matching
from pathlib import Path

from systemone_reference.values import Json

from .errors import CannotRun
from .findings import FAIL, KNOWN, PASS, Finding
from .terminal import visible
from .text import numbered_lines

FORMAT = 1
HEADER = f"# systemone-conformance known failures, format {FORMAT}"


@dataclass(frozen=True)
class Entry:
    glob: str
    reason: str
    where: str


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


def apply_known(
    findings: Mapping[str, Finding], entries: Sequence[Entry], every_id: Sequence[str], strict: bool
) -> tuple[dict[str, Finding], list[str]]:
    """The findings as they count, and what is wrong with the list. `every_id` includes checks left out of this run."""

    def strictly(name: str, finding: Finding) -> Finding:
        if strict and finding.outcome == KNOWN and "/advisory." not in name:
            return replace(
                finding, outcome=FAIL, stage="rendering", cause=f"the known divergence {finding.divergence} (--strict)"
            )
        return finding

    before = {name: strictly(name, finding) for name, finding in findings.items()}
    counted, problems = dict(before), []
    for entry in entries:
        names = matching(every_id, entry.glob)
        if not names:
            problems.append(f"{entry.where}: {entry.glob} matches no check: correct it or remove it")
        # Only a run of all its checks can show that an entry is stale.
        elif all(name in before and before[name].outcome in (PASS, KNOWN) for name in names):
            problems.append(f"{entry.where}: {entry.glob} no longer fails: remove it")
        for name in names:
            if name in counted and counted[name].outcome == FAIL and not counted[name].fatal:
                counted[name] = replace(counted[name], outcome=KNOWN, divergence=f"listed: {entry.reason}")
    return counted, problems


def first_list(results: Iterable[Json]) -> str:
    """A list that accepts this run's failures, other than crashes and time-outs."""
    lines = [
        f"{result['id']}  {' '.join(visible(result.get('cause') or 'fails').split())}"
        for result in results
        if result["level"] == "MUST" and not result.get("fatal")
        and (result["outcome"] == FAIL or result.get("divergence", "").startswith("listed: "))
    ]  # fmt: skip
    return "\n".join([HEADER, "# Each line is a glob on the ids of checks, then the reason.", *lines, ""])
