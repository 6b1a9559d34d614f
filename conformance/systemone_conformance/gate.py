"""`check`: run the suite and write the reports."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path

from systemone_reference.values import Json

from .core.known import first_list
from .core.options import Settings
from .core.storage import require_writable, write_text
from .core.terminal import say
from .reports.html import html
from .reports.junit import junit
from .reports.report import EXIT_STATUS
from .reports.text import markdown, terminal
from .run.executor import run

WRITERS: dict[str, Callable[[Json], str]] = {
    "json": lambda report: json.dumps(report, indent=1) + "\n",
    "junit": junit,
    "markdown": markdown,
    "html": html,
    "write_known": lambda report: first_list(report["results"]),
}


def check(settings: Settings, files: Mapping[str, Path | None]) -> int:
    inputs = [settings.model, settings.mmproj, settings.requests, settings.known, settings.server]
    require_writable(list(files.values()), inputs)
    report = run(settings)
    for name, path in files.items():
        if path:
            write_text(path, WRITERS[name](report))
    say(terminal(report))
    return EXIT_STATUS[report["verdict"]]
