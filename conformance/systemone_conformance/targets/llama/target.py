"""Starting llama-server: the binary itself, or a command that may turn out to run it.

Settings go in its environment variables. They then reach it through a wrapper, another server ignores them, and
the user's own flags win. So do the user's variables and config.ini, since the suite then sets no variable.
"""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from systemone_reference.values import MEDIA_MARKER

from ...core.processes import USER_ENVIRONMENT
from ...core.setups import USUAL
from ..capabilities import Capabilities
from ..command import USUAL_SLOTS, CommandTarget, filled
from ..target import Description, Launch, NotStarted, Server, Target
from .output import with_its_reason
from .server import IMPLEMENTATION, LlamaProcess, LlamaServer
from .settings import FOR_OWN_MODEL, LEFT_OUT, SPELLINGS, config_with_only, given, long_name, without

ON_CPU = ("-dev", "none", "-ngl", "0", "--no-mmproj-offload")
FINE_CACHE = ("-ctk", "f16", "-ctv", "f16")
UNROUNDED = ("-ctk", "f32", "-ctv", "f32", "-fa", "off")  # every other setting leaves the last word to the user
# In --launch, these stand for the settings, for a llama-server that its variables do not reach.
SETTINGS, VARIABLES = "{settings}", "{variables}"
# By variable. The host is not here: a server in a container must listen on another than loopback.
FLAGS = {variable: flag for flag, variable in SPELLINGS.values()}


@dataclass(frozen=True)
class LlamaTarget(CommandTarget):
    slots: int | None = None  # if the user's flags or files fix them
    kind_of_server = LlamaProcess

    def start(self, launch: Launch) -> Server | NotStarted:
        started = super().start(launch)
        if isinstance(started, LlamaProcess) and launch.fine_cache and not self.is_binary:
            started.command = ()  # only its log can show that a wrapper passed the flags on
        return with_its_reason(started) if isinstance(started, NotStarted) else started

    def command_for(self, launch: Launch, port: int) -> tuple[list[str], dict[str, str]]:
        words, variables = self.words, self._variables(launch)
        if self.is_binary and launch.setup:
            words = without(FOR_OWN_MODEL, words)
        takes_flags = self.is_binary or any(SETTINGS in word for word in words)  # a wrapper may not pass them on
        words += ON_CPU if launch.on_cpu and takes_flags else ()
        words += () if launch.on_cpu else launch.settings.placement
        words += FINE_CACHE if launch.fine_cache else ()
        words += ("--no-warmup",) if launch.settings.quick_start and takes_flags else ()  # most of a start
        words += UNROUNDED if launch.settings.cache_types == ("f32", "f32") and takes_flags else ()
        for switch in launch.settings.switches:
            if switch.startswith("-"):
                words += tuple(switch.split()) if takes_flags else ()
            else:
                variables |= dict([switch.split("=", 1)])
        return filled(spelt_out(words, variables), launch, port), variables

    def environment(self, launch: Launch) -> Mapping[str, str]:
        def is_wanted(flag: str) -> bool:
            return not (LEFT_OUT.fullmatch(flag) or (launch.setup and FOR_OWN_MODEL.fullmatch(flag)))

        # Huge pages save hundreds of short-lived servers most of their page faults.
        tuning = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"} if launch.settings.quick_start else {}
        users = {name: value for name, value in USER_ENVIRONMENT.items() if is_wanted(long_name(name))}
        return tuning | users | (config_with_only(is_wanted, launch.folder) if launch.folder else {})

    @cached_property
    def given(self) -> dict[str, str]:
        return given(shlex.split(self.name))

    def knowing(self, description: Description) -> Self:
        if description.implementation != IMPLEMENTATION:
            return self
        # A wrapper may pass on neither the projector nor every route, so there they are only tried.
        seen = Capabilities(IMPLEMENTATION, media=description.sees or None)
        if self.is_binary:
            seen = replace(seen, constrained=True, every_family=True)
        said = description.settings
        untouched = said.slots == USUAL_SLOTS and said.context == USUAL.context
        return replace(self, capabilities=self.capabilities.or_else(seen), slots=None if untouched else said.slots)

    @property
    def has_idle_router(self) -> bool:
        """The user set up a router, which llama-server does not become once it is given a model."""
        is_router = {"--models-dir", "--models-preset"} & self.given.keys()
        return bool(is_router and (self.is_binary or not self.client.model_name))

    def _variables(self, launch: Launch) -> dict[str, str]:
        settings, users = launch.settings, given()
        # Once their number is given, the slots divide the context among them.
        sharers = max(self.slots or 1, settings.slots or 1)
        keys, values = settings.cache_types or (None, None)
        unless_given = {
            "--threads": settings.threads,
            "--parallel": settings.slots,
            "--ctx-size": settings.context and settings.context * sharers,
            "--ubatch-size": settings.batch,
            "--batch-size": settings.batch and max(settings.batch, min(2 * settings.batch, 2048)),
            "--cache-ram": 64 if settings.cache else None,
            "--fit": "off" if settings.quick_start else None,
            "--flash-attn": {True: "on", False: "off", None: None}[settings.flash_attention],
            "--cache-type-k": keys,
            "--cache-type-v": values,
        }
        flags: dict[str, object] = {flag: value for flag, value in unless_given.items() if flag not in users}
        flags |= {"--mmproj": launch.mmproj, "--device": "none" if launch.on_cpu else None}
        flags |= {"--log-verbosity": 5 if settings.traced else 4}
        return {
            "LLAMA_ARG_HOST": "127.0.0.1",
            **{SPELLINGS[flag][1]: str(value) for flag, value in flags.items() if value is not None},
            "LLAMA_MEDIA_MARKER": MEDIA_MARKER,
            "LLAMA_SERVER_SLOTS_DEBUG": "1",
            "GGML_NO_BACKTRACE": "1",
            **({"GGML_SCHED_DEBUG": "2"} if settings.traced else {}),
        }


def spelt_out(words: Sequence[str], variables: Mapping[str, str]) -> tuple[str, ...]:
    """A placeholder that is a word becomes several. Inside a word, which a shell will read, it becomes quoted text.

    >>> spelt_out(["{settings}", "env {variables} run"], {"LLAMA_ARG_THREADS": "1", "OTHER": "a b"})
    ('-t', '1', "env 'OTHER=a b' run")
    """
    meanings = {
        SETTINGS: [word for name, value in variables.items() if name in FLAGS for word in (FLAGS[name], value)],
        VARIABLES: [f"{name}={value}" for name, value in variables.items() if not name.startswith("LLAMA_ARG_")],
    }
    found: list[str] = []
    for word in words:
        if word in meanings:
            found += meanings[word]
            continue
        for placeholder, meaning in meanings.items():
            word = word.replace(placeholder, shlex.join(meaning))
        found.append(word)
    return tuple(found)


@dataclass(frozen=True)
class RunningLlamaTarget(Target):
    """This running server is asked whether it is llama-server."""

    def start(self, launch: Launch) -> Server:
        return LlamaServer(self.client)

    def knowing(self, description: Description) -> Self:
        seen = Capabilities(media=(description.sees and description.hears) or None)
        return replace(self, capabilities=self.capabilities.or_else(seen))
