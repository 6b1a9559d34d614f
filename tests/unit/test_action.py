"""The script of the GitHub Action, with a stand-in for uv."""

import os
import subprocess
from pathlib import Path

import pytest
import yaml
from systemone_conformance.commands.compare import compare

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize(
    ("server", "args", "warned"), [("", "--family kev", True), ("bin/llama-server", "", False), ("", "--url u", False)]
)
def test_an_empty_server_is_said_in_the_log_and_the_summary(server, args, warned, tmp_path):
    steps = yaml.safe_load((ROOT / "action.yml").read_text())["runs"]["steps"]
    (script,) = (step["run"] for step in steps if "SERVER" in step.get("env", {}))
    env = {"SERVER": server, "LAUNCH": "", "ARGS": args, "REPORTS": "out", "GITHUB_STEP_SUMMARY": "summary"}
    (tmp_path / "summary").touch()
    done = subprocess.run(
        ["bash", "-ec", "uv() { return 3; }\n" + script],
        cwd=tmp_path,
        env=os.environ | env,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 3
    assert ("::warning" in done.stdout, "No server was given" in (tmp_path / "summary").read_text()) == (warned, warned)


def outputs_of(step_id, folder, before="", **env):
    steps = yaml.safe_load((ROOT / "action.yml").read_text())["runs"]["steps"]
    (script,) = (step["run"] for step in steps if step.get("id") == step_id)
    (folder / "outputs").write_text("")
    env |= {"GITHUB_ACTION_PATH": str(ROOT), "GITHUB_OUTPUT": "outputs", "GITHUB_STEP_SUMMARY": "summary"}
    subprocess.run(["bash", "-eo", "pipefail", "-c", before + script], cwd=folder, env=os.environ | env)
    return dict(line.split("=") for line in (folder / "outputs").read_text().splitlines())


def test_args_may_be_a_block_of_several_lines(tmp_path):
    env = {"SERVER": "", "LAUNCH": "", "ARGS": "--family kev\n--server s\n--require-gpu\n", "REPORTS": "out"}
    outputs_of("check", tmp_path, 'uv() { printf "%s\\n" "$@" > words; }\n', **env)
    assert (tmp_path / "words").read_text().split("\n")[-6:] == [
        "--family",
        "kev",
        "--server",
        "s",
        "--require-gpu",
        "",
    ]
    assert not (tmp_path / "summary").exists()


def test_jobs_share_a_cache_only_if_they_would_fill_it_alike(tmp_path):
    def key(args="", own="false", **env):
        return outputs_of("machine", tmp_path, ARGS=args, OWN_SERVER=own, **env)["key"]

    keys = [key(), key("--backend cuda"), key("--backend vulkan"), key(own="true"), key(SYSTEMONE_CMAKE_ARGS="-DX=1")]
    assert len(set(keys)) == len(keys) and key("--seed 7 --backend cuda") == keys[1]


@pytest.mark.parametrize(("uv", "saved"), [('touch "$REPORTS/report.md"; return 1', True), ("return 2", False)])
def test_the_cache_is_saved_after_a_verdict_wherever_the_reports_are(uv, saved, tmp_path):
    (workspace := tmp_path / "workspace").mkdir()
    env = {"SERVER": "s", "LAUNCH": "", "ARGS": "", "REPORTS": str(tmp_path / "elsewhere")}
    assert outputs_of("check", workspace, f"uv() {{ {uv}; }}\n", **env) == ({"reported": "true"} if saved else {})
    saving = yaml.safe_load((ROOT / "action.yml").read_text())["runs"]["steps"][-1]
    assert "steps.check.outputs.reported == 'true'" in saving["if"] and "hashFiles" not in saving["if"]


def test_compare_runs_in_place_of_check_with_the_same_reports(tmp_path):
    env = {
        "SERVER": "",
        "LAUNCH": "",
        "COMPARE": "answers.jsonl\nmodel.gguf",
        "ARGS": "--max-flips 0",
        "REPORTS": "out",
    }
    outputs_of("check", tmp_path, 'uv() { printf "%s\\n" "$@" > words; }\n', **env)
    words = (tmp_path / "words").read_text().split()
    name, *arguments = words[words.index("systemone-conformance") + 1 :]
    given = compare.make_context(name, arguments).params
    assert (name, given["names"], given["max_flips"]) == ("compare", ("answers.jsonl", "model.gguf"), 0)
    assert given["junit"] == Path("out/report.xml") and not (tmp_path / "summary").exists()
