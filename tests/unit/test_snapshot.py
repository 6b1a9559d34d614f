"""`snapshot`, a snapshot as a side of `compare`, and the journal of both. The servers here are made of a formula."""

import json
import math
import zlib
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from unittest.mock import patch

import pytest
from faults import answering
from serving import serving
from systemone_conformance.cli import cli
from systemone_conformance.core.terminal import CannotRun
from systemone_conformance.own_model.journal import Journal
from systemone_fixtures.cases.case import body, choice, noul, question
from systemone_fixtures.references import reference
from systemone_reference import Refusal, Reply, respond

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
        with ExitStack() as stack:
            words = [stack.enter_context(serving(each)) if callable(each) else str(each) for each in arguments]
            output = ["--output", str(SNAPSHOT)] if words[0] == "snapshot" else []
            return cli.main([*words, "--requests", "r.jsonl", *output], standalone_mode=False)

    return run


@pytest.fixture
def taken(run):
    """With the floor of a quantized file."""
    assert run("snapshot", model()) == 0
    floor = '"noise_floor": {"here": 0.07, "elsewhere": 0.07}'
    SNAPSHOT.write_text(SNAPSHOT.read_text().replace('"noise_floor": null', floor))
    return SNAPSHOT.read_text()


@pytest.mark.parametrize(
    ("server", "status", "words"),
    [
        (model(noisy), 0, "differ only by noise"),
        (model(decimals=2), 0, "differ only by noise"),
        (model(lambda state, score: score + 3 * (state == "s4")), 1, "line 5, 'q': by 1.5"),
        (model(lambda state, score: 1.3 * score), 1, "the factor is 1.3"),
        (model(lambda state, score: score + 0.5), 1, "lean towards the same options"),
        (model(lambda state, score: -score, tokens=10), 1, "the prompts differ"),
        (model(lambda state, score: None if state == "s4" else score), 1, "1 requests are not answered alike"),
    ],
)
def test_a_snapshot_is_a_gate(server, status, words, run, taken, capsys):
    assert run("compare", SNAPSHOT, server) == status
    assert words in capsys.readouterr().out


def test_what_a_snapshot_cannot_tell_is_incomplete(run, capsys):
    run("snapshot", model())
    assert run("compare", SNAPSHOT, model(), states=[*STATES, "new"]) == 3
    assert "lacks 1 of 13 requests, from line 13" in capsys.readouterr().out
    assert run("compare", SNAPSHOT, model(noisy)) == 3  # it has no floor
    assert run("compare", SNAPSHOT, model(lambda state, score: -score)) == 1


def test_noise_excuses_a_flip_but_not_between_sides_that_lean_apart(run):
    def tied(shift, others):
        return model(lambda state, score: shift if state == "s0" else score * others)

    limits = ("--max-flips", 0, "--noise-floor")
    assert run("compare", tied(0.02, 1), tied(-0.02, 1), *limits, 0.07) == 0
    assert run("compare", tied(0.02, 1), tied(-0.02, 1), *limits, 0) == 1
    assert run("compare", tied(0.02, 1), tied(-0.02, 1.5), *limits, 0.07) == 1


@pytest.mark.parametrize(
    ("field", "wrong"),
    [
        ("choice", lambda answer: min(answer["probabilities"], key=answer["probabilities"].get)),
        ("score", lambda answer: 2 - answer["score"]),
        ("confidence", lambda answer: answer["confidence"] / 2),
    ],
)
def test_a_value_that_does_not_follow_from_the_probabilities_fails(field, wrong, run):
    probe = reference("openjev")
    right, faulty = partial(respond, probe), answering(field, wrong)(lambda: probe, None)
    ask = partial(run, questions=[choice("cde"), question("score", ["low", "fair", "high"])])
    assert ask("compare", right, right) == 0
    for letter, sides in {"A": (faulty, right), "B": (right, faulty)}.items():
        assert ask("compare", *sides, "--json", "out.json") == 1
        result = json.loads(Path("out.json").read_text())
        assert result["all"]["drift"] == 0
        assert all(text.startswith(f"on {letter}, ") and f"({field} is " in text for text in result["exceeded"])
    assert ask("snapshot", faulty) == 3 and not SNAPSHOT.exists()


