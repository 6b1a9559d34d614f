"""Before any check: does the target run, what does it say of itself, and which revision does it follow?"""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

from systemone_fixtures.models.header import read_header
from systemone_fixtures.models.replicas.likeness import likeness_of
from systemone_fixtures.records import BASELINE, JSON_GROUP, encode, golden, golden_under
from systemone_reference.families import FAMILIES, LATEST, REVISIONS, families_in, find_revision

from ..checks.check import plain_setup
from ..comparison.tolerance import FINE_CACHES
from ..core.options import LLAMA_CPP, MAKERS, Options
from ..core.setups import OWN, SERVED, UNKNOWN_FAMILY, USUAL, Setup
from ..core.terminal import CannotRun
from ..oracle.answers import Oracle
from ..oracle.noise import plain_requests
from ..oracle.weights import weight_types
from ..targets.choosing import choose_target
from ..targets.llama.output import fallen_back
from ..targets.llama.target import LlamaTarget
from ..targets.probe_formats import OURS, RELEASED, ProbeFormat
from ..targets.servers import Servers
from ..targets.survey import FELL_BACK, MODEL_FREE, OWN_MODEL, PROBES, RUNNING_PROBE, RevisionFound, Survey
from ..targets.target import NotStarted, Server, Target
from ..targets.url import require_access
from .identifying import probes_served
from .probe_formats import format_asked_for, ignores_templates, narrowed, possible_families
from .revisions import TESTS, Fitting, conclude, one_for_each_rule

WITH_A_CACHE = "openjev"  # some probes have no KV cache, so their log does not name its type


def survey(options: Options, folder: Path, own_family: str | None = None, target: Target | None = None) -> Survey:
    """`own_family` is that of the user's file, if there is one."""
    target = target or choose_target(options)
    probe_format = format_asked_for(options, target)
    with closing(Servers(target, options, folder, probe_format)) as servers:
        if own_family:
            found = _with_generated(options, _on_own_model(options, target, servers, own_family), servers)
        elif target.capabilities.restarts:
            found = _on_probes(options, target, servers, probe_format)
        else:
            found = _running(options, target, servers)
        if found.deployed.build.on_device:
            found = _with_operations(found, servers)
    if options.require_gpu and (problem := found.deployed.build.why_no_gpu() or _why_not_proven(found)):
        raise CannotRun(f"--require-gpu: {problem}")
    if options.revision:
        found = replace(found, revision=RevisionFound(find_revision(options.revision), is_shown=True))
    if isinstance(target, LlamaTarget) and target.has_idle_router:
        found = found.without(
            "the router, which llama-server is not once it is given a model (use --url and --model-name)"
        )
    return _with_families(options, found)


def _with_operations(found: Survey, servers: Servers) -> Survey:
    """Weights on a device do not prove that it computes, so a request is traced, and one with media if it takes any."""
    setup = Setup(WITH_A_CACHE) if found.scope == PROBES else Setup(found.families[0], OWN)
    setup = replace(setup, settings=replace(SERVED, traced=True))
    pictures = golden_under("media.order", setup.family)[:1] if setup.is_own and found.deployed.sees else []
    for request in [*plain_requests(setup.family, "noul", 2)[:1], *(each.request for each in pictures)]:
        servers.try_send(setup, request)
    server = servers.get(setup)
    found = replace(found, operations=() if isinstance(server, NotStarted) else server.operations())
    return found.without(FELL_BACK) if fallen_back(found.operations) else found


def _why_not_proven(found: Survey) -> str | None:
    if on_cpu := fallen_back(found.operations):
        return f"{', '.join(on_cpu)} ran on the CPU, not on {found.deployed.build.device}"
    return None if found.operations else "the server's log does not say where its operations ran"


