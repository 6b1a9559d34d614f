"""The command line. Each command imports its work only when it runs, so that --help is quick."""

import os
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from .core import processes  # noqa: F401 (it notes the user's environment before main() adds to it)
from .core.errors import CannotRun
from .core.options import without_key
from .core.terminal import note, say
from .flags import (
    BACKEND,
    F,
    Number,
    check_flags,
    family_name,
    file_option,
    format_option,
    not_empty,
    options_from,
    revision_option,
    rules_option,
)


def one_family(text: str) -> Callable[[F], F]:
    return click.option("--family", metavar="NAME", help=text, callback=lambda _c, _p, name: name and family_name(name))


def picture(_context: object, _option: object, path: Path | None) -> Path | None:
    if path and path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise CannotRun(f"--plot {path}: the name must end in .png, .svg or .pdf")
    return path


def model_options(command: F) -> F:
    for option in (
        revision_option("Follow this revision of the endpoint instead of the latest."),
        file_option("--mmproj", "The model's projector, for images and audio.", envvar="LLAMA_ARG_MMPROJ"),
        one_family("Use this family's probe model."),
        file_option("--model", "A decision model's GGUF."),
    ):
        command = option(command)
    return command


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="systemone-conformance")
def cli() -> None:
    """Conformance suite and reference for llama.cpp's POST /v1/systemone.

    Exit status: 0 conforms, 1 does not, 2 could not run, 3 incomplete.
    """


@cli.command()
@check_flags
def check(**values: Any) -> int:
    """Check a server: by default the pinned llama-server, built on first use."""
    options = options_from(values)
    from .core.verdict import EXIT_STATUS
    from .gate import open_gate
    from .reports.text import terminal

    with open_gate(options) as gate:
        report = gate.run(gate.checks)
    say(terminal(report, options.details))
    return EXIT_STATUS[report.verdict]


@cli.command()
@model_options
@rules_option
@click.option("--json", "as_json", is_flag=True, help="Print JSON, a line for each request.")
@click.argument("request")
def explain(**options: Any) -> int:
    """Show every stage of the right answer to REQUEST: a file, - or the JSON itself."""
    from .tools.explain import explain

    return explain(**options)


@cli.command()
@model_options
@rules_option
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
@format_option("gguf: for servers that use a model's template. hf: folders in the makers' format.")
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
def export(folder: Path, format: str) -> int:
    """Write the probe models, golden files and schemas to DIR."""
    from .tools.export import export

    return export(folder, format)


@cli.command()
@click.argument("a")
@click.argument("b")
@click.option(
    "--requests", metavar="FILE", required=True, help="JSON, a JSON array or JSON Lines. - is standard input."
)
@file_option("--mmproj", "The projector of the sides that are files.")
@click.option(
    "--model-name",
    "model_names",
    metavar="NAME",
    multiple=True,
    help='Sent to a URL as "model". Twice, for A and for B.',
)
@click.option("--threshold", type=Number(0, 1), metavar="P", help="List the probabilities that cross this.")
@click.option("--max-drift", "drift", type=Number(0), metavar="P", help="Fail if a probability moves further.")
@click.option("--max-mean-drift", "mean_drift", type=Number(0), metavar="P", help="Fail if the mean drift is larger.")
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
    if len(options["model_names"]) > 2 or "" in options["model_names"]:
        raise CannotRun("give --model-name a name, once for both sides or once for each")
    from .tools.drift import compare

    return compare(limits=limits, **options)


@cli.command()
@click.argument("data")
@file_option("--model", "The GGUF to measure and fit.")
@file_option("--mmproj", "Its projector.")
@click.option("--url", metavar="URL", help="Measure a running server instead.")
@click.option("--model-name", metavar="NAME", callback=not_empty, help='Sent to that server as "model".')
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
