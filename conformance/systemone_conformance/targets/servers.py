"""The server that the current check needs, started on demand and again after a crash."""

import shutil
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from systemone_fixtures.records import encode
from systemone_reference import Reply
from systemone_reference.values import MEDIA_MARKER

from ..core.checks import FOR_REAL_MODELS, USUAL, Setup
from ..core.findings import FAIL, NOT_JUDGED, Finding
from ..core.options import Options
from ..core.processes import ending
from ..core.terminal import tail
from .client import ENDPOINT, Trouble
from .probe_formats import OURS, Edition
from .process import seconds_to_load
from .protocol import Launch, NotStarted, Server, Target

MAX_HANGS = 3  # in a row; a server that never answers would otherwise take hours to fail


class Servers:
    """One server runs at a time, beside its twins. What goes wrong in an exchange comes back as a finding."""

    def __init__(self, target: Target, options: Options, folder: Path, edition: Edition = OURS) -> None:
        self._target, self._options, self._folder, self._edition = target, options, folder, edition
        self._running: dict[Setup, Server] = {}
        self._failed: dict[Setup, NotStarted] = {}
        self._loading_until: dict[Setup, float] = {}
        self._bulky: set[Path] = set()
        self._hung: list[str] = []  # the families of the latest exchanges, as long as all of them timed out

    def get(self, setup: Setup, verbose: bool = False) -> Server | NotStarted:
        if setup in self._failed:
            return self._failed[setup]
        if setup not in self._running:
            for other in [other for other in self._running if not _are_twins(other, setup)]:
                self.stop(other)
            launch = self._launch(setup, verbose)
            self._keep_only(launch)
            started = self._target.start(_as_the_server_sees_it(launch, self._options))
            if isinstance(started, NotStarted):
                self._failed[setup] = started
                return started
            self._running[setup] = started
            if self._target.capabilities.restarts:
                self._loading_until[setup] = time.monotonic() + seconds_to_load(started.client)
        return self._running[setup]

    def send(self, setup: Setup, request: str, path: str = ENDPOINT, timeout: float | None = None) -> Reply | Finding:
        server = self._ready(setup)
        if isinstance(server, Finding):
            return server
        return self._received(setup, server, request, self._exchange(setup, server, request, path, timeout))

    def send_together(self, setup: Setup, requests: Sequence[str]) -> list[Reply] | Finding:
        server = self._ready(setup)
        if isinstance(server, Finding):
            return server
        all_set = threading.Barrier(len(requests))

        def exchange(request: str) -> Reply | Trouble:
            all_set.wait()
            return self._exchange(setup, server, request, ENDPOINT, None)

        pool = ThreadPoolExecutor(len(requests))
        try:
            exchanged = list(pool.map(exchange, requests))
        finally:
            pool.shutdown(wait=False)  # Ctrl-C must not wait for a server that hangs
        replies = []
        for request, each in zip(requests, exchanged, strict=True):
            got = self._received(setup, server, request, each)
            if isinstance(got, Finding):
                return got
            replies.append(got)
        return replies

    def stop(self, setup: Setup, at_once: bool = False) -> None:
        self._running.pop(setup).stop(at_once)

    def close(self) -> None:
        for setup in list(self._running):
            self.stop(setup)

    def _launch(self, setup: Setup, verbose: bool) -> Launch:
        has_own = self._options.model or not self._target.capabilities.restarts
        model, mmproj = (None, None) if has_own else self._edition.write(self._folder, setup)
        return launch_for(self._options, setup, model, mmproj, verbose)

    def _keep_only(self, launch: Launch) -> None:
        """All the replicas together would take a gigabyte, and so would the folders."""
        setup, wanted = launch.setup, set[Path]()
        if setup and (setup.replica or setup.reader or self._edition.folders):
            wanted = {launch.model, launch.mmproj} if setup.replica and launch.mmproj else {launch.model}
        for path in self._bulky - wanted:
            if path.is_dir():
                shutil.rmtree(path)
            path.unlink(missing_ok=True)
        self._bulky = wanted

    def _ready(self, setup: Setup) -> Server | Finding:
        if len(self._hung) >= MAX_HANGS and setup.family in self._hung:
            return Finding(NOT_JUDGED, "server", f"the server hung {MAX_HANGS} times in a row")
        server = self.get(setup)
        return not_loaded(server) if isinstance(server, NotStarted) else server

    def _exchange(
        self, setup: Setup, server: Server, request: str, path: str, timeout: float | None
    ) -> Reply | Trouble:
        if MEDIA_MARKER in request:
            request = request.replace(MEDIA_MARKER, server.description.media_marker)
        client = replace(server.client, timeout=timeout) if timeout else server.client
        got = client.ask(encode(request), path)
        while got.status == 503 and time.monotonic() < self._loading_until.get(setup, 0):
            time.sleep(0.05)
            got = client.ask(encode(request), path)
        if got.status == 200:
            self._loading_until.pop(setup, None)
        return got

    def _received(self, setup: Setup, server: Server, request: str, got: Reply | Trouble) -> Reply | Finding:
        late = isinstance(got, Trouble) and got.kind == "lateness"
        self._hung = [*self._hung, setup.family] if late else []
        if isinstance(got, Reply):
            return got
        if got.status:
            said = f"{got.status}, {got.detail}"
            return Finding(FAIL, "answer", got.problem, "response.shape", got=said, request=request)
        status = None if late else server.exit_status()
        cause = got.problem if status is None else f"the server {ending(status)}"
        log = server.log()
        self.stop(setup, at_once=True)
        return Finding(FAIL, "server", cause, detail=str(got), log=log, request=request, fatal=True)


def launch_for(
    options: Options, setup: Setup, model: Path | None, mmproj: Path | None, verbose: bool = False
) -> Launch:
    """`model` and `mmproj` are the generated files. Without them, the server has the user's own."""
    verbose = verbose or options.require_gpu or setup.settings != USUAL or bool(setup.replica)
    twin = setup.on_cpu, setup.fine_cache
    if model is None:
        settings = replace(FOR_REAL_MODELS, traced=setup.settings.traced)
        return Launch(options.model or Path(), options.mmproj, settings, *twin, verbose)
    return Launch(model, mmproj, setup.settings, *twin, verbose, setup)


def _as_the_server_sees_it(launch: Launch, options: Options) -> Launch:
    def mapped(path: Path) -> Path:
        assert options.folder and options.folder_as
        inside = path.absolute().is_relative_to(options.folder.absolute())
        return options.folder_as / path.absolute().relative_to(options.folder.absolute()) if inside else path

    return (
        replace(launch, model=mapped(launch.model), mmproj=launch.mmproj and mapped(launch.mmproj))
        if options.folder_as
        else launch
    )


def not_loaded(failure: NotStarted) -> Finding:
    """For a model that the server has to load."""
    fatal = failure.kind in ("crashed", "hung")
    cause = f"a valid model is not loaded: {failure.problem if fatal else failure.last_words}"
    return Finding(FAIL, "server", cause, "model.loads", log=tail(failure.log, 1500), fatal=fatal)


def _are_twins(a: Setup, b: Setup) -> bool:
    return replace(a, on_cpu=b.on_cpu, fine_cache=b.fine_cache) == b
