"""The suite's settings as words of a command, for a llama-server that its variables do not reach."""

import shlex
from collections.abc import Mapping, Sequence

SETTINGS, VARIABLES = "{settings}", "{variables}"
# By variable. The host is not here: a server in a container must listen on another than loopback.
FLAGS = {
    "LLAMA_ARG_MMPROJ": "--mmproj",
    "LLAMA_ARG_THREADS": "-t",
    "LLAMA_ARG_N_PARALLEL": "-np",
    "LLAMA_ARG_CTX_SIZE": "-c",
    "LLAMA_ARG_UBATCH": "-ub",
    "LLAMA_ARG_BATCH": "-b",
    "LLAMA_ARG_CACHE_RAM": "--cache-ram",
    "LLAMA_ARG_FIT": "--fit",
    "LLAMA_ARG_DEVICE": "-dev",
    "LLAMA_ARG_LOG_VERBOSITY": "-lv",
    "LLAMA_ARG_FLASH_ATTN": "-fa",
    "LLAMA_ARG_CACHE_TYPE_K": "-ctk",
    "LLAMA_ARG_CACHE_TYPE_V": "-ctv",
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
