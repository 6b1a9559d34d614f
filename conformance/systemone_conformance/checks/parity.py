"""The user's own model: a small set of cases, and the user's requests, against the reference."""

import json
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import islice

from systemone_fixtures.cases import cases_for, everyday
from systemone_fixtures.traits import traits
from systemone_reference.values import TooMany

from ..comparison.compare import Comparison, Sample
from ..comparison.noise import ALL, FLOORS, LEAN, SCATTER, biases, is_in_doubt
from ..comparison.replies import summary
from ..core import causes
from ..core.findings import Failed, Finding, Known, NotJudged, Passed, failed, not_applicable, worst
from ..core.options import Options
from ..core.setups import SERVED, Setup
from ..core.spool import Spool
from ..oracle.noise import floor_for, plain_requests
from ..oracle.parsing import is_too_long, prompts_of, refusal_of
from ..targets.survey import Survey
from .as_served import as_served, exchange_of
from .check import Check
from .context import CheckContext
from .judging import judge

# One or two for each rule that a real template or tokenizer bears on. Few, because each costs two passes.
CHOSEN = (
    *("render.text.sentence", "render.text.sentence-1", "render.json.object", "render.floats.pair"),
    *("render.unicode.latin", "render.unicode.four-bytes", "render.key-order.numeric", "render.whitespace.edges"),
    *("render.special-tokens.control", "render.special-tokens.control-1", "render.inputs.several"),
    *("render.option-order.choice", "render.option-order.noul-true-first", "request.state.null"),
    *("request.instructions.missing", "request.criteria.choice-one", "request.option-limit.eleven-levels"),
    *(f"calibration.temperature.choice-{n}" for n in (2, 3, 27)),
    *("calibration.bias.levels-3", "calibration.bias.levels-10", "answer.noul.plain-0", "answer.legend.values"),
    *("state.shared-prefix.twins", "media.order.one", "media.order.swapped"),
)
# A question of each bucket of temperatures, and a score of each other size, since each size has its own biases.
BUCKETS = (("choice", 2), ("choice", 5), ("choice", 10), ("choice", 27), ("score", 2), ("score", 5), ("score", 10))
OTHER_LEVELS = (3, 4, 6, 7, 8, 9)
FEWEST = 3  # requests in a series. It goes on only while its answers hint at a bias.
MOST_OF_YOURS = 500  # requests that are judged together
Exchanges = dict[str, Comparison]  # by request


def parity_checks(setup: Setup, options: Options, survey: Survey, requests: Spool) -> Iterator[Check]:
    # The probes have the everyday texts too, and show more in them.
    chosen = {*CHOSEN, *(() if survey.generates else (each.id for each in everyday.CASES))}
    for each in cases_for(setup.family):
        if each.id in chosen and isinstance(each.request, str) and (options.mmproj or not each.projector):
            yield Check(each.requirement, each.name, setup, partial(_chosen_case, each.requirement, each.request))
    for requirement, name, asked in _series(setup.family):
        yield Check(requirement, name, setup, partial(_in_series, asked))
    on_rows = partial(Check, sends_users_rows=len(requests) > 0)
    for place in range(len(requests)):
        yield on_rows("model.parity", f"request-{place + 1}", setup, partial(_users_request, requests, place))
    if len(requests) > 1:
        yield on_rows("calibration.bias", "your-requests", setup, partial(_users_together, requests))
    served = replace(setup, settings=SERVED) if survey.has_control_server else setup
    yield on_rows("model.parity", "as-served", served, partial(as_served, requests))


def _series(family: str) -> Iterator[tuple[str, str, list[str]]]:
    if traits(family).fixed_question:
        yield "calibration.temperature", "common-factor-choice-2", plain_requests(family, "choice", 2)
        return
    for kind, size in BUCKETS:
        yield "calibration.temperature", f"common-factor-{kind}-{size}", plain_requests(family, kind, size)
    yield "calibration.temperature", "common-factor-noul", plain_requests(family, "noul", 2)
    for size in OTHER_LEVELS:
        yield "calibration.bias", f"common-offset-score-{size}", plain_requests(family, "score", size)


