"""From the user's options to a target."""

from dataclasses import replace

from ..core.errors import CannotRun
from ..core.options import Options
from .capabilities import declared
from .command import command_target
from .llama.placeholders import SETTINGS
from .llama.server import IMPLEMENTATION
from .llama.target import LlamaTarget, RunningLlamaTarget, binary_target, idle_router
from .protocol import Target
from .url import UrlTarget, connect


def choose_target(options: Options) -> Target:
    """Unless the user declares another implementation, any server may turn out to be llama-server."""
    offers, timeout = declared(options), options.seconds_for_a_reply
    may_be_llama = offers.implementation in (None, IMPLEMENTATION)
    if options.url:
        kind = RunningLlamaTarget if may_be_llama else UrlTarget
        return kind(options.url, connect(options.url, timeout, offers.model_name), replace(offers, restarts=False))
    if options.launch:
        if SETTINGS in options.launch and not may_be_llama:
            raise CannotRun(f"{SETTINGS} stands for llama-server's flags: use {{slots}}, {{batch}} and {{context}}")
        command = command_target(options.launch, timeout, offers)
        return LlamaTarget(command, is_binary=False) if may_be_llama else command
    return binary_target(options, offers)


def unchecked_parts(target: Target) -> tuple[str, ...]:
    """What the user set up, and this way of starting the server leaves unused."""
    if isinstance(target, LlamaTarget) and idle_router(target):
        return ("the router, which llama-server is not once it is given a model (use --url and --model-name)",)
    return ()
