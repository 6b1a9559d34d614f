"""The command line. Each command imports its work only when it runs, so that --help is quick."""

import difflib
import os
import re
import signal
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import click

from .core.errors import CannotRun
from .core.options import EXAMPLES, JSON_GROUP, KEY_VARIABLE, Settings, without_key
from .core.terminal import note, say

F = TypeVar("F", bound=Callable[..., Any])
REPORTS = {
    "json": "Write the report as JSON.",
    "junit": "Write it as JUnit XML.",
    "markdown": "Write it as Markdown, for a job summary.",
    "html": "Write it as one web page.",
    "write-known": "Write this run's failures as a first --known file.",
}
BACKEND = click.Choice(["cpu", "cuda", "vulkan", "metal"])
REVISION = click.Choice(["pinned", "earlier"])


def file_option(name: str, text: str, *names: str, **more: Any) -> Callable[[F], F]:
    return click.option(
        name, *names, type=click.Path(path_type=Path), metavar=more.pop("metavar", "FILE"), help=text, **more
    )


def family_name(name: str, also: Sequence[str] = ()) -> str:
    from systemone_reference.families import FAMILIES

    names = [*FAMILIES, *also]
    if name.lower() not in names:
        nearest = [known for known in names if name.lower() in known] or difflib.get_close_matches(
            name.lower(), names, 1, 0.4
        )
        raise CannotRun(
            f"unknown family {name!r}: "
            + (f"did you mean {nearest[0]}?" if nearest else f"choose from {', '.join(names)}")
        )
    return name.lower()


def one_family(text: str) -> Callable[[F], F]:
    return click.option("--family", metavar="NAME", help=text, callback=lambda _c, _p, name: name and family_name(name))


def picture(_context: object, _option: object, path: Path | None) -> Path | None:
    if path and path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise CannotRun(f"--plot {path}: the name must end in .png, .svg or .pdf")
    return path


def model_options(command: F) -> F:
    for option in (
        click.option("--revision", type=REVISION, default="pinned", help="Which revision of the endpoint to follow."),
        file_option("--mmproj", "The model's projector, for images and audio.", envvar="LLAMA_ARG_MMPROJ"),
        one_family("Use this family's probe model."),
        file_option("--model", "A decision model's GGUF."),
    ):
        command = option(command)
    return command


def report_options(command: F) -> F:
    for name, text in reversed(REPORTS.items()):
        command = file_option(f"--{name}", text)(command)
    return command


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="systemone-conformance")
def cli() -> None:
    """Conformance suite and reference for llama.cpp's POST /v1/systemone.

    Exit status: 0 conforms, 1 does not, 2 could not run, 3 incomplete.
    """


@cli.command()
@file_option("--server", "A llama-server to check. Its flags follow --.", metavar="PATH")
@click.option("--launch", metavar="CMD", help="Any server's command, with {model}, {port} and perhaps {mmproj}.")
@click.option("--url", metavar="URL", help=f"A running server. Its key comes from {KEY_VARIABLE}.")
@click.option("--backend", type=BACKEND, default="cpu", help="Build the server for this backend, and check it.")
@file_option("--source", "Build the server from this llama.cpp tree, and check it.", metavar="DIR")
@click.option("--family", "families", metavar="NAME", multiple=True, help="Only this family, or `json`. Repeatable.")
@click.option("--case", "cases", metavar="GLOB", multiple=True, help="Only the checks with such an id. Repeatable.")
@click.option("--golden-only", is_flag=True, help="Only replay the golden files of the families.")
@file_option("--model", "Check on this GGUF instead of the probe models.")
@file_option("--mmproj", "Its projector.")
@click.option("--requests", metavar="FILE", help="Your own requests, for --model. - is standard input.")
@click.option("--revision", type=REVISION, help="Judge by this revision instead of the one found.")
@click.option("--strict", is_flag=True, help="Fail on the pinned server's known divergences too.")
@file_option("--known", "Accept the failures that this file lists.")
@click.option("--require-gpu", is_flag=True, help="Refuse a server that runs on the CPU or a software device.")
@click.option("--seed", default=0, metavar="N", help="Seed of the generated requests.")
@click.option(
    "--examples",
    type=click.IntRange(1),
    default=EXAMPLES,
    metavar="N",
    show_default=True,
    help="Examples for each property.",
)
@click.option(
    "--timeout",
    type=click.FloatRange(0.1, 86400),
    metavar="SECONDS",
    help="For one reply: 60, or 600 with --model or --url.",
)
@click.option("--jobs", type=click.IntRange(1), metavar="N", help="Servers to check at once; 2 if there are two cores.")
@click.option("--shard", metavar="I/N", help="Run the I-th of N parts, from 1.")
@report_options
@click.argument("flags", nargs=-1, metavar="[-- FLAGS]")
def check(**options: Any) -> int:
    """Check a server: by default the pinned llama-server, built on first use."""
    settings = _settings(options)
    from .gate import check

    return check(settings, {name.replace("-", "_"): options[name.replace("-", "_")] for name in REPORTS})


def settings_from(arguments: list[str]) -> Settings:
    return _settings(check.make_context("check", arguments).params)


