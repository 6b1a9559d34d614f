"""A page as HTML, with no script and nothing fetched."""

import math
from difflib import SequenceMatcher
from pathlib import Path

import jinja2
from systemone_fixtures.requirements import REQUIREMENTS

from ..core.terminal import visible
from . import outline
from .page import Page

MARKS = {"fail": "✗", "not-judged": "?", "unsupported": "\u2013", "known": "k", "pass": "✓"}  # worst first
# The other facts of a failure are folded away.
FIRST_FACTS = ("example", "detail", "tensor", "operation", "workaround", "expected", "got", "diff", "log")
NAME_WIDTH = len("reference ")
DECADES = range(-6, 1)


def html(page: Page) -> str:
    cells: dict[tuple[str, str], list[str]] = {}
    for result in page.report.results if page.report else ():
        cells.setdefault((result.requirement, result.family), []).append(result.outcome)
    jinja = jinja2.Environment(
        autoescape=True, finalize=lambda v: visible(v) if type(v) is str else v, trim_blocks=True
    )
    template = jinja.from_string(Path(__file__).with_name("page.html").read_text(encoding="utf-8"))
    return template.render(
        page=page,
        report=page.report,
        outline=outline,
        marks=MARKS,
        requirements=[r for r in REQUIREMENTS.values() if any(name == r.id for name, _ in cells)],
        cells={key: (min(outcomes, key=list(MARKS).index), len(outcomes)) for key, outcomes in cells.items()},
        decades=DECADES,
        place=_place,
        marked=_marked,
        first_facts=FIRST_FACTS,
    )


def _marked(diff: str) -> list[tuple[str, bool]]:
    """This cuts the diff in pieces, each with whether it is in only one of the two prompts.

    >>> [piece for piece, is_marked in _marked("differ\\nreference 'true'\\nserver    'True'") if is_marked]
    ['t', 'T']
    """
    heading, *lines = diff.split("\n")
    if len(lines) != 2:
        return [(diff, False)]
    (first_name, first), (second_name, second) = ((line[:NAME_WIDTH], line[NAME_WIDTH:]) for line in lines)
    steps = SequenceMatcher(None, first, second, autojunk=False).get_opcodes()
    pieces = [(f"{heading}\n{first_name}", False), *((first[i:j], kind != "equal") for kind, i, j, _, _ in steps)]
    pieces += [(f"\n{second_name}", False), *((second[i:j], kind != "equal") for kind, _, _, i, j in steps)]
    return [piece for piece in pieces if piece[0]]


def _place(value: float) -> float:
    """This is a percentage along a logarithmic axis."""
    decade = min(max(math.log10(value or 1e-99), DECADES[0]), DECADES[-1])
    return round(100 * (decade - DECADES[0]) / (DECADES[-1] - DECADES[0]), 1)
