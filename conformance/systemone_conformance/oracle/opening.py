"""Opening the user's model file in the reference.

llama.cpp ends the whole process on some faults of a file. A command then still ends with one line and status 2.
"""

import ctypes
import os
import re
import signal
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NoReturn

from systemone_fixtures.cases import case
from systemone_fixtures.models.header import is_gguf
from systemone_reference import BadModel, Model, load
from systemone_reference.families import LATEST
from systemone_reference.runtime.limits import TOO_LARGE

from ..core.terminal import CannotRun, note
from ..targets.llama.build import use_libraries
from ..targets.llama.output import refuses_metaspace
from .parsing import prompts_of, refusal_of

CRASHES = (signal.SIGABRT, signal.SIGBUS, signal.SIGFPE, signal.SIGSEGV)

_loading: list[Path] = []


def require_gguf(path: Path, alternatives: str = "") -> Path:
    try:
        if not is_gguf(path):
            raise CannotRun(f"{path} is not a GGUF file{alternatives}: convert the model, or check the download")
    except OSError as error:
        raise CannotRun(f"cannot read {path} ({error.strerror}): check the path") from None
    return path


@contextmanager
def loading(path: Path) -> Iterator[None]:
    """The file is looked at before the libraries, which may first have to be compiled."""
    require_gguf(path)
    use_libraries()
    try:
        with catching_crashes(path):
            yield
    except BadModel as error:
        why = "llama.cpp does not load mmBERT as its converter writes it (the divergence mmbert-refused)"
        raise CannotRun(f"{path} cannot be used: {why if refuses_metaspace(str(error)) else error}") from None


def open_model(path: Path, mmproj: Path | None = None, revision: str = LATEST.id, threads: int | None = None) -> Model:
    projector = mmproj and require_gguf(mmproj)
    with loading(path):
        model = load(path, projector, revision=revision, threads=threads)
        prompts_of(model, case.body())  # a template that never ends is found before the work
    return model


def require_within_limits(model: Model, requests: Iterable[str]) -> None:
    """A server may well answer what is too large for the reference, so its reply could not be judged."""
    for number, request in enumerate(requests, start=1):
        if (refusal := refusal_of(model, request)) and refusal.status == TOO_LARGE:
            raise CannotRun(f"request {number} is too large ({refusal}): split it, or leave it out")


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
