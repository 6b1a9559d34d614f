"""What every form of the report says, in the order that it says it."""

import shlex
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from systemone_fixtures.requirements import REQUIREMENTS

from ..core.findings import FAIL, KNOWN, NOT_JUDGED, OUTCOMES, PASS, UNSUPPORTED, Finding, Outcome, Result
from ..core.terminal import shorten
from ..divergences.catalogue import DIVERGENCES
from ..targets.operations import FLASH_ATTENTION
from .report import FamilySummary, Report
from .verdict import INCOMPLETE

HEADLINES = {
    "pass": "the server conforms",
    "fail": "the server does not conform",
    "incomplete": "nothing failed, but a MUST went unjudged",
}
FAMILY_COLUMNS = ("family", "verdict", "pass", "fail", "known", "unjudged", "noise", "tolerance", "replicas")
FAILURES = "Failures"
PART_NAMES = {"prompt": "the prompt", "numbers": "the numbers", "wire": "the wire format"}
EXAMPLES = {divergence.example for divergence in DIVERGENCES.values()}


@dataclass(frozen=True)
class Group:
    """Results with one cause, shown once through the one with the shortest request."""

    title: str
    results: list[Result]

    @property
    def example(self) -> Result:
        def rank(result: Result) -> tuple[bool, bool, bool, bool, int]:
            finding = result.finding
            uncited = finding.outcome == KNOWN and str(result.id) not in EXAMPLES
            indirect = finding.blames not in ("", result.id.requirement) or bool(finding.shared_from)
            return uncited, finding.follows, not _shows_both(finding), indirect, len(finding.request)

        return min(self.results, key=rank)

    @property
    def extent(self) -> str:
        families = list(dict.fromkeys(result.id.family for result in self.results))
        where = ", ".join(families) if len(families) <= 4 else f"{len(families)} families"
        following = sum(result.finding.follows for result in self.results)
        consequences = f", {following:,} of them as a consequence" if following and self.results[1:] else ""
        return f"{counted(len(self.results), 'check')} in {where}{consequences}"

    def facts(self) -> list[tuple[str, str]]:
        example, finding = self.example, self.example.finding
        requirement = REQUIREMENTS[finding.blames or example.id.requirement]
        others = sorted({result.id.requirement for result in self.results} - {requirement.id})
        facts = {
            "requirement": f"{requirement.id}: {requirement.text}",
            "seen in": self.extent + (f"; also under {shorten(', '.join(others), 150)}" if others else ""),
            "example": str(example.id),
            "detail": finding.detail,
            "diff": finding.diff,
            "expected": finding.expected,
            "got": finding.got,
            "log": finding.log,
            "request": finding.request,
            "model": ", with ".join(filter(None, [server.model, server.mmproj])) if (server := example.server) else "",
            "started": shlex.join([*server.variables, *server.command]) if server else "",
            "saved as": example.request_file,
            "repeat": example.repeat,
        }
        return [(name, text) for name, text in facts.items() if text]


def _shows_both(finding: Finding) -> bool:
    return "\nserver " in finding.diff


def one_by_one(result: Result) -> list[Result]:
    """A result for each fault of a failure."""
    return [replace(result, finding=replace(fault, also=())) for fault in result.finding.faults]


