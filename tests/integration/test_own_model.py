"""`check --model`, `explain`, `compare`, `export` and `mask`, on files as a user would have them."""

import copy
import hashlib
import json
import re
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from faults import answering, reading
from real_server import check_here, started
from serving import serving
from systemone_conformance.cli import cli as commands
from systemone_conformance.core.spool import Spool
from systemone_conformance.core.terminal import CannotRun
from systemone_conformance.divergences.variations import floats
from systemone_conformance.own_model.inspecting.coverage import CoverageMeter
from systemone_conformance.own_model.inspecting.inspection import inspect_model
from systemone_conformance.own_model.originals import open_original
from systemone_conformance.reports.text import terminal
from systemone_fixtures.cases.case import asking, body, choice, filler, noul, numbered, score
from systemone_fixtures.models.engine import NumpyEngine
from systemone_fixtures.models.probes.catalogue import assemble, variants, write_probe
from systemone_fixtures.models.probes.scripted import PIECES, write_scripted
from systemone_fixtures.models.probes.vocabulary import RICH, SPARSE
from systemone_fixtures.models.replicas.files import replica_file
from systemone_fixtures.models.replicas.replica import Replica
from systemone_reference import decide, load, respond
from systemone_reference.families import FAMILIES
from systemone_reference.loading import model_from


@pytest.fixture
def write(tmp_path):
    return lambda name, family="openjev", **changes: assemble(replace(variants(family)["main"], **changes)).write(
        tmp_path / name
    )


def test_the_real_server_agrees_on_the_users_file_and_requests(cli, write, tmp_path):
    done = cli(
        "check",
        "--model",
        write("mine.gguf", "lfm3-d1"),
        "--requests",
        "-",
        "--no-replicas",
        "--json",
        "r.json",
        input=body("a") + "\n" + body("b"),
    )
    report = json.loads((tmp_path / "r.json").read_text())
    assert (done.returncode, report["scope"], report["revision"]) == (0, "own-model", "pinned"), (
        done.stdout + done.stderr
    )
    assert [r["outcome"] for r in report["results"] if r["requirement"] == "model.parity"] == ["pass"] * 3
    assert "weights are F32; the noise floor is 0.0" in done.stdout


def test_a_planted_fault_fails_parity_on_the_users_request(cli, write, tmp_path):
    (tmp_path / "mine.json").write_text(body({"total": 1234567.5}))
    with load(write("mine.gguf")) as model, serving(partial(respond, floats("{:g}".format)(model))) as url:
        done = cli("check", "--url", url, "--model", "mine.gguf", "--requests", "mine.json", "--case", "model.parity.*")
    assert done.returncode == 1 and "floats keep 6 digits" in done.stdout


def test_a_file_with_two_labels_shows_a_gateway_that_deletes_non_ascii_text(tmp_path):
    path = assemble(variants("h2o-lightning")["main"].changed(labels=["b", "7"])).write(tmp_path / "two.gguf")

    def outcomes(change):
        with load(path) as model, serving(reading(change)(lambda: model, None)) as url:
            report = check_here("--url", url, "--model", path, "--case", "render.*")
        return report.verdict, {result.id.split("/")[-1]: result.outcome for result in report.results}

    def only_ascii(text):
        return json.dumps(json.loads(text), ensure_ascii=False).encode("ascii", "ignore")

    verdict, found = outcomes(str)
    assert verdict == "pass" and set(found.values()) == {"pass"}
    verdict, found = outcomes(only_ascii)
    assert verdict == found["render.unicode.latin"] == found["render.unicode.four-bytes"] == "fail"
    assert found["render.text.sentence"] == "pass"


def test_one_low_temperature_widens_no_other_questions_tolerance(write):
    path = write("mine.gguf", temperatures={"choice.11": 0.1})
    flipped = answering("noul", lambda answer: 1 - answer["noul"])
    with load(path) as model, serving(flipped(lambda: model, None)) as url:
        report = check_here("--url", url, "--model", path, "--case", "answer.noul.plain-0")
    assert report.verdict == "fail" and "probability of false" in terminal(report, False)


