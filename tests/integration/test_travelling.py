"""A failure's folder shows it without this tool, and a server behind a wrapper is checked in full."""

import json
import os
import sys
from unittest.mock import patch

import pytest
from real_server import asked_by_its_scripts, check_here
from systemone_conformance.targets.llama.build import build

# As a container does, it passes on no variable, and has the models under another path and no other.
CONTAINER = """
import os, sys
mounted, *command = sys.argv[1:]
assert not any(word.startswith(mounted) for word in command)
os.execve("/usr/bin/env", ["env", *(word.replace("/models/", mounted + "/") for word in command)], {})
"""


@pytest.mark.parametrize("flags", [(), ("--", "--api-key", "my-own-key")])
def test_a_failures_folder_shows_it_without_the_suite(flags, tmp_path):
    cases = ("--revision", "pinned", "--strict", "--case", "kev/render.floats.not-shortest")
    with patch.dict(os.environ):
        assert check_here(*cases, "--bundle", tmp_path / "bundle", *flags).verdict == "fail"
    (folder,) = (tmp_path / "bundle").glob("01-*")
    moved = folder.rename(tmp_path / "elsewhere")
    asked = asked_by_its_scripts(moved)
    counted = json.loads(asked.stdout)["usage"]["input_tokens"]
    assert asked.returncode == 1 and f"input_tokens is {counted} instead of" in asked.stderr
    assert f"{counted} input tokens instead of" in (moved / "issue.md").read_text()
    assert not any(b"my-own-key" in path.read_bytes() for path in moved.iterdir())


def test_a_server_that_gets_no_variable_and_other_paths_is_checked_in_full(tmp_path):
    (tmp_path / "container.py").write_text(CONTAINER)
    (shared := tmp_path / "shared").mkdir()
    server = f"{{variables}} {build() / 'llama-server'} -m {{model}} --host 127.0.0.1 --port {{port}} {{settings}}"
    launch = ("--launch", f"{sys.executable} {tmp_path / 'container.py'} {shared} {server}")
    cases = ("media.order.one", "state.batching.small-batches", "replica.attention.q8_0-flash", "replica.graph.threads")
    flags = ("--folder", shared, "--folder-as", "/models", "--family", "openjev", *(f"--case={case}" for case in cases))
    report = check_here(*launch, *flags)
    assert [result.outcome for result in report.results] == ["pass"] * len(cases)
    assert report.build.backend == "cpu" and not any(shared.iterdir())
