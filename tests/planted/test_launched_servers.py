"""`--launch` on another server than llama.cpp's, as a process. No compiler is within reach of these runs."""

import json
import os
import shlex
import sys
from pathlib import Path

import pytest

SCRIPTED = Path(__file__).parents[1] / "support/scripted_server.py"


@pytest.fixture
def check(cli, tmp_path):
    def run(mode, *arguments, more=()):
        command = shlex.join([sys.executable, str(SCRIPTED), mode, "{model}", "{port}", *more])
        env = {"PATH": str(tmp_path), "SYSTEMONE_CACHE": str(tmp_path / "cache")}
        flags = ("--launch", command, "--revision", "pinned", "--jobs", 1, "--json", "report.json")
        done = cli("check", *flags, *arguments, env=env)
        assert done.returncode != 2, done.stderr
        return done, json.loads((tmp_path / "report.json").read_text())

    return run


def test_a_crash_or_a_hang_fails_its_case_only_and_no_list_absorbs_it(check, tmp_path):
    (tmp_path / "known.txt").write_text("lev/* everything\n")
    flags = ("--declare", "families=lev", "--case", "render.floats.[dswl]*", "--timeout", 2, "--known", "known.txt")
    done, report = check("fragile", *flags)
    failed = {result["id"]: result for result in report["results"] if result["outcome"] != "pass"}
    assert (done.returncode, list(failed)) == (1, ["lev/render.floats.digits", "lev/render.floats.small"])
    assert "last words" in failed["lev/render.floats.digits"]["log"]
    assert "no reply within 2 s" in failed["lev/render.floats.small"]["cause"]


def test_a_family_that_does_not_load_is_unsupported_and_never_a_pass(check):
    done, report = check("no-kev", "--family", "kev", "--family", "openjev", "--case", "answer.noul.plain-0")
    assert (done.returncode, [family["verdict"] for family in report["families"]]) == (3, ["pass", "unsupported"])


def test_a_signal_on_the_json_probe_or_an_invalid_one_fails(check):
    cases = ("--case", "json.valid.start", "--case", "model.invalid.zero-temperature")
    _, report = check("segfault", "--declare", "families=kev", *cases)
    assert [(result["outcome"], "signal 11" in result["cause"]) for result in report["results"]] == [("fail", True)] * 2


def test_a_server_that_listens_first_and_has_no_completion_passes(check, tmp_path):
    (tmp_path / "offers.toml").write_text('format = 1\nimplementation = "mine"\nfamilies = ["clef"]\n', "utf-16")
    cases = ("--case", "json.valid.start", "--case", "media.order.one")
    done, report = check("listens-first", "--capabilities", "offers.toml", *cases, more=["{mmproj}"])
    assert (done.returncode, report["implementation"]) == (0, "mine")
    assert "Unchecked: constrained completion" in done.stdout.splitlines()[-1]


def test_the_server_gets_the_users_own_environment(check, tmp_path, monkeypatch):
    monkeypatch.delenv("OPENBLAS_NUM_THREADS")
    flags = ("--declare", "implementation=mine", "--declare", "families=kev", "--case", "request.criteria.generated")
    assert check("environment", *flags)[0].returncode == 0
    added = json.loads((tmp_path / "environment.json").read_text()).keys() - os.environ.keys()
    assert not [name for name in added if name.startswith(("OPENBLAS", "PYTHONSAFE", "HYPOTHESIS", "LLAMA_ARG"))]
