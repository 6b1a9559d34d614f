"""llama.cpp ends the whole process on some faults of a file. A command then still ends with one line and status 2."""

import ctypes
import os
import re
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NoReturn

from ..core.terminal import note

CRASHES = (signal.SIGABRT, signal.SIGBUS, signal.SIGFPE, signal.SIGSEGV)

_loading: list[Path] = []


def _give_up(reason: str) -> NoReturn:
    """No exception can pass through llama.cpp's frames."""
    what = f"{_loading[-1]} cannot be used: llama.cpp stops on it" if _loading else "llama.cpp stops on the model"
    note(f"error: {what} ({reason}): check its metadata, or convert it again")
    os._exit(2)


@ctypes.CFUNCTYPE(None, ctypes.c_char_p)  # type: ignore[untyped-decorator]
def _on_assertion(message: bytes) -> None:
    _give_up(re.sub(r"^.*/(?=[^/]+:\d+: )", "", message.decode(errors="replace").strip()))


@ctypes.CFUNCTYPE(None, ctypes.c_int)  # type: ignore[untyped-decorator]
def _on_signal(number: int) -> None:
    _give_up(signal.Signals(number).name)


@contextmanager
def catching_crashes(path: Path) -> Iterator[None]:
    """This catches crashes within the block, and llama.cpp's failed assertions from now on."""
    from systemone_reference.runtime.engine.binding import set_abort_callback  # importing it loads llama.cpp

    set_abort_callback(_on_assertion)
    # Python's own handlers run only once the C code has returned, which after a crash is never.
    set_handler = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_int, ctypes.c_void_p)(("signal", ctypes.CDLL(None)))
    before = {number: set_handler(number, _on_signal) for number in CRASHES}
    _loading.append(path)
    try:
        yield
    finally:
        _loading.pop()
        for number, handler in before.items():
            set_handler(number, handler)
