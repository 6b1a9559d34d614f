"""Properties that need no model file: a server is held only against its own replies."""

import json
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from hypothesis import strategies as st
from systemone_fixtures.cases import case
from systemone_reference import Reply, inputs, layouts
from systemone_reference.families import FAMILIES, LFM3, USUAL
from systemone_reference.model import Family
from systemone_reference.text import flatten
from systemone_reference.values import Json

from ..comparison.derived import derived_fault
from ..comparison.replies import answer_gap, shape_difference, summary
from ..core.findings import FAIL, NOT_JUDGED, PASS, UNSUPPORTED, Finding, Settled, worst
from ..diagnosis.imitations import library_float, printf_float
from ..targets.servers import Setup
from . import strategies
from .bench import Judge
from .check import Check
from .search import search

STATE = "The parcel came two days late, and the box was crushed."
LONG_STATE = " ".join(f"Note {i}: the customer wrote again." for i in range(8))
QUESTIONS = {
    "team": case.choice({"billing": None, "shipping": "Delivery", "other": None, "sales": None}, "Which team?"),
    "urgency": case.score(["low", "middle", "high"], "How urgent is it?"),
    "angry": case.noul(instructions="Is the customer angry?"),
}
TEAM = {"team": QUESTIONS["team"]}
STYLES: list[Callable[[Json], str]] = [
    partial(json.dumps, ensure_ascii=False, sort_keys=sort, **style)
    for sort in (False, True)
    for style in ({}, {"separators": (",", ":")}, {"indent": 2})
] + [flatten]
# Floats on which the pinned server has a known divergence are left to their own cases.
SAFE_FLOATS = strategies.FLOATS.filter(lambda x: library_float(x) == printf_float(x) == repr(x))
LEAVES = SAFE_FLOATS | strategies.INTEGERS | st.text('aB1 é日😀"\\\n', max_size=4).map("x{}".format)


def is_independent(family: Family) -> bool:
    return family.inputs is not inputs.with_all_questions and family.layout not in (layouts.joint_spans, layouts.packed)


def invariant_checks(setup: Setup) -> Iterator[Check]:
    family = FAMILIES.get(setup.family)
    if family and case.is_classifier(family):
        return
    yield Check("invariant.json-text", "generated", setup, _json_text)
    if family is None or is_independent(family):
        changes = {
            "ids": {f"new {name}": question for name, question in QUESTIONS.items()},
            "order": dict(reversed(QUESTIONS.items())),
            "company": TEAM,
        }
        for name, changed in changes.items():
            yield Check("invariant.independence", name, setup, partial(_independent, changed))


def model_free_checks(setup: Setup) -> Iterator[Check]:
    """What the golden files cover on a probe model, as far as it can be seen without one."""
    yield Check("response.shape", "own-replies", setup, lambda judge, setup: _passes(_ask(judge, setup, STATE)))
    for requirement in ("calibration.softmax", "answer.choice", "answer.score", "answer.confidence"):
        yield Check(requirement, "own-replies", setup, partial(_derived, requirement))
    refusals = {
        "request.json": case.body()[:-1],
        "request.state": case.body(case.ABSENT),
        "request.questions": case.body(questions={}),
        "request.type": case.asking(case.question("boolean")),
        "request.criteria": case.asking(case.question("choice", {})),
    }
    for requirement, request in refusals.items():
        yield Check(requirement, "refused-by-all", setup, partial(_refused, request))
    yield Check("state.repeat", "own-replies", setup, _repeat)
    yield Check("state.concurrency", "own-replies", setup, _together)
    yield from invariant_checks(setup)


def _request(state: Json, questions: Json = QUESTIONS) -> str:
    return case.body(state, questions=questions)


def _ask(judge: Judge, setup: Setup, state: Json, questions: Json = QUESTIONS) -> Reply:
    judge.margin(setup)
    request = _request(state, questions)
    return _answered(judge.bench.send(setup, request), request)


def _answered(got: Reply, request: str) -> Reply:
    """The reply, if it has an answer of the right shape for each question."""
    if got.status != 200:
        outcome = FAIL if got.status >= 500 and "batch size" not in summary(got) else NOT_JUDGED
        raise Settled(
            Finding(outcome, "server", f"a plain request gets {got.status}", got=summary(got), request=request)
        )
    outline = {}
    for name, question in json.loads(request)["questions"].items():
        criteria = question.get("criteria", ())
        keys = map(str, range(len(criteria))) if question["type"] == "score" else criteria
        outline[name] = {"type": question["type"], "probabilities": list(keys)}
    if wrong := shape_difference(got, Reply(200, {"answers": outline})):
        raise Settled(
            Finding(FAIL, "answer", wrong.cause, "response.shape", wrong.text, got=summary(got), request=request)
        )
    return got


def _passes(_: Reply) -> Finding:
    return Finding(PASS)


