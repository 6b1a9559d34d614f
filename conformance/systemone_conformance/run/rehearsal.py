"""What a check asks, and of which model: it is run against the reference itself, and its requests are noted."""

from collections.abc import Sequence
from typing import Any, cast

from systemone_fixtures.models.replicas.files import BLANK, replica_reference
from systemone_fixtures.records import JSON_GROUP
from systemone_reference import BadModel, Model, Reply
from systemone_reference.families import LATEST, find_revision

from ..checks.check import Check
from ..checks.context import Bench
from ..comparison.tolerance import WIDEST, Tolerance
from ..core.checks import CheckId, Setup
from ..core.errors import CannotRun
from ..core.options import LLAMA_CPP, MAKERS, TYPESAFE, Options
from ..core.spool import Spool
from ..oracle.answers import Oracle
from ..targets.capabilities import Capabilities
from ..targets.client import Client
from ..targets.probe_formats import OURS, RELEASED
from ..targets.protocol import Description, NotStarted
from ..targets.survey import PROBES, RevisionFound, Survey
from ..targets.url import UrlTarget
from .plan import all_checks


class _Understudy:
    """Stands in for the servers."""

    def __init__(self, oracle: Oracle) -> None:
        self._oracle, self.requests = oracle, list[str]()

    def send(self, setup: Setup, request: str, *_: Any, **__: Any) -> Reply:
        self.requests.append(request)
        return self._oracle.answer(setup, request)

    def send_together(self, setup: Setup, requests: Sequence[str]) -> list[Reply]:
        return [self.send(setup, request) for request in requests]

    def get(self, setup: Setup) -> NotStarted:
        return NotStarted("exited", "", "", "")


def rehearsed(name: str, revision: str | None, rules: str) -> tuple[Check, Model, list[str]]:
    """The check with this id, its model under llama.cpp's rules, and its requests."""
    wanted = CheckId.parse(name)
    if wanted.family == JSON_GROUP:
        raise CannotRun(f"{name} is about constrained completion, which `mask` explains")
    options = Options(dialect=TYPESAFE, rules=rules, all_types=True)
    found = RevisionFound(find_revision(revision) if revision else LATEST)
    target, edition = UrlTarget("", Client("", 0), Capabilities()), RELEASED if rules == MAKERS else OURS
    survey = Survey(target, PROBES, Description(), (wanted.family,), found, edition=edition)
    checks = all_checks(options, survey, cast(Spool, None), survey.families)
    if not (check := next((each for each in checks if each.id == wanted), None)):
        raise CannotRun(f"there is no check {name}: take its id from a report's line `example`")

    setup, oracle = check.setup, Oracle(Options(rules=LLAMA_CPP), found.judged_by, edition)
    if check.trial:
        if setup.projector not in (None, BLANK):
            raise CannotRun(f"the answers of {name} are recorded, not computed: `check --bundle` writes its files")
        model = replica_reference(setup.family, check.trial.replica, setup.projector, found.judged_by)
        return check, model, [query.request for query in check.trial.queries()]
    try:
        model = oracle.model(setup)
    except BadModel as error:
        raise CannotRun(f"{name} has no answer to explain: its model must be refused, since {error}") from None
    servers = _Understudy(oracle)
    check.run(Bench(options, survey, cast(Any, servers), oracle, cast(Any, None), setup, Tolerance(WIDEST), {}))
    if not servers.requests:
        raise CannotRun(f"{name} sends no request that the reference could explain")
    return check, model, list(dict.fromkeys(servers.requests))
