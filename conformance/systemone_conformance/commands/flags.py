"""The flags of `check`, which the command and the pytest adapter both take, and those that other commands share."""

import difflib
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import click

from ..core.errors import CannotRun
from ..core.options import EXAMPLES, KEY_VARIABLE, LLAMA_CPP, MAKERS, TYPESAFE, Fields, Options

F = TypeVar("F", bound=Callable[..., Any])
BACKEND = click.Choice(["cpu", "cuda", "vulkan", "metal"])


class Number(click.FloatRange):
    """A range alone lets NaN through, and then no limit is ever exceeded."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        return self.fail(f"{value!r} is not a number.", param, ctx) if math.isnan(number) else number


def not_empty(_context: object, option: click.Parameter, value: Any) -> Any:
    if value == "":
        raise CannotRun(f"{option.opts[0]} is empty: is a variable unset?")
    return value


def file_option(name: str, text: str, *names: str, metavar: str = "FILE", **more: Any) -> Callable[[F], F]:
    return click.option(name, *names, type=click.Path(path_type=Path), metavar=metavar, help=text, **more)


def family_name(name: str, also: Sequence[str] = ()) -> str:
    from systemone_reference.families import FAMILIES

    names, wanted = [*FAMILIES, *also], name.lower()
    if wanted not in names:
        nearest = [known for known in names if wanted in known] or difflib.get_close_matches(wanted, names, 1, 0.4)
        cure = f"did you mean {nearest[0]}?" if nearest else f"choose from {', '.join(names)}"
        raise CannotRun(f"unknown family {name!r}: {cure}")
    return wanted


def revision_option(text: str) -> Callable[[F], F]:
    def known(_context: object, _option: object, name: str | None) -> str | None:
        from systemone_reference.families import find_revision

        try:
            return name if name is None else find_revision(name).name
        except ValueError as error:
            raise click.BadParameter(f"{error}.") from None

    return click.option("--revision", metavar="NAME", callback=known, help=f"{text} By its id, or pinned or earlier.")


def rules_option(command: F) -> F:
    text = "Whose rules for prompts and answers to follow: llama.cpp's, or the model makers' own Python."
    choice = click.Choice([LLAMA_CPP, MAKERS], case_sensitive=False)
    return click.option("--rules", type=choice, default=LLAMA_CPP, help=text)(command)


def format_option(text: str) -> Callable[[F], F]:
    return click.option("--format", type=click.Choice(["gguf", "hf"], case_sensitive=False), default="gguf", help=text)


def _whole(name: str, text: str, **more: Any) -> Callable[[F], F]:
    return click.option(name, type=click.IntRange(1), metavar="N", help=text, **more)


def _text(name: str, metavar: str, text: str, *names: str, **more: Any) -> Callable[[F], F]:
    return click.option(name, *names, metavar=metavar, help=text, callback=not_empty, **more)


def field_options(command: F) -> F:
    """The command gets --request, --state, --questions and --encoding as one argument, `fields`."""

    def gather(context: click.Context, option: click.Parameter, value: str | None) -> None:
        given = {option.opts[0].removeprefix("--"): not_empty(context, option, value)}
        context.params["fields"] = replace(context.params.get("fields", Fields()), **given)

    for name, metavar, text in (
        ("encoding", "NAME", "The rows' text encoding, such as cp1250, if it is not to be detected."),
        ("questions", "FILE", "The questions, for rows that have none."),
        ("state", "FIELD", "The column, or dotted path, that holds each row's state."),
        ("request", "FIELD", "The column, or dotted path, that holds each row's whole request."),
    ):
        option = click.option(
            f"--{name}", f"given_{name}", metavar=metavar, help=text, callback=gather, expose_value=False
        )
        command = option(command)
    return command


def report_options(command: F) -> F:
    options: list[Callable[[F], F]] = [
        click.option("--details", is_flag=True, help="Also print each known divergence, advisory and skipped check."),
        file_option("--json", "Write the report as JSON."),
        file_option("--junit", "Write it as JUnit XML."),
        file_option("--markdown", "Write it as Markdown, for a job summary."),
        file_option("--html", "Write it as one web page."),
        file_option("--write-known", "Write its failures as a first --known file."),
    ]
    for option in reversed(options):
        command = option(command)
    return command


def check_flags(command: F) -> F:
    flags: list[Callable[[F], F]] = [
        _text("--server", "PATH", "A llama-server to check. Its flags follow --."),
        _text("--launch", "CMD", "Any server's command, with {model}, {port} and perhaps {mmproj} or {settings}."),
        _text("--url", "URL", f"A running server. Its key comes from {KEY_VARIABLE}."),
        click.option("--backend", type=BACKEND, default="cpu", help="Build the server for this backend, and check it."),
        file_option("--source", "Build the server from this llama.cpp tree, and check it.", metavar="DIR"),
        _text("--model-name", "NAME", 'Send this as "model", as a router needs.'),
        _text("--declare", "KEY=VALUE", "What the server offers, such as media=false. Repeatable.", multiple=True),
        file_option("--capabilities", "The same declarations, as TOML."),
        format_option("What {model} is: a GGUF file, or a folder in the makers' format."),
        file_option("--folder", "Write the models under this folder, which a container can mount.", metavar="DIR"),
        _text("--folder-as", "PATH", "The path under which the server sees that folder."),
        _text("--family", "NAME", "Only this family, or `json`. Repeatable.", "families", multiple=True),
        _text("--case", "GLOB", "Only the checks with such an id. Repeatable.", "cases", multiple=True),
        click.option("--golden-only", is_flag=True, help="Only replay the golden files of the families."),
        click.option(
            "--no-replicas", is_flag=True, help="Check only the endpoint's logic, not the model's arithmetic."
        ),
        click.option(
            "--all-types",
            is_flag=True,
            help="Also check the less common types of weights and KV cache, and on a CPU the trials for GPUs.",
        ),
        file_option("--model", "Check on this GGUF instead of the probe models."),
        file_option("--mmproj", "Its projector."),
        _text("--requests", "FILE", "Your own requests, for --model. - is standard input."),
        field_options,
        revision_option("Judge by this revision instead of the one found."),
        click.option(
            "--dialect",
            type=click.Choice([LLAMA_CPP, TYPESAFE], case_sensitive=False),
            default=LLAMA_CPP,
            help="The conventions to expect of its replies and errors.",
        ),
        rules_option,
        click.option("--strict", is_flag=True, help="Fail on llama.cpp's known divergences too."),
        file_option("--known", "Accept the failures that this file lists."),
        click.option("--require-gpu", is_flag=True, help="Refuse a server that runs on the CPU or a software device."),
        click.option("--seed", default=0, metavar="N", help="Seed of the generated requests and replicas."),
        _whole("--examples", "Examples for each property.", default=EXAMPLES, show_default=True),
        click.option(
            "--timeout",
            type=Number(0.1, 86400),
            metavar="SECONDS",
            help="For one reply: 60, or 600 with --model or --url.",
        ),
        _whole("--jobs", "Servers to check at once; one for each core."),
        _text("--shard", "I/N", "Run the I-th of N parts, from 1."),
        report_options,
        file_option("--bundle", "Write a folder for each cause, which shows it without this tool.", metavar="DIR"),
        click.argument("flags", nargs=-1, metavar="[-- FLAGS]"),
    ]
    for flag in reversed(flags):
        command = flag(command)
    return command


def options_from(values: dict[str, Any]) -> Options:
    """From what click made of the flags."""
    from systemone_fixtures.records import JSON_GROUP

    built = values["backend"] != "cpu" or values["source"]
    if len([given for given in (values["server"], values["launch"], values["url"], built) if given]) > 1:
        raise CannotRun("give one target: --server, --launch, --url, or --backend and --source")
    if (flags := values["flags"]) and (values["launch"] or values["url"] or not flags[0].startswith("-")):
        raise CannotRun(f"unexpected {flags[0]!r}: only llama-server's flags may follow, with --server and after --")
    if (values["mmproj"] or values["requests"]) and not values["model"]:
        raise CannotRun("--mmproj and --requests need --model FILE")
    if values["fields"] != Fields() and not values["requests"]:
        raise CannotRun("--request, --state and --questions describe the rows of --requests FILE, so they need it")
    if values["folder_as"] and not (values["folder"] and values["launch"]):
        raise CannotRun("--folder-as needs --folder and --launch")
    if values["format"] == "hf" and (not values["launch"] or values["model"]):
        raise CannotRun("--format hf needs --launch, with {model} for the folder, and no --model")
    if values["all_types"] and (values["no_replicas"] or values["golden_only"] or values["url"] or values["model"]):
        raise CannotRun(
            "--all-types needs the replicas, which --no-replicas, --golden-only, --url and --model leave out"
        )
    converted: dict[str, Any] = {
        "server": values["server"] and Path(values["server"]),
        "shard": values["shard"] and _shard(values["shard"]),
        "families": tuple(dict.fromkeys(family_name(name, [JSON_GROUP]) for name in values["families"])),
    }
    return Options(**(values | converted))


def parse_check_flags(arguments: list[str]) -> Options:
    command = click.command(check_flags(lambda **values: None))
    return options_from(command.make_context("check", arguments).params)


def _shard(text: str) -> tuple[int, int]:
    parts = re.fullmatch(r"(\d+)/(\d+)", text)
    if not (parts and 1 <= int(parts[1]) <= int(parts[2])):
        raise CannotRun(f"--shard {text}: write it as I/N, with I from 1 to N")
    return int(parts[1]), int(parts[2])
