"""Before any check: does the target run, what does it say of itself, and which revision does it follow?"""

from collections.abc import Callable, Collection, Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from systemone_fixtures.records import BASELINE, JSON_GROUP, encode, golden, golden_under
from systemone_reference import Reply
from systemone_reference.families import FAMILIES, LATEST, REVISIONS, families_in, find_revision

from ..checks.check import plain_setup
from ..comparison.tolerance import FINE_CACHES
from ..core.checks import OWN, UNKNOWN_FAMILY, USUAL, Setup
from ..core.errors import CannotRun
from ..core.findings import Finding
from ..core.options import LLAMA_CPP, MAKERS, Options
from ..oracle.answers import Oracle
from ..targets.choosing import choose_target, unchecked_parts
from ..targets.operations import FELL_BACK, fallen_back
from ..targets.probe_formats import OURS, RELEASED, Edition
from ..targets.protocol import Description, NotStarted, Server, Target
from ..targets.servers import Servers
from ..targets.survey import MODEL_FREE, OWN_MODEL, PROBES, RUNNING_PROBE, RevisionFound, Survey
from ..targets.url import require_access
from .identifying import probes_served
from .probe_formats import edition_asked_for, ignores_templates, narrowed, possible_families
from .revisions import WITNESSES, Testimony, Witness, conclude, testimony

WITH_A_CACHE = "openjev"  # some probes have no KV cache, so their log does not name its type


def survey(options: Options, folder: Path, own_family: str | None = None, target: Target | None = None) -> Survey:
    """`own_family` is that of the user's file, if there is one."""
    target = target or choose_target(options)
    edition = edition_asked_for(options, target)
    with closing(Servers(target, options, folder, edition)) as servers:
        if own_family:
            found = _on_own_model(options, target, servers, own_family)
        elif target.capabilities.restarts:
            found = _on_probes(options, target, servers, edition)
        else:
            found = _running(options, target, servers)
        if found.description.build.on_device:
            found = _with_operations(found, servers)
    if options.require_gpu and (problem := found.description.build.why_no_gpu() or _why_not_proven(found)):
        raise CannotRun(f"--require-gpu: {problem}")
    if options.revision:
        found = replace(found, revision=RevisionFound(find_revision(options.revision), witnessed=True))
    return _with_families(options, replace(found, unchecked=(*found.unchecked, *unchecked_parts(target))))


def _with_operations(found: Survey, servers: Servers) -> Survey:
    """Weights on a device do not prove that it computes, so one request is traced."""
    setup = Setup(WITH_A_CACHE if found.scope == PROBES else found.families[0], settings=replace(USUAL, traced=True))
    servers.send(setup, golden(setup.family)[BASELINE].request)
    server = servers.get(setup)
    operations = () if isinstance(server, NotStarted) else server.operations()
    unchecked = (FELL_BACK,) if fallen_back(operations) else ()
    return replace(found, operations=operations, unchecked=(*found.unchecked, *unchecked))


def _why_not_proven(found: Survey) -> str | None:
    if on_cpu := fallen_back(found.operations):
        return f"{', '.join(on_cpu)} ran on the CPU, not on {found.description.build.device}"
    return None if found.operations else "the server's log does not say where its operations ran"


def _with_families(options: Options, found: Survey) -> Survey:
    """Less those that the server is declared to lack, or that its revision does not have."""
    declared = found.target.capabilities.families
    offered = [name for name in families_in(found.revision.judged_by) if declared is None or name in declared]
    lacking = [name for name in found.families if name in FAMILIES and name not in offered]
    if wanted := [name for name in lacking if name in options.families or found.scope != PROBES]:
        raise CannotRun(f"{wanted[0]} is not among the families of this server or of its revision")
    known = (
        offered
        if found.target.capabilities.every_family and found.revision.witnessed and found.revision.determined
        else ()
    )
    undeclared = ("the families that are not declared",) if lacking and declared is not None else ()
    families = tuple(name for name in found.families if name not in lacking)
    possible = narrowed(options, families)
    flags = " and ".join(possible_families(options))
    impossible = (
        (f"the families that {flags} cannot do",)
        if set(families) - {*possible, JSON_GROUP} and not options.families
        else ()
    )
    return replace(
        found,
        families=possible,
        promised=tuple(declared or known),
        unchecked=(*found.unchecked, *undeclared, *impossible),
    )


