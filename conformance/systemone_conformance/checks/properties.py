"""Generated requests, answered by the server and by the reference."""

from collections.abc import Iterator
from functools import cache, partial

from systemone_fixtures.cases.case import is_classifier
from systemone_reference import budgets
from systemone_reference.families import FAMILIES

from ..core.findings import Finding
from ..targets.servers import Setup
from . import strategies
from .bench import Judge
from .check import Check
from .replay import plain_setup
from .search import search

BUDGETS = {budgets.budgeted_head: "layout.head-budget", budgets.budgeted_pieces: "layout.piece-budget"}
for_any_question = cache(strategies.for_any_question)


def property_checks(family: str) -> Iterator[Check]:
    row = FAMILIES[family]
    found = strategies.for_classifier() if is_classifier(row) else dict(for_any_question())
    if row.layout in BUDGETS:
        found[BUDGETS[row.layout]] = strategies.budgeted()
    for requirement, requests in found.items():
        yield Check(requirement, "generated", plain_setup(family), partial(_run, requirement, requests))


def _run(requirement: str, requests: strategies.Requests, judge: Judge, setup: Setup) -> Finding:
    def quick(request: str) -> Finding:
        return judge.trial(setup, request, explain=False)

    judge.margin(setup)
    finding, smallest = search(f"{setup.family}/{requirement}", judge.settings, requests, quick)
    if smallest is None:
        return finding
    explained = judge.trial(setup, smallest)
    return judge.unrepeatable(finding) if explained.fine else explained
