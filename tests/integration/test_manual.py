"""The commands on each kind of user's page, and the recipes for CI, run as they are written."""

import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
from filelock import FileLock
from systemone_conformance.core.processes import Child
from systemone_fixtures.cases.case import body, choice, noul
from systemone_fixtures.models.probes.catalogue import write_probe
from systemone_fixtures.references import reference
from systemone_reference import decide

ROOT = Path(__file__).parents[2]
ENV = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
REQUESTS = [body(state, choice("cde"), noul()) for state in ("a late bus", "a lost key", {"seats": 2})]


def blocks(page, language="sh"):
    return re.findall(rf"(?s)```{language}\n(.*?)```", (ROOT / f"docs/{page}.md").read_text())


def script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


@pytest.fixture
def run(tmp_path, llama_server):
    """This runs a block in a folder that has the files which the pages speak of, and gives its output."""
    script(tmp_path / "llama-server", f'exec {llama_server} "$@"')
    write_probe(tmp_path, "vllm-d3").rename(tmp_path / "model.gguf")
    (tmp_path / "requests.jsonl").write_text("\n".join(REQUESTS))

    def run(block):
        lock = FileLock(Path(tempfile.gettempdir()) / f"systemone-{'port' if ' &' in block else os.getpid()}.lock")
        with lock, tempfile.TemporaryFile() as output:
            with Child(["bash", "-ec", block], output, ENV, tmp_path) as shell:
                status = shell.process.wait()
            output.seek(0)
            said = output.read().decode(errors="replace")
        assert status == ("# exits 1" in block), f"{block}\n{said[-3000:]}"
        return said

    return run


@pytest.mark.parametrize("number", [pytest.param(0, marks=pytest.mark.thorough), 1])
def test_the_operators_page(number, run):
    assert len(found := blocks("operator")) == 2
    assert "PASS: the server conforms" in run(found[number])


def test_the_maintainers_page(run, tmp_path, llama_server):
    script(tmp_path / "build/bin/llama-server", f'exec {llama_server} "$@" --override-kv qwen35.rope.freq_base=float:9')
    checking, repeating, _ = blocks("maintainer")  # test_bisect.py runs the last
    assert "ROPE: " in run(checking)
    assert "is off by" in run(repeating)


@pytest.mark.thorough
def test_the_porters_page(run, tmp_path, llama_server):
    script(tmp_path / "my-server", f'exec {llama_server} -m "$@"')
    explaining, checking, tensors, exporting, replaying = blocks("porter")
    assert "Prompt 1" in run(explaining) and "PASS" in run(checking)
    run(tensors.splitlines()[0])
    np.savez(tmp_path / "port.npz", **np.load(tmp_path / "right.npz"))
    run(tensors + exporting)
    differing = re.findall(r"(?m)^render\.\S+", run(replaying))
    assert differing and all(name.startswith("render.integers.") for name in differing)


def test_the_publishers_page(run, tmp_path, monkeypatch):
    answers = {}

    def prompt_for(state, question):
        decision = decide(reference("vllm-d3"), json.dumps({"state": state, "questions": {"q": question}}))
        answers[decision.prompts[0].text] = decision.response["answers"]["q"]
        return decision.prompts[0].text

    monkeypatch.chdir(tmp_path)
    exec(
        blocks("publisher", "python")[0],
        {"requests": map(json.loads, REQUESTS), "prompt_for": prompt_for, "answer": answers.get},
    )
    (tmp_path / "smaller.gguf").write_bytes((tmp_path / "model.gguf").read_bytes())
    assert ["PASS" in run(block) for block in blocks("publisher")] == [True] * 3


@pytest.mark.thorough
def test_the_recipe_for_pytest(run):
    (recipe,) = blocks("reports")
    assert "PASS: the server conforms" in run(recipe)


@pytest.mark.thorough
def test_the_recipe_for_tox_needs_no_compiler(run, tmp_path, llama_server):
    script(tmp_path / "build/bin/llama-server", f'exec {llama_server} "$@"')
    (recipe,) = blocks("reports", "ini")
    (tmp_path / "tox.ini").write_text(recipe.replace("git+URL", ROOT.as_uri()))
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "tools"], check=True)
    command = "CC=false CXX=false PIP_NO_CACHE_DIR=1 tools/bin/tox -e conformance -- --no-replicas"
    assert "PASS: the server conforms" in run(f"tools/bin/pip install -q tox\n{command}")
