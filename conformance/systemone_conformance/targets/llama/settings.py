"""llama-server's settings, each under its long flag, and those that the user has given in any of its three ways."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path

from ...core.processes import USER_ENVIRONMENT
from ...core.terminal import CannotRun

SYSTEM_CONFIG = Path("/etc/llama.cpp/config.ini")
CONFIG_LINE = re.compile(r"(?m)^([\w-]+)[ \t]*=[ \t]*([^;#\n]*)")
# The short flag and the variable of each setting that the suite makes or looks for.
SPELLINGS = {
    "--threads": ("-t", "LLAMA_ARG_THREADS"),
    "--parallel": ("-np", "LLAMA_ARG_N_PARALLEL"),
    "--ctx-size": ("-c", "LLAMA_ARG_CTX_SIZE"),
    "--ubatch-size": ("-ub", "LLAMA_ARG_UBATCH"),
    "--batch-size": ("-b", "LLAMA_ARG_BATCH"),
    "--cache-ram": ("-cram", "LLAMA_ARG_CACHE_RAM"),
    "--fit": ("-fit", "LLAMA_ARG_FIT"),
    "--flash-attn": ("-fa", "LLAMA_ARG_FLASH_ATTN"),
    "--cache-type-k": ("-ctk", "LLAMA_ARG_CACHE_TYPE_K"),
    "--cache-type-v": ("-ctv", "LLAMA_ARG_CACHE_TYPE_V"),
    "--device": ("-dev", "LLAMA_ARG_DEVICE"),
    "--mmproj": ("-mm", "LLAMA_ARG_MMPROJ"),
    "--log-verbosity": ("-lv", "LLAMA_ARG_LOG_VERBOSITY"),
}
LONG_NAMES = {name: long for long, names in SPELLINGS.items() for name in names} | {
    "-m": "--model",
    "-mu": "--model-url",
    "-mmu": "--mmproj-url",
    "-md": "--model-draft",
    "-dr": "--docker-repo",
    "-hf": "--hf-repo",
    "-hfr": "--hf-repo",
    "-hff": "--hf-file",
    "-hft": "--hf-token",
    "HF_TOKEN": "--hf-token",
    "-v": "--log-verbose",
    "--verbose": "--log-verbose",
    "--verbosity": "--log-verbosity",
    "LLAMA_API_KEY": "--api-key",
}

# The suite supplies the model, reads the log, and speaks plain HTTP on loopback, so no server of its own gets these.
LEFT_OUT = re.compile(r"--(model|mmproj|(model|mmproj)-url|hf-repo|hf-file|docker-repo|log-.*|ssl-.*|connect.*)")
# These name a file that goes with the user's own model, and fits no other.
FOR_OWN_MODEL = re.compile(r"--(lora|control-vector|shard|ple|model-draft|spec-|draft)(.*)")
CHANGING_THE_MODEL = re.compile(r"--(lora|control-vector|rope-|yarn-|override-kv|image-m..-tokens|pooling|rerank)(.*)")


def long_name(name: str) -> str:
    """
    >>> [long_name(name) for name in ("-ub", "--ubatch_size", "LLAMA_ARG_UBATCH", "LLAMA_ARG_API_PREFIX")]
    ['--ubatch-size', '--ubatch-size', '--ubatch-size', '--api-prefix']
    """
    if name in LONG_NAMES:
        return LONG_NAMES[name]
    if name.startswith("LLAMA_ARG_"):
        name = "--" + name.removeprefix("LLAMA_ARG_").lower()
    return name.replace("_", "-")


def given(command: Sequence[str] = ()) -> dict[str, str]:
    """As in llama-server, config.ini loses to a variable, and that to a flag. A wrapper may quote its flags."""
    words = [part for word in command for part in (word.split() if " -" in word else [word])]
    variables = [pair for pair in USER_ENVIRONMENT.items() if pair[0].startswith("LLAMA_")]
    variables += [word.partition("=")[::2] for word in words if word.startswith(("LLAMA_", "HF_TOKEN="))]
    flags = [pair for pair in pairwise([*words, ""]) if pair[0].startswith("-")]
    return {long_name(name): value for name, value in [*_in_config_files(), *variables, *flags]}


def _in_config_files() -> Iterator[tuple[str, str]]:
    """Other sections are for a router's models."""
    for path in filter(Path.is_file, [SYSTEM_CONFIG, _users_config()]):
        parts = re.split(r"(?m)^\[\s*(.*?)\s*\]", "[default]\n" + path.read_text(errors="replace"))
        shared = (text for name, text in pairwise(parts) if name in ("*", "default"))
        yield from ((_flag_of(line), line[2].strip()) for line in CONFIG_LINE.finditer("\n".join(shared)))


def _users_config() -> Path:
    return Path(USER_ENVIRONMENT.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "llama.cpp/config.ini"


def _flag_of(line: re.Match[str]) -> str:
    """A key is a variable's name, or a flag without its dashes."""
    return long_name(line[1] if line[1].isupper() else LONG_NAMES.get(f"-{line[1]}", f"--{line[1]}"))


def config_with_only(is_wanted: Callable[[str], bool], folder: Path) -> dict[str, str]:
    """No flag can take back a line of config.ini. So these variables lead a server to a copy in `folder`."""
    if all(is_wanted(flag) for flag, _ in _in_config_files()):
        return {}
    for line in CONFIG_LINE.finditer(SYSTEM_CONFIG.read_text(errors="replace") if SYSTEM_CONFIG.is_file() else ""):
        if not is_wanted(flag := _flag_of(line)) and flag not in ("--model", "--log-verbosity"):
            raise CannotRun(f"{SYSTEM_CONFIG} would give {flag} to the suite's servers too: give it as a flag instead")
    text = _users_config().read_text(errors="replace") if _users_config().is_file() else ""
    (folder / "llama.cpp").mkdir(0o700, exist_ok=True)  # it can hold a key
    kept = CONFIG_LINE.sub(lambda line: line[0] if is_wanted(_flag_of(line)) else "", text)
    (folder / "llama.cpp/config.ini").write_text(kept)
    return {"XDG_CONFIG_HOME": str(folder)}


def without(unwanted: re.Pattern[str], flags: Sequence[str]) -> tuple[str, ...]:
    """This leaves out those flags with their values.

    >>> without(LEFT_OUT, ["--log-disable", "-t", "2", "-m", "mine.gguf", "-fa", "on"])
    ('-t', '2', '-fa', 'on')
    """
    kept, is_wanted = [], True
    for word in flags:
        if word.startswith("-"):
            is_wanted = not unwanted.fullmatch(long_name(word))
        kept += [word] if is_wanted else []
    return tuple(kept)


def api_keys(settings: dict[str, str]) -> list[str]:
    file = Path(settings.get("--api-key-file", ""))
    lines = file.read_text(errors="replace").splitlines() if file.is_file() else []
    keys = [*settings.get("--api-key", "").split(","), *(line for line in lines if not line.startswith("#"))]
    return list(filter(None, keys))
