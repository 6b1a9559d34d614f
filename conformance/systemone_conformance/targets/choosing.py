"""From the user's options to a target."""

import os
import re
import shlex
from dataclasses import replace

from ..core.options import KEY_VARIABLE, OTHER_SECRETS, Options, given_key
from ..core.terminal import CannotRun
from .capabilities import Capabilities, declared
from .client import Client
from .command import CommandTarget, parse_launch
from .llama.build import find_server
from .llama.server import IMPLEMENTATION
from .llama.settings import LEFT_OUT, api_keys, given, without
from .llama.target import SETTINGS, LlamaTarget, RunningLlamaTarget
from .target import Target
from .url import connect

# The value of any server's flag or variable that is named as a secret. A short one would be found in other words.
SECRET = re.compile(r"""(?i)(?:token|key|secret|password)[= ]+["']?(?!-)([^\s"']{6,})""")


def choose_target(options: Options) -> Target:
    """Unless the user declares another implementation, any server may turn out to be llama-server."""
    offers = declared(options)
    may_be_llama = offers.implementation in (None, IMPLEMENTATION)
    # Real weights, and shaders that compile on first use, take long.
    timeout = options.timeout or (600 if options.model or options.url else 60)
    if options.url:
        client = connect(options.url, timeout, offers.model_name)
        return (RunningLlamaTarget if may_be_llama else Target)(options.url, replace(offers, restarts=False), client)
    client, settings = Client("", timeout, offers.model_name), given([options.launch or "", *options.flags])
    if (keys := api_keys(settings)) and may_be_llama and not given_key():
        os.environ[KEY_VARIABLE] = keys[0]
    named = SECRET.findall(" ".join([options.launch or "", *options.flags]))
    tokens = [settings.get("--hf-token", ""), os.environ.get("HF_TOKEN", "")]
    os.environ[OTHER_SECRETS] = "\n".join([*keys, *tokens, *named, *",".join(named).split(",")])
    if options.launch:
        if SETTINGS in options.launch and not may_be_llama:
            raise CannotRun(f"{SETTINGS} stands for llama-server's flags: use {{slots}}, {{batch}} and {{context}}")
        words, offers = parse_launch(options.launch, offers)
        return (LlamaTarget if may_be_llama else CommandTarget)(options.launch, offers, client, words)
    command = (str(find_server(options.server, options.backend, options.source)), *options.flags)
    words = (*without(LEFT_OUT, command), "-m", "{model}", "--host", "127.0.0.1", "--port", "{port}")
    offers = offers.or_else(Capabilities(media=True, restarts=True))
    return LlamaTarget(shlex.join(command), offers, client, words, is_binary=True)