def _with_families(options: Options, found: Survey) -> Survey:
    """This leaves out the families that the server is declared to lack, or that its revision does not have."""
    declared = found.target.capabilities.families
    offered = [name for name in families_in(found.revision.judged_by) if declared is None or name in declared]
    lacking = [name for name in found.families if name in FAMILIES and name not in offered]
    if wanted := [name for name in lacking if name in options.families or found.scope != PROBES]:
        raise CannotRun(f"{wanted[0]} is not among the families of this server or of its revision")
    if lacking and declared is not None:
        found = found.without("the families that are not declared")
    families = tuple(name for name in found.families if name not in lacking)
    possible = narrowed(options, families)
    if set(families) - {*possible, JSON_GROUP} and not options.families:
        found = found.without(f"the families that {' and '.join(possible_families(options))} cannot do")
    has_all = found.target.capabilities.every_family and found.revision.is_shown and found.revision.determined
    return replace(found, families=possible, promised=tuple(declared or (offered if has_all else ())))


def _on_probes(options: Options, target: Target, servers: Servers, probe_format: ProbeFormat) -> Survey:
    setup, server = _first_to_start(options, target, servers)
    require_access(server.client, encode(golden(setup.family)[BASELINE].request))
    said = server.describe()
    target = target.knowing(said)
    may_ignore = probe_format == OURS and target.capabilities.templates is None and not said.implementation
    if may_ignore and ignores_templates(setup.family, servers):
        probe_format = RELEASED
    usual = said.settings
    if usual.context and usual.slots and "--parallel" in target.given and "--ctx-size" not in target.given:
        usual = replace(usual, context=USUAL.context)  # from now on, it is multiplied by the slots that share it
    if said.implementation:
        setup = setup if said.cache_type or probe_format.folders else plain_setup(WITH_A_CACHE)
        served = servers.get(replace(setup, settings=SERVED))
        said = said if isinstance(served, NotStarted) else served.describe()  # the checks report a failed start
    found = Survey(target, PROBES, said, (*FAMILIES, JSON_GROUP), usual=usual, probe_format=probe_format)
    found = _with_control(found, servers, setup)
    is_settled = options.revision or probe_format != OURS  # the tests' replies are recorded for our own templates
    return replace(found, revision=conclude([], said.age, True) if is_settled else _revision_on_probes(found, servers))


def _with_control(found: Survey, servers: Servers, setup: Setup) -> Survey:
    if not (found.coarse_cache and found.target.capabilities.restarts):
        return found
    control = servers.get(replace(setup, fine_cache=True))
    is_fine = isinstance(control, Server) and control.describe().cache_type in FINE_CACHES
    return replace(found, has_control_server=is_fine)


def _revision_on_probes(found: Survey, servers: Servers) -> RevisionFound:
    results: list[Fitting] = []
    offers, age = found.target.capabilities, found.description.age
    for test in one_for_each_rule(offers.families or FAMILIES):
        projector = golden(test.family)[test.case].projector
        setup = Setup(test.family, projector=projector, fine_cache=found.has_control_server)
        if projector and offers.media is False:
            continue
        if not isinstance(server := servers.get(setup), NotStarted):
            results.append(test.run(servers, setup))
        elif server.reason == "unknown-model" and found.description.implementation:
            age = age or ("older" if test.family in families_in(REVISIONS[0]) else None)
    # Whether a family loads is a test too, for each revision that added one.
    for family in (revision.lacked[0] for revision in REVISIONS if revision.lacked):
        if family in (offers.families or FAMILIES):
            server = servers.get(replace(plain_setup(family), fine_cache=found.has_control_server))
            loads = not isinstance(server, NotStarted)
            results.append(frozenset(each.id for each in REVISIONS if (family in families_in(each)) == loads))
    return conclude(results, age, assume_latest=True)


def _first_to_start(options: Options, target: Target, servers: Servers) -> tuple[Setup, Server]:
    failures = []
    for setup in _setups_to_try(options, target):
        server = servers.get(setup)
        if not isinstance(server, NotStarted):
            return setup, server
        if server.status is None:
            raise CannotRun(f"the server did not start: {server}; does it listen on the port given?")
        failures.append(server)
    raise CannotRun(f"the server does not start on any probe model: {failures[0]}")


def _setups_to_try(options: Options, target: Target) -> Iterator[Setup]:
    """The first revision test comes first, which saves a start. Its probe also has a KV cache to describe."""
    offered = narrowed(options, target.capabilities.families or tuple(FAMILIES))
    if TESTS[0].family in offered and target.capabilities.media is not False:
        yield Setup(TESTS[0].family, projector="both")
    chosen = [name for name in options.families if name in offered]
    for family in dict.fromkeys([*chosen, *offered]):
        yield plain_setup(family)


