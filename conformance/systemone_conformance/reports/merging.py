"""Several reports of one run, such as its shards, made into one with one verdict."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from fnmatch import filter as matching
from typing import TypeVar

from ..core.errors import CannotRun
from ..core.findings import NOT_JUDGED, PASS, Result
from ..core.parts import verdicts_by_part
from ..run.plan import OTHER_FAMILIES, OTHER_SHARDS
from ..targets.survey import MODEL_FREE
from . import known
from .report import Report, fitting_flags, summaries
from .verdict import INCOMPLETE, unchecked_in, verdict_of

T = TypeVar("T")
# What the parts of one run must have in common, with its name for people.
ALIKE = {
    **{name: name for name in ("tool", "scope", "seed", "examples", "strict", "revision", "dialect", "rules")},
    **{"model_format": "format", "settings_note": "settings"},
}


def merged(named: dict[str, Report], entries: Sequence[known.Entry] | None = None) -> Report:
    """`named` has each report by its file. `entries` take the place of the list that the runs were given."""
    _require_one_run(named)
    reports = sorted(named.values(), key=lambda report: _shard_of(report)[0])
    first, missing = reports[0], _missing_shards(reports)
    if len(reports) == 1 and entries is None and not missing:
        return first
    results = [result for report in reports for result in report.results]
    left_out = _distinct(each for report in reports for each in report.left_out if missing or each != OTHER_SHARDS)
    stale = _distinct(reason for report in reports for reason in report.reasons if ", line " in reason)
    if entries is not None or first.known_entries:
        unlisted = list(map(known.unlisted, results))
        entries = first.known_entries if entries is None else entries
        stale = [*([] if entries is not first.known_entries else stale), *_stale(unlisted, entries, first, left_out)]
        results = known.accepting(unlisted, entries)

    verdict = verdict_of(results, stale)
    parts = verdicts_by_part(results, first.scope != MODEL_FREE) if first.parts else {}
    compared = {part for report in reports for part, outcome in report.parts.items() if outcome == PASS}
    own = [set(unchecked_in(report.results)) | set(report.left_out) for report in reports]
    others = (
        each for report, said in zip(reports, own, strict=True) for each in report.unchecked or () if each not in said
    )
    signals = {family.name: family.signal for report in reports for family in report.families}
    devices = _distinct(device for report in reports for device in report.operations)
    return replace(
        first,
        verdict=INCOMPLETE if missing and verdict == PASS else verdict,
        reasons=[*_distinct(stale), *(f"shard {name} is missing" for name in missing)],
        shard=", ".join(report.shard for report in reports if report.shard) if missing else None,
        scope_text=max((report.scope_text for report in reports), key=len),
        seconds=round(sum(report.seconds for report in reports), 1),
        date=max(report.date for report in reports),
        warnings=_distinct(each for report in reports for each in report.warnings),
        conventions=_distinct(each for report in reports for each in report.conventions),
        unchecked=None if first.unchecked is None else _distinct([*unchecked_in(results), *others, *left_out]),
        left_out=left_out,
        known_entries=list(entries or ()),
        operations={d: sorted({n for report in reports for n in report.operations.get(d, ())}) for d in devices},
        parts={part: PASS if each == NOT_JUDGED and part in compared else each for part, each in parts.items()},
        fitting_flags=fitting_flags(results),
        families=summaries(results, signals.get),
        results=results,
    )


def _require_one_run(named: dict[str, Report]) -> None:
    (first_name, first), *others = named.items()
    seen = {result.id: first_name for result in first.results}
    for name, report in others:
        facts = {words: (getattr(first, field), getattr(report, field)) for field, words in ALIKE.items()}
        facts |= {
            field: (getattr(first.build, field), getattr(report.build, field)) for field in ("version", "backend")
        }
        facts["number of shards"] = _shard_of(first)[1], _shard_of(report)[1]
        for words, (one, other) in facts.items():
            if one != other:
                problem = f"{first_name} and {name} are not of one run: their {words} is {one} and {other}"
                raise CannotRun(f"{problem}. To compare two runs, use --against")
        for result in report.results:
            if seen.setdefault(result.id, name) != name:
                raise CannotRun(f"{seen[result.id]} and {name} both have {result.id}: give each shard once")


def _shard_of(report: Report) -> tuple[int, int]:
    index, _, count = (report.shard or "1/1").partition(",")[0].partition("/")
    return int(index), int(count)


def _missing_shards(reports: Sequence[Report]) -> list[str]:
    count = _shard_of(reports[0])[1]
    present = {name for report in reports for name in (report.shard or "1/1").split(", ")}
    return [name for name in (f"{index}/{count}" for index in range(1, count + 1)) if name not in present]


def _stale(
    results: Sequence[Result], entries: Sequence[known.Entry], first: Report, left_out: Sequence[str]
) -> list[str]:
    """An entry is judged only if all its checks are here."""
    ids = [str(result.id) for result in results]
    counts, families = {entry.glob: entry.checks for entry in first.known_entries}, {r.id.family for r in results}

    def is_whole(entry: known.Entry) -> bool:
        if entry.glob in counts:
            return counts[entry.glob] == len(matching(ids, entry.glob))
        if first.unchecked is None:  # the first release did not say what it left out
            return bool(first.shard and matching(ids, entry.glob))
        return not left_out or (left_out == [OTHER_FAMILIES] and entry.glob.partition("/")[0] in families)

    return known.stale(results, list(filter(is_whole, entries)), ids)


def _distinct(values: Iterable[T]) -> list[T]:
    return list(dict.fromkeys(values))