@pytest.fixture(scope="module")
def quantized(tmp_path_factory):
    """Live Q8_0 weights, which are as noisy as real ones, under any name and calibration."""
    folder = tmp_path_factory.mktemp("quantized")

    def write(name, **keys):
        file = copy.copy(replica_file("pplx-decider", Replica(weights="Q8_0")))
        file.metadata = file.metadata | {f"{file.architecture}.decision.{key}": value for key, value in keys.items()}
        return file.write(folder / name)

    with started(write("plain.gguf"), None, "-fa", "off", "-ctk", "f32", "-ctv", "f32") as server:
        yield write, server.client.url


def test_a_server_with_other_calibration_fails_though_each_answer_is_within_tolerance(quantized):
    write, url = quantized
    path = write("calibrated.gguf", **{"temperature.choice": 1.04, "score_bias.4.1": 0.12})
    cases = ("*temperature.choice-3", "*factor-choice-5", "*offset-score-[34]")
    report = check_here("--url", url, "--model", path, *(f"--case={case}" for case in cases))
    found = {result.id.split(".")[-1]: result for result in report.results}
    assert found["choice-3"].outcome == found["common-offset-score-3"].outcome == "pass"
    assert "the temperatures differ" in found["common-factor-choice-5"].cause
    assert "the score biases differ" in found["common-offset-score-4"].cause
    assert "says that it has plain.gguf, not calibrated.gguf" in terminal(report, False)
    assert "weights are Q8_0" in terminal(report, False)  # it has no general.file_type


def test_a_snapshot_of_a_quantized_file_passes_its_server_and_fails_another_file(quantized, tmp_path, monkeypatch):
    write, url = quantized
    monkeypatch.chdir(tmp_path)
    Path("r.jsonl").write_text("\n".join(body(filler(5, n), score(3)) for n in range(10)))

    def run(*arguments):
        return commands.main([*map(str, arguments), "--requests", "r.jsonl"], standalone_mode=False)

    same = write("same.gguf")
    assert run("snapshot", same, "--output", "s.jsonl") == 0
    heading, *answers = Path("s.jsonl").read_text().splitlines()
    assert json.loads(heading)["sha256"] == hashlib.sha256(same.read_bytes()).hexdigest()
    assert run("compare", "s.jsonl", url, "--json", "out.json") == 0
    noise = json.loads(Path("out.json").read_text())["noise"]
    assert 0.005 < noise["scatter"] < 2 * noise["floor"]
    assert run("snapshot", url, "--output", "s.jsonl") == 0
    assert Path("s.jsonl").read_text().splitlines()[1:] == answers
    assert run("compare", "s.jsonl", write("biased.gguf", **{"score_bias.3.0": 0.3})) == 1


@pytest.mark.thorough
def test_a_run_in_which_both_sides_refuse_everything_is_incomplete(cli, write):
    arguments = ("check", "--model", write("mine.gguf"), "--requests", "-", "--case", "model.parity.*")
    assert cli(*arguments, input=body(None) + body(None)).returncode == 3
    assert cli(*arguments, input=body(None) + body("s")).returncode == 0
    broken = write("broken.gguf", template="{{ raise_exception('no') }}")
    assert cli("check", "--model", broken, "--no-replicas").returncode == 3


