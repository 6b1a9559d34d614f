"""`compare`: how far two models, builds or backends are apart on the user's requests, and whether that is noise."""

import json
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from systemone_reference.values import Json

from ...comparison.noise import FLOORS, LEAST, LOUDEST
from ...core.options import Fields
from ...core.spool import Spool
from ...core.storage import require_writable, write_text
from ...core.terminal import note, progress
from ...oracle.noise import with_plain_ones
from ..journal import Journal
from ..originals.conversion import partings
from ..reading.requests import read_requests
from ..sources import is_url
from .pairs import Assessment, Exchange, Pair, assess, knowing_temperatures
from .sides import Side, highest, measured_on, open_sides
from .totals import show, sums

FORMAT = 1


@dataclass
class Asked:
    """What became of the requests."""

    total: int
    exchanges: list[Exchange] = field(default_factory=list)
    mismatches: list[Json] = field(default_factory=list)
    refused: int = 0  # by both sides
    failed: int = 0  # of those, with a 500
    unrecorded: list[int] = field(default_factory=list)  # the lines that a snapshot lacks


def compare(
    a: str,
    b: str,
    requests: str,
    fields: Fields,
    model: Path | None,
    mmproj: Path | None,
    model_names: Sequence[str],
    threshold: float | None,
    limits: dict[str, float | None],
    within_noise: bool,
    noise_floor: float | None,
    json_file: Path | None,
    plot: Path | None,
    fresh: bool,
) -> int:
    inputs = [requests, fields.questions, model, mmproj, *(side for side in (a, b) if not is_url(side))]
    require_writable([json_file, plot], inputs)
    given = {name: limit for name, limit in limits.items() if limit is not None}
    names: Sequence[str | None] = model_names or [None]
    with tempfile.TemporaryDirectory(prefix="systemone-") as folder:
        spool = Spool(Path(folder))
        total = spool.fill([written.line, written.text] for written in read_requests(requests, fields=fields))
        with open_sides((a, b), (names[0], names[-1]), model, mmproj) as sides:
            for letter, side in zip("AB", sides, strict=True):
                note(f"{letter}: {side.origin}".replace("\n", "\\n"))
            journal = Journal(["compare", *(side.identity for side in sides)], fresh)
            asked = _ask(sides, spool, total, journal)
            floor, floor_from, found = _against_noise(sides, spool, asked, threshold, noise_floor)
            if all(side.runs_on != "url" for side in sides):
                found = knowing_temperatures(found, asked.exchanges)
            parted = partings(sides, spool, found, floor or LEAST.elsewhere)

    # A snapshot or an original is there to be matched, unless the user's own limits say how closely.
    is_matched = any(side.kind in ("snapshot", "original") for side in sides) and not given
    is_a_limit = within_noise or (is_matched and not any(each.is_expected for each in parted))
    outliers = sorted((found.pairs[i] for i in found.outliers), key=lambda pair: -pair.gap)
    report: dict[str, Json] = {
        "format": FORMAT,
        **sums(found.pairs),
        "mismatches": asked.mismatches,
        "limits": given,
        "requests": total,
        "refused_by_both": asked.refused,
        "threshold": threshold,
        "sides": [{"kind": side.kind, **asdict(side.origin)} for side in sides],
        "noise": {
            "floor": floor,
            "from": floor_from,
            "scatter": found.scatter,
            "is_a_limit": is_a_limit,
            "biases": [{**asdict(bias), "cause": bias.cause} for bias in found.biases],
            "outliers": [asdict(pair) for pair in outliers] if floor else [],
        },
        "recounted": [{"line": each.line, "a": each.a.tokens, "b": each.b.tokens} for each in found.recounted],
        "conversion": [asdict(each) for each in parted],
    }
    report["exceeded"], doubt = _over_limits(report, found), None
    if faults := [each.cause for each in parted if each.is_a_fault]:
        report["exceeded"] += faults
    elif is_a_limit:
        beyond, doubt = _beyond_noise(asked, found, floor)
        report["exceeded"] += beyond
    if asked.mismatches and (given or is_matched or within_noise):
        report["exceeded"].append(f"{len(asked.mismatches)} requests are not answered alike")
    report["incomplete"] = _why_incomplete(asked) or doubt

    show(report)
    if json_file:
        write_text(json_file, json.dumps(report, indent=1) + "\n")
    if plot and found.pairs:
        _draw(found.pairs, threshold, plot)
    journal.finish()
    return 1 if report["exceeded"] else 3 if report["incomplete"] else 0


