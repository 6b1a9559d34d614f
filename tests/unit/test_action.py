"""The script of the GitHub Action, with a stand-in for uv."""

import os
import subprocess
from pathlib import Path

import pytest
import yaml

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