def counted(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def _grouped(results: Iterable[Result], titles: Callable[[Result], list[str]]) -> list[Group]:
    groups: dict[str, list[Result]] = {}
    for result in results:
        for title in titles(result):
            groups.setdefault(title, []).append(result)
    return [Group(*item) for item in sorted(groups.items(), key=lambda item: -len(item[1]))]


def _by_cause(result: Result) -> list[str]:
    stage, cause = result.finding.stage, result.finding.cause
    return [f"{stage}: {cause}" if result.finding.outcome == FAIL and not cause.startswith(stage) else cause]


def _by_account(result: Result) -> list[str]:
    """A result that several divergences account for is listed under each."""
    if result.finding.listed:
        return [f"listed: {result.finding.listed}"]
    return [f"{name}: {DIVERGENCES[name].text}" for name in result.finding.divergences] or _by_cause(result)


def sections(report: Report, details: bool = True) -> dict[str, list[Group]]:
    """Without `details`, only those that keep the run from passing."""

    def having(*outcomes: Outcome, binding: bool = True) -> list[Result]:
        results = (r for r in report.results if r.id.binding == binding and r.finding.outcome in outcomes)
        return [result for result in results if details or not result.finding.optional]

    found = {}
    if details:
        found["Known divergences"] = _grouped(having(KNOWN), _by_account)
        advisory = having(FAIL, KNOWN, UNSUPPORTED, NOT_JUDGED, binding=False)
        found["Advisory, apart from the verdict"] = _grouped(advisory, _by_account)
    found["Unsupported"] = _grouped(having(UNSUPPORTED), _by_cause)
    found["Not judged"] = _grouped(having(NOT_JUDGED), _by_cause)
    found[FAILURES] = _grouped((each for result in having(FAIL) for each in one_by_one(result)), _by_cause)
    return {name: groups for name, groups in found.items() if groups}


def about(report: Report) -> list[tuple[str, str]]:
    named = f"{report.revision_id} ({report.revision})" if report.revision_id not in (None, report.revision) else None
    return [
        ("target", report.target),
        *([("date", f"{report.date}, by {report.tool}")] if report.date else []),
        ("runs on", "; ".join(filter(None, [str(report.build), report.settings_note]))),
        *([("computed", _computed(report.operations))] if report.operations else []),
        ("revision", report.revision_note or named or report.revision or "not determined"),
        ("checked", report.scope_text + (f"; shard {report.shard}" if report.shard else "")),
        *(
            [("wire", "; ".join([f"{report.dialect}'s dialect is expected", *report.conventions]))]
            if report.conventions
            else []
        ),
    ]


def closing(report: Report) -> list[tuple[str, str]]:
    """What stands just before the verdict."""
    parts = "; ".join(f"{PART_NAMES[part]}: {outcome}" for part, outcome in report.parts.items())
    flags = " ".join(report.fitting_flags)
    hint = flags and f"every failure is a convention that another server may have: check it with {flags}"
    return [(name, text) for name, text in (("parts", parts), ("hint", hint)) if text]


def _computed(operations: dict[str, list[str]]) -> str:
    """The device that did most is counted, and what any other did is listed.

    >>> _computed({"CPU": ["GET_ROWS"], "CUDA0": ["FLASH_ATTN_EXT", "MUL_MAT"]})
    '2 operations on CUDA0; GET_ROWS on CPU; flash attention ran on CUDA0'
    """
    first, *others = sorted(operations, key=lambda device: -len(operations[device]))
    parts = [f"{counted(len(operations[first]), 'operation')} on {first}"]
    parts += [f"{', '.join(operations[device])} on {device}" for device in others]
    flashed = " and ".join(device for device in operations if FLASH_ATTENTION in operations[device])
    return "; ".join([*parts, f"flash attention ran on {flashed}" if flashed else "flash attention did not run"])


def known_line(report: Report) -> str:
    """All that is known and advisory, in one line. Empty if there is none."""
    known = [r.finding for r in report.results if r.id.binding and r.finding.outcome == KNOWN]
    names = list(dict.fromkeys(name for finding in known if not finding.listed for name in finding.divergences))
    parts = []
    if names:
        owners = " and ".join(sorted({DIVERGENCES[name].implementation for name in names}))
        some = ", ".join(names if len(names) <= 3 else [*names[:2], "..."])
        if report.implementation == owners or report.unchecked is None:
            parts.append(f"{counted(len(names), 'known divergence')} of {owners} ({some})")
        else:
            parts.append(
                f"this server copies {counted(len(names), 'divergence')} of {owners} ({some}), against the spec"
            )
    if listed := [finding for finding in known if finding.listed]:
        parts.append(counted(len(listed), "listed failure"))
    if advised := [r for r in report.results if not r.id.binding and r.finding.outcome in (FAIL, KNOWN)]:
        parts.append(counted(len(advised), "advisory note"))
    return "; ".join(parts)


def verdict_line(report: Report) -> str:
    total = {outcome: sum(family.counts[outcome] for family in report.families) for outcome in OUTCOMES}
    counts = ", ".join(f"{count:,} {outcome}" for outcome, count in total.items() if count) or "no checks"
    headline = HEADLINES[report.verdict]
    if report.verdict == FAIL and not total[FAIL]:
        headline = "the list of known failures is out of date"
    if report.verdict == INCOMPLETE and any(reason.endswith("is missing") for reason in report.reasons):
        headline = "nothing failed, but a shard is missing"
    if report.verdict == PASS and report.scope == "model-free":
        headline += ", as far as the model-free checks can see"
    line = f"{report.verdict.upper()}: {headline} ({counts}; {report.seconds:.0f} s)"
    if report.unchecked is None:
        return line
    return (
        f"{line}. Unchecked: {'; '.join(report.unchecked)}." if report.unchecked else f"{line}. No check was left out."
    )


def figure(value: float | None) -> str:
    return "-" if value is None else f"{value:.2g}"


def family_row(family: FamilySummary) -> list[str]:
    counts = family.counts
    numbers = [counts[PASS], counts[FAIL], counts[KNOWN], counts[UNSUPPORTED] + counts[NOT_JUDGED]]
    share = "-" if family.replicas is None else f"{family.replicas:.0%}"
    return [family.name, family.verdict, *map(str, numbers), figure(family.noise), figure(family.tolerance), share]
