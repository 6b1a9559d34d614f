"""What a porter gets: the right tensors, the first of theirs that differs, and replicas to replay."""

import json
import math
import shlex
from copy import deepcopy
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from faults import patched, replying, varied
from real_server import started
from serving import report_on
from systemone_conformance.diagnosis.mistakes import MISTAKES
from systemone_conformance.oracle.parsing import prompts_of
from systemone_conformance.reports.outline import FAILURES, sections
from systemone_fixtures.models.engine import NumpyEngine, steps_of
from systemone_fixtures.models.probes.catalogue import probe_file
from systemone_fixtures.models.replicas.files import replica_file
from systemone_fixtures.models.replicas.replica import Replica
from systemone_reference import inputs, respond
from systemone_reference.loading import model_from


def wrong_scale(file):
    file.set({"rope.scaling.factor": 1.1 * (file.get("rope.scaling.factor") or 1)})


def no_query_bias(file):
    file.tensors = {name: tensor for name, tensor in file.tensors.items() if not name.endswith("attn_q.bias")}


def ported(file, mistake):
    mistake(file := deepcopy(file))
    return NumpyEngine(file)


@pytest.mark.parametrize(
    ("mistake", "first"), [pytest.param(wrong_scale, "Qcur-1", marks=pytest.mark.thorough), (no_query_bias, "Qcur-0")]
)
def test_the_report_leads_to_the_first_tensor_that_differs(mistake, first, cli, tmp_path):
    def port(load, setup):
        return partial(respond, replace(model := load(), engine=ported(model.engine._model.file, mistake)))

    (group,) = sections(report_on(tmp_path, port, "kev/layout.readout.*", "kev/replica.weights.f32"))[FAILURES]
    assert group.example.stage == "numerics"
    _, *explain, _, _ = shlex.split(dict(group.facts())["tensors"])
    assert cli(*explain, "--tensors", "right.npz").returncode == 0

    file = replica_file("kev", Replica()) if "replica" in group.example.model else probe_file("kev", "main")
    model = model_from(ported(file, mistake), "port")
    own = {step.name: step.values for step in steps_of(model, prompts_of(model, group.example.request)[0])}
    np.savez(tmp_path / "port.npz", **own)
    done = cli(*explain, "--against", "port.npz")
    assert done.returncode == 1 and done.stdout.splitlines()[-1].startswith(f"WRONG: {first} ")
    assert cli(*explain, "--against", "right.npz").returncode == 0


def test_a_ports_file_may_have_few_tensors_in_half_precision_and_is_never_overwritten(cli, tmp_path):
    explain = ("explain", "laya/replica.weights.f32")
    cli(*explain, "--tensors", "right.npz")
    right = dict(np.load(tmp_path / "right.npz"))
    few = {name: values[None].astype(np.float16) for name, values in right.items() if name.startswith("l_out")}

    def against(**arrays):
        np.savez(tmp_path / "port.npz", **arrays)
        done = cli(*explain, "--against", "port.npz")
        return done.returncode, done.stdout + done.stderr

    assert against(**few)[0] == 0
    status, said = against(**few | {name: 1.2 * few[name] for name in ("l_out-1", "l_out-2")})
    assert status == 1 and "WRONG: l_out-1 " in said and "not compared: attn_norm-1, " in said
    status, said = against(**few, inp_tokens=right["inp_tokens"][::-1])
    assert status == 1 and "WRONG: the tokens from place 0 on" in said
    status, said = against(hidden=np.ones(3))
    assert status == 2 and "has no tensor with a name such as" in said
    kept = (tmp_path / "port.npz").read_bytes()
    assert cli(*explain, "--tensors", "port.npz").returncode == 2 and (tmp_path / "port.npz").read_bytes() == kept


@pytest.mark.parametrize(("case", "seed", "name"), [("q4_k", 0, None), ("q8_0", 3, None), ("f32", 0, "request.json")])
def test_a_saved_request_is_explained_on_its_own_replica(case, seed, name, cli, tmp_path):
    def port(load, setup):
        model = load()
        is_wrong = setup.replica and setup.replica.weights == case.upper() and not setup.replica.exact
        return partial(respond, replace(model, engine=ported(model.engine._model.file, negated)) if is_wrong else model)

    def negated(file):
        file.put("output_norm.weight", -file.values("output_norm.weight"))

    (result,) = report_on(tmp_path, port, f"openjev/replica.weights.{case}", seed=seed, bisect=True).results
    if name:
        (tmp_path / name).write_text(result.request)
    done = cli("explain", "--family", "openjev", name or result.request_file, "--json")
    assert f"puts to {result.model}" in done.stderr
    scores = np.array(json.loads(done.stdout)["questions"][0]["scores"][0])
    shown = json.loads(result.expected.rpartition(": ")[2])
    assert all(np.abs(scores - scores.mean() - value).min() < 2e-4 for value in shown) and " of 24: " in result.expected


def test_a_trim_that_takes_a_byte_order_mark_fails(tmp_path):
    def flatten(value, usual=inputs.flatten):
        return usual(value).replace("- \ufeff", "- ")

    report = report_on(tmp_path, patched(inputs__flatten=flatten), "kev/render.whitespace.item*", reads_back=True)
    assert (report.verdict, report.parts["prompt"]) == ("fail", "fail")


def test_keys_in_the_order_of_utf_16_fail_the_prompt_with_its_diff_though_nothing_is_read_back(tmp_path):
    mistake = next(each for each in MISTAKES if each.name == "utf16-keys")
    report = report_on(tmp_path, varied(mistake.variation), "lev/render.key-order.*", requests=0)
    (group,) = sections(report)[FAILURES]
    assert (report.parts["prompt"], report.parts["numbers"]) == ("fail", "pass") and "UTF-16" in group.title
    assert '"😀": 1, "\\uffff": 2' in group.example.diff.splitlines()[-1]


def test_the_malformed_answer_is_the_one_that_is_shown(tmp_path):
    def without_a_score(body):
        body["answers"].get("a", {}).update(score=None)

    (result,) = report_on(tmp_path, replying(without_a_score), "kev/render.inputs.several").results
    assert 'question "a" of 3' in result.expected and 'question "a" of 3' in result.got and "null" in result.got


def test_an_exported_family_is_replayed_with_only_its_files(cli, tmp_path):
    assert cli("export", "--family", "lfm2-d1", "out").returncode == 0
    (family,) = json.loads((tmp_path / "out/manifest.json").read_text())["families"].values()
    trials = json.loads((tmp_path / "out" / family["replicas"]).read_text())["trials"]

    def distance(trial, *flags):
        squares, free = 0, 0
        with started(
            tmp_path / "out" / trial["model"], trial["projector"] and tmp_path / "out" / trial["projector"], *flags
        ) as server:
            for case in trial["cases"]:
                got = server.client.ask(case["request"].encode()).body
                assert got["usage"]["input_tokens"] == case["response"]["usage"]["input_tokens"]
                for name, right in case["response"]["answers"].items():
                    errors = [
                        math.log(got["answers"][name]["probabilities"][k] / p)
                        for k, p in right["probabilities"].items()
                    ]
                    squares, free = squares + len(errors) * np.var(errors), free + len(errors) - 1
        return math.sqrt(squares / free) / (1 + 3 / math.sqrt(free))

    chosen = [
        each for each in trials if each["id"].endswith(("weights.f32", "exact-q4_k", "range.q8_0", "media.images"))
    ]
    assert len(chosen) == 4 and all(distance(each) <= each["limit"]["other"] for each in chosen)
    assert distance(chosen[0], "--rope-freq-base", "100") > chosen[0]["limit"]["other"]
