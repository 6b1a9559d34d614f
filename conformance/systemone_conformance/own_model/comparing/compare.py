"""`compare`: how far two models, builds or backends are apart on the user's requests, and whether that is noise."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace

from systemone_reference.values import Json

from ...comparison.noise import BOTH, FACTOR, FLOORS, HIGHEST_FLOOR, LEAST, SCALED
from ...comparison.replies import outline_of, tokens_in
from ...core.spool import Spool
from ...core.terminal import progress
from ...oracle.noise import with_plain_ones
from ...reports.wording import LEANS
from ..journal import Journal
from ..originals.conversion import conversion_faults
from ..sides import UNRECORDED, Side, highest, measured_on
from ..snapshots import refusal_in
from .derived import contradictions
from .pairs import Answered, Assessment, Pair, assess
from .totals import sums

FORMAT = 1


@dataclass(frozen=True)
class Limits:
    given: Mapping[str, float]  # by the names of the totals
    threshold: float | None
    within_noise: bool
    noise_floor: float | None


@dataclass
class Asked:
    """This is what became of the requests."""

    total: int
    answered: list[Answered] = field(default_factory=list)
    mismatches: list[Json] = field(default_factory=list)
    refused: int = 0  # by both sides
    failed: int = 0  # of those, with a 500
    unrecorded: list[int] = field(default_factory=list)  # the lines that a snapshot lacks


def compared(sides: Sequence[Side], spool: Spool, journal: Journal, limits: Limits) -> tuple[Json, list[Pair]]:
    """This gives the result as its JSON has it, and every pair. The spool has each request after its line."""
    asked = _ask(sides, spool, journal)
    floor, floor_from, found = _against_noise(sides, spool, asked, limits.threshold, limits.noise_floor)
    known = [each.temperatures(name) for each in asked.answered for name in each.a.body["answers"]]
    are_equal = all(len(both) == 2 and math.isclose(both[0], both[1], rel_tol=1e-4) for both in known)
    if are_equal and all(side.runs_on != "url" for side in sides):  # so the temperatures cannot be why
        found = replace(
            found, biases=[replace(b, shape=SCALED) if b.shape in (FACTOR, BOTH) else b for b in found.biases]
        )
    converted = conversion_faults(sides, spool, found.is_noise, floor or LEAST.elsewhere)
    # A snapshot or an original is there to be matched, unless the user's own limits say how closely.
    is_matched = any(side.kind in ("snapshot", "original") for side in sides) and not limits.given
    is_a_limit = limits.within_noise or (is_matched and not any(each.is_expected for each in converted))
    recounted = [each for each in asked.answered if each.is_recounted]
    result: dict[str, Json] = {
        "format": FORMAT,
        **sums(found.pairs),
        "mismatches": asked.mismatches,
        "limits": limits.given,
        "requests": asked.total,
        "refused_by_both": asked.refused,
        "threshold": limits.threshold,
        "sides": [{"kind": side.kind, **asdict(side.origin)} for side in sides],
        "noise": {
            "floor": floor,
            "from": floor_from,
            "scatter": found.scatter,
            "is_a_limit": is_a_limit,
            "biases": [{**asdict(bias), "cause": LEANS[bias.shape]} for bias in found.biases],
            "outliers": [asdict(pair) for pair in sorted(found.outliers, key=lambda pair: -pair.gap) if floor],
        },
        "recounted": [{"line": each.line, "a": tokens_in(each.a), "b": tokens_in(each.b)} for each in recounted],
        "conversion": [asdict(each) for each in converted],
    }
    exceeded, doubt = _over_limits(result, found), None
    family = next((side.model.family for side in sides if side.model), None)
    for letter in "ab":
        replies = [getattr(each, letter) for each in asked.answered]
        exceeded += [f"on {letter.upper()}, {text}" for text in contradictions(replies, family)]
    if faults := [each.cause for each in converted if each.is_a_fault]:
        exceeded += faults
    elif is_a_limit:
        beyond, doubt = _beyond_noise(asked, found, floor, len(recounted))
        exceeded += beyond
    if asked.mismatches and (limits.given or is_matched or limits.within_noise):
        exceeded.append(f"{len(asked.mismatches)} requests are not answered alike")
    return result | {"exceeded": exceeded, "incomplete": _why_incomplete(asked) or doubt}, found.pairs


def _ask(sides: Sequence[Side], spool: Spool, journal: Journal) -> Asked:
    asked, (ask_a, ask_b) = Asked(len(spool)), (side.asking(journal, place) for place, side in enumerate(sides))
    with progress("Comparing") as update:
        for place, (line, request) in enumerate(spool):
            if (a := ask_a(request)) is UNRECORDED or (b := ask_b(request)) is UNRECORDED:
                asked.unrecorded.append(line)
            elif outline_of(a) != outline_of(b):
                asked.mismatches.append(
                    {"line": line, "a": refusal_in(a) or "answers", "b": refusal_in(b) or "answers"}
                )
            elif a.status == 200:
                asked.answered.append(Answered(line, place, a, b))
            else:
                asked.refused += 1
                asked.failed += 1 if 500 in (a.status, b.status) else 0
            update(place + 1, asked.total)
    return asked


def _against_noise(
    sides: Sequence[Side], spool: Spool, asked: Asked, threshold: float | None, given: float | None
) -> tuple[float | None, str | None, Assessment]:
    """This gives the floor, where it is from, and the answers held against it."""
    if given is not None:
        return given, "given", assess(asked.answered, threshold, given)
    kinds = [side.runs_on for side in sides]

    def measure(places: list[int]) -> float:
        return (measured_on(sides, lambda _: (spool[place][1] for place in places)) or LEAST).between(kinds)

    places = [each.place for each in asked.answered]
    recorded = highest(side.snapshot.floor for side in sides if side.snapshot)
    measured = (
        measured_on(sides, lambda model: with_plain_ones(model, (spool[place][1] for place in places)))
        if places
        else None
    )
    if not (both := highest([measured, recorded])):
        return None, None, assess(asked.answered, threshold, 0)
    floor = both.between(kinds)
    source = "measured" if measured and floor == measured.between(kinds) else "from the snapshot"
    return floor, source, assess(asked.answered, threshold, floor, measure if measured else None)


def _over_limits(result: Json, found: Assessment) -> list[str]:
    """Noise excuses a flip or a crossing, but not between sides that lean apart."""
    exceeded = []
    for name, limit in result["limits"].items():
        whole, noise = result["all"][name], result["all"].get(f"{name}_within_noise", 0)
        if whole - noise > limit:
            beside = f", beside {noise} that the noise explains" if noise else ""
            exceeded.append(f"{name.replace('_', ' ')} {whole - noise:.4g} is over {limit:g}{beside}")
        elif whole > limit and found.biases:
            exceeded.append(
                f"{name} {whole} is over {limit:g}: noise could explain {noise}, but {LEANS[found.biases[0].shape]}"
            )
    return exceeded


def _beyond_noise(asked: Asked, found: Assessment, floor: float | None, recounted: int) -> tuple[list[str], str | None]:
    """This tells what fails and what is in doubt. Without a floor, only what no file's noise would do fails."""
    if floor is None:
        found, finest = (assess(asked.answered, None, assumed) for assumed in (HIGHEST_FLOOR, LEAST.elsewhere))
        if found.is_noise and not finest.is_noise:
            return [], "the answers differ, and without a noise floor that may be noise: add --model FILE"
    # A server that counts every request in its own way, and has the same scores, has the same prompts.
    if recounted and not (found.is_noise and recounted == len(asked.answered)):
        return [f"the prompts differ: {recounted} requests have other counts of tokens"], None
    if found.biases:
        return list(dict.fromkeys(LEANS[bias.shape] for bias in found.biases)), None
    return [f"{len(found.outliers)} answers moved by over {FLOORS} floors"] if found.outliers else [], None


def _why_incomplete(asked: Asked) -> str | None:
    """A few invalid requests are the file's own matter. A server error leaves a valid one uncompared."""
    if lines := asked.unrecorded:
        return (
            f"the snapshot lacks {len(lines)} of {asked.total} requests, from line {lines[0]} on: `snapshot` adds them"
        )
    if not asked.answered:
        return "no question was answered by both sides"
    if asked.failed:
        return f"{asked.failed} of {asked.total} requests got 500, and were answered by neither side"
    return f"both sides refuse {asked.refused} of {asked.total} requests" if 2 * asked.refused > asked.total else None
