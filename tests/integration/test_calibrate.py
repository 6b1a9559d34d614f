"""`calibrate` recovers known values, and the real server then uses them."""

import json
from dataclasses import replace
from functools import partial

import gguf
import numpy as np
import pytest
from real_server import started
from serving import serving
from systemone_conformance.comparison.gaps import widest_gap
from systemone_conformance.tools.calibrating.fitting import Calibration, fit
from systemone_conformance.tools.calibrating.metrics import Outcomes
from systemone_conformance.tools.calibrating.samples import Group, Kind
from systemone_fixtures.cases.case import body, choice, filler, noul, score
from systemone_fixtures.probes.catalogue import write_probe
from systemone_fixtures.references import reference
from systemone_reference import Refusal, decide, respond

TRUTH = {"choice.3_5": 2.5}


@pytest.fixture
def data(tmp_path):
    """Labels drawn from the probe at another temperature than its file's."""

    def write(count):
        truthful, chance = replace(reference("openjev"), temperatures=TRUTH), np.random.RandomState(1)
        with (tmp_path / "data.jsonl").open("w") as file:
            for i in range(count):
                request = json.loads(body(filler(6, i), choice("cdef"), *[noul()] * (i < 9)))
                p = decide(truthful, json.dumps(request)).readings[0].probabilities
                print(
                    json.dumps(
                        {**request, "labels": {"q": "cdef"[chance.choice(4, p=p)]} | ({"q1": True} if i < 9 else {})}
                    ),
                    file=file,
                )
        return "data.jsonl"

    return write


def test_a_known_temperature_is_recovered_and_served(cli, data, tmp_path):
    source = write_probe(tmp_path, "openjev")
    done = cli(
        "calibrate", "--model", source, data(1200), "--json", "r.json", "--output", "new.gguf", "--plot", "r.svg"
    )
    report = json.loads((tmp_path / "r.json").read_text())
    assert done.returncode == 0 and report["temperatures"] == pytest.approx(TRUTH, rel=0.15)
    assert "too few" in next(bucket["note"] for bucket in report["buckets"] if bucket["key"] == "noul.2")
    before, after = (report["metrics"][f"held out, {when}"]["log_loss"] for when in ("before", "after"))
    assert after["low"] < after["value"] < after["high"] < before["low"]

    old, new = gguf.GGUFReader(source), gguf.GGUFReader(tmp_path / "new.gguf")
    changed = [
        name
        for name in old.fields.keys() | new.fields.keys()
        if old.fields[name].contents() != new.fields[name].contents()
    ]
    assert changed == ["llama.decision.temperature.choice.3_5"]
    assert all(
        a.name == b.name and np.array_equal(a.data, b.data) for a, b in zip(old.tensors, new.tensors, strict=True)
    )

    request, model = body("new", choice("cdef")), reference("openjev")
    fitted = respond(replace(model, temperatures=report["temperatures"]), request)
    with started(tmp_path / "new.gguf") as server:
        assert widest_gap(fitted, server.client.ask(request.encode())) < 0.002


def test_an_interrupted_run_resumes(cli, data):
    asked = []

    def failing_once(request):
        asked.append(request)
        return Refusal("busy", 503).reply if len(asked) == 42 else respond(reference("openjev"), request)

    name = data(60)
    with serving(failing_once) as url:
        first, second = (cli("calibrate", "--url", url, name, *fresh) for fresh in (["--fresh"], []))
    assert (first.returncode, second.returncode) == (2, 0)
    assert "Resuming: 40 answers" in second.stderr and len([request for request in asked if request != b"{}"]) == 61


def test_nothing_is_overwritten_or_half_written(cli, data, tmp_path):
    model = write_probe(tmp_path, "openjev")
    (tmp_path / "link.gguf").symlink_to(model)
    before, run = model.read_bytes(), partial(cli, "calibrate", "--model", model, data(5), "--fresh")
    assert "would overwrite" in run("--output", "link.gguf").stderr
    assert "no bucket was fitted" in run("--output", "new.gguf").stderr
    assert model.read_bytes() == before and {path.name for path in tmp_path.iterdir()} == {
        model.name,
        "link.gguf",
        "data.jsonl",
    }


def test_score_biases_are_recovered():
    chance, bias, count = np.random.RandomState(0), np.array([1.0, -0.4, -0.6]), 9000
    group = Group(
        Kind("score.3_5", False, "score", 3, 1, 3),
        chance.normal([0, 3, -1], 3, (count, 1, 3)),
        None,
        np.arange(count),
        np.arange(count) % 3 == 0,
    )
    group = replace(group, right=np.array([chance.choice(3, p=p) for p in group.probabilities(1.7, bias)]))
    found, _ = fit([group], Calibration(), 30)
    assert found.temperatures["score.3_5"] == pytest.approx(1.7, rel=0.06)
    assert list(found.biases.values()) == pytest.approx(bias, abs=0.15)


@pytest.mark.parametrize("question", [choice("cde"), score(3), noul()])
def test_the_fitted_formula_is_the_references(question):
    model = reference("lev")
    decision = decide(model, body("s", question))
    (reading,), answer = decision.readings, decision.response["answers"]["q"]
    kind = Kind(
        f"{question['type']}.small", False, question["type"], len(reading.question.options), *np.shape(reading.scores)
    )
    group = Group(kind, np.array([reading.scores]), None, None, None)
    p = group.probabilities(*Calibration(model.temperatures, model.score_bias).of(group))[0]
    assert list(p) == pytest.approx(
        [1 - answer["noul"], answer["noul"]] if "noul" in answer else list(answer["probabilities"].values())
    )


def test_figures_on_a_worked_example():
    found = Outcomes(
        *np.array([[0.95, 0.95, 0.65, 0.65], [1, 1, 1, 0], [1, 2, 3, 6], [0, 0, 1, 1], [0] * 4]), np.arange(4)
    )
    assert found.figures(np.ones(4)) == pytest.approx({"accuracy": 0.75, "log_loss": 3, "brier": 0.5, "ece": 0.1})
