"""Starting llama-server: the binary itself, or a command that may turn out to run it.

Settings go in its environment variables. They then reach it through a wrapper, another server ignores
them, and the user's own flags win.
"""

import re
import shlex
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

from systemone_reference.values import MEDIA_MARKER

from ...core.checks import FOR_REAL_MODELS, USUAL
from ...core.errors import CannotRun
from ...core.options import Options
from ..capabilities import Capabilities
from ..client import api_key
from ..command import USUAL_SLOTS, CommandTarget, filled
from ..protocol import Description, Launch, NotStarted, Server
from ..url import UrlTarget
from . import log
from .build import build
from .placeholders import SETTINGS, spelt_out
from .server import IMPLEMENTATION, MaybeLlamaServer

ON_CPU = ("-dev", "none", "-ngl", "0", "--no-mmproj-offload")
FINE_CACHE = ("-ctk", "f16", "-ctv", "f16")
UNROUNDED = ("-ctk", "f32", "-ctv", "f32", "-fa", "off")  # every other setting leaves the last word to the user
CACHE_FLAG = re.compile(r"(?:-ct[kv]|--cache-type-[kv])[ =]+(\w+)")
ROUTER_FLAG = re.compile(r"--models[-_](?:dir|preset)\b")


@dataclass(frozen=True)
class LlamaTarget:
    inner: CommandTarget
    is_binary: bool  # a wrapper may not pass on further flags
    slots: int | None = None  # if the user's flags or files fix them

    @property
    def name(self) -> str:
        return self.inner.name

    @property
    def capabilities(self) -> Capabilities:
        return self.inner.capabilities

    def start(self, launch: Launch) -> Server | NotStarted:
        words, own = self._words(launch), self._variables(launch)
        unwanted = ["LLAMA_ARG_MMPROJ"] if api_key() else ["LLAMA_ARG_MMPROJ", "LLAMA_API_KEY"]
        environment = {name: value for name, value in self.inner.environment.items() if name not in unwanted} | own
        if launch.setup:  # huge pages save hundreds of short-lived servers most of their page faults
            environment.setdefault("GLIBC_TUNABLES", "glibc.malloc.hugetlb=1")
        started = replace(self.inner, words=words, environment=environment).start(launch)
        if isinstance(started, NotStarted):
            return log.with_its_reason(started)
        if launch.fine_cache:
            return MaybeLlamaServer(started, launch, ["f16"] if self.is_binary else [])
        return MaybeLlamaServer(started, launch, CACHE_FLAG.findall(" ".join(words)))

    def command_for(self, launch: Launch, port: int) -> tuple[list[str], dict[str, str]]:
        is_llama = self.is_binary or self.capabilities.implementation == IMPLEMENTATION
        return filled(self._words(launch), launch, port), self._variables(launch) if is_llama else {}

    def knowing(self, description: Description) -> "LlamaTarget":
        if description.implementation != IMPLEMENTATION:
            return self
        # A wrapper may pass on neither the projector nor every route, so there they are only tried.
        seen = Capabilities(IMPLEMENTATION, media=description.sees or None)
        if self.is_binary:
            seen = replace(seen, constrained=True, every_family=True)
        said = description.settings
        untouched = said.slots == USUAL_SLOTS and said.context == USUAL.context
        inner = replace(self.inner, capabilities=self.capabilities.or_else(seen))
        return replace(self, inner=inner, slots=None if untouched else said.slots)

    def _words(self, launch: Launch) -> tuple[str, ...]:
        words = self.inner.words
        takes_flags = self.is_binary or any(SETTINGS in word for word in words)
        words += ON_CPU if launch.on_cpu and takes_flags else ()
        words += FINE_CACHE if launch.fine_cache else ()
        words += ("--no-warmup",) if launch.setup and takes_flags else ()  # it is most of a projector's start
        words += UNROUNDED if launch.settings.cache_types == ("f32", "f32") and takes_flags else ()
        return spelt_out(words, self._variables(launch))

    def _variables(self, launch: Launch) -> dict[str, str]:
        settings = launch.settings
        assert settings.batch and settings.context
        on_a_probe = replace(settings, traced=False) != FOR_REAL_MODELS
        # Once their number is given, the slots divide the context among them.
        sharers = max(self.slots or 1, settings.slots or 1) if on_a_probe else 1
        arguments = {
            "HOST": "127.0.0.1",
            "MMPROJ": launch.mmproj,
            "THREADS": settings.threads,
            "N_PARALLEL": settings.slots,
            "CTX_SIZE": settings.context * sharers,
            "UBATCH": settings.batch,
            "BATCH": min(2 * settings.batch, 2048),  # so that a small batch is also a part of a larger one
            "CACHE_RAM": 64 if settings.cache else None,
            "FIT": "off" if on_a_probe else None,
            "DEVICE": "none" if launch.on_cpu else None,
            "LOG_VERBOSITY": 5 if settings.traced else 4 if launch.verbose else None,
        }
        # A user who sets these has a reason, such as a kernel that crashes.
        keys, values = settings.cache_types or (None, None)
        flash_attention = {True: "on", False: "off", None: None}[settings.flash_attention]
        for name, value in {"FLASH_ATTN": flash_attention, "CACHE_TYPE_K": keys, "CACHE_TYPE_V": values}.items():
            arguments[name] = self.inner.environment.get(f"LLAMA_ARG_{name}", value)
        return {
            **{f"LLAMA_ARG_{name}": str(value) for name, value in arguments.items() if value is not None},
            "LLAMA_MEDIA_MARKER": MEDIA_MARKER,
            "LLAMA_SERVER_SLOTS_DEBUG": "1",
            "GGML_NO_BACKTRACE": "1",
            **({"GGML_SCHED_DEBUG": "2"} if settings.traced else {}),
        }


@dataclass(frozen=True)
class RunningLlamaTarget(UrlTarget):
    """A running server, which is asked whether it is llama-server."""

    def start(self, launch: Launch) -> Server:
        return MaybeLlamaServer(super().start(launch), None, [])

    def knowing(self, description: Description) -> "RunningLlamaTarget":
        seen = Capabilities(media=(description.sees and description.hears) or None)
        return replace(self, capabilities=self.capabilities.or_else(seen))


def binary_target(options: Options, declared: Capabilities) -> LlamaTarget:
    binary = find_server(options.server, options.backend, options.source)
    command = (str(binary), *options.flags)
    words = (*command, "-m", "{model}", "--host", "127.0.0.1", "--port", "{port}")
    offers = declared.or_else(Capabilities(media=True, restarts=True))
    inner = CommandTarget(shlex.join(command), words, options.seconds_for_a_reply, offers)
    return LlamaTarget(inner, is_binary=True)


def find_server(server: Path | None, backend: str, source: Path | None) -> Path:
    """The given binary, or one that is built on first use."""
    if server is None:
        return build(backend=backend, source=source) / "llama-server"
    found = next((p for p in (server, server / "llama-server", server / "bin/llama-server") if p.is_file()), None)
    found = found or Path(shutil.which(str(server)) or server)
    if not found.is_file():
        raise CannotRun(f"there is no server at {server}: --server takes the path of llama-server")
    return found.absolute()


def idle_router(target: LlamaTarget) -> bool:
    """Whether the user set up a router, which llama-server does not become once it is given a model."""
    by_variable = {"LLAMA_ARG_MODELS_DIR", "LLAMA_ARG_MODELS_PRESET"} & target.inner.environment.keys()
    return bool(
        (by_variable or ROUTER_FLAG.search(target.name)) and (target.is_binary or not target.capabilities.model_name)
    )
