"""The command `report`."""

import json
from pathlib import Path
from typing import Any

import click
from msgspec.structs import replace

from ..core.options import Options
from ..core.terminal import CannotRun, say, shorten
from ..core.text import open_bytes
from ..reports.changes import changes
from ..reports.forms import require_outputs, write_outputs
from ..reports.known import read_known
from ..reports.merging import merged
from ..reports.report import FORMAT, Report, from_document
from ..reports.text import terminal
from ..reports.verdict import EXIT_STATUS
from .flags import file_option, report_options

MOST_BYTES = 200 * 2**20


@click.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=Path)
@file_option("--against", "List what has changed since this report. Once for each shard.", metavar="OLD", multiple=True)
@file_option("--known", "Accept the failures that this file lists, in place of the list that the run had.")
@report_options
def report(files: tuple[Path, ...], against: tuple[Path, ...], **flags: Any) -> int:
    require_outputs(options := Options(**flags), [*files, *against])
    entries = list(read_known(options.known).values()) if options.known else None
    new = merged({str(path): _read(path) for path in files}, entries)
    if against:
        new = replace(new, changes=changes(merged({str(path): _read(path) for path in against}), new))
    try:
        write_outputs(options, new)
    finally:  # a full disk must not cost the verdict
        say(terminal(new, options.details))
    return EXIT_STATUS[new.verdict]


def _read(path: Path) -> Report:
    with open_bytes(str(path)) as file:
        if len(data := file.read(MOST_BYTES + 1)) > MOST_BYTES:
            raise CannotRun(f"{path} is larger than {MOST_BYTES >> 20} MiB, which no report is")
    try:
        document = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise CannotRun(f"{path} is not JSON ({error}): give a file that `check --json` wrote") from None
    if isinstance(document, dict) and isinstance(stated := document.get("format"), int) and stated > FORMAT:
        raise CannotRun(f"{path} has format {stated}, which is newer than this release reads: upgrade it")
    try:
        return from_document(document)
    except ValueError as error:
        raise CannotRun(f"{path} is not a report of `check` ({shorten(str(error), 150)})") from None
    except LookupError as error:
        raise CannotRun(f"{path} has something that this release does not know ({error}): upgrade it") from None
