"""The user's own model: a small set of cases, and the user's requests, against the reference."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import PurePath

from systemone_fixtures.cases import case, cases_for, classifier
from systemone_fixtures.traits import traits
from systemone_reference import Reply

from ..comparison.gaps import all_pairs, common_factor
from ..comparison.replies import shape_difference, summary
from ..core.checks import OWN, Setup
from ..core.findings import FAIL, NOT_JUDGED, PASS, Finding, worst
from ..core.spool import Spool
from .bench import Bench
from .check import Check
from .judging import judge, trial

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
STATES = ("Late again!", "Thank you.", "I was charged twice.", "2 + 2 = 5", "Où est-il ?", "No.")
# A question of each bucket, and how often it is asked to give six free numbers or more.
BUCKETS = {
    **{f"choice-{n}": (case.numbered(n), times) for n, times in ((2, 6), (5, 2), (10, 1), (27, 1))},
    **{f"score-{n}": (case.score(n), times) for n, times in ((2, 6), (5, 2), (10, 1))},
    "noul": (case.noul(), 6),
}
STANDARD_ERRORS = 6


def parity_checks(family: str, has_projector: bool, requests: Spool) -> Iterator[Check]:
    setup = Setup(family, OWN)
    for each in cases_for(family):
        if each.id in CHOSEN and isinstance(each.request, str) and (has_projector or not each.projector):
            yield Check(each.requirement, each.name, setup, partial(trial, request=each.request))
    for name, asked in _bucket_requests(family).items():
        yield Check("calibration.temperature", f"common-factor-{name}", setup, partial(_no_common_factor, asked))
    for number, place in enumerate(requests.places(), start=1):
        yield Check("model.parity", f"request-{number}", setup, partial(_users_request, requests, place))


def _users_request(requests: Spool, place: int, bench: Bench) -> Finding:
    request = requests.read(place)
    expected = bench.expect(request)
    finding = trial(bench, request, expected)
    # To refuse alike is to agree, but if that is all, then no answer was compared.
    if finding.fine and expected.status != 200 and not _any_is_answered(requests, bench):
        cause = "the server and the reference both refuse every request: `explain` says why"
        return Finding(NOT_JUDGED, cause=cause, got=summary(expected), request=request, unchecked="your requests")
    return finding


def _any_is_answered(requests: Spool, bench: Bench) -> bool:
    if "any answered" not in bench.notes:
        bench.notes["any answered"] = any(bench.expect(request).status == 200 for request in requests)
    return bool(bench.notes["any answered"])


def _bucket_requests(family: str) -> dict[str, list[str]]:
    if traits(family).fixed_question:
        return {"choice-2": [classifier.pair(state) for state in STATES]}
    return {name: [case.body(state, asked) for state in STATES[:times]] for name, (asked, times) in BUCKETS.items()}


def _no_common_factor(requests: list[str], bench: Bench) -> Finding:
    """Each answer may be within its tolerance while all are too sharp or too flat. That is no noise."""
    exchanges = [(request, bench.expect(request), bench.send(request)) for request in requests]
    finding = worst(judge(bench, *exchange) for exchange in exchanges)
    answered = [(right, got) for _, right, got in exchanges if isinstance(got, Reply) and _comparable(right, got)]
    if finding.outcome == PASS and not answered and exchanges[0][1].status != 400:
        cause = "the server and the reference both fail on a plain question"
        return Finding(NOT_JUDGED, cause=cause, got=summary(exchanges[0][1]), request=requests[0])

    factor, error = common_factor([all_pairs(*pair) for pair in answered])
    least = max(0.02, bench.tolerance.gap / 10)  # rounded weights can lean one way on like prompts
    if finding.fatal or abs(factor - 1) <= max(least, STANDARD_ERRORS * error):
        return finding
    cause = "all the answers are off by a common factor: the server uses other temperatures"
    served = PurePath(bench.survey.description.model_path).name
    if bench.options.model and served and served != bench.options.model.name:
        cause += f", and says that it has another file, {served}"
    right, got = answered[0]
    found = Finding(FAIL, "calibration", cause, detail=f"the factor is {factor:.3g} ± {error:.1g}", request=requests[0])
    return replace(found, expected=summary(right), got=summary(got))


def _comparable(expected: Reply, got: Reply) -> bool:
    return expected.status == got.status == 200 and not shape_difference(got, expected)
