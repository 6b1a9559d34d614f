"""Before any check: does the target run, what does it run on, and which revision does it follow?"""

import re
import shlex
import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from systemone_fixtures.probes.catalogue import write_probe, write_projector
from systemone_fixtures.records import encode, golden, recorded_reply
from systemone_reference import Model, Reply, respond
from systemone_reference.families import FAMILIES

from ..comparison.replies import compare
from ..comparison.tolerance import LOUDEST
from ..core.errors import CannotRun
from ..core.options import JSON_GROUP, Settings
from ..core.spool import Spool
from ..oracle.opening import open_model, require_gguf
from ..targets.client import BadReply, Client, NoReply, connect, require_access
from ..targets.llama.build import build, use_libraries
from ..targets.llama.log import VERBOSE, Build, describe
from ..targets.process import FOR_PROBES, FOR_REAL_MODELS, NotStarted, Server, launch
from ..tools.inspection import inspect_model
from ..tools.reading.requests import read_requests

PROBES, RUNNING_PROBE, OWN_MODEL, MODEL_FREE = "probes", "running-probe", "own-model", "model-free"
BASELINE = "layout.readout.plain-0"
PACKING = "layout.packing.2"


@dataclass(frozen=True)
class Survey:
    settings: Settings  # with the server resolved
    folder: Path  # for this run's files
    scope: str
    build: Build
    families: tuple[str, ...]  # all that this target can be checked on
    revision: str | None = None
    sees: bool = False  # a running server has a projector
    note: str = ""
    warnings: tuple[str, ...] = ()


def survey(settings: Settings, folder: Path) -> Survey:
    if settings.model:
        require_gguf(settings.model)
    if settings.url:
        found = _running(settings, folder)
    else:
        settings = _resolved(settings)
        found = _own_model(settings, folder) if settings.model else _probes(settings, folder)
    if settings.require_gpu and (problem := found.build.why_no_gpu()):
        raise CannotRun(f"--require-gpu: {problem}")
    if found.scope != MODEL_FREE:
        use_libraries()
    return replace(found, revision=settings.revision or found.revision)


def _resolved(settings: Settings) -> Settings:
    if settings.launch is not None:
        try:
            shlex.split(settings.launch)
        except ValueError as error:
            raise CannotRun(f"--launch cannot be split into words ({error}): check its quotes") from None
        if "{model}" not in settings.launch or "{port}" not in settings.launch:
            raise CannotRun("--launch needs {model} and {port}, as in 'my-server -m {model} --port {port}'")
        return settings
    return replace(settings, server=find_server(settings.server, settings.backend, settings.source))


def find_server(server: Path | None, backend: str, source: Path | None) -> Path:
    """The given binary, or one that is built on first use."""
    if server is None:
        return build(backend=backend, source=source) / "llama-server"
    found = next((p for p in (server, server / "llama-server", server / "bin/llama-server") if p.is_file()), None)
    found = found or Path(shutil.which(str(server)) or server)
    if not found.is_file():
        raise CannotRun(f"there is no server at {server}: --server takes the path of llama-server")
    return found.absolute()


def _probes(settings: Settings, folder: Path) -> Survey:
    chosen = [family for family in settings.families if family != JSON_GROUP] or FAMILIES
    # The revisions differ in two ways. One alone would be a mistake in a server of the pinned revision.
    witnesses: dict[str, Callable[[Client, str], str | None]] = {"lfm3-d1": _packing_vote, "openjev": _speech_vote}
    described, failure, votes = None, None, set()
    for family in dict.fromkeys([*witnesses, *chosen]):
        if described and family not in witnesses:
            break
        for mmproj in [write_projector(folder), None] if family == "openjev" else [None]:
            try:
                server = launch(settings, write_probe(folder, family), mmproj, FOR_PROBES | VERBOSE)
            except NotStarted as error:
                if error.hung:
                    raise CannotRun(f"the server did not start: {error}; does it listen on the port given?") from None
                failure = failure or error
                continue
            try:
                described = described or describe(server)
                with suppress(BadReply, NoReply):
                    require_access(server.client.ask(b"{}").status)
                votes.add(witnesses[family](server.client, family) if family in witnesses else None)
            finally:
                server.stop()
            break
    if described is None:
        assert failure
        raise CannotRun(f"the server does not start on any probe model: {failure} ({failure.last_words})")
    revision = "earlier" if votes - {None} == {"earlier"} else "pinned"
    return Survey(settings, folder, PROBES, described, (*FAMILIES, JSON_GROUP), revision)


