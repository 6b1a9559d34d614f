"""Several reports of one run, such as its shards, made into one with one verdict."""

import shlex
from collections.abc import Iterable, Sequence
from typing import TypeVar

from msgspec.structs import replace

from ..core.terminal import CannotRun
from ..run.plan import OTHER_SHARDS
from .known import with_counts
from .repeating import CHOOSING_CHECKS
from .report import Entry, Report
from .verdict import concluded, unchecked_in

T = TypeVar("T")
ALIKE = ("tool", "scope", "seed", "examples", "strict", "revision", "dialect", "rules")
MAY_DIFFER = ("--timeout", "--folder", "--folder-as")  # from one machine to the next


def merged(named: dict[str, Report], entries: Sequence[Entry] | None = None) -> Report:
    """`named` has each report by its file. `entries` take the place of the list that the runs were given."""
    _require_one_run(named)
    reports = sorted(named.values(), key=lambda report: _shard_of(report)[0])
    first, present = reports[0], {name for report in reports for name in (report.shard or "1/1").split(", ")}
    count = _shard_of(first)[1]
    missing = [name for index in range(1, count + 1) if (name := f"{index}/{count}") not in present]
    if len(reports) == 1 and entries is None and not missing:
        return first

    def beside_its_results(report: Report) -> Iterable[str]:
        said = {*unchecked_in(report.results), *report.left_out}
        return (each for each in report.unchecked or () if each not in said)

    # A report that has no entries can have a stale list all the same, which only its reasons then show.
    keeps_reasons = entries is None and not first.known_entries
    passed = {part for report in reports for part, outcome in report.parts.items() if outcome == "pass"}
    devices = _distinct(report.operations for report in reports)
    whole = replace(
        first,
        reasons=_distinct(r.reasons for r in reports if keeps_reasons and r.results and r.unchecked is None),
        shard=", ".join(report.shard for report in reports if report.shard) if missing else None,
        missing_shards=missing,
        scope_text=max((report.scope_text for report in reports), key=len),
        machine_note=" or ".join(_distinct([report.machine_note] for report in reports)),
        changed_settings="; ".join(_distinct(report.changed_settings.split("; ") for report in reports)),
        seconds=round(sum(report.seconds for report in reports), 1),
        date=max(report.date for report in reports),
        warnings=_distinct(report.warnings for report in reports),
        conventions=_distinct(report.conventions for report in reports),
        unchecked=None if first.unchecked is None else _distinct(map(beside_its_results, reports)),
        left_out=[each for each in _distinct(r.left_out for r in reports) if missing or each != OTHER_SHARDS],
        operations={d: sorted(_distinct(report.operations.get(d, ()) for report in reports)) for d in devices},
        parts={part: "pass" if part in passed else "not-judged" for part in first.parts},
        results=[result for report in reports for result in report.results],
    )
    whole = whole if entries is None else replace(whole, known_entries=with_counts(entries, whole))
    return concluded(whole, {family.name: family.signal for report in reports for family in report.families})


def _require_one_run(named: dict[str, Report]) -> None:
    (first_name, first), *others = named.items()
    seen = {result.id: first_name for result in first.results}
    for name, report in others:
        ours, theirs = (_facts(each, None not in (first.flags, report.flags)) for each in (first, report))
        for what in (what for what in ours | theirs if ours.get(what) != theirs.get(what)):
            values = " and ".join(str(facts.get(what, "not given")) for facts in (ours, theirs))
            problem = f"{first_name} and {name} are not of one run: their {what} is {values}"
            raise CannotRun(f"{problem}. To compare two runs, use --against")
        for result in report.results:
            if seen.setdefault(result.id, name) != name:
                raise CannotRun(f"{seen[result.id]} and {name} both have {result.id}: give each shard once")


def _facts(report: Report, by_flags: bool) -> dict[str, object]:
    """The parts of one run have these in common. Shards cut one list of checks, so they share its choice too."""
    facts = {name: getattr(report, name) for name in ALIKE}
    facts |= {"format": report.model_format, "settings": report.settings_note, "number of shards": _shard_of(report)[1]}
    facts |= {"version": report.build.version, "backend": report.build.backend}
    if not by_flags or report.flags is None:
        return facts | {"target": report.target, "choice of checks": report.left_out if report.shard else None}
    free = (*MAY_DIFFER, *(() if report.shard else CHOOSING_CHECKS.values()))
    return facts | {f"flag {flag}": repr(shlex.join(words)) for flag, words in report.flags.items() if flag not in free}


def _shard_of(report: Report) -> tuple[int, int]:
    index, _, count = (report.shard or "1/1").partition(",")[0].partition("/")
    return int(index), int(count)


def _distinct(groups: Iterable[Iterable[T]]) -> list[T]:
    return list(dict.fromkeys(each for group in groups for each in group))
