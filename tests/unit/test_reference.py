"""The reference on scripted scores, against values worked out apart from it, and its use of the engine."""

import ast
import json
import math
from dataclasses import replace
from pathlib import Path

import pytest
import systemone_reference
from systemone_conformance.comparison.replies import widest_gap
from systemone_conformance.diagnosis.variations import with_engine
from systemone_fixtures.cases.case import asking, body, choice, filler, noul, numbered, score
from systemone_fixtures.probes.catalogue import write_probe
from systemone_reference import BadModel, Refusal, decide, load, respond
from systemone_reference.families import FAMILIES


@pytest.fixture
def answer(probes):
    def run(family, question, *outputs, **settings):
        model = with_engine(probes.get(family), score=lambda prompts: list(outputs))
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
def test_prompts_are_as_python_writes_them(family, state, text, probes):
    assert text in decide(probes.get(family), body(state)).prompts[0].text


@pytest.mark.parametrize("family", ["openjev", "pplx-decider", "kev"])
def test_a_shared_start_is_evaluated_once_and_changes_nothing(family, probes):
    state, questions = filler(200), [choice("cd", "x"), choice("ef", "y"), score(3)]
    with load(write_probe(probes.folder, family)) as model:
        together = respond(model, body(state, *questions))
        assert model.engine.evaluated < together.body["usage"]["input_tokens"] - 2 * 200 + 1
    alone = respond(probes.get(family), body(state, questions[0]))
    assert widest_gap(alone, together)[1] < 0.005


def test_a_closed_model_and_a_bad_file_raise(probes, tmp_path):
    with load(write_probe(probes.folder, "openjev")) as model:
        assert json.dumps(decide(model, body()).response)
    with pytest.raises(ValueError, match="closed"):
        decide(model, body())
    with pytest.raises(BadModel, match="no such file"):
        load(tmp_path / "absent.gguf")


def test_only_the_table_names_a_family_and_the_reference_stands_alone():
    for path in Path(systemone_reference.__file__).parent.rglob("*.py"):
        text = path.read_text()
        assert "systemone_fixtures" not in text and "systemone_conformance" not in text
        strings = {node.value for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Constant)}
        assert path.name == "families.py" or not strings & FAMILIES.keys()
