"""Properties: what must hold for many requests, and not for one case.

Generated requests get the reference's replies. The invariants need no reference, so they hold on any model: a value
is its own text, and questions do not affect each other.
"""

import json
from collections.abc import Callable, Iterator
from functools import partial

from systemone_fixtures.traits import traits
from systemone_reference.text import flatten
from systemone_reference.values import Json

from ..comparison.compare import Comparison
from ..core import causes
from ..core.findings import Failed, Finding, Passed, not_applicable
from ..core.setups import UNKNOWN_FAMILY, Setup
from .check import Check, plain_setup
from .context import CheckContext
from .judging import judge
from .own_replies import QUESTIONS, RENAMED, STATE, TEAM, about, agreement, ask

FOR_ALL = ("render.unicode", "render.special-tokens", "request.criteria")
FOR_ANY_QUESTION = ("render.json", "render.floats", "render.integers", "request.option-limit")
FOR_BUDGET = {"head": ("layout.head-budget",), "piece": ("layout.piece-budget",), "none": ()}

Style = Callable[[Json], str]
STYLES: list[Style] = [
    partial(json.dumps, ensure_ascii=False, sort_keys=sort, **style)
    for sort in (False, True)
    for style in ({}, {"separators": (",", ":")}, {"indent": 2})
] + [flatten]
PLAIN_VALUE = {"status": "late", "box": ["crushed", 2], "age": {"days": 3}}  # no server gets this one wrong
AWKWARD_VALUE = {"b": 20.0, "a": 51.507351, "10": "Tür", "2": None}
CHANGED_QUESTIONS = {
    "ids": {RENAMED + name: question for name, question in QUESTIONS.items()},
    "order": dict(reversed(QUESTIONS.items())),
    "company": TEAM,
}


def property_checks(family: str) -> Iterator[Check]:
    row = traits(family)
    for requirement in FOR_ALL if row.fixed_question else (*FOR_ANY_QUESTION, *FOR_ALL, *FOR_BUDGET[row.budget]):
        yield Check(requirement, "generated", plain_setup(family), partial(_generated, requirement))


def _generated(requirement: str, context: CheckContext) -> Finding:
    from . import strategies  # importing hypothesis takes longer than a golden case does
    from .search import search

    family, options = context.setup.family, context.options
    table = strategies.FOR_CLASSIFIER if traits(family).fixed_question else strategies.FOR_ANY_QUESTION
    seed = f"{options.seed} {family}/{requirement}"
    return search(seed, options.examples, table[requirement], partial(judge, context))


def invariant_checks(setup: Setup) -> Iterator[Check]:
    if traits(setup.family).fixed_question:
        return
    yield Check("invariant.json-text", "generated", setup, _json_text)
    if traits(setup.family).independent:
        for name, changed in CHANGED_QUESTIONS.items():
            yield Check("invariant.independence", name, setup, partial(_independent, changed))


def _json_text(context: CheckContext) -> Finding:
    from .search import search  # importing hypothesis takes longer than a golden case does
    from .strategies import FLAT_OBJECTS

    # The model's style is not known, so it is learnt first.
    as_value = ask(context, about(PLAIN_VALUE, TEAM))
    seen = {style: Comparison(as_value, ask(context, about(style(PLAIN_VALUE), TEAM))) for style in STYLES}
    same_as_text = partial(_same_as_text, context, min(seen, key=lambda s: (not seen[s].same_count, seen[s].gap)))
    plain = same_as_text(PLAIN_VALUE)
    if isinstance(plain, Failed) and context.setup.variant != "main":
        return not_applicable("how values are written", "this model's template does not treat a value as text")
    if not isinstance(found := same_as_text(AWKWARD_VALUE) if isinstance(plain, Passed) else plain, Passed):
        return found
    seed = f"{context.options.seed} {context.setup.family}"
    return search(seed, max(1, context.options.examples // 2), FLAT_OBJECTS, same_as_text)


def _same_as_text(context: CheckContext, style: Style, value: Json) -> Finding:
    request = about(value, TEAM)
    as_text, as_value = ask(context, about(style(value), TEAM)), ask(context, request)
    found = agreement(context, as_text, as_value, request, causes.NOT_ITS_TEXT)
    return found.with_fault(detail=f"the text was {style(value)}") if isinstance(found, Failed) else found


def _independent(changed: Json, context: CheckContext) -> Finding:
    is_in_contract = context.tolerance.conventions.is_typesafe and changed == CHANGED_QUESTIONS["ids"]
    if context.setup.family == UNKNOWN_FAMILY and not is_in_contract:
        return not_applicable("independence of the questions", "only some families promise it: give --family")
    request = about(STATE, changed)
    return agreement(context, ask(context, about(STATE)), ask(context, request), request, causes.DEPENDENT)
