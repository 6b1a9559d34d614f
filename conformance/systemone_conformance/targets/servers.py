"""The server that the current check needs, started on demand and again after a crash."""

import json
import shutil
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from systemone_fixtures.records import encode
from systemone_reference import Reply
from systemone_reference.values import MEDIA_MARKER

from ..core.causes import Outage
from ..core.findings import CheckEnded, Failed, NotJudged, failed
from ..core.options import Options
from ..core.setups import SERVED, Setup
from ..core.terminal import note, tail
from .client import ENDPOINT, Client, NoReply
from .llama.output import error_in
from .probe_formats import OURS, ProbeFormat
from .process import seconds_to_load
from .target import Launch, NotStarted, Server, Target, outage_of

MAX_HANGS = 3  # in a row; a server that never answers would otherwise take hours to fail
FEW = 2  # questions or prompts; a refusal of so few has not been seen to cost llama-server a slot
T = TypeVar("T")


class Servers:
    """One server runs at a time, beside its control servers. Whatever comes in place of a reply raises CheckEnded."""

    def __init__(self, target: Target, options: Options, folder: Path, probe_format: ProbeFormat = OURS) -> None:
        self._target, self._options, self._folder, self._probe_format = target, options, folder, probe_format
        self._running: dict[Setup, Server] = {}
        self._failed: dict[Setup, NotStarted] = {}
        self._bulky: set[Path] = set()
        self._may_lack_a_slot: set[Setup] = set()
        self.hangs_forgiven = 0
        self._hung: list[str] = []  # the families of the latest exchanges, as long as all of them timed out

    def get(self, setup: Setup) -> Server | NotStarted:
        if setup in self._failed:
            return self._failed[setup]
        if setup not in self._running:
            self._may_lack_a_slot.discard(setup)
            for other in [other for other in self._running if not _differ_only_as_controls(other, setup)]:
                self.stop(other)
            launch = self._launch(setup)
            self._keep_only(launch)
            started = self._target.start(_as_the_server_sees_it(launch, self._options))
            if isinstance(started, NotStarted):
                self._failed[setup] = started
                return started
            self._running[setup] = started
            if self._target.capabilities.restarts:
                started.loading_until = time.monotonic() + seconds_to_load(started.client)
        return self._running[setup]

    def ready(self, setup: Setup) -> Server:
        if len(self._hung) >= MAX_HANGS and setup.family in self._hung:
            raise CheckEnded(NotJudged(f"the server hung {MAX_HANGS} times in a row"))
        if isinstance(server := self.get(setup), NotStarted):
            raise CheckEnded(not_loaded(server))
        return server

    def send(self, setup: Setup, request: str, path: str = ENDPOINT, timeout: float | None = None) -> Reply:
        return self._despite_a_lost_slot(setup, partial(self._send, setup, request, path, timeout))

    def try_send(self, setup: Setup, request: str) -> Reply:
        """This is for experiments, where no reply is an outcome too: it comes back with the status 0."""
        try:
            return self.send(setup, request)
        except CheckEnded:
            return Reply(0, None)

    def send_together(self, setup: Setup, requests: Sequence[str]) -> list[Reply]:
        if len(requests) == 1:
            return [self.send(setup, requests[0])]
        return self._despite_a_lost_slot(setup, partial(self._send_together, setup, requests))

    def send_in_turn(self, setup: Setup, requests: Sequence[str]) -> list[Reply]:
        """They share one connection, as those of most clients do."""
        return self._despite_a_lost_slot(setup, partial(self._send_in_turn, setup, requests))

    def stop(self, setup: Setup, at_once: bool = False) -> None:
        self._running.pop(setup).stop(at_once)

    def close(self) -> None:
        for setup in list(self._running):
            self.stop(setup)

    def _despite_a_lost_slot(self, setup: Setup, send: Callable[[], T]) -> T:
        """On refusing many questions for their size, llama-server can lose a slot, and then a later request hangs."""
        try:
            return send()
        except CheckEnded as ended:
            cause = ended.finding.cause if isinstance(ended.finding, Failed) else None
            is_known = isinstance(cause, Outage) and cause.how == "lateness" and setup in self._may_lack_a_slot
            if self._options.strict or not (is_known and self._target.capabilities.restarts):
                raise
        note("The server hung after refusing many questions for their size, as llama.cpp can. It is restarted.")
        self.hangs_forgiven += 1
        return send()

    def _send(self, setup: Setup, request: str, path: str, timeout: float | None) -> Reply:
        server = self.ready(setup)
        client = replace(server.client, timeout=timeout) if timeout else server.client
        return self._receive(setup, request, partial(self._exchange, server, client, request, path))

    def _send_together(self, setup: Setup, requests: Sequence[str]) -> list[Reply]:
        server, all_set = self.ready(setup), threading.Barrier(len(requests))

        def exchange(request: str) -> Reply:
            all_set.wait()
            return self._exchange(server, server.client, request)

        pool = ThreadPoolExecutor(len(requests))
        pending = [pool.submit(exchange, request) for request in requests]
        pool.shutdown(wait=False)  # Ctrl-C must not wait for a server that hangs
        wait(pending)
        return [self._receive(setup, request, each.result) for request, each in zip(requests, pending, strict=True)]

    def _send_in_turn(self, setup: Setup, requests: Sequence[str]) -> list[Reply]:
        server = self.ready(setup)
        with closing(server.client.connection()) as kept:
            client = replace(server.client, kept=kept)
            return [self._receive(setup, each, partial(self._exchange, server, client, each)) for each in requests]

    def _launch(self, setup: Setup) -> Launch:
        has_own = setup.is_own or not self._target.capabilities.restarts
        model, mmproj = (None, None) if has_own else self._probe_format.write(self._folder, setup)
        return replace(launch_for(self._options, setup, model, mmproj), folder=self._folder)

    def _keep_only(self, launch: Launch) -> None:
        """All the replicas together would take a gigabyte, and so would the folders."""
        setup, wanted = launch.setup, set[Path]()
        if setup and (setup.replica or setup.reader or self._probe_format.folders):
            wanted = {launch.model, launch.mmproj} if setup.replica and launch.mmproj else {launch.model}
        for path in self._bulky - wanted:
            if path.is_dir():
                shutil.rmtree(path)
            path.unlink(missing_ok=True)
        self._bulky = wanted

    def _exchange(self, server: Server, client: Client, request: str, path: str = ENDPOINT) -> Reply:
        if MEDIA_MARKER in request:
            request = request.replace(MEDIA_MARKER, server.describe().media_marker)
        while True:
            is_loading = time.monotonic() < server.loading_until
            try:
                got = client.ask(encode(request), path)
                if got.status == 200:
                    server.loading_until = 0
                if not (is_loading and got.status == 503):
                    return got
            except NoReply as error:
                if not (is_loading and error.status == 503):
                    raise
            time.sleep(0.05)

    def _receive(self, setup: Setup, request: str, exchange: Callable[[], Reply]) -> Reply:
        hung, self._hung = self._hung, []
        try:
            got = exchange()
        except NoReply as error:
            cause, server = error.cause, self._running[setup]
            if not isinstance(cause, Outage):
                raise CheckEnded(failed(cause, request, got=f"{error.status}, {error.detail}")) from None
            if cause.how in ("lateness", "endless"):
                self._hung = [*hung, setup.family]
            elif (status := server.exit_status()) is not None:
                cause = outage_of(status)
            failure = failed(cause, request, detail=error.detail, log=server.log())
            self.stop(setup, at_once=True)
            raise CheckEnded(failure) from None
        if got.status != 200 and error_in(got).is_over_a_size and _has_many_questions(request):
            self._may_lack_a_slot.add(setup)
        return got


