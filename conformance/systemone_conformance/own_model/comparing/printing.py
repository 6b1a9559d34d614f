"""The result of `compare`, as a page and on the terminal."""

from dataclasses import fields

from systemone_reference.values import Json

from ...comparison.noise import FLOORS
from ...core.terminal import one_line, say, table
from ...reports.page import Case, Page
from ...reports.report import Verdict
from ..snapshots import Origin

FLIP = "line {line}, {question!r}: {decisions[0]!r} (by {margins[0]:.3f}) -> {decisions[1]!r} (by {margins[1]:.3f})"
MOST_LISTED = 5  # of the answers that only moved; every flip and crossing is listed


def comparison_page(report: Json) -> Page:
    verdict, line = _verdict(report)
    sides = [Origin(*(side[each.name] for each in fields(Origin))) for side in report["sides"]]
    facts = [("A", str(sides[0])), ("B", str(sides[1])), ("noise", _noise(report["noise"]))]
    lists = {heading: lines for heading, lines in _lists(report).items() if lines}
    shown = "\n".join(text for heading, lines in lists.items() for text in (heading, *lines))
    cases = [
        Case("compare", name, "failure", "; ".join(broken), name, shown) if broken else Case("compare", name, "pass")
        for name, broken in report["rules"].items()
    ]
    cases.append(Case("compare", "complete", "error" if report["incomplete"] else "pass", report["incomplete"] or ""))
    return Page(verdict, ". ".join([line, *report["caveats"]]), facts, _table(report), lists, cases)


def print_page(page: Page) -> None:
    say(f"{table(page.table[0], page.table[1:])}\n\n{dict(page.facts)['noise']}")
    for heading, lines in page.lists.items():
        say("\n  ".join([f"\n{heading}", *map(one_line, lines)]))
    say(f"\n{one_line(page.line)}")


def _verdict(report: Json) -> tuple[Verdict, str]:
    if report["exceeded"]:
        return "fail", "FAIL: " + "; ".join(report["exceeded"])
    if report["incomplete"]:
        return "incomplete", f"INCOMPLETE: {report['incomplete']}"
    if report["limits"] or report["noise"]["is_a_limit"]:
        return "pass", f"PASS: {'within the limits' if report['limits'] else 'the sides differ only by noise'}"
    return "pass", "No limit is set, so the drift fails nothing: see --within-noise and --max-flips"


def _table(report: Json) -> list[list[str]]:
    def count(totals: Json, name: str) -> str:
        noise = totals[f"{name}_within_noise"]
        return f"{totals[name]} ({noise} noise)" if noise else str(totals[name])

    rows = [["", "questions", "mean drift", "max drift", "flips", "crossings"]]
    for name, totals in {**report["by_type"], **report["by_length"], "all": report["all"]}.items():
        drifts = [f"{totals[key]:.4f}" for key in ("mean_drift", "drift")]
        crossings = "-" if report["threshold"] is None else count(totals, "crossings")
        rows.append([name, str(totals["questions"]), *drifts, count(totals, "flips"), crossings])
    return rows


def _noise(noise: Json) -> str:
    apart = f"The scores differ by {noise['scatter']:.2g}"
    if noise["floor"] is None:
        return f"{apart}. No noise floor is known, so every flip counts: --model FILE measures one."
    floors = f", or {noise['scatter'] / noise['floor']:.2f} floors" if noise["floor"] else ""
    return f"The noise floor is {noise['floor']:.2g} ({noise['from']}). {apart}{floors}."


def _lists(report: Json) -> dict[str, list[str]]:
    noise, refused = report["noise"], report["refused_by_both"]

    def flips(within_noise: bool) -> list[str]:
        return [FLIP.format(**flip) for flip in report["flips"] if flip["within_noise"] == within_noise]

    def first(lines: list[str]) -> list[str]:
        return lines[:MOST_LISTED] + [f"and {len(lines) - MOST_LISTED} more"] * bool(lines[MOST_LISTED:])

    return {
        "Where the GGUF parts from the original": [line for each in report["conversion"] for line in each["lines"]],
        "What the answers show together": [f"{bias['cause']} ({bias['detail']})" for bias in noise["biases"]],
        f"Answers with a score that moved by over {FLOORS} floors": first(
            ["line {line}, {question!r}: by {gap:.2g}".format(**each) for each in noise["outliers"]]
        ),
        "Other counts of tokens": first(["line {line}: A {a}; B {b}".format(**each) for each in report["recounted"]]),
        "Flipped decisions, with each side's margin over its runner-up": flips(within_noise=False),
        "Flips that the noise explains": flips(within_noise=True),
        f"Crossings of {report['threshold']}": [
            f"line {pair['line']}, {pair['question']!r}: {key!r} {before:.3f} -> {after:.3f}"
            + (" (noise)" if pair["within_noise"] else "")
            for pair in report["crossings"]
            for key, before, after in pair["crossed"]
        ],
        "Not answered alike": ["line {line}: A {a!r}; B {b!r}".format(**each) for each in report["mismatches"]],
        "Refused by both sides": [f"{refused} of the requests; `explain` says why"] if refused else [],
    }
