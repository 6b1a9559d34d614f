"""Generated requests, answered by the server and by the reference."""

from collections.abc import Iterator
from functools import partial

from systemone_fixtures.traits import traits

from ..core.findings import Finding
from .check import Check, plain_setup
from .context import CheckContext
from .judging import judge

FOR_ALL = ("render.unicode", "render.special-tokens", "request.criteria")
FOR_ANY_QUESTION = ("render.json", "render.floats", "render.integers", "request.option-limit")
FOR_BUDGET = {"head": ("layout.head-budget",), "piece": ("layout.piece-budget",), "none": ()}


def property_checks(family: str) -> Iterator[Check]:
    row = traits(family)
    for requirement in FOR_ALL if row.fixed_question else (*FOR_ANY_QUESTION, *FOR_ALL, *FOR_BUDGET[row.budget]):
        yield Check(requirement, "generated", plain_setup(family), partial(_run, requirement))


def _run(requirement: str, context: CheckContext) -> Finding:
    from . import strategies  # importing hypothesis takes longer than a golden case does
    from .search import search

    family, options = context.setup.family, context.options
    table = strategies.for_classifier() if traits(family).fixed_question else strategies.for_any_question()
    seed = f"{options.seed} {family}/{requirement}"
    return search(seed, options.examples, table[requirement], partial(judge, context))
