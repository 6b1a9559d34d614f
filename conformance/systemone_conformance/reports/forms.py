"""The files that a report can be written to."""

from collections.abc import Callable
from pathlib import Path

from ..core.options import Options
from . import known
from .html import html
from .junit import junit
from .report import Report
from .stored import as_json
from .text import markdown


def outputs_of(options: Options) -> list[tuple[Path, Callable[[Report], str]]]:
    forms: list[tuple[Path | None, Callable[[Report], str]]] = [
        (options.json, as_json),
        (options.junit, junit),
        (options.markdown, markdown),
        (options.html, html),
        (options.write_known, lambda report: known.first_list(report.results)),
    ]
    return [(path, form) for path, form in forms if path]