def _has_many_questions(request: str) -> bool:
    with suppress(ValueError, LookupError, TypeError):  # some checks send what is no request
        return len(json.loads(request)["questions"]) > FEW
    return False


def launch_for(options: Options, setup: Setup, model: Path | None, mmproj: Path | None) -> Launch:
    """`model` and `mmproj` are the generated files. Without them, the server has the user's own."""
    if model is None:
        settings = replace(SERVED, traced=setup.settings.traced)
        return Launch(options.model or Path(), options.mmproj, settings, setup.on_cpu, setup.fine_cache)
    return Launch(model, mmproj, setup.settings, setup.on_cpu, setup.fine_cache, setup)


def _as_the_server_sees_it(launch: Launch, options: Options) -> Launch:
    def mapped(path: Path) -> Path:
        if options.folder and options.folder_as and path.absolute().is_relative_to(options.folder.absolute()):
            return options.folder_as / path.absolute().relative_to(options.folder.absolute())
        return path

    return replace(launch, model=mapped(launch.model), mmproj=launch.mmproj and mapped(launch.mmproj))


def not_loaded(failure: NotStarted) -> Failed:
    return failed(failure.outage, detail=failure.last_words, log=tail(failure.log, 1500))


def _differ_only_as_controls(a: Setup, b: Setup) -> bool:
    """The user's own model may fill the memory, so two servers never have it at once."""
    return not a.is_own and replace(a, on_cpu=b.on_cpu, fine_cache=b.fine_cache) == b
