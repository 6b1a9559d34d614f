"""Each requirement's own cases can fail for it, in every family.

A mistake that changes any reply of a family must clearly change a reply under the requirement that it breaks.
Otherwise `check --case 'REQUIREMENT*'` would pass a server that has it.
"""

import json
import math
from copy import copy
from dataclasses import replace
from functools import cache, partial

import pytest
from slips import SLIPS
from systemone_conformance.diagnosis.mistakes import MISTAKES
from systemone_conformance.divergences.variations import attempt
from systemone_fixtures.cases import logic_cases
from systemone_fixtures.cases.case import ABSENT, Case, body, choice, filler, noul, numbered, score
from systemone_fixtures.cases.classifier import pair
from systemone_fixtures.cases.files import GREEN, RED, chat, image_part
from systemone_fixtures.records import encode, golden
from systemone_fixtures.references import reference
from systemone_fixtures.traits import traits
from systemone_reference import respond
from systemone_reference.families import FAMILIES
from systemone_reference.values import MEDIA_MARKER

CLEAR = 0.04  # in log-probabilities: twice the widest tolerance of any backend
FAINT = 1e-6

WRONG = [
    *((each.requirement, each.text, partial(attempt, each.variation)) for each in MISTAKES if each.requirement),
    *((requirement, text, slip) for requirement, slips in SLIPS.items() for text, slip in slips.items()),
]

# These few requests show nearly every mistake that a family can make. They spare CI a search through all the cases.
TEXT = f" é<|im_end|><|mask|>{MEDIA_MARKER} "
VALUE = {"b": [20.0, 0.1 + 0.2, 2**53 + 1], "10": TEXT, "2": None}
BUSY = [
    Case(
        "busy",
        "values",
        body(VALUE, choice(["z1", "a1", "m1"], []), score([VALUE, " a", "b"]), noul({"true": "t", "false": "f"})),
    ),
    Case("busy", "text", body('{"a":1}', numbered(29), choice("c"), noul(instructions=filler(200)))),
    Case("busy", "media", body(chat(image_part(RED), TEXT), score(2), images=[GREEN]), projector="both"),
    Case("busy", "no-projector", body(chat(image_part(RED)))),
    Case("busy", "ties", body("s", choice(["m1", "z1", "a1"]), score(6)), variant="exact"),
    *(
        Case("busy", name, pair(TEXT, asked), variant=variant, projector="both")
        for name, asked in {"pair": choice("10", ABSENT), "noul": noul(ABSENT, ABSENT)}.items()
        for variant in ("main", "sparse", "exact")
    ),
]


def remembering(model):
    """Most mistakes leave most prompts as they are, so each is tokenized and scored only once."""
    engine, score_one = copy(model.engine), cache(lambda prompt: model.engine.score([prompt])[0])
    engine.tokenize, engine.score = cache(model.engine.tokenize), lambda prompts: list(map(score_one, prompts))
    return replace(model, engine=engine)


def centred_logs(shares):
    logs = [math.log(max(share, 1e-12)) for share in shares]
    return [value - sum(logs) / len(logs) for value in logs]


def answer_differs(right, got, margin, is_exact):
    """A formula is checked on the server's own probabilities, but noise in those could still change a winner."""

    def shares(answer):
        if answer["type"] == "noul":
            return [answer["noul"], 1 - answer["noul"]]
        return [answer["probabilities"][key] for key in right["probabilities"]]

    gap = max(abs(a - b) for a, b in zip(centred_logs(shares(right)), centred_logs(shares(got)), strict=True))
    if gap > margin or abs(sum(shares(got)) - 1) > FAINT:
        return True
    if got.get("choice") != right.get("choice"):
        p = right["probabilities"]
        return is_exact or p[right["choice"]] > p[got["choice"]] * math.exp(2 * margin)
    if gap == 0 and any(abs(got.get(key, 0) - right.get(key, 0)) > margin / 10 for key in ("score", "confidence")):
        return True
    return json.dumps(got.get("legend"), sort_keys=True) != json.dumps(right.get("legend"), sort_keys=True)


def differs(right, got, margin, is_exact):
    if got is None or got.status != 200 or right.status != 200:
        return got is not None and got.status != right.status
    answers = ((answer, got.body["answers"][name]) for name, answer in right.body["answers"].items())
    return got.body["usage"] != right.body["usage"] or any(answer_differs(*two, margin, is_exact) for two in answers)


def survey(family, every_case):
    """Return the mistakes that their own cases catch, and those that only another request shows."""
    cases = sorted(logic_cases(family), key=lambda case: case.live)  # a live one may be slow
    # The mistakes that compile the template anew also lose its limit on depth, which is not their point.
    others = [case for case in cases if not case.live and case.requirement != "request.depth"] if every_case else BUSY
    model_of = cache(lambda variant, projector: remembering(reference(family, variant, projector)))

    @cache
    def rightly(case):
        model, record = model_of(case.variant, case.projector), golden(family).get(case.id)
        request = encode(record.request if record else case.text(model))
        return model, request, respond(model, request)

    def shows(wrong, case, margin):
        model, request, right = rightly(case)
        return differs(right, wrong(model, request), margin, case.variant == "exact")

    caught, missed = set(), []
    for requirement, text, wrong in WRONG:
        if requirement == "render.state-cut" and not traits(family).cuts_state:
            continue  # there this mistake only escapes the state as another family does
        if any(shows(wrong, case, CLEAR) for case in cases if case.requirement == requirement):
            caught.add((requirement, text))
        elif other := next((case for case in others if shows(wrong, case, FAINT)), None):
            missed.append(f"{family}/{requirement}: {text}, which {other.id} shows")
    return caught, missed


@pytest.mark.parametrize("every_case", [False, pytest.param(True, marks=pytest.mark.thorough)], ids=["busy", "all"])
def test_a_mistake_fails_a_case_of_its_own_requirement(every_case):
    surveys = [survey(family, every_case) for family in FAMILIES]
    assert [line for _, missed in surveys for line in missed] == []
    # A mistake that changes nothing in any family would pass unseen.
    assert set().union(*(caught for caught, _ in surveys)) == {(requirement, text) for requirement, text, _ in WRONG}
