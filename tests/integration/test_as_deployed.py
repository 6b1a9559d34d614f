"""The real server is judged with the user's own settings and file."""

import base64
import copy
import json
import shlex

import pytest
from real_server import check_here, started
from systemone_conformance.core.processes import USER_ENVIRONMENT
from systemone_conformance.core.setups import SERVED
from systemone_conformance.reports.html import html
from systemone_conformance.reports.junit import junit
from systemone_conformance.reports.outline import FAILURES, sections, verdict_line
from systemone_conformance.reports.page import page_of
from systemone_conformance.reports.report import as_json
from systemone_conformance.reports.text import markdown, terminal
from systemone_conformance.run.plan import ON_PROBE
from systemone_fixtures.cases.case import body, choice, filler, noul, prompt_of
from systemone_fixtures.models.probes.catalogue import TEMPLATE_KEY, probe_file, write_probe
from systemone_fixtures.models.probes.templates import LABEL
from systemone_fixtures.models.replicas.files import replica_file
from systemone_fixtures.models.replicas.pictures import png
from systemone_fixtures.models.replicas.projector_files import RELEASED, write_replica_projector
from systemone_fixtures.models.replicas.replica import Replica, Shape
from systemone_fixtures.references import reference

SIZED = ("--case=*.as-served", "--case=*long*", "--case=state.batching.*", "--case=*together")
Q4 = ("-ctk", "q4_0", "-ctv", "q4_0")
SMOL, OTHER_QWEN = Shape("llama", 9, 3, 64), Shape("qwen35", 6, 2, 128, (("rope.dimension_count", 32),))


def own_file(path, family="pplx-decider", **replica):
    file = copy.copy(replica_file(family, Replica(**replica)))
    file.metadata = file.metadata | ({TEMPLATE_KEY: LABEL} if family == "pplx-decider" else {})
    return file.write(path)


def requests_in(path, requests):
    path.write_text("\n".join(requests))
    return path


def causes_of(report):
    return [group.title for group in sections(report).get(FAILURES, [])]


@pytest.mark.parametrize(
    ("family", "flags", "limit"),
    [
        ("laya", (), "answers at most 512 tokens; raise -ub"),
        ("clef", ("-ub", "512"), "answers at most 512 tokens; raise -ub"),
        ("lfm2-d1", ("-np", "4", "-c", "4096"), "answers at most 1,023 tokens; raise -c"),
        ("nimble", ("-c", "512"), "answers at most 511 tokens; raise -c"),
    ],
)
def test_what_does_not_fit_is_a_limit_and_no_failure(family, flags, limit):
    report = check_here("--family", family, *SIZED, "--", *flags)
    assert report.verdict == "pass" and limit in verdict_line(report), terminal(report)
    (trial,) = (result for result in report.results if result.id.endswith("replica.attention.long-prompt"))
    assert trial.outcome == "pass"


def test_a_refusal_of_what_does_fit_is_a_failure(llama_server, tmp_path):
    """Its log says 512, and it has 256."""
    wrapper = tmp_path / "llama-server"
    run = shlex.quote(str(llama_server))
    wrapper.write_text(f'#!/bin/bash\nexec {run} "$@" -ub 256 &> >(sed -u "s/\\(n_ubatch *= \\)256/\\1512/")\n')
    wrapper.chmod(0o755)
    report = check_here("--server", wrapper, "--case=laya/state.batching.long", "--revision=pinned")
    assert report.verdict == "fail" and "a valid request gets 500" in causes_of(report)[0]


@pytest.mark.parametrize("way", ["variables", "config.ini", "flags"])
def test_the_users_settings_count_however_they_are_given(way, tmp_path, monkeypatch):
    (tmp_path / "llama.cpp").mkdir()
    (tmp_path / "llama.cpp/config.ini").write_text("; mine\n[*]\nub = 256\nthreads=3\n[other]\nc = 512\n")
    variables = {
        "variables": {"LLAMA_ARG_UBATCH": "256", "LLAMA_ARG_THREADS": "3"},
        "config.ini": {"XDG_CONFIG_HOME": str(tmp_path)},
    }
    for name, value in variables.get(way, {}).items():
        monkeypatch.setitem(USER_ENVIRONMENT, name, value)
    flags = ("--", "-ub", "256", "-t", "3") if way == "flags" else ()
    report = check_here("--case=laya/state.batching.[lm]*", *flags)
    assert "a micro-batch of 256" in report.settings_note and "3 threads" in report.machine_note
    assert "most checks have no warm-up or --fit;" in report.changed_settings
    assert [result.outcome for result in report.results] == ["unsupported", "pass"]
    assert report.limits == ["answers at most 256 tokens; raise -ub, and -b with it"]


