"""The one verdict, and all else that follows from a report's results. A run and a merged report both end here."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence

from msgspec.structs import replace
from systemone_fixtures.records import JSON_GROUP

from ..checks.trials.trial import REQUIREMENTS_OF_TRIALS
from ..core.causes import RIGHT_LENGTH, UNDIAGNOSED, Part
from ..core.options import CANNOT_JUDGE
from ..targets.survey import MODEL_FREE
from .known import Listing, unlisted
from .report import OUTCOMES, FamilySummary, Outcome, Report, Result, Verdict

EXIT_STATUS: dict[Verdict, int] = {"pass": 0, "fail": 1, "incomplete": 3}
LOADS = "model.loads"
MAY_BE_THE_PROMPT = [(RIGHT_LENGTH.id,), (UNDIAGNOSED.id,)]


def concluded(report: Report, signals: Mapping[str, float | None]) -> Report:
    """`report.unchecked` has only what the results do not show. `report.parts` passes what a failure showed right."""
    results = unlisted(report.results)
    listing = Listing(results, report.known_entries)
    results, problems = list(map(listing.accepted, results)), [*report.reasons, *listing.problems()]
    verdict = "fail" if problems else verdict_of(results)
    missing = [f"shard {name} is missing" for name in report.missing_shards]
    flags = {fault.flag for fault in _failing(results)}
    unchecked = [*unchecked_in(results), *(report.unchecked or ()), *report.left_out]
    return replace(
        report,
        verdict="incomplete" if missing and verdict == "pass" else verdict,
        reasons=[*problems, *missing, *([] if results else ["no check was run"])],
        unchecked=None if report.unchecked is None else list(dict.fromkeys(unchecked)),
        limits=_with_families(results, lambda result: result.limit),
        parts={part: _verdict_on(part, report, results) for part in report.parts},
        fitting_flags=[] if "" in flags else sorted(flags),
        families=[
            _summary(name, results, signals.get(name)) for name in dict.fromkeys(each.family for each in results)
        ],
        results=results,
    )


def for_bisect(report: Report, cases: Sequence[str]) -> int:
    """A model that does not load says nothing of the fault that is sought, unless the user has chosen those checks."""
    is_about_loading = any(LOADS in case for case in cases)
    if any(fault.blames != LOADS or is_about_loading for fault in _failing(report.results)):
        return 1
    return 0 if verdict_of(report.results) == "pass" else CANNOT_JUDGE


def counts(result: Result) -> bool:
    return result.binding and not result.optional


def verdict_of(results: Iterable[Result]) -> Verdict:
    outcomes = {result.outcome for result in results if counts(result)}
    if "fail" in outcomes:
        return "fail"
    return "incomplete" if not outcomes or outcomes & {"not-judged", "unsupported"} else "pass"


def _failing(results: Iterable[Result]) -> list[Result]:
    return [fault for result in results if result.binding and result.outcome == "fail" for fault in result.faults()]


def _verdict_on(part: Part, report: Report, results: Sequence[Result]) -> Outcome:
    """A part passes only if something of it was compared. Listed failures do not count."""
    if any(fault.part == part for fault in _failing(results)):
        return "fail"
    if part == "prompt" and any(fault.cause_ids[:1] in MAY_BE_THE_PROMPT for fault in _failing(results)):
        return "not-judged"
    passed = [result for result in results if result.binding and result.outcome == "pass"]
    if part == "wire":
        is_compared = bool(passed) or any(fault.part for fault in _failing(results))
    else:
        is_compared = report.scope != MODEL_FREE and any(result.gap is not None for result in passed)
    return "pass" if is_compared or report.parts[part] == "pass" else "not-judged"


def unchecked_in(results: Sequence[Result]) -> list[str]:
    def unchecked(result: Result) -> str:
        unjudged = counts(result) and result.outcome in ("unsupported", "not-judged")
        return result.unchecked or ("some checks" if unjudged else "")

    return _with_families(results, unchecked)


def _with_families(results: Sequence[Result], words: Callable[[Result], str]) -> list[str]:
    """This is what the results say, each with the families that it holds for."""
    families: dict[str, dict[str, None]] = {}
    for result in results:
        if result.binding and (what := words(result)):
            families.setdefault(what, {})[result.family] = None

    def where(names: list[str]) -> str:
        if len({result.family for result in results}) == 1 or names == [JSON_GROUP]:
            return ""
        return f" ({', '.join(names)})" if len(names) <= 3 else f" ({len(names)} families)"

    return [what + where(list(names)) for what, names in families.items()]


def _summary(family: str, results: Sequence[Result], signal: float | None) -> FamilySummary:
    own = [result for result in results if result.family == family]
    outcomes = Counter(result.outcome for result in own if result.binding)
    measured = [result for result in own if result.outcome == "pass" and result.gap is not None]
    trials = [result for result in measured if result.requirement in REQUIREMENTS_OF_TRIALS]
    on_probes = [result for result in measured if result.requirement not in REQUIREMENTS_OF_TRIALS]
    return FamilySummary(
        name=family,
        verdict="unsupported" if set(outcomes) == {"unsupported"} else verdict_of(own),
        counts={outcome: outcomes[outcome] for outcome in OUTCOMES},
        signal=signal,
        noise=max((result.gap or 0 for result in on_probes), default=None),
        tolerance=max((result.tolerance or 0 for result in on_probes), default=None),
        replicas=max((round((result.gap or 0) / (result.tolerance or 1), 3) for result in trials), default=None),
    )
