"""The reference on scripted scores, against values worked out apart from it, and its use of the engine."""

import ast
import json
import math
from dataclasses import replace
from functools import partial
from http.client import HTTPConnection
from pathlib import Path

import pytest
import systemone_reference
from serving import serving
from systemone_conformance.divergences.variations import with_engine
from systemone_fixtures.cases.case import asking, body, choice, noul, numbered, raw_state, score
from systemone_fixtures.references import reference
from systemone_reference import Refusal, decide, respond
from systemone_reference.families import FAMILIES, LATEST, REVISIONS, families_in, find_revision


@pytest.fixture
def answer():
    def run(family, question, *outputs, **settings):
        model = with_engine(reference(family), score=lambda prompts: list(outputs))
        model = replace(model, **{"temperatures": {}, "score_bias": {}, **settings})
        return decide(model, asking(question)).response["answers"]["q"]

    return run


def logs(*p):
    return tuple(math.log(share) if share else -math.inf for share in p)


@pytest.mark.parametrize(("family", "confidence"), [("openjev", 0.4), ("lfm3-d1", 0.6), ("vllm-d3", 0.1827)])
def test_choice_confidence(family, confidence, answer):
    assert answer(family, choice("cde"), logs(0.6, 0.3, 0.1))["confidence"] == pytest.approx(confidence, abs=1e-4)


@pytest.mark.parametrize(("p", "confidence"), [((0, 0.5, 0.5), 0.25), ((0.5, 0, 0.5), 0)])
def test_score_confidence(p, confidence, answer):
    assert answer("openjev", score(3), logs(*p))["confidence"] == pytest.approx(confidence)


def test_temperature_is_applied_before_the_score(answer):
    doubled = tuple(2 * value for value in logs(0.2, 0.3, 0.5))
    assert answer("openjev", score(3), doubled, temperatures={"score": 2})["score"] == pytest.approx(1.3)
    assert answer("openjev", noul(), (2, 0), temperatures={"noul.2": 2.179})["noul"] == pytest.approx(0.7146, abs=1e-4)


def test_temperature_is_not_clamped(answer):
    found = answer("laya", numbered(11), (1, *[0] * 10), temperatures={"choice.11": 0.1006})
    assert found["probabilities"]["0"] == pytest.approx(0.9995, abs=1e-4)


def test_one_option(answer):
    expected = {"type": "choice", "choice": "only", "probabilities": {"only": 1}, "confidence": 1}
    assert answer("openjev", choice(["only"]), (3,)) == expected


def test_lev_averages_two_orders_and_reads_nine_ratings(answer):
    assert answer("lev", choice("cd"), logs(0.9, 0.1), logs(0.7, 0.3))["probabilities"] == pytest.approx(
        {"c": 0.6, "d": 0.4}
    )
    assert answer("lev", noul(), logs(0, 0, 0.5, 0, 0, 0, 0, 0, 0.5))["noul"] == pytest.approx(5 / 8)


def test_an_infinite_score_is_refused(answer):
    with pytest.raises(Refusal) as refusal:
        answer("kev", noul(), (math.inf, 0))
    assert refusal.value.status == 500


@pytest.mark.parametrize(
    ("family", "state", "text"),
    [
        ("openjev", {"a": 20.0, "b": 51.507351}, '{"a": 20.0, "b": 51.507351}'),
        ("openjev", {"z": 4.0, "10": 1, "2": 1}, '{"z": 4.0, "10": 1, "2": 1}'),
        ("lev", {"z": 4.0, "10": 1, "2": 1}, '{"10": 1, "2": 1, "z": 4.0}'),
        ("openjev", {"x": 89014103211118510720}, "89014103211118510720"),
        ("kev", [77.132714, 1e15, 1e23], "- 77.132714\n- 1000000000000000.0\n- 1e+23"),
        ("kev", [{"\u00a0k": 1}], "- k: 1"),
        ("h2o-lightning", [5.960464477539063e-08], "[5.960464477539063e-08]"),
        ("clef", {"<<clef:sep>>": 1}, '{"<<clef:sep>>": 1}'),
    ],
)
def test_prompts_are_as_python_writes_them(family, state, text):
    assert text in decide(reference(family), body(state)).prompts[0].text


def test_a_number_beyond_a_double_is_refused_however_it_is_written():
    statuses = [respond(reference("lev"), raw_state(text)).status for text in ("1" + "0" * 308, "1" + "0" * 400)]
    assert statuses == [200, 400]


def test_a_revision_is_known_by_its_id_and_by_its_name():
    assert [(each.id, each.name) for each in REVISIONS[:2]] == [
        ("sixteen-families", "earlier"),
        ("packed-questions", "pinned"),
    ]
    assert find_revision("earlier") is find_revision("sixteen-families")
    assert families_in(LATEST) == FAMILIES != families_in(find_revision("earlier"))


def test_serve_takes_a_chunked_body_and_a_query():
    with serving(partial(respond, reference("lev"))) as url:
        connection = HTTPConnection(url.removeprefix("http://"))
        connection.request("POST", "/v1/systemone?trace=1", iter([body()[:9].encode(), body()[9:].encode()]))
        assert json.load(connection.getresponse()) == respond(reference("lev"), body()).body
        connection.request("POST", "/v1/systemone", b"zz\r\n", {"Transfer-Encoding": "chunked"})
        assert connection.getresponse().status == 400


def test_only_the_table_names_a_family():
    for path in Path(systemone_reference.__file__).parent.rglob("*.py"):
        text = path.read_text()
        strings = {node.value for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Constant)}
        assert path.name == "families.py" or not strings & FAMILIES.keys()