def _on_probes(options: Options, target: Target, servers: Servers, edition: Edition) -> Survey:
    setup, server = _first_to_start(options, target, servers)
    require_access(server.client, encode(golden(setup.family)[BASELINE].request))
    description = server.description
    target = target.knowing(description)
    may_ignore = edition == OURS and target.capabilities.templates is None and not description.implementation
    if may_ignore and ignores_templates(setup.family, servers):
        edition = RELEASED

    if (
        description.implementation
        and description.cache_type is None
        and not edition.folders
        and setup.family != WITH_A_CACHE
    ):
        other = servers.get(plain_setup(WITH_A_CACHE), verbose=True)
        if not isinstance(other, NotStarted):
            setup, description = plain_setup(WITH_A_CACHE), other.description

    has_fine_twin = False
    if (target.capabilities.cache_type or description.cache_type or "f16") not in FINE_CACHES:
        twin = servers.get(replace(setup, fine_cache=True), verbose=True)
        has_fine_twin = not isinstance(twin, NotStarted) and twin.description.cache_type in FINE_CACHES

    testimonies, age = [], description.age
    is_settled = options.revision or edition != OURS  # the witnesses' replies are recorded for our own templates
    for witness in () if is_settled else _one_for_each_rule(target.capabilities.families or FAMILIES):
        record = golden(witness.family)[witness.case]
        asked = Setup(witness.family, projector=record.projector, fine_cache=has_fine_twin)
        if record.projector and target.capabilities.media is False:
            continue
        failure = servers.get(asked)
        if not isinstance(failure, NotStarted):
            testimonies.append(_hear(witness, servers, asked, _recorded(witness)))
        elif (
            failure.kind == "unknown-model"
            and description.implementation
            and witness.family in families_in(REVISIONS[0])
        ):
            age = age or "older"
    testimonies += [] if is_settled else _newer_families(servers, target, has_fine_twin)
    return Survey(
        target,
        PROBES,
        description,
        (*FAMILIES, JSON_GROUP),
        conclude(testimonies, age, assume_latest=True),
        has_fine_twin=has_fine_twin,
        sizes_are_ours=_has_our_sizes(description),
        edition=edition,
    )


def _newer_families(servers: Servers, target: Target, fine_cache: bool) -> Iterator[Testimony]:
    """Whether a family loads is a witness too, for each revision that added one."""
    for family in (revision.lacked[0] for revision in REVISIONS if revision.lacked):
        if family in (target.capabilities.families or FAMILIES):
            started = servers.get(replace(plain_setup(family), fine_cache=fine_cache))
            loads = not isinstance(started, NotStarted)
            yield frozenset(each.id for each in REVISIONS if (family in families_in(each)) == loads)


def _first_to_start(options: Options, target: Target, servers: Servers) -> tuple[Setup, Server]:
    failures = []
    for setup in _setups_to_try(options, target):
        server = servers.get(setup, verbose=True)
        if not isinstance(server, NotStarted):
            return setup, server
        if server.kind == "hung":
            raise CannotRun(f"the server did not start: {server.problem}; does it listen on the port given?")
        failures.append(server)
    raise CannotRun(f"the server does not start on any probe model: {failures[0].problem} ({failures[0].last_words})")


def _setups_to_try(options: Options, target: Target) -> Iterator[Setup]:
    """The first witness comes first, which saves a start. Its probe also has a KV cache to describe."""
    offered = narrowed(options, target.capabilities.families or tuple(FAMILIES))
    if WITNESSES[0].family in offered and target.capabilities.media is not False:
        yield Setup(WITNESSES[0].family, projector="both")
    chosen = [name for name in options.families if name in offered]
    for family in dict.fromkeys([*chosen, *offered]):
        yield plain_setup(family)


def _has_our_sizes(description: Description) -> bool:
    return (description.settings.batch, description.settings.context) == (USUAL.batch, USUAL.context)


