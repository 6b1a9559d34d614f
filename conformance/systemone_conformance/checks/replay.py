"""The fixed cases: those in the golden files, those too bulky for them, and the files that must not load."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial

from systemone_fixtures.cases import cases_for
from systemone_fixtures.cases.case import Case
from systemone_fixtures.probes.catalogue import unservable
from systemone_fixtures.records import golden, recorded_reply
from systemone_reference.values import Json

from ..comparison.replies import summary
from ..core.findings import FAIL, PASS, Finding
from ..run.survey import BASELINE
from ..targets.process import NotStarted
from ..targets.servers import Setup
from .bench import Judge
from .check import Check


def plain_setup(family: str) -> Setup:
    """The family's main probe, with a projector if it can answer nothing without one."""
    return Setup(family, projector=golden(family)[BASELINE].get("projector"))


def golden_checks(family: str, revision: str | None) -> Iterator[Check]:
    for record in golden(family, revision or "pinned").values():
        if revision or "revisions" not in record:
            setup = Setup(family, record.get("variant", "main"), record.get("projector"))
            name = record["id"].removeprefix(record["requirement"] + ".")
            yield Check(record["requirement"], name, setup, partial(replay, record), recorded=True)


def replay(record: Json, judge: Judge, setup: Setup) -> Finding:
    return judge.trial(setup, record["request"], recorded_reply(record))


def live_checks(family: str) -> Iterator[Check]:
    def run(case: Case, judge: Judge, setup: Setup) -> Finding:
        judge.margin(setup)
        return judge.trial(setup, case.text(judge.reference(setup)))

    for case in cases_for(family):
        if case.live:
            yield Check(case.requirement, case.name, Setup(family, case.variant, case.projector), partial(run, case))


def loading_checks(family: str) -> Iterator[Check]:
    plain = plain_setup(family)
    yield Check("model.loads", "main", plain, _loads)
    for fault in unservable(family):
        yield Check("model.invalid", fault, replace(plain, variant=fault), _never_answers)


def _loads(judge: Judge, setup: Setup) -> Finding:
    judge.margin(setup)
    judge.bench.server(setup)
    return Finding(PASS)


def _never_answers(judge: Judge, setup: Setup) -> Finding:
    judge.margin(setup)
    request = golden(setup.family)[BASELINE]["request"]
    with suppress(NotStarted):
        got = judge.bench.send(setup, request)
        # A model of no family is an ordinary one: it loads, and this endpoint says that it is not for it.
        if got.status == 200 or (setup.variant == "no-type" and got.status != 501):
            cause = f"a model with the fault {setup.variant!r} is served"
            return Finding(
                FAIL, "server", cause, expected="a refusal to load, or 501", got=summary(got), request=request
            )
    return Finding(PASS)
