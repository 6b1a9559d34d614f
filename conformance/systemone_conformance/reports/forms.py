"""The files that a report can be written to."""

from collections.abc import Sequence
from pathlib import Path

from ..core.options import Options
from ..core.storage import require_writable, write_text
from .html import html
from .junit import junit
from .known import read_known, updated_list
from .report import Report, as_json
from .text import markdown

FORMS = {"json": as_json, "junit": junit, "markdown": markdown, "html": html}  # by their options


def require_outputs(options: Options, inputs: Sequence[Path | str | None]) -> None:
    """This comes before the work. A list of known failures may be both read and updated."""
    require_writable([getattr(options, name) for name in FORMS], [*inputs, options.known, options.write_known])
    require_writable([options.write_known], inputs)
    if options.write_known and options.write_known.is_file():
        read_known(options.write_known)


def write_outputs(options: Options, report: Report) -> None:
    for name, form in FORMS.items():
        if path := getattr(options, name):
            write_text(path, form(report))
    if options.write_known:
        write_text(options.write_known, updated_list(options.write_known, report))
