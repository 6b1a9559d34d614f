"""`compare`: how far two models, builds or backends are apart on the user's requests."""

import json
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import fmean

from systemone_reference.values import Json

from ..core.spool import Spool
from ..core.storage import require_writable, write_text
from ..core.terminal import progress, say
from .reading.requests import read_requests
from .sources import Journal, is_url, open_source, refusal_in

FORMAT = 1
LENGTHS = (64, 128, 256, 512, 1024, 4096)


@dataclass(frozen=True)
class Pair:
    """One question's two answers."""

    line: int
    question: str
    type: str
    tokens: int  # of A's request, per question
    drift: float  # the largest change in one probability
    decisions: tuple[str, str]
    margins: tuple[float, float]  # of each side's decision over its runner-up
    probabilities: tuple[float, float]  # of A's decision
    crossed: list[tuple[str, float, float]]  # the options that cross the threshold


def compare(
    a: str,
    b: str,
    requests: str,
    mmproj: Path | None,
    model_names: Sequence[str],
    threshold: float | None,
    limits: dict[str, float | None],
    json_file: Path | None,
    plot: Path | None,
    fresh: bool,
) -> int:
    require_writable([json_file, plot], inputs=[requests, mmproj, *(side for side in (a, b) if not is_url(side))])
    pairs: list[Pair] = []
    mismatches, refused, failed = [], 0, 0
    names: Sequence[str | None] = model_names or [None]
    with tempfile.TemporaryDirectory(prefix="systemone-") as folder:
        spool = Spool(Path(folder))
        total = spool.fill([written.line, written.text] for written in read_requests(requests))
        with (
            open_source(a, mmproj, names[0]) as first,
            open_source(b, mmproj, names[-1]) as second,
            progress("Comparing") as update,
        ):
            journal = Journal(["compare", first[1], second[1]], fresh)
            sides = [
                journal.remembering(source, [side, identity]) for side, (source, identity) in enumerate([first, second])
            ]
            for number, (line, request) in enumerate(spool, start=1):
                answers = [side(request) for side in sides]
                outlines = [_outline(answer) for answer in answers]
                if outlines[0] != outlines[1]:
                    said = ["answers" if answer["status"] == 200 else refusal_in(answer) for answer in answers]
                    mismatches.append({"line": line, "a": said[0], "b": said[1]})
                elif answers[0]["status"] == 200:
                    pairs += _pairs(line, answers[0]["response"], answers[1]["response"], threshold)
                else:
                    refused += 1
                    if any(answer["status"] == 500 for answer in answers):
                        failed += 1
                update(number, total)

    report = _report(pairs, limits, mismatches) | {
        "requests": total,
        "refused_by_both": refused,
        "threshold": threshold,
        "incomplete": _why_incomplete(total, refused, failed, bool(pairs)),
    }
    _print(report)
    if json_file:
        write_text(json_file, json.dumps(report, indent=1) + "\n")
    if plot and pairs:
        from . import plots

        points = defaultdict(list)
        for pair in pairs:
            points[pair.type].append((pair.tokens, pair.drift, *pair.probabilities))
        plots.drift(points, threshold, plot)
    journal.finish()
    return 1 if report["exceeded"] else 3 if report["incomplete"] else 0


def _why_incomplete(total: int, refused: int, failed: int, any_compared: bool) -> str | None:
    """A few invalid requests are the file's own matter. A server error leaves a valid one uncompared."""
    if not any_compared:
        return "no question was answered by both sides"
    if failed:
        return f"{failed} of {total} requests got 500, and were answered by neither side"
    return f"both sides refuse {refused} of {total} requests" if 2 * refused > total else None


def _distribution(answer: Json) -> dict[str, float]:
    return (
        {"false": 1 - answer["noul"], "true": answer["noul"]} if answer["type"] == "noul" else answer["probabilities"]
    )


def _outline(answer: Json) -> object:
    if answer["status"] != 200:
        return None
    return {name: (each["type"], set(_distribution(each))) for name, each in answer["response"]["answers"].items()}


