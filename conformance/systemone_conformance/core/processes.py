"""Child processes that never outlive this one, however it ends."""

import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

from . import sessions

# Reads the child's session, and waits for its input to close, which the system does even if we are killed.
# Only then does it start Python, to end that session.
WATCHDOG = ["/bin/sh", "-c", 'read session; read _; exec "$@" $session', "watchdog"]
END_SESSION = [sys.executable, "-I", "-S", sessions.__file__]
# Taken before the suite sets anything for itself, so that none of that reaches the user's server.
USER_ENVIRONMENT = dict(os.environ)


class Child:
    """This is a command in a session of its own, with whatever that command starts."""

    def __init__(
        self,
        command: Sequence[str],
        output: IO[bytes] | int,
        env: Mapping[str, str] | None = None,
        cwd: Path | None = None,
    ) -> None:
        empty_input, unused = os.pipe()  # by this, a watchdog that was told nothing still finds the child
        os.close(unused)
        try:
            self._watchdog = subprocess.Popen(
                [*WATCHDOG, *END_SESSION], stdin=subprocess.PIPE, stdout=empty_input, bufsize=0, start_new_session=True
            )
            try:
                self.process = subprocess.Popen(
                    command,
                    stdin=empty_input,
                    stdout=output,
                    stderr=subprocess.STDOUT,
                    env=env,
                    cwd=cwd,
                    start_new_session=True,
                )
            except BaseException:
                self._watchdog.communicate()
                raise
        finally:
            os.close(empty_input)
        assert self._watchdog.stdin
        self._watchdog.stdin.write(b"%d\n" % self.process.pid)

    def stop(self, grace: float = 3) -> None:
        """Ask first, so that a server can flush its log and a build can drop half-written files."""
        try:
            self.process.terminate()
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(grace)
        finally:
            if self._watchdog.returncode is None:
                sessions.end_session(self.process.pid)
                self._watchdog.kill()
                self._watchdog.communicate()
            self.process.wait()

    def __enter__(self) -> "Child":
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()


def cores() -> int:
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