def test_an_update_rewrites_only_what_moved_by_more_than_noise(run, taken):
    assert run("snapshot", model(noisy)) == 0 and SNAPSHOT.read_text() == taken
    assert run("snapshot", model(lambda state, score: noisy(state, score) + (state == "s4"))) == 0
    lines = zip(taken.splitlines(), SNAPSHOT.read_text().splitlines(), strict=True)
    assert [number for number, (old, new) in enumerate(lines) if old != new] == [10]


def test_an_update_takes_in_a_bias_and_new_requests(run, taken):
    sharper, states = model(lambda state, score: 1.3 * score), [*STATES[1:], "new\n", None]
    assert run("snapshot", sharper, states=states) == 0
    assert run("compare", SNAPSHOT, sharper, "--max-drift", 1e-5, states=states) == 0


def test_a_bad_run_loses_nothing(run, taken):
    assert run("snapshot", model(lambda state, score: None if state == "s4" else -score)) == 3
    assert run("snapshot", model(), states=[None]) == 3
    assert run("snapshot", model(), states=["another file"]) == 3
    assert SNAPSHOT.read_text() == taken


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda text: "my notes", "is not a snapshot"),
        (lambda text: text[:-20], "line 25: the snapshot is damaged"),
        (lambda text: "".join(text.splitlines(keepends=True)[:4]), "line 4: the snapshot is damaged"),
        (lambda text: "<<<<<<< HEAD\n" + text, "line 1: the snapshot is damaged"),
        (lambda text: text.replace('"noul": 0.', '"noul": 7.', 1), "line 3: the snapshot is damaged"),
        (lambda text: text.replace('"format": 1', '"format": 2'), "of format 2: upgrade"),
    ],
)
def test_a_file_that_cannot_be_read_is_never_overwritten(spoil, words, run, taken):
    SNAPSHOT.write_text(spoil(taken))
    with pytest.raises(CannotRun, match=words):
        run("snapshot", "http://127.0.0.1:1")  # it is refused before the side is asked
    assert SNAPSHOT.read_text() == spoil(taken)


def test_a_folder_needs_a_gguf(run, tmp_path):
    with pytest.raises(CannotRun, match="add --model"):
        run("compare", tmp_path, model())


def answers_with(journal):
    return journal.remembering(lambda request: Reply(200, {"to": request}), "a", 0).body == {"to": "a"}


def test_two_runs_of_one_command_both_finish(run, capsys):
    first, second = Journal("run", fresh=False), Journal("run", fresh=True)
    assert answers_with(first) and answers_with(second)
    second.finish()
    assert first.remembering(None, "a", 0).body == {"to": "a"}  # the other run has dropped nothing
    first.finish()
    assert capsys.readouterr().err.count("\n") == 1 and not list(Path("cache/resume").iterdir())


@pytest.mark.parametrize("harm", ["cut", "overwritten", "unwritable"])
def test_a_harmed_journal_costs_one_line(harm, run, capsys):
    with patch("shutil.rmtree"):  # an interrupted run lets go of its files, and they stay
        answers_with(interrupted := Journal("run", fresh=False))
        interrupted.finish()
    (file,) = Path("cache/resume").glob("*/answers/cache.db")
    if harm == "unwritable":  # even for root
        file.unlink()
        file.mkdir()
    else:
        file.write_bytes(file.read_bytes()[:5000] if harm == "cut" else b"x" * 9000)
    journal = Journal("run", fresh=False)
    assert answers_with(journal)
    journal.finish()
    assert capsys.readouterr().err.count("\n") == 1
