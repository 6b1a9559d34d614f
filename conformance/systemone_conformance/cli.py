"""The command line. Each command imports its work only when it runs, so that --help is quick."""

import gc
import os
import signal
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from .commands.flags import (
    BACKEND,
    F,
    Number,
    check_flags,
    family_name,
    field_options,
    file_option,
    format_option,
    not_empty,
    options_from,
    report_options,
    revision_option,
    rules_option,
)
from .core import processes  # noqa: F401 (it notes the user's environment before main() adds to it)
from .core.errors import CannotRun
from .core.options import Options, without_key
from .core.terminal import note, say, shorten

TRACEBACK_VARIABLE = "SYSTEMONE_TRACEBACK"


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


def side_options(command: F) -> F:
    for option in (
        file_option("--mmproj", "The projector of the GGUFs."),
        file_option("--model", "The GGUF behind a URL or a folder, for its noise floor and template.", metavar="GGUF"),
        field_options,
        click.option(
            "--requests", metavar="FILE", required=True, help="JSON, JSON Lines, CSV or Parquet. - is standard input."
        ),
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
    from .commands.gate import open_gate
    from .reports.text import terminal
    from .reports.verdict import EXIT_STATUS

    with open_gate(options) as gate:
        report = gate.run(gate.checks)
    say(terminal(report, options.details))
    return EXIT_STATUS[report.verdict]


@cli.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=click.Path(path_type=Path))
@file_option(
    "--against", "List what has changed since this report. Once for each of its shards.", metavar="OLD", multiple=True
)
@file_option("--known", "Accept the failures that this file lists, in place of the list that the run had.")
@report_options
def report(files: tuple[Path, ...], against: tuple[Path, ...], **options: Any) -> int:
    """Merge saved reports, such as shards, into one verdict, and draw it in any form."""
    from .commands.report import redraw

    return redraw(files, against, Options(**options))


@cli.command()
@model_options
@rules_option
@field_options
@click.option("--json", "as_json", is_flag=True, help="Print JSON, a line for each request.")
@click.argument("request")
def explain(**options: Any) -> int:
    """Show every stage of the right answer to REQUEST: a file, -, the JSON itself, or a check's id."""
    from .commands.explain import explain

    return explain(**options)


@cli.command()
@model_options
@rules_option
@click.option("--port", type=click.IntRange(0, 65535), default=8080, metavar="N", show_default=True)
def serve(**options: Any) -> int:
    """Run the reference as an HTTP server, on loopback."""
    from .commands.serve import serve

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
    from .commands.export import export

    return export(folder, format)


@cli.command()
@click.argument("a")
@click.argument("b")
@side_options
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
@click.option("--within-noise", is_flag=True, help="Fail if the sides differ by more than the noise floor explains.")
@click.option(
    "--noise-floor",
    type=Number(0, 1000),
    metavar="SCORE",
    help="Take this as measured. 0 counts every flip.",
)
@file_option("--json", "Write the result as JSON.", "json_file")
@file_option("--plot", "Draw the drift, as .png, .svg or .pdf.", callback=picture)
@click.option("--fresh", is_flag=True, help="Do not resume an interrupted run.")
def compare(**options: Any) -> int:
    """Measure the drift between A and B, and tell it from noise.

    Each is a URL, a GGUF, a snapshot, or the Hugging Face folder that a GGUF was converted from.
    """
    limits = {name: options.pop(name) for name in ("drift", "mean_drift", "flips", "crossings")}
    if limits["crossings"] is not None and options["threshold"] is None:
        raise CannotRun("--max-crossings needs --threshold")
    if len(options["model_names"]) > 2 or "" in options["model_names"]:
        raise CannotRun("give --model-name a name, once for both sides or once for each")
    from .own_model.comparing.compare import compare

    return compare(limits=limits, **options)


@cli.command()
@click.argument("side")
@side_options
@click.option("--model-name", metavar="NAME", callback=not_empty, help='Sent to a URL as "model".')
@file_option("--output", "The snapshot to write, or to update.", required=True)
@click.option("--fresh", is_flag=True, help="Do not resume an interrupted run.")
def snapshot(**options: Any) -> int:
    """Record the answers of SIDE, a URL, a GGUF or a folder, for `compare`."""
    from .own_model.comparing.snapshot import snapshot

    return snapshot(**options)


@cli.command()
@click.argument("data")
@file_option("--model", "The GGUF to measure and fit.")
@file_option("--mmproj", "Its projector.")
@click.option("--url", metavar="URL", help="Measure a running server instead.")
@click.option("--model-name", metavar="NAME", callback=not_empty, help='Sent to that server as "model".')
@one_family("The family of the server's model, for its buckets and confidence.")
@field_options
@click.option(
    "--label",
    "labels",
    metavar="[QUESTION=]FIELD",
    multiple=True,
    help="The column, or dotted path, that holds the labels, or one question's. Repeatable.",
)
@click.option("--first-id", type=click.IntRange(0, 1), metavar="0|1", help="The number of the first option or level.")
@click.option("--split", metavar="FIELD", callback=not_empty, help="The field that says train or test.")
@click.option("--test", metavar="FILE", callback=not_empty, help="Hold out these rows, and fit on all of DATA.")
@click.option(
    "--min-rows",
    type=click.IntRange(2),
    default=30,
    metavar="N",
    show_default=True,
    help="The fewest to fit a bucket on.",
)
@click.option("--text-only", is_flag=True, help="The model is never given images, so their answers may change.")
@file_option("--output", "Write a copy of the model with the fitted values.", metavar="GGUF")
@file_option("--json", "Write the result as JSON.", "json_file")
@file_option("--plot", "Draw reliability and coverage, as .png, .svg or .pdf.", callback=picture)
@click.option("--fresh", is_flag=True, help="Do not resume an interrupted run.")
def calibrate(**options: Any) -> int:
    """Measure calibration on labelled DATA (JSON, CSV or Parquet), and fit temperatures."""
    from .own_model.calibrating.calibrate import calibrate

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
    from .commands.mask import mask

    return mask(**options)


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it cleans up as Ctrl-C does
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # numpy's threads would only compete with the server
    gc.set_threshold(50_000)  # at the usual 700, looking for cycles takes a twentieth of a run
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        status = cli.main(prog_name="systemone-conformance", standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
    except click.ClickException as error:
        note(without_key(f"error: {error.format_message()} See --help."))
    except (KeyboardInterrupt, click.Abort):
        note("interrupted")
        sys.exit(130)
    except SystemExit as ending:  # click exits with 1 when its output is closed, and that is no verdict
        sys.exit(2 if ending.code else 0)
    except Exception as error:
        with suppress(OSError):  # even if the error cannot be shown
            _show_error(error)
    else:
        sys.exit(status)
    sys.exit(2)


def _show_error(error: Exception) -> None:
    from systemone_reference import BadModel

    if os.environ.get(TRACEBACK_VARIABLE):
        for line in "".join(traceback.format_exception(error)).splitlines():
            note(without_key(line))
    if isinstance(error, CannotRun | OSError):  # such as a full disk
        words = str(error)
    elif isinstance(error, BadModel):  # found only in use, as a template that never ends is
        words = f"the model cannot be used: {error}"
    elif isinstance(error, MemoryError):
        words = "there is not enough memory"
    else:
        words = f"unexpected {type(error).__name__} ({shorten(str(error))}): set {TRACEBACK_VARIABLE}=1 to see where"
    note(f"error: {without_key(words)}")