def _agree(
    judge: Judge, setup: Setup, first: Reply, second: Reply, request: str, cause: str, tokens: bool = True
) -> Finding:
    """Whether `second` repeats `first`. A question may have gained "new " in its id."""
    margin = judge.margin(setup)
    gap = max(
        answer_gap(first.body["answers"][name.removeprefix("new ")], a) for name, a in second.body["answers"].items()
    )
    counted_alike = not tokens or first.body["usage"] == second.body["usage"]
    if counted_alike and gap <= 2 * margin.tolerance:  # both replies have noise
        return Finding(PASS)
    outcome = NOT_JUDGED if counted_alike and gap <= 2 * margin.doubt else FAIL
    detail = f"the answers are {gap:.3g} apart"
    return Finding(outcome, "unexplained", cause, "", detail, summary(first), summary(second), request=request)


def _json_text(judge: Judge, setup: Setup) -> Finding:
    def same_as_text(style: Callable[[Json], str], value: Json) -> Finding:
        as_text, as_value = (_ask(judge, setup, state, TEAM) for state in (style(value), value))
        cause = "a state is not answered as its own JSON text is"
        found = _agree(judge, setup, as_text, as_value, _request(value, TEAM), cause)
        return found if found.fine else replace(found, stage="rendering", detail=f"the text was {style(value)}")

    def distance(style: Callable[[Json], str]) -> float:
        reply = _ask(judge, setup, style(plain), TEAM)
        alike = reply.body["usage"] == first.body["usage"]
        return answer_gap(first.body["answers"]["team"], reply.body["answers"]["team"]) if alike else float("inf")

    # The model's style is not known, so it is learnt from a value that no server gets wrong.
    plain = {"status": "late", "box": ["crushed", 2], "age": {"days": 3}}
    first = _ask(judge, setup, plain, TEAM)
    style = min(STYLES, key=distance)
    if not same_as_text(style, plain).fine:
        return Finding(UNSUPPORTED, cause="this model's template does not treat a value as text", optional=True)
    values = st.dictionaries(st.sampled_from(["b", "a", "10", "2", "é"]), LEAVES, min_size=2, max_size=4)
    fixed = same_as_text(style, {"b": 20.0, "a": 51.507351, "10": "Tür", "2": None})
    half = replace(judge.settings, examples=max(1, judge.settings.examples // 2))
    return search(setup.family, half, values, partial(same_as_text, style))[0] if fixed.fine else fixed


def _independent(changed: Json, judge: Judge, setup: Setup) -> Finding:
    if setup.family not in FAMILIES:
        return Finding(
            UNSUPPORTED, cause="only some families promise independence: name this one with --family", optional=True
        )
    first, second = _ask(judge, setup, STATE), _ask(judge, setup, STATE, changed)
    cause = "an answer depends on the ids, order or company of the questions"
    return _agree(judge, setup, first, second, _request(STATE, changed), cause, tokens=len(changed) == len(QUESTIONS))


def _derived(requirement: str, judge: Judge, setup: Setup) -> Finding:
    """If the family is not known, the replies must all fit the formulas of one family."""
    rows = [FAMILIES[setup.family]] if setup.family in FAMILIES else [USUAL, FAMILIES["vllm-d3"], LFM3]
    replies = {state: _ask(judge, setup, state) for state in (STATE, "Thank you, all is well.", "?")}
    faults = [
        [
            Finding(
                FAIL,
                "answer",
                fault.cause,
                fault.requirement,
                fault.text,
                got=summary(reply, name),
                request=_request(state),
            )
            for state, reply in replies.items()
            for name, answer in reply.body["answers"].items()
            if (fault := derived_fault(answer, _in_order(answer), row))
        ]
        for row in rows
    ]
    return next((fault for fault in min(faults, key=len) if fault.blames == requirement), Finding(PASS))


def _in_order(answer: Json) -> list[str]:
    """The model's order is not known here, so a tie may go to any option."""
    keys = list(answer.get("probabilities", ()))
    return (
        sorted(keys, key=int)
        if answer["type"] == "score"
        else sorted(keys, key=lambda key: key != answer.get("choice"))
    )


def _refused(request: str, judge: Judge, setup: Setup) -> Finding:
    got = judge.bench.send(setup, request)
    if got.status != 400:
        cause = f"an invalid request gets {got.status}"
        return Finding(FAIL, "parsing", cause, expected="400", got=summary(got), request=request)
    if wrong := shape_difference(got, got):
        return Finding(FAIL, "answer", wrong.cause, "response.shape", wrong.text, got=summary(got), request=request)
    return Finding(PASS)


def _repeat(judge: Judge, setup: Setup) -> Finding:
    first = _ask(judge, setup, STATE)
    _ask(judge, setup, LONG_STATE, TEAM)
    judge.bench.send(setup, "{")
    return _agree(
        judge, setup, first, _ask(judge, setup, STATE), _request(STATE), "a repeated request gets another answer"
    )


def _together(judge: Judge, setup: Setup) -> Finding:
    states = [LONG_STATE, "Hi.", STATE]
    alone = [_ask(judge, setup, state, TEAM) for state in states]
    requests = [_request(state, TEAM) for state in states]
    cause = "a request gets another answer beside others"
    together = zip(alone, judge.bench.send_together(setup, requests), requests, strict=True)
    return worst(
        [_agree(judge, setup, first, _answered(got, request), request, cause) for first, got, request in together]
    )