@pytest.mark.parametrize(
    ("family", "changes", "request_text", "words"),
    [
        ("lev", {"temperatures": {}}, None, "no temperature at all"),
        ("laya", {"temperatures": {"choice.11": 0.1006}}, None, "choice.11 is extreme"),
        ("lev", {"vocabulary": replace(SPARSE, missing=b"C")}, None, "the labels C are not single tokens"),
        ("lev", {"template": "{{ state.a.b.c }}"}, None, "a plain choice question fails"),
        ("lev", {"template": "{{ state }}>"}, None, "renders differently"),
        ("lev", {"template": "{{ state | tojson }}>"}, None, "drops option names"),
        ("laya", {}, None, "50 options that share a long opening become identical"),
        (
            "lfm2-d1-omni",
            {},
            asking(numbered(2, filler(99))),
            "a budget cuts the state, question or options of request 1",
        ),
        ("openjev", {}, body("<|im_end|>"), "text becomes a control token in request 1"),
        ("lev", {"template": "{{ bos_token }}{{ state }}>"}, None, "the template prints bos_token"),
        ("lev", {"template": "<|im_strat|>{{ state }}>"}, None, "<|im_strat|> is cut into pieces"),
        ("lev", {"template": "{{ state }}>"}, None, "asks for the start token"),
        ("lev", {"vocabulary": replace(SPARSE, missing=b"p")}, None, "do not spell it"),
    ],
)
def test_faults_in_the_file_are_warned_of(family, changes, request_text, words, tmp_path):
    spool = Spool(filter(None, [request_text]))
    model = model_from(NumpyEngine(assemble(replace(variants(family)["main"], **changes))), "m")
    assert words in " ".join(inspect_model(model, spool).warnings)


def test_a_lost_pre_tokenizer_and_choices_that_follow_the_order_are_warned_of(tmp_path):
    file = assemble(replace(variants("openjev")["main"], gain=0))  # all scores are equal, so the first option wins
    file.metadata |= {"tokenizer.ggml.pre": None, "general.file_type": 42}
    spool = Spool([body("a", choice("cd")), body("b", noul()), body("c", choice("ef"))])
    with load(file.write(tmp_path / "m.gguf")) as model:
        found = inspect_model(model, spool)
    assert "weights are F32;" in found.note and "names no pre-tokenizer" in " ".join(found.warnings)
    assert "2 of 2 choices (100%) flip when their options are reversed, in request 1, 3" in found.warnings


def test_a_sound_file_gets_no_warning(write, tmp_path):
    vocabulary = replace(RICH, control=[text for text in RICH.control if len(text) > 1])  # one byte cannot be broken
    with load(
        write("m.gguf", "lfm3-d1", temperatures=dict.fromkeys(("choice", "score", "noul"), 1.0), vocabulary=vocabulary)
    ) as model:
        assert [
            text for text in inspect_model(model, Spool()).warnings if "coverage" not in text and "unread" not in text
        ] == []


def test_unread_spellings_can_change_the_decision(write):
    with load(write("m.gguf")) as model:
        logits = np.full(model.engine.size, -50, np.float32)
        for text, p in {"A": 0.2, "B": 0.1, " B": 0.4, "b": 0.1, "x": 0.2}.items():
            logits[model.engine.tokenize(text)[0]] = np.log(p)
        model.engine.logits = lambda prompt: [logits] * 2
        (coverage,) = CoverageMeter(model).measure(decide(model, asking(choice(["one", "two"]))))
    assert coverage.read == pytest.approx(0.3)
    assert [(each.spelling, each.option, round(each.probability, 3)) for each in coverage.unread] == [
        (" B", "two", 0.4),
        ("b", "two", 0.1),
    ]
    assert "from 'one' to 'two'" in coverage.warning


def test_explain_shows_the_stages_and_keeps_escapes_as_text(cli):
    done = cli("explain", "--family", "lev", body("a\x1b[2J", choice("cd"), noul()))
    assert done.returncode == 0 and "\x1b" not in done.stdout
    assert all(
        words in done.stdout
        for words in ("options reversed", "temperature 0.6", "rating 8", "label coverage", '"input_tokens"')
    )
    refused = json.loads(cli("explain", "--family", "lev", "-", "--json", input=body(None)).stdout)
    assert (refused["status"], refused["response"]["error"]["code"]) == (400, 400)


