"""`report`: saved reports, merged, judged again and drawn in any form."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from systemone_fixtures.schemas import violation

from ..core.errors import CannotRun
from ..core.options import Options
from ..core.storage import require_writable, write_text
from ..core.terminal import say, shorten
from ..reports.changes import changes
from ..reports.forms import outputs_of
from ..reports.known import read_known
from ..reports.merging import merged
from ..reports.report import Report
from ..reports.stored import FORMAT, from_document
from ..reports.text import terminal
from ..reports.verdict import EXIT_STATUS

MOST_BYTES = 200 * 2**20


def redraw(files: Sequence[Path], against: Sequence[Path], options: Options) -> int:
    require_writable([path for path, _ in outputs_of(options)], [*files, *against, options.known])
    report = merged(_read_all(files), read_known(options.known) if options.known else None)
    if against:
        report = replace(report, changes=changes(merged(_read_all(against)), report))
    for path, form in outputs_of(options):
        write_text(path, form(report))
    say(terminal(report, options.details))
    return EXIT_STATUS[report.verdict]


def _read_all(files: Sequence[Path]) -> dict[str, Report]:
    return {str(path): _read(path) for path in files}


def _read(path: Path) -> Report:
    try:
        with path.open("rb") as file:
            data = file.read(MOST_BYTES + 1)
        if len(data) > MOST_BYTES:
            raise CannotRun(f"{path} is larger than {MOST_BYTES >> 20} MiB, which no report is")
        document = json.loads(data)
    except OSError as error:
        raise CannotRun(f"cannot read {path} ({error.strerror}): check the path") from None
    except (ValueError, RecursionError) as error:
        raise CannotRun(f"{path} is not JSON ({error}): give a file that `check --json` wrote") from None
    if isinstance(document, dict) and isinstance(stated := document.get("format"), int) and stated > FORMAT:
        raise CannotRun(f"{path} has format {stated}, which is newer than this release reads: upgrade it")
    if broken := violation("report", document):
        raise CannotRun(f"{path} is not a report of `check` ({shorten(broken, 150)})")
    try:
        return from_document(document)
    except (LookupError, TypeError, ValueError) as error:
        raise CannotRun(f"{path} has something that this release does not know ({error}): upgrade it") from None
