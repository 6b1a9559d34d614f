"""The sums of `compare`, and its result on the terminal."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict
from statistics import fmean

from systemone_reference.values import Json

from ...comparison.noise import FLOORS
from ...comparison.pairs import Pair
from ...core.terminal import say, table

LENGTHS = (64, 128, 256, 512, 1024, 4096)
FLIP = "line {line}, {question!r}: {decisions[0]!r} (by {margins[0]:.3f}) -> {decisions[1]!r} (by {margins[1]:.3f})"
MOST_LISTED = 5  # of the answers that only moved; every flip and crossing is listed


def sums(pairs: Sequence[Pair]) -> dict[str, Json]:
    by_type = defaultdict(list)
    by_length = defaultdict(list)
    for pair in sorted(pairs, key=lambda pair: pair.tokens):
        length = next((f"up to {n} tokens" for n in LENGTHS if pair.tokens <= n), f"over {LENGTHS[-1]} tokens")
        by_type[pair.type].append(pair)
        by_length[length].append(pair)
    return {
        "all": _totals(pairs),
        "by_type": {name: _totals(found) for name, found in sorted(by_type.items())},
        "by_length": {name: _totals(found) for name, found in by_length.items()},
        "flips": [asdict(pair) for pair in pairs if pair.flips],
        "crossings": [asdict(pair) for pair in pairs if pair.crossed],
    }


def _totals(pairs: Sequence[Pair]) -> dict[str, float]:
    drifts = [pair.drift for pair in pairs] or [0.0]
    return {
        "questions": len(pairs),
        "mean_drift": fmean(drifts),
        "drift": max(drifts),
        "flips": sum(pair.flips for pair in pairs),
        "crossings": sum(bool(pair.crossed) for pair in pairs),
        "flips_within_noise": sum(pair.flips and pair.within_noise for pair in pairs),
        "crossings_within_noise": sum(bool(pair.crossed) and pair.within_noise for pair in pairs),
    }


def show(report: Json) -> None:
    def count(totals: Json, name: str) -> str:
        noise = totals[f"{name}_within_noise"]
        return f"{totals[name]} ({noise} noise)" if noise else str(totals[name])

    def row(name: str, totals: Json) -> list[object]:
        drifts = [f"{totals[key]:.4f}" for key in ("mean_drift", "drift")]
        crossings = "-" if report["threshold"] is None else count(totals, "crossings")
        return [name, totals["questions"], *drifts, count(totals, "flips"), crossings]

    groups = {**report["by_type"], **report["by_length"], "all": report["all"]}
    say(table(["", "questions", "mean drift", "max drift", "flips", "crossings"], (row(*g) for g in groups.items())))
    say(f"\n{_noise(report['noise'])}")
    for title, lines in _lists(report).items():
        if lines:
            say("\n  ".join([f"\n{title}", *(line.replace("\n", "\\n") for line in lines)]))
    if report["refused_by_both"]:
        say(f"\nBoth sides refuse {report['refused_by_both']} of the requests; `explain` says why.")
    if report["exceeded"]:
        say("\nFAIL: " + "; ".join(report["exceeded"]).replace("\n", "\\n"))
    elif report["incomplete"]:
        say(f"\nINCOMPLETE: {report['incomplete']}")
    elif report["limits"] or report["noise"]["is_a_limit"]:
        say(f"\nPASS: {'within the limits' if report['limits'] else 'the sides differ only by noise'}")


def _noise(noise: Json) -> str:
    apart = f"The scores differ by {noise['scatter']:.2g}"
    if noise["floor"] is None:
        return f"{apart}. No noise floor is known, so every flip counts: --model FILE measures one."
    floors = f", or {noise['scatter'] / noise['floor']:.2f} floors" if noise["floor"] else ""
    return f"The noise floor is {noise['floor']:.2g} ({noise['from']}). {apart}{floors}."


def _lists(report: Json) -> dict[str, list[str]]:
    noise = report["noise"]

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
    }
