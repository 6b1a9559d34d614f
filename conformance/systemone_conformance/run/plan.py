"""Which checks a run has, and in what order."""

from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from ..checks.advisory import advisory_checks
from ..checks.check import Check
from ..checks.circumstances import load_checks
from ..checks.constrained import json_checks
from ..checks.invariants import invariant_checks, model_free_checks
from ..checks.parity import parity_checks
from ..checks.properties import property_checks
from ..checks.replay import golden_checks, live_checks, loading_checks, plain_setup
from ..core.errors import CannotRun
from ..core.options import JSON_GROUP
from ..targets.servers import OWN, Setup
from .survey import MODEL_FREE, OWN_MODEL, RUNNING_PROBE, Survey


def chosen_checks(survey: Survey) -> list[Check]:
    settings = survey.settings
    checks = all_checks(survey, [f for f in survey.families if f in (settings.families or survey.families)])
    if settings.golden_only:
        checks = [check for check in checks if check.recorded]
    for pattern in settings.cases:
        if not any(_matches(check, pattern) for check in checks):
            raise CannotRun(f"no check matches --case {pattern}: ids look like render.floats.whole")
    if settings.cases:
        checks = [check for check in checks if any(_matches(check, pattern) for pattern in settings.cases)]
    if settings.shard:
        # Runs of neighbours, so that a shard starts few servers.
        index, count = settings.shard
        checks = checks[len(checks) * (index - 1) // count : len(checks) * index // count]
    return checks


def all_checks(survey: Survey, families: Sequence[str]) -> list[Check]:
    if survey.scope == OWN_MODEL:
        return list(parity_checks(survey))
    if survey.scope == MODEL_FREE:
        return list(model_free_checks(Setup(survey.families[0], OWN)))
    by_setup: dict[Setup, list[Check]] = {}
    for family in families:
        for check in _for_family(family, survey.revision):
            if survey.scope != RUNNING_PROBE or _possible_on_running_server(check, survey):
                by_setup.setdefault(check.setup, []).append(check)
    return [check for checks in by_setup.values() for check in checks]


def _for_family(family: str, revision: str | None) -> Iterator[Check]:
    if family == JSON_GROUP:
        yield from json_checks()
        return
    yield from loading_checks(family)
    yield from golden_checks(family, revision)
    yield from live_checks(family)
    yield from property_checks(family)
    yield from invariant_checks(plain_setup(family))
    yield from load_checks(family, revision)
    yield from advisory_checks(family)


def _possible_on_running_server(check: Check, survey: Survey) -> bool:
    setup = check.setup
    if setup.variant != "main" or setup.profile != "usual":
        return False
    if setup.projector:
        return survey.sees and setup.projector == "both"
    return not (survey.sees and check.requirement in ("media.unsupported", "media.speech"))


def _matches(check: Check, pattern: str) -> bool:
    return fnmatchcase(check.case, pattern) or fnmatchcase(check.id, pattern)
