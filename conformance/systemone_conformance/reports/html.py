"""The report as one page, with no script and nothing fetched."""

import math
from pathlib import Path

import jinja2
from systemone_fixtures.requirements import REQUIREMENTS

from ..core.findings import FAIL, KNOWN, NOT_JUDGED, PASS, UNSUPPORTED
from ..core.terminal import visible
from . import outline
from .report import Report

MARKS = {FAIL: "✗", NOT_JUDGED: "?", UNSUPPORTED: "\u2013", KNOWN: "k", PASS: "✓"}  # worst first
DECADES = range(-6, 1)


def html(report: Report) -> str:
    cells: dict[tuple[str, str], list[str]] = {}
    for result in report.results:
        cells.setdefault((result.id.requirement, result.id.family), []).append(result.finding.outcome)
    jinja = jinja2.Environment(
        autoescape=True, finalize=lambda v: visible(v) if type(v) is str else v, trim_blocks=True
    )
    page = jinja.from_string(Path(__file__).with_name("page.html").read_text(encoding="utf-8"))
    return page.render(
        report=report,
        outline=outline,
        marks=MARKS,
        requirements=[r for r in REQUIREMENTS.values() if any(name == r.id for name, _ in cells)],
        cells={key: (min(outcomes, key=list(MARKS).index), len(outcomes)) for key, outcomes in cells.items()},
        decades=DECADES,
        place=_place,
    )


def _place(value: float) -> float:
    """Percent along a logarithmic axis."""
    decade = min(max(math.log10(value or 1e-99), DECADES[0]), DECADES[-1])
    return round(100 * (decade - DECADES[0]) / (DECADES[-1] - DECADES[0]), 1)