def _chosen_case(requirement: str, request: str, context: CheckContext) -> Finding:
    """A case about text keeps its last options, which hold that text, if the file has too few labels for all."""
    body = json.loads(request)
    while requirement.startswith(("render.", "media.", "state.")) and isinstance(
        refusal_of(context.model, request), TooMany
    ):
        criteria = max((each.get("criteria") or [] for each in body["questions"].values()), key=len)
        if len(criteria) <= 1:
            break
        criteria.pop(next(iter(criteria)) if isinstance(criteria, dict) else 0)
        request = json.dumps(body, ensure_ascii=False)
    seen = context.compare(request)
    if requirement.startswith("request."):
        return _judge(request, seen, context)
    return _judge_answers({request: seen}, context)


def _judge_answers(exchanges: Exchanges, context: CheckContext) -> Finding:
    """These requests are there for their answers, so to refuse them alike proves nothing."""
    finding = worst(_judge(request, seen, context) for request, seen in exchanges.items())
    if not isinstance(finding, Passed) or any(seen.right.status == 200 for seen in exchanges.values()):
        return finding
    right = next(iter(exchanges.values())).right
    if right.status == 400:
        return not_applicable("questions that this file does not take", f"both sides refuse it: {summary(right)}")
    return NotJudged("the server and the reference both fail on a plain question", summary(right))


def _judge(request: str, seen: Comparison, context: CheckContext) -> Finding:
    """Some prompts are noisier than most, so before one fails, the floor is measured again on that very one."""
    if _samples(seen) and seen.gap > seen.tolerance.gap:
        seen = seen.within(max(seen.tolerance.gap, FLOORS * floor_for(context.survey, context.model, [request])))
    return judge(context, request, seen)


def _users_request(requests: Spool, place: int, context: CheckContext) -> Finding:
    seen = exchange_of(context, request := requests[place])
    finding = _judge(request, seen, context)
    if finding.limit or (is_too_long(seen.right) and isinstance(finding, Passed | Known)):
        length = max(len(prompt.tokens) for prompt in prompts_of(context.model, request))
        why = f"the server {finding.limit}" if finding.limit else "that is more than the model itself takes"
        too_long = failed(
            causes.TOO_LONG, request, detail=f"it has {length:,} tokens, and {why}", got=summary(seen.got)
        )
        return replace(too_long, limit=finding.limit)
    if seen.right.status == 200 or not isinstance(finding, Passed | Known):
        return finding
    if "any answered" not in context.notes:
        context.notes["any answered"] = any(context.expect(each).status == 200 for each in requests)
    if context.notes["any answered"]:
        return replace(finding, unchecked="the answers to those of your requests that both sides refuse")
    why = "the server and the reference both refuse every request: `explain` says why"
    return NotJudged(why, summary(seen.right), request=request, unchecked="your requests")


def _users_together(requests: Spool, context: CheckContext) -> Finding:
    """An answer that is off by itself has failed its own check, or is a known divergence, so it is left out."""
    exchanges = {each: exchange_of(context, each) for each in islice(requests, MOST_OF_YOURS)}
    near = {request: seen for request, seen in exchanges.items() if seen.gap <= context.tolerance.gap}
    return _biased(near, context) or Passed()


def _in_series(requests: list[str], context: CheckContext) -> Finding:
    """Each answer may be within its tolerance while all lean one way. That is no noise."""
    exchanges: Exchanges = {}
    samples: list[Sample] = []
    for request in requests:
        exchanges[request] = context.compare(request)
        samples += _samples(exchanges[request])
        is_open = len(samples) == len(exchanges) and is_in_doubt(samples, context.tolerance.gap / FLOORS)
        if len(exchanges) >= FEWEST and not is_open:
            break
    return _biased(exchanges, context) or _judge_answers(exchanges, context)


def _samples(seen: Comparison) -> list[Sample]:
    """There are none unless both sides answer prompts of one length."""
    return list(seen.samples.values()) if seen.same_count or seen.tolerance.conventions.is_typesafe else []


def _biased(exchanges: Exchanges, context: CheckContext) -> Failed | None:
    asked = [(request, sample) for request, seen in exchanges.items() for sample in _samples(seen)]

    def of_kind(kind: str) -> list[str]:
        return [request for request, sample in asked if kind in (sample.kind, ALL)]

    def measured_again(kind: str) -> float:
        return floor_for(context.survey, context.model, of_kind(kind))

    for bias in biases([sample for _, sample in asked], context.tolerance.gap / FLOORS, measured_again):
        cause, request = causes.LEAN.of(bias.shape), of_kind(bias.kind)[0]
        if bias.shape in (LEAN, SCATTER):
            cause = replace(cause, stage="numerics", vague=True)
        return Failed((exchanges[request].fault(cause, bias.detail),), request=request)
    return None
