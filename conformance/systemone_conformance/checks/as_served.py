"""What the user's own settings do to the answers on the user's own file. It is the comparison that `compare` makes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from hashlib import sha256
from itertools import islice

from systemone_reference import Reply

from ..comparison.compare import Comparison, samples_in, scale_of
from ..comparison.noise import SCATTER, scatter
from ..comparison.pairs import Assessment, Exchange, assess
from ..core import causes
from ..core.causes import Cause
from ..core.findings import Failed, Finding, NotJudged, Passed, not_applicable
from ..core.setups import OWN, Setup
from ..core.spool import Spool
from ..divergences.catalogue import bearing_on
from ..oracle.noise import measure, replies_with, with_plain_ones
from .context import CheckContext
from .trials.catalogue import trials_of
from .trials.trial import AS_SERVED

PLAIN_REQUESTS = 16  # where the user gives none
COARSE_CACHES = ("q8_0", "q4_0", "q4_1", "q5_0", "q5_1", "iq4_nl")
TRIED_ON = 16  # requests, to find which of those a server has
EXPLAINS = 0.6  # a cache is the cause if it leaves at most this share of the difference


def exchange_of(context: CheckContext, request: str) -> Comparison:
    """Several checks look at each of the user's requests, so it is asked only once."""
    if (key := sha256(request.encode()).hexdigest()) not in context.notes:
        context.notes[key] = context.compare(request)
    seen: Comparison = context.notes[key]
    return seen


def as_served(own: Spool, context: CheckContext) -> Finding:
    """A request that is refused, or whose prompt is not the reference's, is left to its own check."""
    model, revision, cache = context.model, context.survey.revision.judged_by, context.survey.coarse_cache
    requests = own or Spool(islice(with_plain_ones(model, []), PLAIN_REQUESTS))
    has_control = context.survey.has_control_server
    control = replace(context, setup=Setup(context.setup.family, OWN, fine_cache=has_control))
    controls = {
        place: seen
        for place, request in enumerate(requests)
        if (seen := exchange_of(control, request)).samples and seen.same_count
        if seen.agrees or not bearing_on(model, request, revision)
    }
    if not any(exchange_of(control, request).samples for request in requests):
        return NotJudged("no request on your file is answered by both the server and the reference")
    if not controls:
        return not_applicable("what your settings cost", "no request is answered with the reference's prompt")
    served = dict(controls)
    for place, seen in controls.items() if has_control else ():
        served[place] = seen = replace(seen, got=context.send(requests[place]))
        if not seen.samples:
            return Failed((seen.fault(causes.WITH_CACHE.of(cache), seen.difference),), request=requests[place])

    def floor_at(places: Sequence[int]) -> float:
        return measure(model, (requests[place] for place in places)).elsewhere

    floor = measure(model, with_plain_ones(model, (requests[place] for place in controls))).elsewhere
    found = assess(_exchanges(served), None, floor, floor_at)
    if found.is_noise:
        return Passed(limit=f"has a {cache} KV cache, with which {_changes(found)}" if cache else "")
    if has_control and assess(_exchanges(controls), None, floor, floor_at).is_noise:
        cause: Cause = (causes.ONLY_CACHE_COST if _kernels_are_right(context) else causes.CACHE_COST).of(cache)
    else:
        cause = _hidden_cache(context, {requests[place]: served[place] for place in islice(served, TRIED_ON)})
    worst = max(found.pairs, key=lambda pair: pair.drift)
    return Failed((served[worst.line].fault(cause, _changes(found), worst.question),), request=requests[worst.line])


def _exchanges(by_place: Mapping[int, Comparison]) -> list[Exchange]:
    """As in `compare`, the reference's answers carry their temperatures."""

    def right(seen: Comparison) -> Reply:
        temperatures, answers = seen.tolerance.temperatures, seen.right.body["answers"]
        known = {name: {**answer, "temperature": temperatures[name]} for name, answer in answers.items()}
        return Reply(200, {**seen.right.body, "answers": known})

    return [Exchange(place, place, right(seen), seen.got) for place, seen in by_place.items()]


def _changes(found: Assessment) -> str:
    flips, drift = sum(pair.flips for pair in found.pairs), max(pair.drift for pair in found.pairs)
    return f"{flips:,} of {len(found.pairs):,} decisions change, and a probability moves by up to {drift:.2g}"


def _kernels_are_right(context: CheckContext) -> bool:
    """A replica's limit allows for the cache, so this trial tells a coarse one from a faulty one."""
    if not context.survey.generates:
        return False
    trials = trials_of(context.setup.family, context.options.seed, context.options.all_types, context.survey.like)
    seen = context.trials.measure_trial(trials[AS_SERVED])
    return bool(seen.answers) and not seen.is_wrong


def _hidden_cache(context: CheckContext, served: Mapping[str, Comparison]) -> Cause:
    """A running server does not say what cache it has. The reference comes nearer to it with that one."""

    def left_with(cache: str) -> float:
        replies = zip(served.values(), replies_with(context.model, served, cache), strict=True)
        samples = samples_in(replace(seen, right=reply) for seen, reply in replies)
        return scatter(samples) if samples else float("inf")

    samples = samples_in(served.values())
    left = {} if context.survey.deployed.cache_type else {cache: left_with(cache) for cache in COARSE_CACHES}
    if left and min(left.values()) < EXPLAINS * scatter(samples, scale_of(samples)):
        return causes.CACHE_COST.of(min(left, key=left.__getitem__))
    return replace(causes.LEAN.of(SCATTER), stage="numerics", vague=True)
