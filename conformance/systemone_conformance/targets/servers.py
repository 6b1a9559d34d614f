"""The server that the current check needs, started on demand and restarted after a crash."""

import re
import threading
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from systemone_fixtures.probes.catalogue import write_probe, write_projector
from systemone_fixtures.probes.scripted import write_scripted
from systemone_fixtures.records import encode
from systemone_reference import Reply
from systemone_reference.values import MEDIA_MARKER

from ..core.findings import FAIL, NOT_JUDGED, Finding, Settled
from ..core.options import JSON_GROUP
from ..run.survey import Survey
from .client import ENDPOINT, BadReply, Client, NoReply, TimedOut, base_url
from .llama.log import VERBOSE, describe
from .process import CPU_ONLY, FOR_PROBES, FOR_REAL_MODELS, PROFILES, NotStarted, Server, ending, launch

OWN = "own"  # the variant that is the user's file, or whatever a running server has
MAX_HANGS = 3  # in a row; a server that never answers would otherwise take hours to fail


@dataclass(frozen=True)
class Setup:
    family: str
    variant: str = "main"
    projector: str | None = None
    profile: str = "usual"
    on_cpu: bool = False


class Bench:
    def __init__(self, survey: Survey, folder: Path) -> None:
        self.settings = survey.settings
        self.folder = folder
        self._running: dict[Setup, Server] = {}
        self._failed: dict[Setup, NotStarted] = {}
        self._hangs = 0
        self._hangs_by_family: Counter[str] = Counter()
        url = self.settings.url
        self._theirs = Server(Client(base_url(url), self.settings.patience)) if url else None

    def server(self, setup: Setup) -> Server:
        """Raises NotStarted. One server runs at a time, beside its twin on the CPU if that is asked for."""
        if self._hangs >= MAX_HANGS and self._hangs_by_family[setup.family]:
            raise Settled(Finding(NOT_JUDGED, "server", f"the server hung {MAX_HANGS} times in a row"))
        if self._theirs:
            return self._theirs
        if setup in self._failed:
            raise self._failed[setup]
        if setup not in self._running:
            self.close(keep=replace(setup, on_cpu=not setup.on_cpu))
            try:
                self._running[setup] = self._launch(setup)
            except NotStarted as failure:
                self._failed[setup] = failure
                raise
        return self._running[setup]

    def send(self, setup: Setup, request: str, path: str = ENDPOINT) -> Reply:
        """Raises Settled if no reply comes, or one that is not JSON."""
        return self._collect(setup, request, self._exchange(self.server(setup), request, path))

    def send_together(self, setup: Setup, requests: Sequence[str]) -> list[Reply]:
        server, ready = self.server(setup), threading.Barrier(len(requests))

        def exchange(request: str) -> Reply | Exception:
            ready.wait()
            return self._exchange(server, request, ENDPOINT)

        pool = ThreadPoolExecutor(len(requests))
        try:
            outcomes = list(pool.map(exchange, requests))
        finally:
            pool.shutdown(wait=False)  # Ctrl-C must not wait for a server that hangs
        return [self._collect(setup, *pair) for pair in zip(requests, outcomes, strict=True)]

    def _exchange(self, server: Server, request: str, path: str) -> Reply | Exception:
        if MEDIA_MARKER in request and isinstance(marker := server.properties.get("media_marker"), str):
            request = request.replace(MEDIA_MARKER, marker)
        try:
            return server.client.ask(encode(request), path)
        except (BadReply, NoReply) as trouble:
            return trouble

    def _collect(self, setup: Setup, request: str, outcome: Reply | Exception) -> Reply:
        self._hangs = self._hangs + 1 if isinstance(outcome, TimedOut) else 0
        self._hangs_by_family[setup.family] += isinstance(outcome, TimedOut)
        if isinstance(outcome, Reply):
            return outcome
        if isinstance(outcome, BadReply):
            got = f"{outcome.status}, {outcome.start}"
            raise Settled(Finding(FAIL, "answer", str(outcome), "response.shape", got=got, request=request))
        server = self._running.pop(setup, None) or self.server(setup)
        status = server.exit_status()
        cause = re.sub(r" \(.*", "", str(outcome)) if status is None else f"the server {ending(status)}"
        finding = Finding(FAIL, "server", cause, detail=str(outcome), log=server.log(), request=request, fatal=True)
        server.stop()
        raise Settled(finding)

    def shown_prompts(self, setup: Setup, count: int) -> list[str]:
        """Those of the last request's prompts that llama-server's slots still hold."""
        # A server that others use could show their prompts, which are not ours to report.
        slots = None if self._theirs else self.server(setup).client.look("/slots")
        held = {
            slot["id_task"]: slot["prompt"]
            for slot in (slots if isinstance(slots, list) else [])
            if isinstance(slot, dict) and isinstance(slot.get("id_task"), int) and isinstance(slot.get("prompt"), str)
        }
        return [held[task] for task in sorted(held) if task > max(held) - count]

    def close(self, keep: Setup | None = None) -> None:
        for setup in [setup for setup in self._running if setup != keep]:
            self._running.pop(setup).stop()

    def _launch(self, setup: Setup) -> Server:
        settings, options = self.settings, FOR_PROBES | PROFILES[setup.profile]
        mmproj = write_projector(self.folder, setup.projector) if setup.projector else None
        if settings.model:
            model, mmproj, options = settings.model, settings.mmproj, dict(FOR_REAL_MODELS)
        elif setup.family == JSON_GROUP:
            model = write_scripted(self.folder)
        else:
            model = write_probe(self.folder, setup.family, setup.variant)
        if setup.on_cpu:
            return launch(settings, model, mmproj, options | {"DEVICE": "none"}, () if settings.launch else CPU_ONLY)
        server = launch(settings, model, mmproj, options | VERBOSE if settings.require_gpu else options)
        if settings.require_gpu and (problem := describe(server).why_no_gpu()):
            server.stop()
            raise Settled(Finding(NOT_JUDGED, "server", f"--require-gpu: {problem}"))
        return server