def test_every_form_says_what_the_suite_changed_and_what_the_server_cannot_do():
    report = check_here("--case=laya/request.context.as-served")
    for form in (terminal, as_json, *(lambda r, write=write: write(page_of(r)) for write in (markdown, html, junit))):
        assert "a micro-batch of 2,048 and no warm-up" in form(report) and "at most 512 tokens" in form(report)
    started_with = report.results[0].started
    assert not any(word in " ".join(started_with.variables) for word in ("THREADS", "BATCH", "CTX", "FIT"))
    assert "--no-warmup" not in started_with.command


def test_flags_that_move_the_endpoint_or_hide_the_log_pass(cli, tmp_path):
    flags = ("--api-prefix", "/llm", "--api-key", "first,second", "--log-file", "mine.log", "--log-disable")
    (tmp_path / "mine.log").write_text("last week")
    done = cli("check", "--case=kev/state.batching.as-served", "--", *flags)
    assert done.returncode == 0 and "backend cpu" in done.stdout, done.stdout + done.stderr
    assert (tmp_path / "mine.log").read_text() == "last week" and "second" not in done.stdout + done.stderr


def test_config_ini_gives_generated_models_no_projector_and_no_log_file(tmp_path, monkeypatch):
    (tmp_path / "llama.cpp").mkdir()
    (log := tmp_path / "mine.log").write_text("last week")
    (tmp_path / "llama.cpp/config.ini").write_text(
        f"[*]\nmmproj = no.gguf\nlog-file = {log}\nlog-disable = true\nub=256"
    )
    monkeypatch.setitem(USER_ENVIRONMENT, "XDG_CONFIG_HOME", str(tmp_path))
    report = check_here("--case=laya/request.context.as-served")
    assert report.verdict == "pass" and "at most 256 tokens" in verdict_line(report)
    assert log.read_text() == "last week"


@pytest.mark.thorough
def test_shards_from_machines_with_other_cores_merge(cli, monkeypatch):
    for shard in "12":
        monkeypatch.setenv("LLAMA_ARG_THREADS", shard)
        cli("check", "--case=kev/layout.readout.*", f"--shard={shard}/2", "--json", f"{shard}.json")
    done = cli("report", "1.json", "2.json")
    assert done.returncode == 0 and "1 thread or 2 threads" in done.stdout, done.stderr


def test_an_image_that_the_micro_batch_scales_down_is_a_limit(tmp_path):
    model = own_file(tmp_path / "mine.gguf", "lfm2-d1-omni")
    projector = write_replica_projector(tmp_path, "lfm2-d1-omni", Replica(), RELEASED)
    image = "data:image/png;base64," + base64.b64encode(png("mine", 640, 480)).decode()
    requests = requests_in(tmp_path / "r.jsonl", [body("s", choice({"a": "x", "b": "y"}), files=[image])])
    flags = ("--model", model, "--mmproj", projector, "--requests", requests, "--case=model.parity.request-1")
    report = check_here(*flags, "--", "-ub", "384")
    assert "scales an image down to" in report.results[0].detail and "fail" not in report.parts.values()


def test_a_micro_batch_that_no_image_fits_is_a_limit():
    report = check_here("--case=lfm2-d1-omni/replica.*.as-served", "--", "-ub", "64")
    assert report.verdict == "pass" and "has no room for an image; raise -ub" in verdict_line(report)


def test_two_different_models_are_refused(cli, tmp_path):
    done = cli("check", "--model", write_probe(tmp_path, "kev"), "--", "-m", write_probe(tmp_path, "lev"))
    assert done.returncode == 2 and "name one file" in done.stderr


def test_a_flag_that_changes_the_model_is_named():
    report = check_here("--case=kev/layout.readout.plain-0", "--", "--rope-scale", "2")
    assert report.verdict == "fail" and "The server has --rope-scale" in verdict_line(report)


def test_a_file_that_the_converter_writes_and_the_server_refuses_is_named():
    report = check_here("--case=laya/model.loads.*")
    assert report.verdict == "pass" and "laya-multilingual" in verdict_line(report)
    assert check_here("--case=laya/model.loads.*", "--strict").verdict == "fail"


