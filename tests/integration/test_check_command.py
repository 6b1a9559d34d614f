"""`check` as a user runs it: targets, verdicts, and what it leaves behind."""

import json
import os
import shlex
import signal
import socket
import subprocess
import sys
import time

import pytest
from real_server import started
from systemone_conformance.checks.model_free import ANSWERED_BY_ALL
from systemone_conformance.core.setups import Setup
from systemone_conformance.targets.probe_formats import RELEASED
from systemone_fixtures.models.probes.catalogue import assemble, variants, write_probe
from systemone_fixtures.schemas import violation
from systemone_fixtures.traits import traits
from systemone_reference.families import FAMILIES

FEW = ("--case", "render.floats.[wp]*", "--case", "answer.*")


@pytest.fixture
def check(cli, tmp_path):
    def run(*arguments, **options):
        done = cli("check", "--json", "report.json", *arguments, **options)
        assert done.returncode != 2, done.stderr
        report = json.loads((tmp_path / "report.json").read_text())
        assert violation("report", report) is None
        return done, report

    return run


def outcomes(report):
    return {result["id"].split("/")[1]: result["outcome"] for result in report["results"]}


def test_the_pinned_server_passes_from_a_folder_with_hostile_pytest_settings(check, tmp_path):
    (tmp_path / "conftest.py").write_text("raise SystemExit(9)")
    (tmp_path / "pytest.ini").write_text("[pytest]\naddopts = -k nothing")
    env = {"PYTEST_ADDOPTS": "-x --collect-only", "PYTEST_PLUGINS": "absent"}
    done, report = check("--family", "kev", "--family", "lev", "--case", "render.floats.*", "--jobs", 2, env=env)
    assert (done.returncode, report["verdict"], report["revision"], report["build"]["backend"]) == (
        0,
        "pass",
        "pinned",
        "cpu",
    )
    assert "library-floats" in done.stdout and "77.132714" not in done.stdout
    assert report["revision_id"] == "packed-questions"
    assert {path.name for path in tmp_path.iterdir()} == {"conftest.py", "pytest.ini", "report.json"}


def test_strict_fails_a_known_divergence_and_the_repeat_command_repeats_it(check, cli):
    done, report = check("--family", "kev", "--case", "render.floats.not-shortest", "--strict")
    (result,) = report["results"]
    assert (done.returncode, result["outcome"]) == (1, "fail")
    assert cli(*shlex.split(result["repeat"])[1:]).returncode == 1
    explained = json.loads(cli("explain", "--family", "kev", result["request_file"], "--json").stdout)
    assert "lon: 77.132714|" in explained["prompts"][0]["text"]


@pytest.mark.thorough
def test_one_cause_on_the_real_server_is_reported_once(check):
    flags = ("--", "--rope-freq-scale", "3")
    done, report = check("--family", "openjev", *FEW, *flags)
    assert (done.returncode, report["verdict"]) == (1, "fail")
    assert done.stdout.count("numerics: the prompt and its tokens are right, but the forward pass is wrong") == 1
    assert "\n2. " not in done.stdout


@pytest.mark.thorough
def test_shards_cover_a_run_once(check):
    whole = list(outcomes(check("--family", "lev", *FEW)[1]))
    assert [name for i in (1, 2) for name in outcomes(check("--family", "lev", *FEW, "--shard", f"{i}/2")[1])] == whole


def test_serve_passes_through_launch_even_when_strict(check):
    command = shlex.join(
        [sys.executable, "-m", "systemone_conformance", "serve", "--model", "{model}", "--port", "{port}"]
    )
    cases = ("--case", "render.floats.[nh]*", "--case", "media.order.one")
    done, report = check("--launch", command, "--family", "vllm-d3", *cases, "--strict")
    assert (done.returncode, set(outcomes(report).values())) == (0, {"pass"}), done.stdout


def test_a_written_list_accepts_its_run(cli):
    arguments = ("check", "--family", "kev", "--case", "render.floats.[wn]*", "--strict")
    assert cli(*arguments, "--write-known", "known.txt").returncode == 1
    assert cli(*arguments, "--known", "known.txt").returncode == 0
    assert cli(*arguments[:-1], "--known", "known.txt").returncode == 1  # stale without --strict


def test_a_running_probe_is_checked_in_full_and_the_key_stays_secret(check, cli, tmp_path):
    renamed = write_probe(tmp_path, "lfm2-d1").rename(tmp_path / "renamed.gguf")
    with started(renamed, None, "--api-key", "s3cret-key") as server:
        url = server.client.url
        done, report = check("--url", url + "/v1/systemone", *FEW, env={"SYSTEMONE_API_KEY": "s3cret-key"})
        wrong = cli("check", "--url", url, env={"SYSTEMONE_API_KEY": "wrong-key"})
    assert (done.returncode, report["scope"], report["families"][0]["name"]) == (0, "running-probe", "lfm2-d1"), (
        done.stdout
    )
    assert "s3cret" not in done.stdout + done.stderr + json.dumps(report)
    assert (wrong.returncode, wrong.stderr) == (
        2,
        "error: the server (401) refused the key: correct SYSTEMONE_API_KEY\n",
    )


