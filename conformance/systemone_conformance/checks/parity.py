"""The user's own model: a small set of cases, and the user's requests, against the reference."""

from collections.abc import Iterator
from functools import partial

from systemone_fixtures.cases import cases_for

from ..core.findings import Finding
from ..core.spool import Spool
from ..run.survey import Survey
from ..targets.servers import OWN, Setup
from .bench import Judge
from .check import Check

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


def parity_checks(survey: Survey) -> Iterator[Check]:
    setup = Setup(survey.families[0], OWN)
    for case in cases_for(setup.family):
        if case.id in CHOSEN and isinstance(case.request, str) and (survey.settings.mmproj or not case.projector):
            yield Check(case.requirement, case.name, setup, partial(_compare, case.request))
    spool = Spool(survey.folder)
    for number, place in enumerate(spool.places(), start=1):
        yield Check("model.parity", f"request-{number}", setup, partial(_compare_spooled, spool, place))


def _compare(request: str, judge: Judge, setup: Setup) -> Finding:
    return judge.trial(setup, request)


def _compare_spooled(spool: Spool, place: int, judge: Judge, setup: Setup) -> Finding:
    return judge.trial(setup, spool.read(place))
