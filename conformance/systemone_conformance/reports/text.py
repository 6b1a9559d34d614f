"""The report for a terminal, and as Markdown for a job summary."""

import re
import textwrap

from systemone_reference.values import Json

from ..core.terminal import shorten, visible
from .outline import FAMILY_COLUMNS, Group, about, family_row, sections, verdict_line

MOST_CAUSES = 12


def _one_line(text: str) -> str:
    """A server's words must not start a line of their own, where a CI runner would obey them."""
    return visible(text).replace("\n", "\\n")


def _facts(facts: list[tuple[str, str]]) -> list[str]:
    lines = []
    for name, text in facts:
        parts = text.split("\n") if name in ("diff", "log") else [shorten(text) if name == "request" else text]
        lines += [
            f"{name if i == 0 else '':<12}{'| ' * (name in ('diff', 'log'))}{_one_line(part)}"
            for i, part in enumerate(parts)
        ]
    return lines


def _brief(group: Group) -> list[str]:
    request = group.example.get("request") if group.example["outcome"] == "known" else None
    lines = [f"- {_one_line(group.title)} ({group.extent})"]
    lines += [f"    {group.example['family']}: {_one_line(shorten(request, 160))}"] if request else []
    return lines + (
        [f"    | {_one_line(line)}" for line in group.example["log"].split("\n")] if "log" in group.example else []
    )


def _rest(groups: list[Group]) -> list[str]:
    more = len(groups) - MOST_CAUSES
    return [f"... and {more} more causes; --json and --html have them all."] if more > 0 else []


def terminal(report: Json) -> str:
    lines = [*_facts(about(report)), ""]
    for row in [FAMILY_COLUMNS, *map(family_row, report["families"])]:
        lines.append(f"{row[0]:<25}{row[1]:<12}" + "".join(f"{cell:>10}" for cell in row[2:]))
    if report["warnings"]:
        lines += ["", "Warnings about the file", *(f"- {_one_line(text)}" for text in report["warnings"])]
    for name, groups in sections(report).items():
        lines += ["", name]
        if name != "Failures":
            lines += [line for group in groups for line in _brief(group)]
            continue
        for number, group in enumerate(groups[:MOST_CAUSES], start=1):
            lines += [
                "",
                f"{number}. {_one_line(group.title)}",
                textwrap.indent("\n".join(_facts(group.facts())), "   "),
            ]
        lines += _rest(groups)
    return "\n".join([*lines, "", *map(_one_line, report["reasons"]), verdict_line(report)])


def _fenced(lines: list[str]) -> list[str]:
    """Inside a fence longer than any in the text, nothing is markup."""
    text = visible("\n".join(lines))
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return [f"{fence}text", text, fence, ""]


def markdown(report: Json) -> str:
    lines = [f"## {verdict_line(report)}", "", *_fenced([*_facts(about(report)), *report["reasons"]])]
    rows = [FAMILY_COLUMNS, ["---"] * len(FAMILY_COLUMNS), *map(family_row, report["families"])]
    lines += [*("| " + " | ".join(row) + " |" for row in rows), ""]
    if report["warnings"]:
        lines += ["### Warnings about the file", "", *_fenced(report["warnings"])]
    for name, groups in reversed(sections(report).items()):
        lines += [f"### {name}", ""]
        if name != "Failures":
            lines += _fenced([line for group in groups for line in _brief(group)])
            continue
        for group in groups[:MOST_CAUSES]:
            lines += _fenced([_one_line(group.title), "", *_facts(group.facts())])
        lines += [*_rest(groups), ""]
    return "\n".join(lines)
