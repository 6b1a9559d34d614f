"""The report for a terminal, and as Markdown for a job summary."""

import re
import textwrap

from ..core.findings import KNOWN, PASS
from ..core.tables import table
from ..core.terminal import shorten, visible
from .outline import FAILURES, FAMILY_COLUMNS, Group, about, closing, family_row, known_line, sections, verdict_line
from .report import Report

MOST_CAUSES = 12


def _one_line(text: str) -> str:
    """A server's words must not start a line of their own, where a CI runner would obey them."""
    return visible(text).replace("\n", "\\n")


def _facts(facts: list[tuple[str, str]]) -> list[str]:
    lines = []
    for name, text in facts:
        if name in ("diff", "log"):
            parts = [f"| {_one_line(part)}" for part in text.split("\n")]
        else:
            parts = [_one_line(shorten(text) if name == "request" else text)]
        lines += [f"{name if i == 0 else '':<12}{part}" for i, part in enumerate(parts)]
    return lines


def _brief(group: Group) -> list[str]:
    example = group.example
    lines = [f"- {_one_line(group.title)} ({group.extent})"]
    if example.finding.outcome == KNOWN and example.finding.request:
        lines.append(f"    {example.id.family}: {_one_line(shorten(example.finding.request, 160))}")
    return lines + [f"    | {_one_line(line)}" for line in example.finding.log.splitlines()]


def _rest(groups: list[Group]) -> list[str]:
    more = len(groups) - MOST_CAUSES
    return [f"... and {more} more causes; --json and --html have them all."] if more > 0 else []


def terminal(report: Report, details: bool = False) -> str:
    """Without `details`, a passing run takes one screen."""
    is_brief = not details and {report.verdict, *report.parts.values()} == {PASS}
    lines = _facts([fact for fact in about(report) if not is_brief or fact[0] != "date"])
    lines.append(table(FAMILY_COLUMNS, map(family_row, report.families), left=(0, 1)))
    shown = sections(report, details)
    if report.warnings:
        lines += ["", "Warnings about the file", *(f"- {_one_line(text)}" for text in report.warnings)]
    for name, groups in shown.items():
        lines += ["", name]
        if name != FAILURES:
            lines += [line for group in groups for line in _brief(group)]
            continue
        for number, group in enumerate(groups[:MOST_CAUSES], start=1):
            lines += [
                "",
                f"{number}. {_one_line(group.title)}",
                textwrap.indent("\n".join(_facts(group.facts())), "   "),
            ]
        lines += _rest(groups)
    for heading, changed in report.changes.items():
        lines += ["", _one_line(heading), *(f"- {_one_line(line)}" for line in changed)]
    if shown or report.warnings or report.changes:
        lines.append("")
    if known := known_line(report):
        lines += _facts([("known", known if details else f"{known}: see --details")])
    lines += [] if is_brief else _facts(closing(report))
    return "\n".join([*lines, *map(_one_line, report.reasons), verdict_line(report)])


def fenced(lines: list[str]) -> list[str]:
    """Inside a fence longer than any in the text, nothing is markup."""
    text = visible("\n".join(lines))
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return [f"{fence}text", text, fence, ""]


def markdown(report: Report) -> str:
    known = [("known", line)] if (line := known_line(report)) else []
    lines = [
        f"## {verdict_line(report)}",
        "",
        *fenced([*_facts(about(report) + known + closing(report)), *map(_one_line, report.reasons)]),
    ]
    rows = [FAMILY_COLUMNS, ["---"] * len(FAMILY_COLUMNS), *map(family_row, report.families)]
    lines += [*("| " + " | ".join(row) + " |" for row in rows), ""]
    if report.warnings:
        lines += ["### Warnings about the file", "", *fenced(report.warnings)]
    if report.changes:
        changed = (
            line for heading, own in report.changes.items() for line in [heading, *(f"- {each}" for each in own)]
        )
        lines += ["### Changes", "", *fenced(list(map(_one_line, changed)))]
    for name, groups in reversed(sections(report).items()):
        lines += [f"### {name}", ""]
        if name != FAILURES:
            lines += fenced([line for group in groups for line in _brief(group)])
            continue
        for group in groups[:MOST_CAUSES]:
            lines += fenced([_one_line(group.title), "", *_facts(group.facts())])
        lines += [*_rest(groups), ""]
    return "\n".join(lines)
