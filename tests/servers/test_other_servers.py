"""Real servers of other people, checked as a user would. Each test prints its row of the table in docs/servers.md."""

import json
import shlex
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path

import pytest

PROGRAMS = Path(sys.executable).parent
MODELS = json.dumps(dict.fromkeys(("english", "multilingual", "typed-decisions"), "{model}"))
LAYA = ["env", "HF_HUB_OFFLINE=1", "LAYA_HOST=127.0.0.1", "LAYA_PORT={port}", "LAYA_DEVICE=cpu", "LAYA_THREADS=1"]
LAYA += [f"LAYA_EXTRA_MODELS={MODELS}"]
AS_LAYA = ("--format", "hf", "--family", "laya", "--timeout", "120", "--jobs", "1")
FAIRLY = ("--rules", "makers", "--dialect", "typesafe")


@pytest.fixture
def check(cli, tmp_path):
    def run(package, *flags):
        done = cli("check", *flags, "--json", "report.json")
        assert done.returncode in (0, 1), done.stdout + done.stderr
        report = json.loads((tmp_path / "report.json").read_text())
        print(f"{package} {version(package)}\n{done.stdout}")
        return report

    return run


def faults(report):
    failed = [result for result in report["results"] if result["outcome"] == "fail" and result["level"] == "MUST"]
    return [{"id": result["id"], **fault} for result in failed for fault in (result, *result.get("also", ()))]


def laya(*command):
    return "--launch", shlex.join([*LAYA, *map(str, command or [PROGRAMS / "laya-serve"])])


def test_laya_has_the_right_prompt_and_numbers(check):
    report = check("laya", *laya(), *AS_LAYA, *FAIRLY)
    assert report["parts"] == {"prompt": "pass", "numbers": "pass", "wire": "fail"}
    assert not [f for f in faults(report) if f["id"].startswith(("laya/render", "laya/calibration", "laya/layout"))]
    assert {"typesafe.errors", "request.questions"} <= {fault["requirement"] for fault in faults(report)}
    assert "rounded to 4 decimals" in report["conventions"][0] and "entropy" in report["conventions"][1]


@pytest.mark.parametrize(
    ("mistake", "cases", "part", "words"),
    [
        ("compact_state", "render.json.[oa]*", "prompt", "[2,[3,4]]"),
        ("levels_from_one", "calibration.bias.*", "prompt", "level 3:"),
        ("no_clamp", "calibration.temperature.*", "numbers", "the temperature is"),
    ],
)
def test_a_mistake_planted_in_laya_is_found(check, mistake, cases, part, words):
    server = laya(sys.executable, Path(__file__).with_name("laya_with.py"), mistake)
    found = faults(check("laya", *server, *AS_LAYA, *FAIRLY, "--case", cases))
    assert {fault["part"] for fault in found} == {part} and len({fault["cause"] for fault in found}) == 1
    said = [fault.get("diff", "").rpartition("\nserver")[2] + fault.get("detail", "") for fault in found]
    assert any(words in text for text in said)
    assert mistake != "no_clamp" or found[0]["cause_ids"][0] == "calibration/temperature"


def test_without_the_flags_the_report_says_which_fit(check):
    cases = ("--case", "layout.readout.*", "--case", "calibration.temperature.choice-*", "--case", "request.type.*")
    assert check("laya", *laya(), *AS_LAYA, *cases)["fitting_flags"] == ["--dialect typesafe", "--rules makers"]


@contextmanager
def mock(*flags):
    with socket.socket() as finder:
        finder.bind(("127.0.0.1", 0))
        port = finder.getsockname()[1]
    process = subprocess.Popen([PROGRAMS / "jevcompat", "mock", "--host", "127.0.0.1", "--port", str(port), *flags])
    try:
        while process.poll() is None:
            with socket.socket() as knock:
                if knock.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.1)
        yield f"127.0.0.1:{port}"
    finally:
        process.terminate()
        process.wait()


def test_the_mock_of_the_contract_passes_its_dialect(check, cli):
    with mock() as url:
        assert check("jevcompat", "--url", url, "--dialect", "typesafe")["verdict"] == "pass"
        assert check("jevcompat", "--url", url, "--model-name", "mock")["fitting_flags"] == ["--dialect typesafe"]
        assert "--dialect typesafe" in cli("check", "--url", url).stderr


@pytest.mark.parametrize(
    ("fault", "requirement"),
    [
        ("validation-400", "typesafe.errors"),
        ("500-on-unknown-type", "typesafe.errors"),
        ("cap-64", "typesafe.limits"),
        ("reject-array-state", "request.state"),
        ("strict-ids", "request.questions"),
        ("string-only-text", "request.instructions"),
        ("noul-two-sided", "request.criteria"),
        ("nfd-keys", "response.shape"),
        ("float-usage", "response.usage"),
        ("choice-sum", "calibration.softmax"),
        ("choice-second", "answer.choice"),
        ("score-argmax", "answer.score"),
        ("legend-1-based", "answer.legend"),
        ("id-leaks", "invariant.independence"),
    ],
)
def test_what_the_mock_gets_wrong_on_purpose_fails(check, fault, requirement):
    with mock("--fault", fault) as url:
        report = check("jevcompat", "--url", url, "--dialect", "typesafe")
    assert requirement in {each.get("requirement") for each in faults(report)}
