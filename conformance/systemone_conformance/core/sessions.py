"""Ending every process of a session. A wrapper such as `timeout` leaves its process group, but not its session.

A watchdog runs this file as a program once we have been killed, so it imports only the standard library.
"""

import os
import signal
import sys
from contextlib import suppress
from pathlib import Path


def end_session(leader: int) -> None:
    """Only Linux lists its processes in /proc. Elsewhere this ends the leader's group alone."""
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)
    ended: set[int] = set()
    while members := _members(leader) - ended:  # again, for what was started meanwhile
        for member in members:
            with suppress(ProcessLookupError, PermissionError):
                os.kill(member, signal.SIGKILL)
        ended |= members


def _processes() -> list[int]:
    names = os.listdir("/proc") if sys.platform == "linux" else []  # noqa: PTH208 (a Path for each is slow)
    return [int(name) for name in names if name.isdecimal()]


def _members(leader: int) -> set[int]:
    found = set()
    for process in _processes():
        with suppress(OSError):  # it has ended
            if os.getsid(process) == leader:
                found.add(process)
    return found


def _leaders_reading(pipe: int) -> list[int]:
    """The leaders of other sessions that have this pipe as their standard input."""
    found = []
    for process in _processes():
        with suppress(OSError):
            reads_it = os.path.samestat(Path(f"/proc/{process}/fd/0").stat(), os.fstat(pipe))
            if reads_it and os.getsid(process) == process != os.getpid():
                found.append(process)
    return found


if __name__ == "__main__":
    # The watchdog was told of no session if we were killed just as the child started. Its output is the child's input.
    for session in list(map(int, sys.argv[1:])) or _leaders_reading(1):
        end_session(session)
