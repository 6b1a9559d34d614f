"""Properties that hold on any model: a value is its own text, and questions do not affect each other."""

import json
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from systemone_fixtures.traits import traits
from systemone_reference import Reply
from systemone_reference.text import flatten
from systemone_reference.values import Json

from ..comparison.gaps import widest_gap
from ..comparison.replies import tokens_in
from ..core.checks import UNKNOWN_FAMILY, Setup
from ..core.findings import FAIL, Finding, not_applicable
from .check import Check
from .context import Bench
from .own_replies import QUESTIONS, RENAMED, STATE, TEAM, about, agreement, ask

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


def invariant_checks(setup: Setup) -> Iterator[Check]:
    if traits(setup.family).fixed_question:
        return
    yield Check("invariant.json-text", "generated", setup, _json_text)
    if traits(setup.family).independent:
        for name, changed in CHANGED_QUESTIONS.items():
            yield Check("invariant.independence", name, setup, partial(_independent, changed))


def _json_text(bench: Bench) -> Finding:
    from .search import search  # importing hypothesis takes longer than a golden case does
    from .strategies import FLAT_OBJECTS

    # The model's style is not known, so it is learnt first.
    replies = ask(bench, about(PLAIN_VALUE, TEAM), *(about(style(PLAIN_VALUE), TEAM) for style in STYLES))
    if isinstance(replies, Finding):
        return replies
    as_value, *as_texts = replies
    distances = [_distance(as_value, as_text) for as_text in as_texts]
    same_as_text = partial(_same_as_text, bench, STYLES[distances.index(min(distances))])

    plain = same_as_text(PLAIN_VALUE)
    if plain.outcome == FAIL and not plain.fatal and bench.setup.variant != "main":
        return not_applicable("how values are written", "this model's template does not treat a value as text")
    if not plain.fine:
        return plain
    if not (awkward := same_as_text(AWKWARD_VALUE)).fine:
        return awkward
    seed = f"{bench.options.seed} {bench.setup.family}"
    return search(seed, max(1, bench.options.examples // 2), FLAT_OBJECTS, same_as_text)


def _distance(first: Reply, second: Reply) -> float:
    return widest_gap(first, second) if tokens_in(first) == tokens_in(second) else math.inf


def _same_as_text(bench: Bench, style: Style, value: Json) -> Finding:
    request = about(value, TEAM)
    replies = ask(bench, about(style(value), TEAM), request)
    if isinstance(replies, Finding):
        return replies
    found = agreement(bench, replies[0], replies[1], request, "a state is not answered as its own JSON text is")
    return found if found.fine else replace(found, stage="rendering", detail=f"the text was {style(value)}", vague=True)


def _independent(changed: Json, bench: Bench) -> Finding:
    is_in_contract = bench.tolerance.conventions.is_typesafe and changed == CHANGED_QUESTIONS["ids"]
    if bench.setup.family == UNKNOWN_FAMILY and not is_in_contract:
        return not_applicable("independence of the questions", "only some families promise it: give --family")
    replies = ask(bench, about(STATE), about(STATE, changed))
    if isinstance(replies, Finding):
        return replies
    cause = "an answer depends on the ids, order or company of the questions"
    return agreement(bench, replies[0], replies[1], about(STATE, changed), cause)
