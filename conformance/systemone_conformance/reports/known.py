"""The user's list of known failures. A line has a glob on our ids, the causes that it accepts, and a reason."""

import math
import re
from collections.abc import Sequence
from fnmatch import filter as matching
from pathlib import Path

from msgspec.structs import replace

from ..core.terminal import CannotRun, visible
from ..core.text import numbered_lines
from ..run.plan import OTHER_FAMILIES
from .report import LISTED, Entry, Report, Result

FORMAT = 2  # which added cause= and reply=
HEADER = f"# systemone-conformance known failures, format {FORMAT}"
ANY_HEADER = re.compile(r"\s*#.*known failures, format (\d+)\s*")
LINE = re.compile(
    r"\s*([^#\s]\S*?):?((?:\s+(?:cause=\S+|reply=\d+,-?\d+,\d+(?:\.\d+)?(?:e[+-]\d+)?))*)(?:\s[#:\s]*(.*?))?\s*"
)
CURE = "if that is expected, run again with --write-known on this list, which records the causes"


def read_known(path: Path) -> dict[int, Entry]:
    """The entries are by the numbers of their lines."""
    entries = {}
    for number, line in numbered_lines(str(path)):
        where = f"{path}, line {number}"
        if (stated := ANY_HEADER.fullmatch(line)) and int(stated[1]) > FORMAT:
            raise CannotRun(f"{where}: format {stated[1]} is newer than this release reads: upgrade it")
        if found := LINE.fullmatch(line):
            glob, causes, reply = found[1], re.findall(r"cause=(\S+)", found[2]), re.findall(r"reply=(\S+)", found[2])
            if not found[3]:
                raise CannotRun(f"{where}: {glob} has no reason: write one after it, on the same line")
            entries[number] = Entry(glob, found[3], where, causes=tuple(causes), reply="".join(reply[:1]))
    return entries


def is_same_fault(fault: Result, causes: Sequence[str], reply: str) -> bool:
    """One cause can cover several mistakes, and one mistake be diagnosed more or less far. So the reply comes first."""
    if not (reply and fault.reply):
        return not set(causes).isdisjoint(fault.cause_ids)
    (start, _, gap), (own_start, _, own_gap) = reply.rpartition(","), fault.reply.rpartition(",")
    is_near = math.isclose(float(gap), float(own_gap), rel_tol=0.01, abs_tol=2 * (fault.tolerance or 0))
    return start == own_start and is_near


def with_counts(entries: Sequence[Entry], report: Report) -> list[Entry]:
    """This tells each entry how many checks it matches, where the report shows that none of them was left out."""
    ids, known = [result.id for result in report.results], {entry.glob: entry.checks for entry in report.known_entries}
    families = {result.family for result in report.results}

    def count(glob: str) -> int | None:
        is_whole = report.unchecked is not None and not report.left_out
        has_its_family = report.left_out == [OTHER_FAMILIES] and glob.partition("/")[0] in families
        return known.get(glob, len(matching(ids, glob)) if is_whole or has_its_family or glob in ids else None)

    return [replace(entry, checks=count(entry.glob)) for entry in entries]


class Listing:
    """This is what a list makes of a run's failures."""

    def __init__(self, results: Sequence[Result], entries: Sequence[Entry]) -> None:
        self._results = {result.id: result for result in results}
        self._ids = {entry: matching(self._results, entry.glob) for entry in entries}
        self.reasons: dict[Result, str] = {}  # for each fault that is accepted
        self.claimed: dict[Entry, list[Result]] = {}  # the faults that each entry is for
        # Entries that name their causes come first, and then the narrowest.
        for entry in sorted(entries, key=lambda entry: (not entry.causes, len(self._ids[entry]))):
            faults = self._faults_under(entry)
            if entry.causes:
                faults = [fault for fault in faults if is_same_fault(fault, entry.causes, entry.reply)]
            self.claimed[entry] = faults = [fault for fault in faults if entry.causes or fault not in self.reasons]
            if not self.is_overfull(entry):
                self.reasons |= {fault: self.reasons.get(fault, entry.reason) for fault in faults}

    def _faults_under(self, entry: Entry) -> list[Result]:
        return [fault for name in self._ids[entry] for fault in self._results[name].faults() if not fault.fatal]

    def is_whole(self, entry: Entry) -> bool:
        """All the checks that the entry matches were judged."""
        own = [self._results[name] for name in self._ids[entry]]
        return entry.checks == len(own) and all(result.fine or result.outcome == "fail" for result in own)

    def is_overfull(self, entry: Entry) -> bool:
        """An entry that names no cause absorbs one at most."""
        causes = {fault.cause_ids[:1] or fault.cause for fault in self.claimed[entry] if fault.binding}
        return not entry.causes and len(causes) > 1

    def accepted(self, result: Result) -> Result:
        reasons = [self.reasons.get(fault) for fault in result.faults()]
        return (
            replace(result, outcome="known", divergence=f"{LISTED}{reasons[0]}") if reasons and all(reasons) else result
        )

    def problems(self) -> list[str]:
        found, outdone = [], []
        for entry, ids in self._ids.items():
            if self.is_whole(entry) and all(self._results[name].fine for name in ids):
                cure = "no longer fails: remove it" if ids else "matches no check: correct it or remove it"
                found.append(f"{entry.where}: {entry.glob} {cure}")
            elif self.is_overfull(entry):
                outdone.append(f"{entry.where}: {entry.glob} names no cause, and its checks fail for more than one")
            elif any(fault.binding and fault not in self.reasons for fault in self._faults_under(entry)):
                outdone.append(f"{entry.where}: {entry.glob} fails in another way than this entry records")
        more = f" ({len(outdone) - 1:,} more entries do not fit either)" if outdone[1:] else ""
        return found + [f"{first}{more}: {CURE}" for first in outdone[:1]]


def unlisted(results: Sequence[Result]) -> list[Result]:
    """These are the results as they were before any list accepted them."""
    return [replace(each, outcome="fail", divergence="") if each.listed else each for each in results]


def updated_list(path: Path, report: Report) -> str:
    """The list then accepts this run's failures, but for crashes. No line of it is lost, and no reason."""
    lines = dict(numbered_lines(str(path))) if path.is_file() else {}
    numbered = read_known(path) if lines else {}
    entries, results = with_counts(list(numbered.values()), report), unlisted(report.results)
    listing = Listing(results, entries)
    for number, entry in zip(numbered, entries, strict=True):
        faults, is_whole = listing.claimed[entry], listing.is_whole(entry)
        if is_whole and not faults:
            lines[number] = f"# no longer needed: {lines[number]}"
        elif not entry.causes and (is_whole or listing.is_overfull(entry)):
            lines[number] = _line(entry.glob, faults, entry.reason)
    covered = {fault for faults in listing.claimed.values() for fault in faults}
    new = [each for result in results if result.binding for each in result.faults() if not each.fatal]
    added = [
        _line(each.id, [each], " ".join(visible(each.cause).split()) or "fails") for each in new if each not in covered
    ]
    return "".join([f"{HEADER}\n", *(line for line in lines.values() if not ANY_HEADER.fullmatch(line)), *added])


def _line(glob: str, faults: Sequence[Result], reason: str) -> str:
    causes = dict.fromkeys(f"cause={name}" for fault in faults for name in fault.cause_ids)
    replies = dict.fromkeys(f"reply={fault.reply}" for fault in faults if fault.reply and fault.id == glob)
    return "  ".join([glob, *causes, *replies, reason]) + "\n"
