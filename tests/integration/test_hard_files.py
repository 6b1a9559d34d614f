"""Model files that llama.cpp or Jinja cannot survive, and one model in several threads."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import pytest
from systemone_conformance.comparison.compare import Comparison
from systemone_fixtures.cases.case import body, filler
from systemone_fixtures.models.probes.catalogue import assemble, variants, write_probe
from systemone_reference import load, respond


@pytest.mark.parametrize(
    ("command", "family", "keys", "template", "words"),
    [
        ("check", "openjev", {"block_count": 0}, "s", "GGML_ASSERT"),
        ("serve", "openjev", {}, "{{ 9 ** (9 ** 9) }}", "limit of 1,000 digits"),
    ],
)
def test_a_deadly_file_gets_one_line(command, family, keys, template, words, cli, tmp_path):
    file = assemble(replace(variants(family)["main"], template=template))
    file.set(keys)
    done = cli(command, "--model", file.write(tmp_path / "model.gguf"), timeout=120)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1), done.stderr
    assert "model.gguf cannot be used" in done.stderr and words in done.stderr


def test_a_crash_while_loading_gets_one_line():
    script = "import ctypes\nfrom systemone_conformance.oracle.opening import catching_crashes\n"
    script += "with catching_crashes('model.gguf'): ctypes.CDLL(None).strlen(None)"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1) and "SIGSEGV" in done.stderr


def test_threads_share_a_model(tmp_path):
    requests = [body(filler(length, length)) for length in (10, 600, 40, 90, 20, 300, 60, 5)]
    with load(write_probe(tmp_path, "openjev")) as model, ThreadPoolExecutor(4) as threads:
        together = list(threads.map(partial(respond, model), requests))
        for request, reply in zip(requests, together, strict=True):
            assert Comparison(respond(model, request), reply).gap < 0.005
