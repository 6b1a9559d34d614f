"""What a gate has found, in the form that the Markdown, HTML and JUnit writers take from `check` and `compare`."""

from dataclasses import dataclass, field
from typing import Literal

from . import outline
from .outline import Group
from .report import Report, Result, Verdict


@dataclass(frozen=True)
class Case:
    """This is one test case of JUnit."""

    suite: str
    name: str
    outcome: Literal["pass", "failure", "error", "skipped"]
    message: str = ""
    kind: str = ""
    text: str = ""


@dataclass(frozen=True)
class Page:
    verdict: Verdict
    line: str  # the verdict in words
    facts: list[tuple[str, str]]
    table: list[list[str]]  # the first row has the titles
    lists: dict[str, list[str]]  # lines by their heading
    cases: list[Case]
    sections: dict[str, list[Group]] = field(default_factory=dict)
    report: Report | None = None  # of `check`, from which the HTML page draws more


def page_of(report: Report) -> Page:
    cases = list(map(_case, report.results))
    # A reader that only counts failures must not take an incomplete run, or a stale list, for a pass.
    if report.reasons or report.verdict == "incomplete":
        message = "; ".join(report.reasons) or "a MUST went unjudged"
        cases.append(Case("run", "verdict", "failure" if report.verdict == "fail" else "error", message))
    known = [("known", line)] if (line := outline.known_line(report)) else []
    lists = {"Reasons for the verdict": report.reasons, "Warnings about the file": report.warnings}
    return Page(
        verdict=report.verdict,
        line=outline.verdict_line(report),
        facts=[*outline.opening(report), *known, *outline.closing(report)],
        table=[list(outline.FAMILY_COLUMNS), *map(outline.family_row, report.families)],
        lists={heading: lines for heading, lines in lists.items() if lines} | report.changes,
        cases=cases,
        sections=outline.sections(report),
        report=report,
    )


def _case(result: Result) -> Case:
    message = result.listed or result.divergence or result.cause
    if result.outcome == "pass":
        return Case(result.family, result.id, "pass")
    if not (result.outcome == "fail" and result.binding):
        return Case(result.family, result.id, "skipped", f"{result.level} {result.outcome}: {message}")
    facts = [pair for each in result.faults() for pair in [("cause", each.cause), *Group("", [each]).facts()]]
    text = "\n".join(f"{name}: {text}" for name, text in facts)
    return Case(result.family, result.id, "failure", message, result.requirement, text)
