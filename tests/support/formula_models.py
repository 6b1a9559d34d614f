"""Servers that are made of a formula, and a fixture that runs `compare` and `snapshot` on them in this process."""

import json
import math
import zlib
from contextlib import ExitStack
from pathlib import Path

import pytest
from serving import serving
from systemone_conformance.cli import cli
from systemone_fixtures.cases.case import body, noul
from systemone_reference import Refusal, Reply

STATES = [f"s{n}" for n in range(12)]
NOUL = noul()
SNAPSHOT = Path("answers.jsonl")


def model(change=lambda state, score: score, tokens=9, decimals=17):
    def answer(request):
        if (state := json.loads(request).get("state")) is None:
            return Refusal("no state").reply
        if (score := change(state, zlib.crc32(state.encode()) % 100 / 25 - 2)) is None:
            return Refusal("broken", 500).reply
        answers = {"q": {"type": "noul", "noul": round(1 / (1 + math.exp(-score)), decimals)}}
        return Reply(200, {"model": "m", "answers": answers, "usage": {"input_tokens": tokens, "output_tokens": 0}})

    return answer


def noisy(state, score):
    return score + (zlib.crc32(state[::-1].encode()) % 9 - 4) / 40


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs a command in this process, with a server in place of each function."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SYSTEMONE_CACHE", str(tmp_path / "cache"))

    def run(*arguments, states=STATES, questions=(NOUL,)):
        Path("r.jsonl").write_text("\n".join(body(state, *questions) for state in states))
        requests = ["--requests", "r.jsonl"] if states else []
        with ExitStack() as stack:
            words = [stack.enter_context(serving(each)) if callable(each) else str(each) for each in arguments]
            output = ["--output", str(SNAPSHOT)] if words[0] == "snapshot" else []
            return cli.main([*words, *requests, *output], standalone_mode=False)

    return run
