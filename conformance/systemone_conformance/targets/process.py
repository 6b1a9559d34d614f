"""Starting a server on a model, on a free loopback port."""

import os
import re
import shlex
import socket
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from systemone_reference.values import MEDIA_MARKER, Json

from ..core.errors import CannotRun
from ..core.options import Settings
from ..core.processes import Child
from .client import Client, api_key

# Settings go in llama-server's environment variables. They then reach it through any --launch wrapper,
# another server ignores them, and the user's own flags win.
ALWAYS = {"LLAMA_MEDIA_MARKER": MEDIA_MARKER, "LLAMA_SERVER_SLOTS_DEBUG": "1", "GGML_NO_BACKTRACE": "1"}
FOR_PROBES = {"THREADS": 1, "CTX_SIZE": 4096, "BATCH": 2048, "UBATCH": 2048, "FIT": "off"}
FOR_REAL_MODELS = {"CTX_SIZE": 8192, "BATCH": 2048, "UBATCH": 2048}
PROFILES: dict[str, dict[str, object]] = {
    "usual": {},
    "one-slot": {"N_PARALLEL": 1, "CACHE_RAM": 64},
    "small-batches": {"N_PARALLEL": 3, "BATCH": 256, "UBATCH": 128},
    "small-context": {"CTX_SIZE": 512, "BATCH": 16, "UBATCH": 16},
}
CPU_ONLY = ("-dev", "none", "-ngl", "0", "--no-mmproj-offload")


class NotStarted(Exception):
    def __init__(self, problem: str, log: str, hung: bool = False) -> None:
        super().__init__(problem)
        self.log = log
        self.hung = hung

    @property
    def last_words(self) -> str:
        lines = self.log.splitlines()
        errors = [line for line in lines if re.search(r"\berror\b|failed to| E ", line, re.I)]
        line = (errors or lines[-1:] or ["it printed nothing"])[0]
        return re.sub(r"^[\d.]+ [A-Z] ", "", line).strip()[:200]


class Server:
    """A server that someone else started."""

    def __init__(self, client: Client) -> None:
        self.client = client

    @cached_property
    def properties(self) -> dict[str, Json]:
        found = self.client.look("/props")
        return found if isinstance(found, dict) else {}

    def log(self, lines: int = 12) -> str:
        return ""

    def exit_status(self) -> int | None:
        return None

    def stop(self) -> None:
        pass


class Launched(Server):
    def __init__(self, command: Sequence[str], env: Mapping[str, str], port: int, patience: float) -> None:
        super().__init__(Client(f"http://127.0.0.1:{port}", patience))
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (open until stop)
        try:
            self._child = Child(command, self._log, env)
        except OSError as error:
            self._log.close()
            raise CannotRun(f"cannot run {command[0]} ({error.strerror}): check the path") from None
        try:
            self._wait_until_ready(port, max(3 * patience, 10))
        except BaseException:
            self.stop()
            raise

    def log(self, lines: int = 12) -> str:
        size = os.fstat(self._log.fileno()).st_size
        tail = os.pread(self._log.fileno(), 300 * lines, max(0, size - 300 * lines))
        return "\n".join(tail.decode(errors="replace").splitlines()[-lines:])

    def exit_status(self) -> int | None:
        with suppress(Exception):  # a crash drops the connection a moment before the process ends
            return self._child.process.wait(0.5)
        return None

    def stop(self) -> None:
        self._child.stop()
        self._log.close()

    def _wait_until_ready(self, port: int, patience: float) -> None:
        deadline = time.monotonic() + patience
        while (status := self._child.process.poll()) is None:
            with socket.socket() as knock:
                listening = knock.connect_ex(("127.0.0.1", port)) == 0
            if listening and self.client.health() not in (None, 503):
                return
            if time.monotonic() > deadline:
                raise NotStarted(f"it was not ready within {patience:g} s", self.log(), hung=True)
            time.sleep(0.01)
        raise NotStarted(f"it {ending(status)}", self.log(40))


def ending(status: int) -> str:
    return f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"


def launch(
    settings: Settings, model: Path, mmproj: Path | None, options: Mapping[str, object], flags: Sequence[str] = ()
) -> Launched:
    env = {**os.environ, **ALWAYS, **{f"LLAMA_ARG_{name}": str(value) for name, value in options.items()}}
    env["LLAMA_ARG_HOST"] = "127.0.0.1"
    env.pop("LLAMA_ARG_MMPROJ", None)
    if not api_key():
        env.pop("LLAMA_API_KEY", None)
    if mmproj:
        env["LLAMA_ARG_MMPROJ"] = str(mmproj)
    tries = 3  # another process can take a free port before the server binds it
    while True:
        with socket.socket() as finder:
            finder.bind(("127.0.0.1", 0))
            port = finder.getsockname()[1]
        try:
            return Launched([*command_for(settings, model, mmproj, port), *flags], env, port, settings.patience)
        except NotStarted as failure:
            tries -= 1
            if not tries or not re.search("couldn't bind|already in use", failure.log):
                raise


def command_for(settings: Settings, model: Path, mmproj: Path | None, port: int) -> list[str]:
    if settings.launch is None:
        return [str(settings.server), *settings.flags, "-m", str(model), "--host", "127.0.0.1", "--port", str(port)]
    values = {"model": str(model), "port": str(port), "mmproj": str(mmproj)}
    words: list[str] = []
    for word in shlex.split(settings.launch):
        if mmproj or "{mmproj}" not in word:
            words.append(re.sub(r"\{(model|port|mmproj)\}", lambda name: values[name[1]], word))
        elif word == "{mmproj}" and words and words[-1].startswith("-"):
            words.pop()  # the flag goes with its value
    return words