def _pairs(line: int, first: Json, second: Json, threshold: float | None) -> Iterator[Pair]:
    for name, answer in first["answers"].items():
        p, q = _distribution(answer), _distribution(second["answers"][name])
        ranked = [sorted(p, key=lambda key: -side[key]) for side in (p, q)]
        lead = [side[keys[0]] - (side[keys[1]] if keys[1:] else 0) for side, keys in zip((p, q), ranked, strict=True)]
        watched = ["true"] if answer["type"] == "noul" else p
        crossed = [
            (k, p[k], q[k]) for k in watched if threshold is not None and (p[k] >= threshold) != (q[k] >= threshold)
        ]
        tokens, best = first["usage"]["input_tokens"] // len(first["answers"]), ranked[0][0]
        drift = max(abs(p[key] - q[key]) for key in p)
        yield Pair(
            line,
            name,
            answer["type"],
            tokens,
            drift,
            (best, ranked[1][0]),
            (lead[0], lead[1]),
            (p[best], q[best]),
            crossed,
        )


def _totals(pairs: Sequence[Pair]) -> dict[str, float]:
    drifts = [pair.drift for pair in pairs] or [0.0]
    flips = sum(pair.decisions[0] != pair.decisions[1] for pair in pairs)
    crossings = sum(bool(pair.crossed) for pair in pairs)
    return {
        "questions": len(pairs),
        "mean_drift": fmean(drifts),
        "drift": max(drifts),
        "flips": flips,
        "crossings": crossings,
    }


def _report(pairs: Sequence[Pair], limits: dict[str, float | None], mismatches: list[Json]) -> dict[str, Json]:
    by_type, by_length = defaultdict(list), defaultdict(list)
    for pair in sorted(pairs, key=lambda pair: pair.tokens):
        by_type[pair.type].append(pair)
        by_length[
            next((f"up to {n} tokens" for n in LENGTHS if pair.tokens <= n), f"over {LENGTHS[-1]} tokens")
        ].append(pair)
    total = _totals(pairs)
    given = {name: limit for name, limit in limits.items() if limit is not None}
    exceeded = [
        f"{name.replace('_', ' ')} {total[name]:.4g} is over {limit:g}"
        for name, limit in given.items()
        if total[name] > limit
    ]
    if mismatches and given:
        exceeded.append(f"{len(mismatches)} requests are not answered alike")
    return {
        "format": FORMAT,
        "all": total,
        "by_type": {name: _totals(found) for name, found in sorted(by_type.items())},
        "by_length": {name: _totals(found) for name, found in by_length.items()},
        "flips": [asdict(pair) for pair in pairs if pair.decisions[0] != pair.decisions[1]],
        "crossings": [asdict(pair) for pair in pairs if pair.crossed],
        "mismatches": mismatches,
        "limits": given,
        "exceeded": exceeded,
    }


def _print(report: Json) -> None:
    say(f"{'':<20}{'questions':>10}{'mean drift':>12}{'max drift':>11}{'flips':>7}{'crossings':>11}")
    for name, totals in {**report["by_type"], **report["by_length"], "all": report["all"]}.items():
        crossings = "-" if report["threshold"] is None else totals["crossings"]
        say("{:<20}{questions:>10}{mean_drift:>12.4f}{drift:>11.4f}{flips:>7}{:>11}".format(name, crossings, **totals))
    lists = {
        "Flipped decisions, with each side's margin over its runner-up": [
            "line {line}, {question!r}: {decisions[0]!r} (by {margins[0]:.3f}) "
            "-> {decisions[1]!r} (by {margins[1]:.3f})".format(**flip)
            for flip in report["flips"]
        ],
        f"Crossings of {report['threshold']}": [
            f"line {pair['line']}, {pair['question']!r}: {key!r} {before:.3f} -> {after:.3f}"
            for pair in report["crossings"]
            for key, before, after in pair["crossed"]
        ],
        "Not answered alike": ["line {line}: A {a!r}; B {b!r}".format(**each) for each in report["mismatches"]],
    }
    for title, lines in lists.items():
        if lines:
            say("\n  ".join([f"\n{title}", *lines]))
    if report["refused_by_both"]:
        say(f"\nBoth sides refuse {report['refused_by_both']} of the requests; `explain` says why.")
    if report["exceeded"]:
        say(f"\nFAIL: {'; '.join(report['exceeded'])}")
    elif report["incomplete"]:
        say(f"\nINCOMPLETE: {report['incomplete']}")
    elif report["limits"]:
        say("\nPASS: within the limits")
