"""What it takes to see a result again: the flags of `check`, and how its server was started."""

import os
import shlex
from dataclasses import asdict, replace
from pathlib import Path

from ..core.options import KEY_VARIABLE, Options, without_key
from ..core.setups import UNKNOWN_FAMILY, CheckId, Setup
from ..targets.llama.server import IMPLEMENTATION
from ..targets.servers import launch_for
from ..targets.survey import Survey
from .report import Invocation

PORT = 8080
BEARING_ON_ONE_CHECK = (
    *("server", "launch", "url", "backend", "source", "model_name", "capabilities", "format", "dialect", "rules"),
    *("model", "mmproj", "requests", "revision", "timeout", "seed", "examples", "folder", "folder_as"),
    *("declare", "strict", "all_types"),
)
CHOOSING_CHECKS = {
    "families": "--family",
    "cases": "--case",
    "golden_only": "--golden-only",
    "no_replicas": "--no-replicas",
}


def flags_of(options: Options) -> dict[str, list[str]]:
    """These are the words of each flag that was given and bears on the results. The server's own come last."""
    names = {name: f"--{name.replace('_', '-')}" for name in BEARING_ON_ONE_CHECK} | CHOOSING_CHECKS
    given = {
        flag: value for name, flag in names.items() if (value := getattr(options, name)) != getattr(Options(), name)
    }
    given |= {f"--{name}": value for name, value in asdict(options.fields).items() if value}
    found = {}
    for flag, value in given.items():
        values = map(str, value if isinstance(value, tuple) else [value])
        found[flag] = [flag] if value is True else [word for each in values for word in (flag, each)]
    return found | ({"--": ["--", *options.flags]} if options.flags else {})


def command_for(options: Options, check: CheckId) -> str:
    families = () if check.family == UNKNOWN_FAMILY else (check.family,)
    alone = replace(options, families=families, cases=(check.case,), golden_only=False, no_replicas=False)
    return " ".join(["systemone-conformance check", *(for_a_shell(w) for own in flags_of(alone).values() for w in own)])


def for_a_shell(word: str) -> str:
    r"""This is one line for a shell. The API key is written as its variable, which expands only outside single quotes.

    >>> print(for_a_shell("it's\n$x"))
    "$(printf %b 'it'"'"'s\0012$x')"
    """

    def in_one_line(part: str) -> str:
        if part.isprintable():
            return part and shlex.quote(part)
        codes = (c if c.isprintable() and c != "\\" else "".join(f"\\0{b:03o}" for b in os.fsencode(c)) for c in part)
        return f'"$(printf %b {shlex.quote("".join(codes))})"'

    return f'"${KEY_VARIABLE}"'.join(map(in_one_line, without_key(word).split(f"${KEY_VARIABLE}"))) or "''"


def invocation_of(options: Options, survey: Survey, setup: Setup) -> Invocation | None:
    """Generated files go by their bare names. It is None for a server that the suite did not start."""
    if not survey.target.capabilities.restarts:
        return None
    names = ("", "") if setup.is_own else survey.probe_format.names(setup)
    model, mmproj = (Path(name) if name else None for name in names)
    launch = launch_for(options, setup, model, mmproj)
    words, variables = survey.target.command_for(launch, PORT)
    variables = variables if survey.implementation == IMPLEMENTATION else {}
    settings = (f"{name} {value}" for name, value in asdict(launch.settings).items() if value not in (None, False))
    return Invocation(
        model=str(launch.model),
        mmproj=str(launch.mmproj or ""),
        command=tuple(map(without_key, words)),
        variables=tuple(without_key(f"{name}={value}") for name, value in variables.items()),
        settings=", ".join(settings),
    )
