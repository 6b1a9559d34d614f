"""The user's own model: a small set of cases, and the user's requests, against the reference."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import PurePath

from systemone_fixtures.cases import cases_for
from systemone_fixtures.traits import traits
from systemone_reference import Reply

from ..comparison.conventions import unrounded
from ..comparison.noise import ALL, FLOORS, LEAN, SCATTER, Sample, biases, is_in_doubt, sample_of
from ..comparison.replies import counted_in, has_numbers, summary, tokens_in
from ..core.checks import OWN, Setup
from ..core.findings import FAIL, NOT_JUDGED, PASS, Finding, worst
from ..core.spool import Spool
from ..oracle.noise import floor_for, plain_requests
from .check import Check
from .context import Bench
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


@dataclass(frozen=True)
class Exchange:
    request: str
    expected: Reply
    got: Reply | Finding


def parity_checks(family: str, has_projector: bool, requests: Spool) -> Iterator[Check]:
    setup = Setup(family, OWN)
    for each in cases_for(family):
        if each.id in CHOSEN and isinstance(each.request, str) and (has_projector or not each.projector):
            yield Check(each.requirement, each.name, setup, partial(_one_request, each.request))
    for requirement, name, asked in _series(family):
        yield Check(requirement, name, setup, partial(_in_series, asked))
    number = 0
    for number, place in enumerate(requests.places(), start=1):
        yield Check("model.parity", f"request-{number}", setup, partial(_users_request, requests, place))
    if number > 1:
        yield Check("calibration.bias", "your-requests", setup, partial(_users_together, requests))


def _series(family: str) -> Iterator[tuple[str, str, list[str]]]:
    if traits(family).fixed_question:
        yield "calibration.temperature", "common-factor-choice-2", plain_requests(family, "choice", 2)
        return
    for kind, size in BUCKETS:
        yield "calibration.temperature", f"common-factor-{kind}-{size}", plain_requests(family, kind, size)
    yield "calibration.temperature", "common-factor-noul", plain_requests(family, "noul", 2)
    for size in OTHER_LEVELS:
        yield "calibration.bias", f"common-offset-score-{size}", plain_requests(family, "score", size)


def _exchange(request: str, bench: Bench) -> Exchange:
    return Exchange(request, bench.expect(request), bench.send(request))


def _one_request(request: str, bench: Bench) -> Finding:
    return _judge(_exchange(request, bench), bench)


def _judge(exchange: Exchange, bench: Bench) -> Finding:
    """Some prompts are noisier than most, so before one fails, the floor is measured again on that very one."""
    samples = _samples(exchange, bench)
    if samples and max(sample.gap for sample in samples) > bench.tolerance.gap:
        own = FLOORS * floor_for(bench.survey, bench.model, [exchange.request])
        bench = replace(bench, tolerance=replace(bench.tolerance, gap=max(own, bench.tolerance.gap)))
    return judge(bench, exchange.request, exchange.expected, exchange.got)


def _users_request(requests: Spool, place: int, bench: Bench) -> Finding:
    exchange = _exchange(requests.read(place), bench)
    if len(kept := bench.notes.setdefault("your exchanges", {})) < MOST_OF_YOURS:
        kept[place] = exchange
    finding = _judge(exchange, bench)
    # To refuse alike is to agree, but if that is all, then no answer was compared.
    if finding.fine and exchange.expected.status != 200 and not _any_is_answered(requests, bench):
        cause = "the server and the reference both refuse every request: `explain` says why"
        got = summary(exchange.expected)
        return Finding(NOT_JUDGED, cause=cause, got=got, request=exchange.request, unchecked="your requests")
    return finding


def _any_is_answered(requests: Spool, bench: Bench) -> bool:
    if "any answered" not in bench.notes:
        bench.notes["any answered"] = any(bench.expect(request).status == 200 for request in requests)
    return bool(bench.notes["any answered"])


def _users_together(requests: Spool, bench: Bench) -> Finding:
    """An answer that is off by itself has failed its own check, or is a known divergence, so it is left out."""
    kept = bench.notes.get("your exchanges", {})
    places = islice(requests.places(), MOST_OF_YOURS)
    exchanges = [kept.get(place) or _exchange(requests.read(place), bench) for place in places]
    if crashed := next((each for each in exchanges if isinstance(each.got, Finding)), None):
        return _judge(crashed, bench)
    near = [each for each in exchanges if all(s.gap <= bench.tolerance.gap for s in _samples(each, bench))]
    return _biased(near, bench) or Finding(PASS)


def _in_series(requests: list[str], bench: Bench) -> Finding:
    """Each answer may be within its tolerance while all lean one way. That is no noise."""
    exchanges: list[Exchange] = []
    samples: list[Sample] = []
    for request in requests:
        exchanges.append(_exchange(request, bench))
        samples += _samples(exchanges[-1], bench)
        is_open = len(samples) == len(exchanges) and is_in_doubt(samples, bench.tolerance.gap / FLOORS)
        if len(exchanges) >= FEWEST and not is_open:
            break
    bias = _biased(exchanges, bench)
    if bias and not any(isinstance(each.got, Finding) for each in exchanges):
        return bias
    finding, first = worst(_judge(each, bench) for each in exchanges), exchanges[0]
    if finding.outcome == PASS and first.expected.status not in (200, 400) and not samples:
        cause = "the server and the reference both fail on a plain question"
        return Finding(NOT_JUDGED, cause=cause, got=summary(first.expected), request=first.request)
    return finding


def _samples(exchange: Exchange, bench: Bench) -> list[Sample]:
    """None unless both sides answer prompts of one length."""
    right, got = exchange.expected, exchange.got
    if not (isinstance(got, Reply) and right.status == got.status == 200 and has_numbers(got, right)):
        return []
    conventions = bench.tolerance.conventions
    if counted_in(got) != tokens_in(right) and not conventions.is_typesafe:
        return []
    temperatures = bench.tolerance_for(exchange.request).temperatures
    own = unrounded(got, right, conventions.rounding).body["answers"]
    return [sample_of(each, own[name], temperatures.get(name, 1)) for name, each in right.body["answers"].items()]


def _biased(exchanges: list[Exchange], bench: Bench) -> Finding | None:
    asked = [(each, sample) for each in exchanges for sample in _samples(each, bench)]

    def of_kind(kind: str) -> list[Exchange]:
        return [each for each, sample in asked if kind in (sample.kind, ALL)]

    def measured_again(kind: str) -> float:
        return floor_for(bench.survey, bench.model, [each.request for each in of_kind(kind)])

    found = biases([sample for _, sample in asked], bench.tolerance.gap / FLOORS, measured_again)
    if not found:
        return None
    bias, first, cause = found[0], of_kind(found[0].kind)[0], found[0].cause
    served = PurePath(bench.survey.description.model_path).name
    if bench.options.model and served and served != bench.options.model.name:
        cause += f", and the server says that it has another file, {served}"
    assert isinstance(first.got, Reply)
    is_vague = bias.shape in (LEAN, SCATTER)
    finding = Finding(FAIL, "numerics" if is_vague else "calibration", cause, detail=bias.detail, vague=is_vague)
    return replace(finding, request=first.request, expected=summary(first.expected), got=summary(first.got))