@pytest.mark.parametrize("family", [name for name in FAMILIES if not traits(name).fixed_question])
def test_what_any_server_must_answer_is_answered_under_each_released_template(family, tmp_path):
    model, _ = RELEASED.write(tmp_path, Setup(family))
    with started(model) as server:
        assert {server.client.ask(request.encode()).status for request in ANSWERED_BY_ALL.values()} == {200}


def test_any_other_running_server_gets_the_model_free_checks(check, tmp_path):
    file = assemble(variants("openjev")["sparse"])
    with started(file.write(tmp_path / "mine.gguf")) as server:
        done, report = check("--url", server.client.url, "--family", "openjev")
    fitting = {outcome for name, outcome in outcomes(report).items() if not name.endswith("lookalike-far-end")}
    assert (done.returncode, report["scope"], fitting) == (0, "model-free", {"pass"})
    assert "model-free" in done.stdout.splitlines()[-1]


def closed_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--server", "./absent"], "there is no server"),
        (["--server", "false"], "exited with status 1"),
        (["--launch", "server --port {port}"], "{model}"),
        (["--url", "CLOSED"], "is the server running"),
        (["--family", "opnjev"], "did you mean openjev"),
        (["--model", "cut.gguf"], "cut short"),
        (["--model", "absent.gguf"], "No such file"),
        (["--known", "absent.txt"], "No such file"),
        (["--html", "absent/report.html"], "cannot write"),
        (["--require-gpu"], "no layer on a GPU"),
        (["--family", "kev", "--case", "nothing"], "no check matches"),
        (["--shard", "3/2"], "I/N"),
        (["--server", ""], "is a variable unset"),
        (["--timeout", "nan"], "not a number"),
        (["--revision", "newest"], "earlier, pinned"),
        (["--declare", "vision=true"], "no capability"),
        (["--declare", "families=kev", "--family", "lev"], "not among the families"),
    ],
)
def test_a_bad_target_gets_one_line(arguments, words, cli, tmp_path):
    (tmp_path / "cut.gguf").write_bytes(write_probe(tmp_path, "kev").read_bytes()[:500_000])
    done = cli("check", *(f"http://127.0.0.1:{closed_port()}" if word == "CLOSED" else word for word in arguments))
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1), done.stderr
    assert words in done.stderr


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_no_server_outlives_the_run(how, llama_server, tmp_path):
    def alive():
        pids = (tmp_path / "pids").read_text().split() if (tmp_path / "pids").exists() else []
        states = subprocess.run(
            ["ps", "-o", "stat=", "-p", ",".join(pids or ["0"])], capture_output=True, text=True
        ).stdout.split()
        return len(pids), [state for state in states if not state.startswith("Z")]

    def wait_for(condition):
        deadline = time.monotonic() + 120
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.05)

    wrapper = f'sh -c \'"$0" -m "$1" --port $2 & echo $! >> pids; wait\' {llama_server} {{model}} {{port}}'
    command = [
        sys.executable,
        "-m",
        "systemone_conformance",
        "check",
        "--launch",
        wrapper,
        "--family",
        "laya",
        "--examples",
        "5000",
    ]
    with subprocess.Popen(
        command,
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        env={**os.environ, "TMPDIR": str(tmp_path)},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job inherits it ignored
    ) as run:
        wait_for(lambda: alive()[0] >= 4 and alive()[1])
        run.send_signal(how)
        assert b"Traceback" not in run.communicate()[1]
    assert run.returncode == (130 if how == signal.SIGINT else -how)
    wait_for(lambda: not alive()[1])


@pytest.fixture
def plain_pytest(tmp_path):
    def run(options, *more):
        command = [
            sys.executable,
            "-m",
            "pytest",
            "-q",
            "--pyargs",
            "systemone_conformance.suite",
            "-pno:cacheprovider",
        ]
        env = {**os.environ, "SYSTEMONE_OPTIONS": "--family kev --case render.floats.[wn]* " + options}
        return subprocess.run([*command, *more], cwd=tmp_path, env=env, capture_output=True, text=True)

    return run


@pytest.mark.thorough
def test_plain_pytest_gives_the_verdict_and_the_files_of_check(plain_pytest, tmp_path):
    (tmp_path / "known.txt").write_text("kev/render.floats.not-shortest  our JSON library\n")
    done = plain_pytest("--strict --known known.txt --json report.json", "-n", "2")
    assert (done.returncode, "1 passed, 1 xfailed" in done.stdout) == (0, True), done.stdout
    assert json.loads((tmp_path / "report.json").read_text())["verdict"] == "pass"
    assert "1 failed, 1 passed" in plain_pytest("--strict").stdout
    stale = plain_pytest("--known known.txt")
    assert stale.returncode == 1 and "no longer fails" in stale.stdout


def test_help_imports_nothing_heavy():
    code = "import sys, systemone_conformance.cli; sys.exit(bool({'numpy', 'pytest', 'rich'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
