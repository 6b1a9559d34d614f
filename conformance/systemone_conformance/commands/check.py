"""The command `check`. The pytest adapter takes the same flags."""

import re
from pathlib import Path
from typing import Any

import click
from systemone_fixtures.records import JSON_GROUP

from ..core.options import EXAMPLES, KEY_VARIABLE, LLAMA_CPP, TYPESAFE, Fields, Options
from ..core.terminal import CannotRun, say
from ..reports.text import terminal
from ..reports.verdict import EXIT_STATUS, for_bisect
from ..targets.llama.settings import given
from . import flags
from .flags import count_option, file_option, text_option
from .gate import open_gate


@click.command()
@text_option("--server", "PATH", "A llama-server to check. Its flags follow --.")
@text_option("--launch", "CMD", "Any server's command, with {model}, {port} and perhaps {mmproj} or {settings}.")
@text_option("--url", "URL", f"A running server. Its key comes from {KEY_VARIABLE}.")
@click.option("--backend", type=flags.BACKEND, default="cpu", help="Build the server for this backend, and check it.")
@file_option("--source", "Build the server from this llama.cpp tree, and check it.", metavar="DIR")
@text_option("--model-name", "NAME", 'Send this as "model", as a router needs.')
@text_option("--declare", "KEY=VALUE", "What the server offers, such as media=false. Repeatable.", multiple=True)
@file_option("--capabilities", "The same declarations, as TOML.")
@flags.format_option("What {model} is: a GGUF file, or a folder in the makers' format.")
@file_option("--folder", "Write the models under this folder, which a container can mount.", metavar="DIR")
@text_option("--folder-as", "PATH", "The path under which the server sees that folder.")
@text_option("--family", "NAME", "Only this family, or `json`. Repeatable.", "families", multiple=True)
@text_option("--case", "GLOB", "Only the checks with such an id. Repeatable.", "cases", multiple=True)
@click.option("--golden-only", is_flag=True, help="Only replay the golden files of the families.")
@click.option("--no-replicas", is_flag=True, help="Check only the endpoint's logic, not the model's arithmetic.")
@click.option("--all-types", is_flag=True, help="Also check rarer KV caches, and on a CPU the costliest sizes.")
@file_option("--model", "The GGUF that you serve. Only its family, shape and weight types are then checked.")
@file_option("--mmproj", "Its projector.")
@text_option("--requests", "FILE", "Your own requests, for --model. - is standard input.")
@flags.field_options
@flags.revision_option("Judge by this revision instead of the one found.")
@flags.choice_option("--dialect", "The conventions to expect of its replies and errors.", LLAMA_CPP, TYPESAFE)
@flags.RULES
@click.option("--strict", is_flag=True, help="Fail on llama.cpp's known divergences too.")
@click.option("--bisect", is_flag=True, help="For `git bisect run`: stop at a failure, and exit 125 if in doubt.")
@file_option("--known", "Accept the failures that this file lists.")
@click.option("--require-gpu", is_flag=True, help="Refuse a server that runs on the CPU or a software device.")
@click.option("--seed", default=0, metavar="N", help="Seed of the generated requests and replicas.")
@count_option("--examples", "Examples for each property.", default=EXAMPLES)
@flags.number_option("--timeout", "SECONDS", "For one reply: 60, or 600 with --model or --url.", 86400, least=0.1)
@count_option("--jobs", "Servers to check at once; one for each core.")
@text_option("--shard", "I/N", "Run the I-th of N parts, from 1.")
@flags.report_options
@file_option("--bundle", "Write a folder for each cause, which shows it without this tool.", metavar="DIR")
@click.argument("flags", nargs=-1, metavar="[-- FLAGS]")
def check(**values: Any) -> int:
    options = options_from(values)
    with open_gate(options) as gate:
        report = gate.run(gate.checks, lambda found: say(terminal(found, options.details)))
    return for_bisect(report, options.cases) if options.bisect else EXIT_STATUS[report.verdict]


def options_from(values: dict[str, Any]) -> Options:
    built = values["backend"] != "cpu" or values["source"]
    if len(list(filter(None, (values["server"], values["launch"], values["url"], built)))) > 1:
        raise CannotRun("give one target: --server, --launch, --url, or --backend and --source")
    if (extra := values["flags"]) and (values["launch"] or values["url"] or not extra[0].startswith("-")):
        raise CannotRun(f"unexpected {extra[0]!r}: only llama-server's flags may follow, with --server and after --")
    if (values["mmproj"] or values["requests"]) and not values["model"]:
        raise CannotRun("--mmproj and --requests need --model FILE")
    if values["fields"] != Fields() and not values["requests"]:
        raise CannotRun("--request, --state, --questions and --encoding describe --requests FILE, so they need it")
    if values["folder_as"] and not (values["folder"] and values["launch"]):
        raise CannotRun("--folder-as needs --folder and --launch")
    if values["format"] == "hf" and (not values["launch"] or values["model"]):
        raise CannotRun("--format hf needs --launch, with {model} for the folder, and no --model")
    if values["all_types"] and (values["no_replicas"] or values["golden_only"] or values["url"]):
        raise CannotRun("--all-types needs the replicas: leave out --no-replicas, --golden-only and --url")
    other = given(values["flags"]).get("--model", "")
    if values["model"] and other in values["flags"] and Path(other).resolve() != values["model"].resolve():
        raise CannotRun(f"--model is {values['model']}, but the server's flags have {other}: name one file")
    served_with = values["model"] and not values["url"] and given(values["flags"]).get("--mmproj")
    converted: dict[str, Any] = {
        "mmproj": values["mmproj"] or (Path(served_with) if served_with else None),
        "server": values["server"] and Path(values["server"]),
        "shard": values["shard"] and _shard(values["shard"]),
        "families": tuple(dict.fromkeys(flags.family_name(name, [JSON_GROUP]) for name in values["families"])),
    }
    return Options(**(values | converted))


def parse_check_flags(arguments: list[str]) -> Options:
    return options_from(check.make_context("check", arguments).params)


def _shard(text: str) -> tuple[int, int]:
    parts = re.fullmatch(r"(\d+)/(\d+)", text)
    if not (parts and 1 <= int(parts[1]) <= int(parts[2])):
        raise CannotRun(f"--shard {text}: write it as I/N, with I from 1 to N")
    return int(parts[1]), int(parts[2])