def test_a_request_of_the_users_that_does_not_fit_fails_until_the_flag_is_raised(tmp_path):
    model = probe_file("laya").write(tmp_path / "mine.gguf")
    long = prompt_of(746, lambda text: body(text, noul()))(reference("laya"))
    flags = ("--model", model, "--requests", requests_in(tmp_path / "r.jsonl", [body(), long]), "--case=model.parity.*")
    report = check_here(*flags)
    (failure,) = (result for result in report.results if result.outcome == "fail")
    assert "it has 746 tokens, and the server answers at most 512 tokens; raise -ub" in failure.detail
    assert report.verdict == "fail" and "fail" not in report.parts.values()
    assert check_here(*flags, "--", "-ub", "1024").verdict == "pass"


@pytest.mark.parametrize(
    ("family", "shape", "weights"),
    [
        ("pplx-decider", SMOL, "Q8_0"),
        pytest.param("kev", OTHER_QWEN, "Q4_K", marks=pytest.mark.thorough),
        pytest.param("laya", Shape("modern-bert", 6, 6, 64), "F16", marks=pytest.mark.thorough),
        pytest.param("lfm2-d1", Shape("lfm2", 8, 2, 64), "Q6_K", marks=pytest.mark.thorough),
        pytest.param("lfm3-d1", Shape("lfm3", 4, 2, 64), "Q5_K", marks=pytest.mark.thorough),
        pytest.param("granite-switch", Shape("graniteswitch", 4, 1, 128), "Q8_0", marks=pytest.mark.thorough),
        pytest.param("lev", Shape("qwen3", 16, 8, 128), "BF16", marks=pytest.mark.thorough),
    ],
)  # fmt: skip
def test_one_run_has_probes_replicas_like_the_file_and_parity(family, shape, weights, tmp_path):
    model = own_file(tmp_path / "mine.gguf", family, shape=shape, weights=weights, seed=5)
    cases = ("--case=replica.[wgas]*", "--case=answer.noul.plain-0*", "--case=model.parity.*")
    report = check_here("--model", model, *cases)
    assert report.verdict == "pass", terminal(report)
    by_case = {result.id.split("/")[1]: result for result in report.results}
    assert by_case["answer.noul.plain-0"].model == str(model)
    assert by_case[f"answer.noul.plain-0{ON_PROBE}"].model == f"probe-{family}.gguf"
    heads = f"{shape.architecture}-{shape.heads}-on-{shape.key_heads}-heads-of-{shape.head_size}"
    assert f"{weights.lower()}-{heads}" in by_case[f"replica.weights.{weights.lower()}"].model
    assert "replica.weights.q2_k" not in by_case


@pytest.fixture
def deployment(tmp_path):
    requests = requests_in(tmp_path / "r.jsonl", [body(filler(30, n), choice("cd")) for n in range(24)])
    return own_file(tmp_path / "mine.gguf", shape=SMOL, weights="Q8_0"), requests


@pytest.mark.parametrize(("cache", "status"), [(Q4, 1), (("-ctk", "q8_0", "-ctv", "q8_0"), 0), ((), 0)])
@pytest.mark.thorough
def test_check_and_compare_agree_on_what_a_cache_costs(cache, status, deployment, cli, tmp_path):
    model, requests = deployment
    flags = ("--model", model, "--requests", requests, "--case=model.parity.*", "--case=calibration.*")
    report = check_here(*flags, "--", *cache)
    with started(model, None, *cache, settings=SERVED) as server:
        running = check_here("--url", server.client.url, *flags)
        done = cli("compare", model, server.client.url, "--requests", requests, "--within-noise", "--json", "c.json")
    assert (done.returncode, report.verdict, running.verdict) == (status, *[["pass", "fail"][status]] * 2)
    flips = f"{json.loads((tmp_path / 'c.json').read_text())['all']['flips']} of 24 decisions change"
    assert not cache or flips in terminal(report)
    if status:
        cost = "q4_0 KV cache changes the answers by more than the file's noise"
        assert causes_of(report) == [f"numerics: the kernels are right, but the {cost}"]
        assert causes_of(running) == [f"numerics: a {cost}"]


def test_a_file_whose_architecture_has_no_replica_is_named(tmp_path):
    report = check_here("--model", write_probe(tmp_path, "kev"), "--case=replica.weights.f32")
    assert report.verdict == "pass" and "replicas in llama, which the file has" in verdict_line(report)