def _packing_vote(client: Client, family: str, earlier: Model | None = None) -> str | None:
    """The revision that the token count of two questions shows, or None if the server lacks the family."""
    record = golden(family, "earlier")[PACKING]
    request = encode(record["request"])
    unpacked = respond(earlier, request).body if earlier else record["response"]
    with suppress(BadReply, NoReply, LookupError, TypeError):
        return "earlier" if client.ask(request).body["usage"] == unpacked["usage"] else "pinned"
    return None


def _speech_vote(client: Client, family: str) -> str | None:
    """Only the pinned revision refuses a spoken question here. Without a projector it is not safe to ask."""
    with suppress(BadReply, NoReply):
        if client.ask(encode(golden(family)["media.order.one"]["request"])).status == 200:
            status = client.ask(encode(golden(family)["media.speech.with-projector"]["request"])).status
            return "earlier" if status == 200 else "pinned"
    return None


def _own_model(settings: Settings, folder: Path, server: Server | None = None) -> Survey:
    assert settings.model
    spool = Spool(folder)
    spool.fill(written.text for written in (read_requests(settings.requests) if settings.requests else ()))
    with open_model(settings.model, settings.mmproj) as model:
        family, (note, warnings) = model.family.name, inspect_model(model, spool)
    if settings.families not in ((), (family,)):
        raise CannotRun(f"{settings.model} is of the family {family}: leave out --family")
    try:
        server = server or launch(settings, settings.model, settings.mmproj, FOR_REAL_MODELS | VERBOSE)
    except NotStarted as error:
        raise CannotRun(f"the server does not load {settings.model}: {error} ({error.last_words})") from None
    try:
        revision = None
        if PACKING in golden(family):
            with open_model(settings.model, revision="earlier") as earlier:
                revision = _packing_vote(server.client, family, earlier)
        return Survey(settings, folder, OWN_MODEL, describe(server), (family,), revision, False, note, warnings)
    finally:
        server.stop()


def _running(settings: Settings, folder: Path) -> Survey:
    assert settings.url
    server = Server(connect(settings.url, settings.patience))
    if settings.model:
        return _own_model(settings, folder, server)
    if len(settings.families) > 1 or JSON_GROUP in settings.families:
        raise CannotRun("a running server has one decision model: give --family once, or not at all")
    candidates = _which_probes(server)
    if not candidates:
        return Survey(settings, folder, MODEL_FREE, describe(server), settings.families or ("unknown",))
    family = (settings.families or candidates)[0]
    if family not in candidates:
        raise CannotRun(f"the server has the probe model of {candidates[0]}: leave out --family")
    senses = server.properties.get("modalities")
    sees = isinstance(senses, dict) and bool(senses.get("vision") and senses.get("audio"))
    if sees and len(candidates) > 1 and not settings.families:  # these differ only in what they do with media
        raise CannotRun(f"the server has the probe model of {' or '.join(candidates)}: say which with --family")
    revision = _packing_vote(server.client, family) if PACKING in golden(family) else None
    return Survey(settings, folder, RUNNING_PROBE, describe(server), (family,), revision, sees)


def _which_probes(server: Server) -> list[str]:
    """By the file's name, which a faulty server still gives. A renamed probe is known by its answers."""
    names = [server.properties.get("model_path")]
    replies = {}
    for family in ("openjev", "openbmb-minicpm-ocr-jev"):
        with suppress(BadReply, NoReply):
            replies[family] = reply = server.client.ask(encode(golden(family)[BASELINE]["request"]))
            names.append(reply.body.get("model") if isinstance(reply.body, dict) else None)
            if reply.status == 200:
                break
    for name in names:
        if (found := re.search(r"probe-([a-z0-9-]+)\.gguf$", str(name))) and found[1] in FAMILIES:
            return [found[1]]

    def answers_as(family: str, case: str, got: Reply | None = None) -> bool:
        record = golden(family)[case]
        with suppress(BadReply, NoReply):
            got = got or server.client.ask(encode(record["request"]))
            return not compare(recorded_reply(record), got, FAMILIES[family], LOUDEST)
        return False

    # Several families share their weights, and differ only in what they do with these.
    alike = [f for f in FAMILIES if any(answers_as(f, BASELINE, reply) for reply in replies.values())]
    telling = ("request.state.null", "answer.noul.plain-0")
    return [f for f in alike if len(alike) == 1 or all(answers_as(f, case) for case in telling)]