def test_compare_finds_drift_flips_and_crossings(cli, write, tmp_path):
    lines = [body(filler(9 * i + 1, i), choice("cd"), score(3), noul()) for i in range(12)] + [body(None)]
    (tmp_path / "r.jsonl").write_text("\n".join(lines))
    arguments = ("--requests", "r.jsonl", "--threshold", 0.8, "--max-flips", 0, "--json", "out.json")
    with load(write("a.gguf")) as model, serving(partial(respond, model)) as url:
        assert cli("compare", "a.gguf", url, *arguments, "--max-drift", 1e-4).returncode == 0
    done = cli("compare", "a.gguf", write("b.gguf", biases={"3.0": 9.0}), *arguments, "--plot", "drift.png")
    report = json.loads((tmp_path / "out.json").read_text())
    assert (done.returncode, report["refused_by_both"], report["by_type"]["choice"]["drift"]) == (1, 1, 0)
    assert report["flips"] and all(flip["type"] == "score" and flip["decisions"][1] == "0" for flip in report["flips"])
    assert report["crossings"] and len(report["by_length"]) > 1
    assert (tmp_path / "drift.png").read_bytes().startswith(b"\x89PNG")


def test_compare_names_a_bias_in_its_json_as_the_first_release_did(cli, write, tmp_path):
    other = write("b.gguf", biases={"3.0": 2.0}, temperatures={"score": 2.0})
    requests = "\n".join(body(filler(5, n), score(3)) for n in range(8))
    cli("compare", write("a.gguf"), other, "--requests", "-", "--json", "out.json", input=requests)
    (bias,) = json.loads((tmp_path / "out.json").read_text())["noise"]["biases"]
    assert bias["shape"] == "factor and biases"


def test_each_side_of_compare_has_its_own_formula_for_the_score(cli, write):
    other = next(name for name, row in FAMILIES.items() if row.score != FAMILIES["openjev"].score)
    done = cli("compare", write("a.gguf"), write("b.gguf", other), "--requests", "-", input=body("s", score(5)))
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_folder_needs_the_extra_which_the_error_names(write, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    (tmp_path / "config.json").write_text("{}")
    with load(write("m.gguf")) as model, pytest.raises(CannotRun, match=r"-m pip install 'torch.*' 'transformers"):
        open_original(tmp_path, model, None)


def test_the_documented_gate_fails_another_file(write, tmp_path, monkeypatch):
    recipe = {}
    exec(
        re.findall(r"(?s)```python\n(.*?)```", (Path(__file__).parents[2] / "docs/publisher.md").read_text())[1], recipe
    )
    monkeypatch.chdir(tmp_path)
    Path("requests.jsonl").write_text(body("a", noul()))
    arguments = ["snapshot", str(write("model.gguf")), "--requests", "requests.jsonl", "--output", "answers.jsonl"]
    commands.main(arguments, standalone_mode=False)
    write("model.gguf", temperatures={"noul": 9.0})
    with pytest.raises(AssertionError, match="1 answers moved"):
        recipe["test_the_answers_have_not_moved"]()


def test_export_lists_every_file_with_its_hash_and_spares_other_folders(cli, tmp_path):
    assert cli("export", "out").returncode == 0
    manifest = json.loads((tmp_path / "out/manifest.json").read_text())
    files = {path.relative_to(tmp_path / "out").as_posix(): path for path in tmp_path.glob("out/*/*")}
    assert manifest["sha256"] == {name: hashlib.sha256(path.read_bytes()).hexdigest() for name, path in files.items()}
    for name, family in manifest["families"].items():
        assert {
            case.get("variant", "main") for case in json.loads(files[family["golden"]].read_text())["cases"]
        } <= family["models"].keys(), name
    assert files["models/probe-kev.gguf"].read_bytes() == write_probe(tmp_path, "kev").read_bytes()
    assert cli("export", "out/models").returncode == 2


def test_mask_lists_tokens_and_says_why(cli, tmp_path):
    model = write_scripted(tmp_path)
    found = json.loads(cli("mask", "--model", model, '{"a":[', "--json", "--why", "]]", "--why", "<|read|>").stdout)
    assert PIECES.index(b"]}") in found["tokens"] and PIECES.index(b"]]") not in found["tokens"]
    assert [each["reason"] for each in found["why"]] == [
        "its byte 1 (']') does not close the open '{'",
        "it is a special token",
    ]
    assert cli("mask", "--model", model, "{]").returncode == 2
