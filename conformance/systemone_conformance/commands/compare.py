"""The command `compare`."""

import sys
from typing import Any

import click

from ..core.options import Fields
from ..core.spool import Spool
from ..core.storage import require_writable, write_json
from ..core.terminal import CannotRun, note
from ..core.text import is_private
from ..own_model import plots
from ..own_model.asking import start_run
from ..own_model.comparing.compare import compared, without_rows
from ..own_model.comparing.printing import comparison_page, print_page
from ..own_model.reading.requests import read_requests
from ..own_model.sides import kind_of, open_sides
from ..own_model.snapshots import requests_of
from ..reports.forms import FORMS, write_pages
from ..reports.verdict import EXIT_STATUS
from .flags import count_option, number_option, page_options, result_options, run_options, side_options, text_option


@click.command(epilog="Each side is a URL, a GGUF, a snapshot, or the folder that a GGUF was converted from.")
@click.argument("names", metavar="A B", nargs=2)
@side_options
@text_option("--model-name", "NAME", 'Sent to a URL as "model". Twice, for A and for B.', multiple=True)
@number_option("--threshold", "P", "List the probabilities that cross this.", 1)
@number_option("--max-drift", "P", "Fail if a probability moves further.")
@number_option("--max-mean-drift", "P", "Fail if the mean drift is larger.")
@count_option("--max-flips", "Fail if more decisions flip.", 0)
@count_option("--max-crossings", "Fail if more questions cross --threshold.", 0)
@click.option("--within-noise", is_flag=True, help="Fail if the sides differ by more than the noise floor explains.")
@number_option("--noise-floor", "SCORE", "Take this as measured. 0 counts every flip.", 1000)
@result_options("the drift")
@page_options
@run_options
def compare(names: tuple[str, str], fields: Fields, **flags: Any) -> int:
    if flags["max_crossings"] is not None and flags["threshold"] is None:
        raise CannotRun("--max-crossings needs --threshold")
    if len(flags["model_name"]) > 2:
        raise CannotRun("give --model-name a name, once for both sides or once for each")
    files = (name for name in names if kind_of(name) != "url")
    inputs = [flags["requests"], fields.questions, flags["model"], flags["mmproj"], *files]
    require_writable([flags[name] for name in ("json", "plot", *FORMS)], inputs)
    source = flags["requests"]
    spool = Spool([written.line, written.text] for written in (read_requests(source, fields) if source else ()))
    with open_sides(names, flags) as sides:
        if not source:
            spool = Spool([kept.line, kept.text] for kept in requests_of([side.snapshot for side in sides], fields))
        for letter, side in zip("AB", sides, strict=True):
            note(f"{letter}: {side.origin}")
        run = start_run("compare", sides, spool, flags["fresh"])
        result, pairs = compared(run, flags)
    holders = [source] if source else [name for name in names if kind_of(name) == "snapshot"]
    shared = without_rows(result) if any(map(is_private, holders)) else result
    page = comparison_page(shared)
    try:
        if flags["json"]:
            write_json(flags["json"], shared)
        write_pages(flags, page)
        if flags["plot"] and pairs:
            plots.draw(flags["plot"], plots.drift, pairs, flags["threshold"])
    finally:  # a full disk must not cost the verdict
        print_page(comparison_page(result) if sys.stdout.isatty() else page)
    run.journal.finish()
    return EXIT_STATUS[page.verdict]