def _ask(sides: Sequence[Side], spool: Spool, total: int, journal: Journal) -> Asked:
    asked, (ask_a, ask_b) = Asked(total), (side.asking(journal, place) for place, side in enumerate(sides))
    with progress("Comparing") as update:
        for number, (place, (line, request)) in enumerate(zip(spool.places(), spool, strict=True), start=1):
            if not ((a := ask_a(request)) and (b := ask_b(request))):
                asked.unrecorded.append(line)
            elif a.outline != b.outline:
                asked.mismatches.append({"line": line, "a": a.refusal or "answers", "b": b.refusal or "answers"})
            elif a.status == 200:
                asked.exchanges.append(Exchange(line, place, a, b))
            else:
                asked.refused += 1
                asked.failed += 1 if 500 in (a.status, b.status) else 0
            update(number, total)
    return asked


def _against_noise(
    sides: Sequence[Side], spool: Spool, asked: Asked, threshold: float | None, given: float | None
) -> tuple[float | None, str | None, Assessment]:
    """The floor, where it is from, and the answers held against it."""
    if given is not None:
        return given, "given", assess(asked.exchanges, threshold, given)
    kinds = [side.runs_on for side in sides]

    def requests_at(places: Sequence[int]) -> Json:
        return (spool.read(place)[1] for place in places)

    def measure(places: list[int]) -> float:
        return (measured_on(sides, lambda _: requests_at(places)) or LEAST).between(kinds)

    places = [each.place for each in asked.exchanges]
    recorded = highest(side.snapshot.floor for side in sides if side.snapshot)
    measured = measured_on(sides, lambda model: with_plain_ones(model, requests_at(places))) if places else None
    if not (both := highest([measured, recorded])):
        return None, None, assess(asked.exchanges, threshold, 0)
    floor = both.between(kinds)
    source = "measured" if measured and floor == measured.between(kinds) else "from the snapshot"
    return floor, source, assess(asked.exchanges, threshold, floor, measure if measured else None)


def _over_limits(report: Json, found: Assessment) -> list[str]:
    """Noise excuses a flip or a crossing, but not between sides that lean apart."""
    exceeded = []
    for name, limit in report["limits"].items():
        whole, noise = report["all"][name], report["all"].get(f"{name}_within_noise", 0)
        if whole - noise > limit:
            beside = f", beside {noise} that the noise explains" if noise else ""
            exceeded.append(f"{name.replace('_', ' ')} {whole - noise:.4g} is over {limit:g}{beside}")
        elif whole > limit and found.biases:
            exceeded.append(
                f"{name} {whole} is over {limit:g}: noise could explain {noise}, but {found.biases[0].cause}"
            )
    return exceeded


def _beyond_noise(asked: Asked, found: Assessment, floor: float | None) -> tuple[list[str], str | None]:
    """What fails, and what cannot be told. Without a floor, only what no file's noise has been seen to do fails."""
    if floor is None:
        found, finest = (assess(asked.exchanges, None, assumed) for assumed in (LOUDEST, LEAST.elsewhere))
        if found.is_noise and not finest.is_noise:
            return [], "the answers differ, and without a noise floor that may be noise: add --model FILE"
    # A server that counts every request in its own way, and has the same scores, has the same prompts.
    if found.recounted and not (found.is_noise and len(found.recounted) == len(asked.exchanges)):
        return [f"the prompts differ: {len(found.recounted)} requests have other counts of tokens"], None
    if found.biases:
        return list(dict.fromkeys(bias.cause for bias in found.biases)), None
    return [f"{len(found.outliers)} answers moved by over {FLOORS} floors"] if found.outliers else [], None


def _why_incomplete(asked: Asked) -> str | None:
    """A few invalid requests are the file's own matter. A server error leaves a valid one uncompared."""
    if lines := asked.unrecorded:
        return (
            f"the snapshot lacks {len(lines)} of {asked.total} requests, from line {lines[0]} on: `snapshot` adds them"
        )
    if not asked.exchanges:
        return "no question was answered by both sides"
    if asked.failed:
        return f"{asked.failed} of {asked.total} requests got 500, and were answered by neither side"
    return f"both sides refuse {asked.refused} of {asked.total} requests" if 2 * asked.refused > asked.total else None


def _draw(pairs: Sequence[Pair], threshold: float | None, path: Path) -> None:
    from .. import plots

    points = defaultdict(list)
    for pair in pairs:
        name = f"{pair.type}, within noise" if pair.within_noise else pair.type
        points[name].append((pair.tokens, pair.drift, *pair.probabilities))
    plots.drift(dict(sorted(points.items())), threshold, path)