def _on_own_model(options: Options, target: Target, servers: Servers, family: str) -> Survey:
    if options.families not in ((), (family,)):
        raise CannotRun(f"{options.model} is of the family {family}: leave out --family")
    setup = Setup(family, OWN)
    server = servers.get(setup)
    if isinstance(server, NotStarted):
        raise CannotRun(f"the server does not load {options.model}: {server}")
    require_access(server.client)
    results, revisions = [], [each for each in REVISIONS if family in families_in(each)]
    with closing(Oracle(replace(options, rules=LLAMA_CPP), LATEST)) as oracle:
        for test in (test for test in one_for_each_rule([family]) if not test.after):
            request = golden(family)[test.case].request
            results.append(
                test.run(servers, setup, {each.id: oracle.answer(setup, request, each) for each in revisions})
            )
    said = server.describe()
    return Survey(target, OWN_MODEL, said, (family,), conclude(results, said.age, assume_latest=False))


def _with_generated(options: Options, own: Survey, servers: Servers) -> Survey:
    """llama-server is also checked on the probes of the file's family, and on replicas that are like the file."""
    assert options.model
    (family,), can_restart = own.families, own.target.capabilities.restarts
    is_possible = can_restart and own.description.implementation and options.rules == LLAMA_CPP
    # A server in a container may see only the user's file.
    if not is_possible or not (own.target.is_binary or isinstance(servers.get(plain_setup(family)), Server)):
        why = "need a server that the suite starts" if not can_restart else "a run without --model has"
        own = _with_control(replace(own, target=own.target.knowing(own.description)), servers, Setup(family, OWN))
        return own.without(f"the probes and replicas, which {why}")
    projector_types = weight_types(options.mmproj) if options.mmproj else []
    like = likeness_of(family, read_header(options.model).metadata, weight_types(options.model), projector_types)
    found = _on_probes(replace(options, families=own.families), own.target, servers, OURS)
    found = replace(found, scope=OWN_MODEL, families=own.families, on_own_model=own.description, like=like)
    return found.without(f"replicas in {', '.join(like.lacking)}, which the file has") if like.lacking else found


def _running(options: Options, target: Target, servers: Servers) -> Survey:
    if len(options.families) > 1 or JSON_GROUP in options.families:
        raise CannotRun("a running server has one decision model: give --family once, or not at all")
    setup = Setup(UNKNOWN_FAMILY, OWN)
    server, ask = servers.ready(setup), partial(servers.try_send, setup)
    require_access(server.client)
    said = server.describe()
    if not (candidates := probes_served(ask, said.model_path, server.client.model_name)):
        families, revision = options.families or (UNKNOWN_FAMILY,), conclude([], said.age, assume_latest=False)
        found = Survey(target.knowing(said), MODEL_FREE, said, families, revision)
        return found.without("the prompt and the numbers (serve a probe, or give --model)")
    if options.rules == MAKERS:
        raise CannotRun("the makers' rules need the released template, which this probe lacks: use --launch or --model")
    family = (options.families or candidates)[0]
    if family not in candidates:
        raise CannotRun(f"the server has the probe model of {candidates[0]}: leave out --family")
    # A server may not say whether it has a projector.
    if not said.implementation and any(
        ask(each.request).status == 200 for each in golden_under("media.order", family)[:1]
    ):
        said = replace(said, sees=True, hears=True)
    target = target.knowing(said)
    if target.capabilities.media and len(candidates) > 1 and not options.families:
        raise CannotRun(f"the server has the probe model of {' or '.join(candidates)}: say which with --family")
    tests = [each for each in one_for_each_rule([family]) if target.capabilities.media or not each.after]
    revision = conclude([test.run(servers, setup) for test in tests], said.age, assume_latest=False)
    found = Survey(target, RUNNING_PROBE, said, (family,), revision)
    found = found.without("other model files and settings, which need a restart")
    return found.without("media") if FAMILIES[family].takes_media and not target.capabilities.media else found
