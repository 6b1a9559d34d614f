"""`calibrate` recovers known values, and the real server then uses them."""

import json
from dataclasses import replace
from functools import partial

import gguf
import numpy as np
import pytest
from real_server import started
from serving import serving
from systemone_conformance.comparison.compare import Comparison
from systemone_fixtures.cases.case import body, choice, filler, noul
from systemone_fixtures.models.probes.catalogue import write_probe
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
        assert Comparison(fitted, server.client.ask(request.encode())).gap < 0.002


def test_an_interrupted_run_resumes(cli, data):
    asked = []

    def failing_once(request):
        if b"choice" in request:  # a row of the data, and no greeting
            asked.append(request)
            if len(asked) == 41:
                return Refusal("broken", 500).reply
        return respond(reference("openjev"), request)

    name = data(60)
    with serving(failing_once) as url:
        first, second = (cli("calibrate", "--url", url, name, *fresh) for fresh in (["--fresh"], []))
    assert (first.returncode, second.returncode) == (2, 0)
    assert "Resuming: 40 answers" in second.stderr and 61 < len(asked) < 80  # a few are asked again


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
