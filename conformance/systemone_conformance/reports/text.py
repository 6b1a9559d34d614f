"""The report for a terminal, and as Markdown for a job summary."""

import re

from ..core.terminal import one_line, shorten, table, visible
from .outline import FAILURES, FAMILY_COLUMNS, Group, closing, family_row, known_line, opening, sections, verdict_line
from .page import Page
from .report import Report

MOST_CAUSES = 12


def _facts(facts: list[tuple[str, str]]) -> list[str]:
    lines = []
    for name, text in facts:
        if name in ("diff", "log"):
            parts = [f"| {one_line(part)}" for part in text.split("\n")]
        elif name == "operation":
            parts = list(map(one_line, text.split("\n")))
        else:
            parts = [one_line(shorten(text) if name == "request" else text)]
        lines += [f"{name if i == 0 else '':<12}{part}" for i, part in enumerate(parts)]
    return lines


def _brief(group: Group) -> list[str]:
    example = group.example
    lines = [f"- {one_line(group.title)} ({group.extent})"]
    if example.outcome == "known" and example.request:
        lines.append(f"    {example.family}: {one_line(shorten(example.request, 160))}")
    return lines + [f"    | {one_line(line)}" for line in example.log.splitlines()]


def _changes(report: Report) -> list[str]:
    parts = (["", heading, *(f"- {line}" for line in lines)] for heading, lines in report.changes.items())
    return [one_line(line) for part in parts for line in part]


def _rest(groups: list[Group]) -> list[str]:
    more = len(groups) - MOST_CAUSES
    return [f"... and {more} more causes; --json and --html have them all."] if more > 0 else []


def terminal(report: Report, details: bool = False) -> str:
    """Without `details`, a passing run takes one screen."""
    is_brief = not details and {report.verdict, *report.parts.values()} == {"pass"}
    lines = _facts([fact for fact in opening(report) if not is_brief or fact[0] != "date"])
    lines.append(table(FAMILY_COLUMNS, map(family_row, report.families), left=(0, 1)))
    shown = sections(report, details)
    if report.warnings:
        lines += ["", "Warnings about the file", *(f"- {one_line(text)}" for text in report.warnings)]
    for name, groups in shown.items():
        lines += ["", name]
        if name != FAILURES:
            lines += [line for group in groups for line in _brief(group)]
            continue
        for number, group in enumerate(groups[:MOST_CAUSES], start=1):
            lines += ["", f"{number}. {one_line(group.title)}", *(f"   {line}" for line in _facts(group.facts()))]
        lines += _rest(groups)
    lines += _changes(report)
    if shown or report.warnings or report.changes:
        lines.append("")
    if known := known_line(report):
        lines += _facts([("known", known if details else f"{known}: see --details")])
    lines += [] if is_brief else _facts(closing(report))
    return "\n".join([*lines, *map(one_line, report.reasons), verdict_line(report)])


def fenced(lines: list[str]) -> list[str]:
    """Inside a fence longer than any in the text, nothing is markup."""
    text = visible("\n".join(lines))
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return [f"{fence}text", text, fence, ""]


def markdown(page: Page) -> str:
    lines = [f"## {page.verdict.upper()}", "", *fenced([page.line])] if not page.report else [f"## {page.line}", ""]
    titles, *rows = page.table
    lines += fenced(_facts(page.facts))
    lines += [*("| " + " | ".join(row) + " |" for row in [titles, ["---"] * len(titles), *rows]), ""]
    for heading, listed in page.lists.items():
        lines += fenced([one_line(heading), *(f"- {one_line(line)}" for line in listed)])
    for name, groups in reversed(page.sections.items()):
        lines += [f"### {name}", ""]
        if name != FAILURES:
            lines += fenced([line for group in groups for line in _brief(group)])
            continue
        for group in groups[:MOST_CAUSES]:
            lines += fenced([one_line(group.title), "", *_facts(group.facts())])
        lines += [*_rest(groups), ""]
    return "\n".join(lines)
