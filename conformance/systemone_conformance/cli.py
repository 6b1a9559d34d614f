"""The command line. A command is imported only when it is asked for, so that --help is quick."""

import gc
import os
import signal
import sys
import traceback
from contextlib import suppress
from importlib import import_module

import click

from .core import processes  # noqa: F401 (it notes the user's environment before main() adds to it)
from .core.options import CANNOT_JUDGE, without_key
from .core.terminal import CannotRun, note, shorten

TRACEBACK_VARIABLE = "SYSTEMONE_TRACEBACK"
COMMANDS = {
    "build": "Compile llama-server into the cache, and print its path.",
    "calibrate": "Measure calibration on labelled DATA (JSON, CSV or Parquet), and fit temperatures.",
    "check": "Check a server: by default the pinned llama-server, built on first use.",
    "compare": "Measure the drift between A and B, and tell it from noise.",
    "explain": "Show every stage of the right answer to REQUEST: a file, -, the JSON itself, or a check's id.",
    "export": "Write the test models, their right answers and the schemas to DIR.",
    "mask": "List the tokens that may follow PREFIX in a JSON document.",
    "report": "Merge saved reports, such as shards, into one verdict, and draw it in any form.",
    "serve": "Run the reference as an HTTP server, on loopback.",
    "snapshot": "Record the answers of SIDE, a URL, a GGUF or a folder, for `compare`.",
}


class Commands(click.Group):
    def get_command(self, context: click.Context, name: str) -> click.Command | None:
        if name not in COMMANDS:
            return None
        command: click.Command = getattr(import_module(f".commands.{name}", __package__), name)
        command.help = COMMANDS[name]
        return command

    def format_commands(self, context: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="systemone-conformance")
def cli() -> None:
    """Conformance suite and reference for llama.cpp's POST /v1/systemone.

    Exit status: 0 conforms, 1 does not, 2 could not run, 3 incomplete.
    """


def main() -> None:
    for ending in (signal.SIGTERM, signal.SIGHUP):  # so that they clean up as Ctrl-C does
        if signal.getsignal(ending) != signal.SIG_IGN:  # as under nohup
            signal.signal(ending, signal.default_int_handler)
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
    except SystemExit as stop:  # click exits with 1 when its output is closed, and that is no verdict
        sys.exit(2 if stop.code else 0)
    except Exception as error:
        with suppress(OSError):  # even if the error cannot be shown
            _show_error(error)
    else:
        sys.exit(status)
    sys.exit(CANNOT_JUDGE if "--bisect" in sys.argv else 2)  # git would take 2 for a bad commit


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
