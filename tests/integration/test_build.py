"""`build`, on a stand-in tree that compiles in a second. The real tree is built for every other test."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from systemone_conformance.core.terminal import CannotRun
from systemone_conformance.targets.llama.source import unpack

PROJECT = """
cmake_minimum_required(VERSION 3.14)
project(stand-in NONE)
add_custom_command(OUTPUT compiled COMMAND sh ${CMAKE_SOURCE_DIR}/compile.sh ${CMAKE_SOURCE_DIR})
add_custom_target(llama-server DEPENDS compiled)
"""


@pytest.fixture
def tree(tmp_path):
    (tmp_path / "tree/tools/server").mkdir(parents=True)
    (tmp_path / "tree/tools/server/CMakeLists.txt").touch()
    (tmp_path / "tree/CMakeLists.txt").write_text(PROJECT)
    script = 'echo run >> "$1/runs"; sleep 1; [ ! -e "$1/broken" ] || { echo "a.cpp: error: no"; exit 1; };'
    script += " mkdir -p bin; touch bin/llama-server compiled"
    (tmp_path / "tree/compile.sh").write_text(script)
    return tmp_path / "tree"


def test_two_builds_at_once_compile_once(tree, tmp_path):
    command = [sys.executable, "-m", "systemone_conformance", "build", "--source", tree]
    env = {**os.environ, "SYSTEMONE_CACHE": str(tmp_path / "cache")}
    runs = [subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) for _ in range(2)]
    (path,) = {run.communicate()[0].strip() for run in runs}
    assert Path(path).is_file() and (tree / "runs").read_text() == "run\n"
    assert not (tmp_path / "cache/libraries").exists()  # the reference must not load a tree of another interface


def test_a_failed_build_says_why_and_the_next_goes_on(cli, tree, tmp_path):
    env = {"SYSTEMONE_CACHE": str(tmp_path / "cache")}
    (tree / "broken").touch()
    failed = cli("build", "--source", tree, env=env)
    assert failed.returncode == 2 and "a.cpp: error: no" in failed.stderr
    (tree / "broken").unlink()
    assert cli("build", "--source", tree, env=env).returncode == 0


def test_a_missing_compiler_gets_one_line(cli, tmp_path):
    done = cli("build", env={"SYSTEMONE_CACHE": str(tmp_path), "PATH": str(tmp_path), "CXX": ""})
    assert (done.returncode, done.stderr.count("\n")) == (2, 1) and "apt install build-essential" in done.stderr


def test_a_source_with_another_hash_is_not_unpacked(tmp_path):
    (tmp_path / "source.tar.gz").write_bytes(b"something else")
    with pytest.raises(CannotRun, match="SHA-256"):
        unpack(tmp_path / "source.tar.gz", tmp_path / "tree")
    assert not (tmp_path / "tree").exists()


def test_the_wheel_checks_a_server_from_outside_the_checkout(cli, tmp_path):
    root = Path(__file__).parents[2]
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=root, check=True)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / "site")
    env = {"PYTHONPATH": str(tmp_path / "site")}
    where = subprocess.run(
        [sys.executable, "-c", "import systemone_fixtures as f; print(f.__file__)"],
        env=env,
        capture_output=True,
        text=True,
    )
    assert where.stdout.startswith(str(tmp_path))
    assert cli("check", "--family", "kev", "--case", "answer.*", "--html", "report.html", env=env).returncode == 0