def _one_for_each_rule(families: Collection[str]) -> list[Witness]:
    by_case = {witness.case: witness for witness in reversed(WITNESSES) if witness.family in families}
    return list(reversed(by_case.values()))


def _recorded(witness: Witness) -> Callable[[str], dict[str, Reply]]:
    records = {each.id: golden(witness.family, each).get(witness.case) for each in REVISIONS}
    return lambda request: {name: record.reply for name, record in records.items() if record}


def _hear(witness: Witness, servers: Servers, setup: Setup, expect: Callable[[str], dict[str, Reply]]) -> Testimony:
    records = golden(witness.family)
    if witness.after:
        first: Reply | Finding = servers.send(setup, records[witness.after].request)
        if not (isinstance(first, Reply) and first.status == 200):
            return frozenset()
    request = records[witness.case].request
    return testimony(servers.send(setup, request), expect(request))


def _on_own_model(options: Options, target: Target, servers: Servers, family: str) -> Survey:
    if options.families not in ((), (family,)):
        raise CannotRun(f"{options.model} is of the family {family}: leave out --family")
    setup = Setup(family, OWN)
    server = servers.get(setup, verbose=True)
    if isinstance(server, NotStarted):
        raise CannotRun(f"the server does not load {options.model}: {server.problem} ({server.last_words})")
    require_access(server.client)
    with closing(Oracle(replace(options, rules=LLAMA_CPP), LATEST)) as oracle:

        def expect(request: str) -> dict[str, Reply]:
            return {each.id: oracle.answer(setup, request, each) for each in REVISIONS if family in families_in(each)}

        testimonies = [_hear(each, servers, setup, expect) for each in _one_for_each_rule([family]) if not each.after]
    description = server.description
    revision = conclude(testimonies, description.age, assume_latest=False)
    return Survey(target.knowing(description), OWN_MODEL, description, (family,), revision)


def _running(options: Options, target: Target, servers: Servers) -> Survey:
    if len(options.families) > 1 or JSON_GROUP in options.families:
        raise CannotRun("a running server has one decision model: give --family once, or not at all")
    setup = Setup(UNKNOWN_FAMILY, OWN)
    server = servers.get(setup)
    assert not isinstance(server, NotStarted)
    require_access(server.client)
    description = server.description
    target = target.knowing(description)
    candidates = probes_served(server)
    if not candidates:
        revision = conclude([], description.age, assume_latest=False)
        unchecked = ("the prompt and the numbers (serve a probe, or give --model)",)
        return Survey(
            target, MODEL_FREE, description, options.families or (UNKNOWN_FAMILY,), revision, unchecked=unchecked
        )

    if options.rules == MAKERS:
        raise CannotRun("the makers' rules need the released template, which this probe lacks: use --launch or --model")
    family = (options.families or candidates)[0]
    if family not in candidates:
        raise CannotRun(f"the server has the probe model of {candidates[0]}: leave out --family")
    if not description.implementation and _answers_a_picture(family, servers, setup):
        description = replace(description, sees=True, hears=True)
        target = target.knowing(description)
    if target.capabilities.media and len(candidates) > 1 and not options.families:
        raise CannotRun(f"the server has the probe model of {' or '.join(candidates)}: say which with --family")
    witnesses = [each for each in _one_for_each_rule([family]) if target.capabilities.media or not each.after]
    testimonies = [_hear(each, servers, setup, _recorded(each)) for each in witnesses]
    unchecked_here = ["other model files and settings, which need a restart"]
    if FAMILIES[family].takes_media and not target.capabilities.media:
        unchecked_here.append("media")
    revision = conclude(testimonies, description.age, assume_latest=False)
    return Survey(target, RUNNING_PROBE, description, (family,), revision, unchecked=tuple(unchecked_here))


def _answers_a_picture(family: str, servers: Servers, setup: Setup) -> bool:
    """For a server that does not say whether it has a projector."""
    record = next(iter(golden_under("media.order", family)), None)
    got = record and servers.send(setup, record.request)
    return isinstance(got, Reply) and got.status == 200
