"""The files that a report can be written to."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..core.options import Options
from ..core.storage import require_writable, write_text
from .html import html
from .junit import junit
from .known import read_known, updated_list
from .page import Page, page_of
from .report import Report, as_json
from .text import markdown

FORMS = {"junit": junit, "markdown": markdown, "html": html}  # by their options


def require_outputs(options: Options, inputs: Sequence[Path | str | None]) -> None:
    """This comes before the work. A list of known failures may be both read and updated."""
    require_writable(
        [getattr(options, name) for name in ("json", *FORMS)], [*inputs, options.known, options.write_known]
    )
    require_writable([options.write_known], inputs)
    if options.write_known and options.write_known.is_file():
        read_known(options.write_known)


def write_pages(paths: Mapping[str, Any], page: Page) -> None:
    for name, form in FORMS.items():
        if paths[name]:
            write_text(paths[name], form(page))


def write_outputs(options: Options, report: Report) -> None:
    if options.json:
        write_text(options.json, as_json(report))
    if any(getattr(options, name) for name in FORMS):
        write_pages(vars(options), page_of(report))
    if options.write_known:
        write_text(options.write_known, updated_list(options.write_known, report))
