"""The flags that several commands share, and the kinds of flag."""

import difflib
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from pathlib import Path
from typing import Any, TypeAlias

import click
from systemone_reference.families import FAMILIES, find_revision

from ..core.options import LLAMA_CPP, MAKERS, Fields
from ..core.terminal import CannotRun

Flag: TypeAlias = Callable[[Any], Any]  # a decorator of a command
BACKEND = click.Choice(["cpu", "cuda", "vulkan", "metal"])


def together(*flags: Flag) -> Flag:
    return lambda command: reduce(lambda inner, flag: flag(inner), reversed(flags), command)


def _checked(_context: object, option: click.Parameter, value: Any) -> Any:
    """A range alone lets NaN through, and then no limit is ever exceeded."""
    if isinstance(value, float) and math.isnan(value):
        raise click.BadParameter("nan is not a number.")
    if "" in (value if isinstance(value, tuple) else [value]):
        raise CannotRun(f"{option.opts[0]} is empty: is a variable unset?")
    return value


def text_option(name: str, metavar: str, text: str, *names: str, **more: Any) -> Flag:
    return click.option(name, *names, metavar=metavar, help=text, **{"callback": _checked, **more})


def number_option(name: str, metavar: str, text: str, most: float | None = None, least: float = 0) -> Flag:
    return text_option(name, metavar, text, type=click.FloatRange(least, most))


def count_option(name: str, text: str, least: int = 1, default: int | None = None) -> Flag:
    return text_option(name, "N", text, type=click.IntRange(least), default=default, show_default=True)


def file_option(name: str, text: str, metavar: str = "FILE", **more: Any) -> Flag:
    return text_option(name, metavar, text, type=click.Path(path_type=Path), **more)


def choice_option(name: str, text: str, *choices: str) -> Flag:
    return click.option(name, type=click.Choice(choices, case_sensitive=False), default=choices[0], help=text)


def family_name(name: str, also: Sequence[str] = ()) -> str:
    names, wanted = [*FAMILIES, *also], name.lower()
    if wanted not in names:
        nearest = [known for known in names if wanted in known] or difflib.get_close_matches(wanted, names, 1, 0.4)
        cure = f"did you mean {nearest[0]}?" if nearest else f"choose from {', '.join(names)}"
        raise CannotRun(f"unknown family {name!r}: {cure}")
    return wanted


def family_option(text: str) -> Flag:
    return text_option("--family", "NAME", text, type=family_name)


def revision_option(text: str) -> Flag:
    text += " By its id, or pinned or earlier."
    return text_option("--revision", "NAME", text, type=lambda name: find_revision(name).name)


def format_option(text: str) -> Flag:
    return choice_option("--format", text, "gguf", "hf")


def result_options(plotted: str) -> Flag:
    def picture(_context: object, _option: object, path: Path | None) -> Path | None:
        if path and path.suffix.lower() not in (".png", ".svg", ".pdf"):
            raise CannotRun(f"--plot {path}: the name must end in .png, .svg or .pdf")
        return path

    plot = file_option("--plot", f"Draw {plotted}, as .png, .svg or .pdf.", callback=picture)
    return together(file_option("--json", "Write the result as JSON."), plot)


def _field(name: str, metavar: str, text: str) -> Flag:
    """The command gets all of these as one argument, `fields`."""

    def gather(context: click.Context, option: click.Parameter, value: str | None) -> None:
        given = {name: _checked(context, option, value)}
        context.params["fields"] = replace(context.params.get("fields", Fields()), **given)

    return text_option(f"--{name}", metavar, text, f"given_{name}", callback=gather, expose_value=False)


run_options = together(
    count_option("--threads", "For each model that runs here; one for each core, up to 16."),
    click.option("--fresh", is_flag=True, help="Do not resume an interrupted run."),
)
RULES = choice_option("--rules", "Whose rules to follow: llama.cpp's, or the makers' own Python.", LLAMA_CPP, MAKERS)
field_options = together(
    _field("request", "FIELD", "The column, or dotted path, that holds each row's whole request."),
    _field("state", "FIELD", "The column, or dotted path, that holds each row's state."),
    _field("questions", "FILE", "The questions, for rows that have none."),
    _field("encoding", "NAME", "The rows' text encoding, such as cp1250, if it is not to be detected."),
)
model_options = together(
    file_option("--model", "A decision model's GGUF."),
    family_option("Use this family's probe model."),
    file_option("--mmproj", "The model's projector, for images and audio.", envvar="LLAMA_ARG_MMPROJ"),
    revision_option("Follow this revision of the endpoint instead of the latest."),
    RULES,
)
side_options = together(
    text_option(
        "--requests", "FILE", "JSON, JSON Lines, CSV or Parquet; - is standard input. Or else a snapshot's own."
    ),
    field_options,
    file_option("--model", "The GGUF behind a URL or a folder, for its noise floor and template.", metavar="GGUF"),
    file_option("--mmproj", "The projector of the GGUFs."),
)
page_options = together(
    file_option("--junit", "Write it as JUnit XML."),
    file_option("--markdown", "Write it as Markdown, for a job summary."),
    file_option("--html", "Write it as one web page."),
)
report_options = together(
    click.option("--details", is_flag=True, help="Also print each known divergence, advisory and skipped check."),
    file_option("--json", "Write the report as JSON."),
    page_options,
    file_option("--write-known", "Write its failures as a --known file, or add them to one."),
)
