"""`git bisect run` with the documented command, on a history whose server is the real one with other flags."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from real_server import check_here
from systemone_conformance.targets.llama.build import build

ROOT = Path(__file__).parents[2]
PROJECT = """
cmake_minimum_required(VERSION 3.14)
project(stand-in NONE)
set(tree ${CMAKE_SOURCE_DIR})
add_custom_command(OUTPUT slow COMMAND echo run >> ${tree}/../runs COMMAND touch slow DEPENDS ${tree}/library)
add_custom_command(OUTPUT quick COMMAND sh -n ${tree}/server COMMAND install -D ${tree}/server bin/llama-server
                   COMMAND touch quick DEPENDS slow ${tree}/server)
add_custom_target(llama-server DEPENDS quick)
"""
WRONG = "--override-kv qwen35.rope.freq_base=float:100"
# git tries the broken ones before it finds the fault.
HISTORY = {
    "good": "",
    "still good": "",
    "loads no replica": "--override-kv qwen35.block_count=int:9",
    "does not compile": "(",
    "loads no model": "--no-such-flag",
    "good again": "",
    "the fault": WRONG,
    "bad": WRONG,
}


@pytest.mark.thorough
def test_the_faulty_commit_is_found_past_those_that_cannot_be_judged(tmp_path):
    (tree := tmp_path / "tree").joinpath("tools/server").mkdir(parents=True)
    for name, text in {"tools/server/CMakeLists.txt": "", "library": "", "CMakeLists.txt": PROJECT}.items():
        (tree / name).write_text(text)
    env = os.environ | {"SYSTEMONE_CACHE": str(tmp_path / "cache")}
    env |= {f"GIT_{who}_{what}": "test" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}

    def git(*words):
        return subprocess.run(["git", *words], cwd=tree, env=env, check=True, capture_output=True, text=True).stdout

    git("init")
    for subject, flags in HISTORY.items():
        (tree / "server").write_text(f'#!/bin/sh\n# {subject}\nexec {build() / "llama-server"} "$@" {flags}\n')
        git("add", ".")
        git("commit", "-m", subject)

    (documented,) = re.findall(r"git bisect run systemone-conformance (.*)", (ROOT / "docs/maintainer.md").read_text())
    command = [sys.executable, "-m", "systemone_conformance", *shlex.split(documented)]
    git("bisect", "start", "HEAD", f"HEAD~{len(HISTORY) - 1}")
    git("bisect", "run", *command)
    assert git("bisect", "log").splitlines()[-1].endswith("the fault")
    for back in (3, 4, 5):
        git("checkout", "--detach", f"refs/bisect/bad~{back - 1}")
        assert subprocess.run(command, cwd=tree, env=env, capture_output=True).returncode == 125
    assert (tmp_path / "runs").read_text() == "run\n"  # what no commit changes is built once


def test_it_stops_at_the_first_failure_and_makes_no_diagnosis():
    (result,) = check_here("--bisect", "--case=kev/replica.weights.*", "--", *WRONG.split()).results
    assert result.cause_ids == ("unexplained/undiagnosed",)
