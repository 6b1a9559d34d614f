"""A server process on a free loopback port, and waiting until it is ready."""

import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

from ..core.options import secrets, without_key
from ..core.processes import Child
from ..core.terminal import CannotRun
from .client import GLANCE, Client
from .llama.output import last_words
from .target import NotStarted, Server

LINE = 300  # bytes that a line of the log is taken to have at most
LONGEST_ESCAPE = 6  # characters that stand for one, as in \u0026
PORT_TRIES = 100
BUSY = (500, 502, 503, 504)
PAUSE = 0.02  # seconds between two questions, each of which takes time from a server that is loading


class Process(Server):
    def __init__(self, client: Client, command: Sequence[str], environment: Mapping[str, str]) -> None:
        super().__init__(client)
        self.command, self.was_asked = command, False
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (open until stop)
        try:
            self._child = Child(command, self._log, environment)
        except OSError as error:
            self._log.close()
            raise CannotRun(f"cannot run {command[0]} ({error.strerror}): check the path") from None

    def log(self, lines: int = 12) -> str:
        margin = LONGEST_ESCAPE * len(secrets()[0])
        length = LINE * lines + margin
        start = max(0, os.fstat(self._log.fileno()).st_size - length)
        found = os.pread(self._log.fileno(), length, start).decode(errors="replace").splitlines()
        if start and found:  # the first line is cut, perhaps in the middle of a secret
            found[0] = without_key(found[0])[margin:]
        return "\n".join(found[-lines:])

    def exit_status(self) -> int | None:
        """A crash drops the connection before the process ends, which on a busy machine can take a while."""
        with suppress(subprocess.TimeoutExpired):
            return self._child.process.wait(0.5 if self.client.status("/health") else GLANCE)
        return None

    def stop(self, at_once: bool = False) -> None:
        self._child.stop(grace=0 if at_once else 3)
        self._log.close()

    def wait(self, port: int, route: str | None, request: bytes) -> NotStarted | None:
        """This waits until the server is ready, as docs/spec.md defines that, or else says why it is not."""
        deadline = time.monotonic() + seconds_to_load(self.client)
        while (status := self._child.process.poll()) is None and time.monotonic() < deadline:
            if is_taken(port) and self._is_ready(route, request):
                return None
            time.sleep(PAUSE)
        return NotStarted(status, last_words(self.log(40)), self.log(40))

    def _is_ready(self, route: str | None, request: bytes) -> bool:
        status = self.client.status(route or "/health")
        if route or status in (200, None, *BUSY):
            return status == 200
        self.was_asked = True
        return self.client.status(body=request) not in (None, 503)


@contextmanager
def free_port() -> Iterator[int]:
    """Until a server listens, the system can offer its port again, and then one server would be taken for another.

    So every run of the suite first claims the UDP port of the same number.
    """
    with socket.socket(type=socket.SOCK_DGRAM) as claim:
        for _ in range(PORT_TRIES):
            with socket.create_server(("127.0.0.1", 0)) as finder, suppress(OSError):
                claim.bind(finder.getsockname())
                break
        else:
            raise CannotRun("no port on 127.0.0.1 is free for both TCP and UDP")
        yield claim.getsockname()[1]


def is_taken(port: int) -> bool:
    with socket.socket() as knock:
        return knock.connect_ex(("127.0.0.1", port)) == 0


def seconds_to_load(client: Client) -> float:
    return max(3 * client.timeout, 10)
