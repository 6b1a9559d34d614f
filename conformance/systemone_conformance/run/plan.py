"""Which checks a run has, and in what order."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

from systemone_fixtures.models.probes.catalogue import PROBES as PROBES_OF
from systemone_fixtures.records import JSON_GROUP

from ..checks.advisory import advisory_checks
from ..checks.check import Check, plain_setup
from ..checks.constrained import json_checks
from ..checks.dialects import typesafe_checks
from ..checks.gateways import gateway_checks
from ..checks.model_free import model_free_checks
from ..checks.models import model_checks
from ..checks.parity import parity_checks
from ..checks.properties import invariant_checks, property_checks
from ..checks.replay import circumstance_checks, golden_checks, live_checks
from ..checks.replicas import replica_checks
from ..checks.trials.life_size import LEFT_TO_GPUS
from ..core.options import TYPESAFE, Options
from ..core.setups import OWN, USUAL, Setup
from ..core.spool import Spool
from ..core.terminal import CannotRun
from ..targets.probe_formats import OURS, ProbeFormat
from ..targets.survey import MODEL_FREE, OWN_MODEL, RUNNING_PROBE, Survey

# Stored reports hold these as they are, and merging looks for them there.
OTHER_FAMILIES, OTHER_SHARDS = "the other families", "the other shards"
ON_PROBE = ".on-probe"
BEYOND_THE_LOGIC = "the released models' kernels, tokenizers, templates and projectors"


def chosen_checks(options: Options, survey: Survey, requests: Spool) -> list[Check]:
    families = [name for name in survey.families if name in (options.families or survey.families)]
    checks = all_checks(options, survey, requests, families)
    if options.golden_only:
        checks = [check for check in checks if check.recorded]
    if options.no_replicas:
        checks = [check for check in checks if not check.id.on_replica]
    for pattern in options.cases:
        if not any(_matches(check, pattern) for check in checks):
            raise CannotRun(f"no check matches --case {pattern}: ids look like render.floats.whole")
    if options.cases:
        checks = [check for check in checks if any(_matches(check, pattern) for pattern in options.cases)]
    if options.shard:
        # Runs of neighbours, so that a shard starts few servers.
        index, count = options.shard
        checks = checks[len(checks) * (index - 1) // count : len(checks) * index // count]
    return checks


def all_checks(options: Options, survey: Survey, requests: Spool, families: Sequence[str]) -> list[Check]:
    if survey.scope not in (OWN_MODEL, MODEL_FREE):
        return _on_generated(options, survey, families)
    setup = Setup(survey.families[0], OWN)
    own = [*(parity_checks(setup, options, survey, requests) if options.model else model_free_checks(setup))]
    own += gateway_checks(setup)
    own += typesafe_checks(setup) if options.dialect == TYPESAFE else ()
    # Some cases are put to both the probe and the user's file. Lists of known failures mean the latter by their ids.
    taken, generated = {check.id for check in own}, _on_generated(options, survey, families if survey.generates else ())
    return [*(replace(each, name=each.name + ON_PROBE) if each.id in taken else each for each in generated), *own]


def _on_generated(options: Options, survey: Survey, families: Sequence[str]) -> list[Check]:
    by_setup: dict[Setup, list[Check]] = {}
    for family in families:
        for check in _for_family(family, options, survey):
            is_possible = survey.scope != RUNNING_PROBE or _possible_on_running_server(check, survey)
            if is_possible and (survey.probe_format == OURS or _possible_in(survey.probe_format, check)):
                by_setup.setdefault(check.setup, []).append(check)
    return [check for checks in by_setup.values() for check in checks]


def left_out(options: Options, survey: Survey, is_whole: bool = True) -> list[str]:
    """This is what the user's own choice leaves unchecked. Unless `is_whole`, pytest has chosen among those."""
    has_replicas = survey.generates and survey.probe_format == OURS
    is_spared = survey.description.build.backend == "cpu" and not (options.all_types or options.no_replicas)
    is_chosen = options.cases or options.golden_only or not is_whole
    narrowings = {
        OTHER_FAMILIES: options.families and set(survey.families) - set(options.families),
        "all but the chosen checks": is_chosen,
        f"the replicas (--no-replicas), and so {BEYOND_THE_LOGIC}": options.no_replicas and has_replicas,
        LEFT_TO_GPUS: has_replicas and is_spared and not is_chosen,
        BEYOND_THE_LOGIC: survey.scope == RUNNING_PROBE,
        "a model's own template, and the replicas, which need one": survey.probe_format != OURS,
        OTHER_SHARDS: options.shard and options.shard[1] > 1,
    }
    return [words for words, applies in narrowings.items() if applies]


def _for_family(family: str, options: Options, survey: Survey) -> Iterator[Check]:
    if family == JSON_GROUP:
        yield from json_checks()
        return
    yield from model_checks(family)
    yield from golden_checks(family, survey.revision)
    yield from live_checks(family)
    yield from property_checks(family)
    yield from invariant_checks(plain_setup(family))
    yield from gateway_checks(plain_setup(family))
    yield from circumstance_checks(family, survey.revision.judged_by)
    yield from typesafe_checks(plain_setup(family)) if options.dialect == TYPESAFE else ()
    yield from advisory_checks(family)
    yield from replica_checks(family, options, survey)


def _possible_on_running_server(check: Check, survey: Survey) -> bool:
    setup, has_projector = check.setup, survey.target.capabilities.media
    if setup.replica or setup.variant != "main" or setup.settings != USUAL:
        return False
    if setup.projector:
        return bool(has_projector) and setup.projector == "both"
    return not (
        (has_projector or survey.description.sees) and check.requirement in ("media.unsupported", "media.speech")
    )


def _possible_in(probe_format: ProbeFormat, check: Check) -> bool:
    """The others need a template of ours, or its short prompts."""
    setup = check.setup
    if setup.family == JSON_GROUP:
        return not probe_format.folders
    if setup.replica or not check.id.binding or setup.variant not in probe_format.probes(setup.family):
        return False
    return setup.settings == USUAL or not (probe_format.folders or PROBES_OF[setup.family].one_batch)


def _matches(check: Check, pattern: str) -> bool:
    return fnmatchcase(check.id.case, pattern) or fnmatchcase(str(check.id), pattern)
