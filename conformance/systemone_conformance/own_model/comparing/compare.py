"""`compare`: how far two models, builds or backends are apart on the user's requests, and whether that is noise."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict
from functools import partial
from operator import attrgetter
from typing import Any

from systemone_reference import Reply
from systemone_reference.values import Json

from ...comparison.noise import FLOORS, HIGHEST_FLOOR, LEAST, Bias
from ...comparison.pairs import UNRECORDED, Assessment, Exchange, Pair, Pairing, assess, knowing_temperatures
from ...comparison.replies import outline_of, show, tokens_in
from ...core.terminal import progress, shorten
from ...reports.wording import LEANS
from ..asking import Run, highest
from ..originals.conversion import conversion_faults
from ..snapshots import key_of, refusal_in
from .contradictions import contradictions
from .prompts import prompt_faults, with_prompts
from .totals import sums

FORMAT = 1
LIMITS = ("drift", "mean_drift", "flips", "crossings")  # by the names of the totals
Asked = Mapping[Pairing, list[Exchange]]


def compared(run: Run, flags: Mapping[str, Any]) -> tuple[Json, list[Pair]]:
    limits = {name: limit for name in LIMITS if (limit := flags[f"max_{name}"]) is not None}
    asked = _ask(run)
    answered = asked["answered"]
    mismatches = asked["unlike"]
    floor, floor_from, found = _against_noise(run, answered, flags)
    if all(side.runs_on != "url" for side in run.sides):
        found = knowing_temperatures(found, answered)
    converted = [*prompt_faults(run), *conversion_faults(run, found.is_noise, floor or LEAST.elsewhere)]
    # A snapshot or an original is there to be matched, unless the user's own limits say how closely.
    is_matched = any(side.kind in ("snapshot", "original") for side in run.sides) and not limits
    is_a_limit = flags["within_noise"] or (is_matched and not any(each.is_expected for each in converted))
    result: dict[str, Json] = {
        "format": FORMAT,
        **sums(found.pairs),
        "mismatches": [
            _both(each, lambda got: refusal_in(got) or f"answers {show(outline_of(got))}") for each in mismatches
        ],
        "limits": limits,
        "requests": len(run.spool),
        "refused_by_both": len(asked["refused"]),
        "threshold": flags["threshold"],
        "sides": [{"kind": side.kind, **asdict(side.origin)} for side in run.sides],
        "noise": {
            "floor": floor,
            "from": floor_from,
            "scatter": found.scatter,
            "is_a_limit": is_a_limit,
            "biases": list(map(_stored, found.biases)),
            "outliers": [asdict(pair) for pair in sorted(found.outliers, key=lambda pair: -pair.gap) if floor],
        },
        "recounted": [_both(each, tokens_in) for each in answered if each.is_recounted],
        "conversion": [asdict(each) for each in converted],
    }
    rules = {f"max-{name.replace('_', '-')}": _over_limit(name, result, found) for name in limits}
    doubt, rules["values"] = None, []
    for letter, side in zip("ab", run.sides, strict=True):
        wrong = contradictions(side, map(attrgetter(letter), answered))
        rules["values"] += [f"on {letter.upper()}, {text}" for text in wrong]
    if faults := [each.cause for each in converted if each.is_a_fault]:
        rules["conversion"] = faults
    elif is_a_limit:
        rules["within-noise"], doubt = _beyond_noise(answered, found, floor)
    if limits or is_matched or flags["within_noise"]:
        rules["answered-alike"] = [f"{len(mismatches)} requests are not answered alike"] if mismatches else []
    exceeded = [text for broken in rules.values() for text in broken]
    result.update(exceeded=exceeded, incomplete=_why_incomplete(asked, len(run.spool)) or doubt)
    result.update(rules=rules, caveats=list(_caveats(run, answered, flags["model_name"])))
    return result, found.pairs


def without_rows(result: Json) -> Json:
    """A refusal may repeat its request, and all but the first two lines about a prompt quote it."""
    mismatches = [{**each, "a": each["a"].split()[0], "b": each["b"].split()[0]} for each in result["mismatches"]]
    conversion = [{**each, "lines": each["lines"][:2]} for each in result["conversion"]]
    return {**result, "mismatches": mismatches, "conversion": conversion}


def _caveats(run: Run, answered: list[Exchange], names: Sequence[str]) -> Iterator[str]:
    """These say why a pass may show less than the user thinks."""
    for snapshot in filter(None, (side.snapshot for side in run.sides)):
        if unasked := len(snapshot.replies.keys() - {key_of(request) for _, request in run.spool}):
            yield f"{unasked} of the snapshot's {len(snapshot.replies)} requests were not asked"
    if with_prompts(run) and not any(side.path for side in run.sides):
        yield "The snapshot's prompts are not compared, since no GGUF is at hand: add --model FILE"
    models = {str(got.body.get("model")) for each in answered for got in (each.a, each.b)}
    if len(set(names)) == 2 and len(models) == 1 and all(side.kind == "url" for side in run.sides):
        yield f"Both model names are answered by one model, {shorten(min(models), 100)}"


def _stored(bias: Bias) -> Json:
    return {**asdict(bias), "shape": bias.shape.replace("-", " "), "cause": LEANS[bias.shape]}


def _both(exchange: Exchange, of: Callable[[Reply], Json]) -> Json:
    return {"line": exchange.line, "a": of(exchange.a), "b": of(exchange.b)}


def _ask(run: Run) -> Asked:
    asked = defaultdict(list)
    with progress("Comparing") as update:
        for place, (line, _) in enumerate(run.spool):
            a = run.ask(place, 0)
            b = a if a is UNRECORDED else run.ask(place, 1)
            exchange = Exchange(line, place, a, b)
            asked[exchange.outcome].append(exchange)
            update(place + 1, len(run.spool))
    return asked


def _against_noise(
    run: Run, answered: list[Exchange], flags: Mapping[str, Any]
) -> tuple[float | None, str | None, Assessment]:
    """The second value says where the floor is from."""
    against = partial(assess, answered, flags["threshold"])
    if (given := flags["noise_floor"]) is not None:
        return given, "given", against(given)
    kinds = [side.runs_on for side in run.sides]
    places = [each.place for each in answered]
    recorded = highest(side.snapshot.floor for side in run.sides if side.snapshot)
    measured = run.measured(places, padded=True) if places else None
    if not (both := highest([measured, recorded])):
        return None, None, against(0)
    floor = both.between(kinds)
    source = "measured" if measured and floor == measured.between(kinds) else "from the snapshot"
    return floor, source, against(floor, partial(run.floor_at, kinds))


def _over_limit(name: str, result: Json, found: Assessment) -> list[str]:
    """Noise excuses a flip or a crossing, but not between sides that lean apart."""
    limit, whole, noise = result["limits"][name], result["all"][name], result["all"].get(f"{name}_within_noise", 0)
    if whole - noise > limit:
        beside = f", beside {noise} that the noise explains" if noise else ""
        return [f"{name.replace('_', ' ')} {whole - noise:.4g} is over {limit:g}{beside}"]
    if whole > limit and found.biases:
        return [f"{name} {whole} is over {limit:g}: noise could explain {noise}, but {LEANS[found.biases[0].shape]}"]
    return []


def _beyond_noise(answered: list[Exchange], found: Assessment, floor: float | None) -> tuple[list[str], str | None]:
    """This gives the faults and the doubt. Without a floor, only what no noise would do fails."""
    if floor is None:
        found, finest = (assess(answered, None, assumed) for assumed in (HIGHEST_FLOOR, LEAST.elsewhere))
        if found.is_noise and not finest.is_noise:
            return [], "the answers differ, and without a noise floor that may be noise: add --model FILE"
    # A server that counts every request in its own way, and has the same scores, has the same prompts.
    recounted = sum(each.is_recounted for each in answered)
    if recounted and not (found.is_noise and recounted == len(answered)):
        return [f"the prompts differ: {recounted} requests have other counts of tokens"], None
    if found.biases:
        return list(dict.fromkeys(LEANS[bias.shape] for bias in found.biases)), None
    return [f"{len(found.outliers)} answers moved by over {FLOORS} floors"] if found.outliers else [], None


def _why_incomplete(asked: Asked, total: int) -> str | None:
    """A few invalid requests are the file's own matter. A server error leaves a valid one uncompared."""
    if lacking := asked["unrecorded"]:
        which = f"{len(lacking)} of {total} requests, from line {lacking[0].line} on"
        return f"the snapshot lacks {which}: `snapshot` adds them"
    if not asked["answered"]:
        return "no question was answered by both sides"
    refused = asked["refused"]
    if failed := sum(500 in (each.a.status, each.b.status) for each in refused):
        return f"{failed} of {total} requests got 500, and were answered by neither side"
    return f"both sides refuse {len(refused)} of {total} requests" if 2 * len(refused) > total else None