def _settings(options: dict[str, Any]) -> Settings:
    values = {name: options[name] for name in Settings.__dataclass_fields__}
    built = values["backend"] != "cpu" or values["source"]
    if sum(map(bool, [values["server"], values["launch"], values["url"], built])) > 1:
        raise CannotRun("give one target: --server, --launch, --url, or --backend and --source")
    if "" in (values["launch"], values["url"]):
        raise CannotRun("--launch or --url is empty: is a variable unset?")
    if values["flags"] and (values["launch"] or values["url"] or not values["flags"][0].startswith("-")):
        raise CannotRun(
            f"unexpected {values['flags'][0]!r}: only llama-server's flags may follow, with --server and after --"
        )
    if (values["mmproj"] or values["requests"]) and not values["model"]:
        raise CannotRun("--mmproj and --requests need --model FILE")
    if values["shard"] is not None:
        parts = re.fullmatch(r"(\d+)/(\d+)", values["shard"])
        if not (parts and 1 <= int(parts[1]) <= int(parts[2])):
            raise CannotRun(f"--shard {values['shard']}: write it as I/N, with I from 1 to N")
        values["shard"] = (int(parts[1]), int(parts[2]))
    values["families"] = tuple(dict.fromkeys(family_name(name, [JSON_GROUP]) for name in values["families"]))
    return Settings(**values)


@cli.command()
@model_options
@click.option("--json", "as_json", is_flag=True, help="Print JSON, a line for each request.")
@click.argument("request")
def explain(**options: Any) -> int:
    """Show every stage of the right answer to REQUEST: a file, - or the JSON itself."""
    from .tools.explain import explain

    return explain(**options)


@cli.command()
@model_options
@click.option("--port", type=click.IntRange(0, 65535), default=8080, metavar="N", show_default=True)
def serve(**options: Any) -> int:
    """Run the reference as an HTTP server, on loopback."""
    from .tools.serve import serve

    return serve(**options)


@cli.command()
@click.option("--backend", type=BACKEND, default="cpu", show_default=True)
@file_option("--source", "A llama.cpp tree to build, instead of downloading the pinned one.", metavar="DIR")
def build(backend: str, source: Path | None) -> int:
    """Compile llama-server into the cache, and print its path."""
    from .targets.llama.build import build

    say(str(build(backend=backend, source=source) / "llama-server"))
    return 0


@cli.command()
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
def export(folder: Path) -> int:
    """Write the probe models, golden files and schemas to DIR."""
    from .tools.export import export

    return export(folder)


@cli.command()
@click.argument("a")
@click.argument("b")
@click.option(
    "--requests", metavar="FILE", required=True, help="JSON, a JSON array or JSON Lines. - is standard input."
)
@file_option("--mmproj", "The projector of the sides that are files.")
@click.option("--threshold", type=click.FloatRange(0, 1), metavar="P", help="List the probabilities that cross this.")
@click.option(
    "--max-drift", "drift", type=click.FloatRange(0), metavar="P", help="Fail if a probability moves further."
)
@click.option(
    "--max-mean-drift", "mean_drift", type=click.FloatRange(0), metavar="P", help="Fail if the mean drift is larger."
)
@click.option("--max-flips", "flips", type=click.IntRange(0), metavar="N", help="Fail if more decisions flip.")
@click.option(
    "--max-crossings",
    "crossings",
    type=click.IntRange(0),
    metavar="N",
    help="Fail if more questions cross --threshold.",
)
@file_option("--json", "Write the result as JSON.", "json_file")
@file_option("--plot", "Draw the drift, as .png, .svg or .pdf.", callback=picture)
@click.option("--fresh", is_flag=True, help="Do not resume an interrupted run.")
def compare(**options: Any) -> int:
    """Measure the drift between A and B, each a URL or a GGUF."""
    limits = {name: options.pop(name) for name in ("drift", "mean_drift", "flips", "crossings")}
    if limits["crossings"] is not None and options["threshold"] is None:
        raise CannotRun("--max-crossings needs --threshold")
    from .tools.drift import compare

    return compare(limits=limits, **options)


@cli.command()
@click.argument("data")
@file_option("--model", "The GGUF to measure and fit.")
@file_option("--mmproj", "Its projector.")
@click.option("--url", metavar="URL", help="Measure a running server instead.")
@one_family("The family of the server's model, for its buckets and confidence.")
@click.option("--questions", metavar="FILE", help="The questions, if DATA is a CSV.")
@click.option(
    "--min-rows",
    type=click.IntRange(2),
    default=30,
    metavar="N",
    show_default=True,
    help="The fewest to fit a bucket on.",
)
@file_option("--output", "Write a copy of the model with the fitted values.", metavar="GGUF")
@file_option("--json", "Write the result as JSON.", "json_file")
@file_option("--plot", "Draw reliability and coverage, as .png, .svg or .pdf.", callback=picture)
@click.option("--fresh", is_flag=True, help="Do not resume an interrupted run.")
def calibrate(**options: Any) -> int:
    """Measure calibration on labelled DATA (JSON Lines or CSV), and fit temperatures."""
    from .tools.calibrate import calibrate

    return calibrate(**options)


@cli.command()
@file_option("--model", "Any GGUF with a vocabulary.", required=True)
@click.option("--why", metavar="TEXT", multiple=True, help="Say why the token with this text is refused.")
@click.option("--why-id", type=click.IntRange(0), metavar="ID", multiple=True, help="The same, by its id.")
@click.option(
    "--limit", type=click.IntRange(0), default=40, metavar="N", show_default=True, help="Tokens to list; 0 for all."
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON, with every admitted id.")
@click.argument("prefix")
def mask(**options: Any) -> int:
    """List the tokens that may follow PREFIX in a JSON document."""
    from .tools.mask import mask

    return mask(**options)


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it cleans up as Ctrl-C does
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # numpy's threads would only compete with the server
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        sys.exit(cli.main(prog_name="systemone-conformance", standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        note(error.format_message())
    except click.ClickException as error:
        note(f"error: {error.format_message()} See --help.")
    except CannotRun as error:
        note(f"error: {without_key(str(error))}")
    except OSError as error:  # such as a full disk
        note(f"error: {error}")
    except (KeyboardInterrupt, click.Abort):
        note("interrupted")
        sys.exit(130)
    sys.exit(2)
