"""A server process on a free loopback port, and waiting until it is ready."""

import os
import re
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from ..core.errors import CannotRun
from ..core.options import given_key, without_key
from ..core.processes import Child, ending, signal_in
from ..core.terminal import head
from .client import Client
from .protocol import NotStarted
from .url import Running

LINE = 300  # bytes that a line of the log is taken to have at most
LONGEST_ESCAPE = 6  # characters that stand for one, as in \u0026
BUSY = (500, 502, 503, 504)
TICK, MOST_TICKS = 0.002, 30  # seconds between two looks at a log, and looks between two questions


class Process(Running):
    def __init__(self, command: Sequence[str], environment: Mapping[str, str], client: Client) -> None:
        super().__init__(client)
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (open until stop)
        try:
            self.child = Child(command, self._log, environment)
        except OSError as error:
            self._log.close()
            raise CannotRun(f"cannot run {command[0]} ({error.strerror}): check the path") from None

    @property
    def log_size(self) -> int:
        return os.fstat(self._log.fileno()).st_size

    def log(self, lines: int = 12) -> str:
        margin = LONGEST_ESCAPE * len(given_key())
        length = LINE * lines + margin
        start = max(0, self.log_size - length)
        found = os.pread(self._log.fileno(), length, start).decode(errors="replace").splitlines()
        if start and found:  # the first line is cut, perhaps in the middle of the API key
            found[0] = without_key(found[0])[margin:]
        return "\n".join(found[-lines:])

    def exit_status(self) -> int | None:
        try:  # a crash drops the connection a moment before the process ends
            return self.child.process.wait(0.5)
        except subprocess.TimeoutExpired:
            return None

    def stop(self, at_once: bool = False) -> None:
        self.child.stop(grace=0 if at_once else 3)
        self._log.close()


def start(
    command_for: Callable[[int], Sequence[str]], environment: Mapping[str, str], client: Client, ready: str | None
) -> Process | NotStarted:
    """`command_for` is given the port. `client` is given its address."""
    tries = 3  # another process can take a free port before the server binds it
    while True:
        with socket.socket() as finder:
            finder.bind(("127.0.0.1", 0))
            port = finder.getsockname()[1]
        server = Process(command_for(port), environment, replace(client, url=f"http://127.0.0.1:{port}"))
        try:
            failure = _wait(server, port, ready)
        except BaseException:
            server.stop()
            raise
        if failure is None:
            return server
        server.stop()
        tries -= 1
        if not tries or not re.search("couldn't bind|already in use", failure.log):
            return failure


def seconds_to_load(client: Client) -> float:
    return max(3 * client.timeout, 10)


def is_ready(client: Client, route: str | None) -> bool:
    """As docs/spec.md defines it."""
    status = client.get(route or "/health").status
    if status == 200 or route:
        return status == 200
    return status not in (None, *BUSY) and client.ask(b"{}").status not in (None, 503)


def _wait(server: Process, port: int, route: str | None) -> NotStarted | None:
    seconds, started = seconds_to_load(server.client), time.monotonic()
    moments = _moments_to_ask(server)
    while (status := server.child.process.poll()) is None:
        with socket.socket() as knock:
            listening = knock.connect_ex(("127.0.0.1", port)) == 0
        if listening and is_ready(server.client, route):
            return None
        if time.monotonic() - started > seconds:
            return NotStarted("hung", f"it was not ready within {seconds:g} s", last_words(server.log()), server.log())
        next(moments)
    log = server.log(40)
    return NotStarted("crashed" if signal_in(status) else "exited", f"it {ending(status)}", last_words(log), log)


def _moments_to_ask(server: Process) -> Iterator[None]:
    """Each question takes time from a server that is loading. Most print a line when they are ready."""
    asked_at_size = 0
    while True:
        size = server.log_size
        for _ in range(MOST_TICKS):
            time.sleep(TICK)
            before, size = size, server.log_size
            if size == before != asked_at_size:
                break
        asked_at_size = size
        yield


def last_words(log: str) -> str:
    lines = log.splitlines()
    errors = [line for line in lines if re.search(r"\berror\b|failed to", line, re.I)]
    return head((errors or lines[-1:] or ["it printed nothing"])[0].strip(), 200)
