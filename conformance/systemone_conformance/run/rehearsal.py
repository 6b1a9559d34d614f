"""What a check asks, and of which model: it is run against the reference itself, and its requests are noted."""

import re
from collections.abc import Sequence
from itertools import chain
from typing import Any, cast

from systemone_fixtures.models.replicas.projector_files import BLANK
from systemone_fixtures.records import JSON_GROUP, golden
from systemone_reference import BadModel, Model, Reply
from systemone_reference.families import LATEST, find_revision

from ..checks.check import Check
from ..checks.context import CheckContext
from ..checks.trials.catalogue import trials_of
from ..core.findings import CheckEnded, Passed, finding_of
from ..core.options import MAKERS, TYPESAFE, Options
from ..core.setups import Setup
from ..core.spool import Spool
from ..core.terminal import CannotRun
from ..oracle.answers import Oracle
from ..targets.capabilities import Capabilities
from ..targets.client import Client
from ..targets.probe_formats import OURS, RELEASED
from ..targets.survey import PROBES, RevisionFound, Survey
from ..targets.target import Description, Target
from .plan import ON_PROBE, all_checks

LONGEST_OF_A_TRIAL = 20_000  # characters


class _NotingServers:
    """The reference stands in for the servers."""

    def __init__(self, oracle: Oracle) -> None:
        self._oracle, self.requests = oracle, list[str]()

    def send(self, setup: Setup, request: str, *_: Any, **__: Any) -> Reply:
        self.requests.append(request)
        return self._oracle.answer(setup, request)

    def send_together(self, setup: Setup, requests: Sequence[str]) -> list[Reply]:
        return [self.send(setup, request) for request in requests]

    send_in_turn = send_together

    def ready(self, setup: Setup) -> None:
        raise CheckEnded(Passed())


def rehearsed(name: str, revision: str | None, rules: str, seed: int) -> tuple[Check, Model, list[str]]:
    """This gives the check with this id, its model under llama.cpp's rules, and its requests."""
    if (family := name.partition("/")[0]) == JSON_GROUP:
        raise CannotRun(f"{name} is about constrained completion, which `mask` explains")
    options = Options(dialect=TYPESAFE, rules=rules, all_types=True, seed=seed)
    found = RevisionFound(find_revision(revision) if revision else LATEST)
    target, probe_format = Target("", Capabilities(), Client("", 0)), RELEASED if rules == MAKERS else OURS
    survey = Survey(target, PROBES, Description(), (family,), found, probe_format=probe_format)
    checks = all_checks(options, survey, Spool(), survey.families)
    if not (check := next((each for each in checks if str(each.id) == name.removesuffix(ON_PROBE)), None)):
        raise CannotRun(f"there is no check {name} on a generated model: give an id from a report, or --model")

    setup, oracle = check.setup, Oracle(Options(), found.judged_by, probe_format)
    if check.trial:
        if setup.projector not in (None, BLANK):
            raise CannotRun(f"the answers of {name} are recorded, not computed: `check --bundle` writes its files")
        return check, oracle.model(setup), [query.request for query in check.trial.queries()]
    try:
        model = oracle.model(setup)
    except BadModel as error:
        raise CannotRun(f"{name} has no answer to explain: its model must be refused, since {error}") from None
    servers = _NotingServers(oracle)
    finding_of(check.run, CheckContext(options, survey, cast(Any, servers), oracle, cast(Any, None), setup))
    if not servers.requests:
        raise CannotRun(f"{name} sends no request that the reference could explain")
    return check, model, list(dict.fromkeys(servers.requests))


def saved_from(family: str, file_name: str, request: str, seed: int) -> Setup | None:
    """This is the model that a request is from: the one in its file's name, or else the first that is asked it."""
    seed = int(named[1]) if (named := re.search(r"-seed(\d+)\.json$", file_name)) else seed
    trials = [each for each in trials_of(family, seed, True).values() if each.setup.projector in (None, BLANK)]
    records = [(Setup(family, each.variant, each.projector), each.request) for each in golden(family).values()]
    setups = [*(each.setup for each in trials), *(setup for setup, text in records if text == request)]
    by_name = (each for each in setups if file_name.endswith(f".{OURS.names(each)[0].removesuffix('.gguf')}.json"))
    by_text = (each.setup for each in trials if any(query.request == request for query in each.queries()))
    recorded = setups[len(trials) :]
    return next(chain(by_name, recorded, by_text if len(request) < LONGEST_OF_A_TRIAL else ()), None)
