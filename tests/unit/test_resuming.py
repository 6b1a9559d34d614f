"""An interrupted run resumes, but never with the answers of another model or another command."""

import gc
import random
from pathlib import Path
from unittest.mock import patch

import pytest
from formula_models import STATES, model
from serving import serving
from systemone_conformance.core.terminal import CannotRun
from systemone_conformance.own_model.journal import Journal
from systemone_reference import Refusal, Reply

MANY = [f"state {n}" for n in range(60)]
ANSWER = Reply(200, {"to": "a"})


@pytest.fixture
def interrupted(run):
    """A `compare` has ended at the 51st request. The answers of its second server can be replaced."""
    server = {"answer": model(), "asked": [], "gone": True}

    def answer(request):
        server["asked"].append(request)
        return Refusal("gone", 404).reply if server["gone"] and b"state 50" in request else server["answer"](request)

    with serving(model()) as first, serving(answer) as second:
        with pytest.raises(CannotRun, match="resume"):
            run(*(command := ("compare", first, second, "--max-flips", 0)), states=MANY)
        gc.collect()  # which lets go of its lock, as the end of a process does
        server.update(asked=[], gone=False)
        yield command, server


def test_the_same_command_resumes_and_leaves_nothing(interrupted, run, capsys):
    command, server = interrupted
    assert Path("cache/resume").stat().st_mode & 0o077 == 0
    assert run(*command, states=MANY) == 0
    assert "Resuming: 101 answers" in capsys.readouterr().err and len(server["asked"]) < 35
    assert not list(Path("cache/resume").iterdir())


def test_a_model_that_was_replaced_is_asked_again(interrupted, run, capsys):
    command, server = interrupted
    server["answer"] = model(lambda state, score: score if state in MANY[50:] else -score)
    assert run(*command, states=MANY) == 1 and "starts afresh" in capsys.readouterr().err


def test_a_noisy_server_resumes_unless_it_has_moved_by_more_than_its_noise(run, capsys):
    chance = random.Random(0)
    for shift, words in ((0, "Resuming"), (0.5, "starts afresh")):
        server = {"shift": 0, "gone": True}

        def answer(request, server=server):
            noisy = model(lambda state, score: score + chance.gauss(server["shift"], 0.1))
            return Refusal("gone", 404).reply if server["gone"] and b"state 50" in request else noisy(request)

        with serving(answer) as url:
            with pytest.raises(CannotRun):
                run("snapshot", url, states=MANY)
            gc.collect()
            server.update(shift=shift, gone=False)
            run("snapshot", url, states=MANY)
        assert words in capsys.readouterr().err


def test_other_requests_are_another_command(interrupted, run, capsys):
    assert run(*interrupted[0], states=[*MANY[:9], *STATES]) == 0 and "Resuming" not in capsys.readouterr().err


def test_two_runs_of_one_command_both_finish(run, capsys):
    first, second = Journal(["run"], fresh=False), Journal(["run"], fresh=True)
    first.keep(0, 0, ANSWER)
    second.keep(0, 0, ANSWER)
    second.finish()
    assert len(list(Path("cache/resume").glob("*/answers.jsonl"))) == 1  # the other run has dropped nothing
    first.finish()
    assert capsys.readouterr().err.count("\n") == 1 and not list(Path("cache/resume").iterdir())


@pytest.mark.parametrize(("harm", "kept"), [("cut", [0, 2]), ("overwritten", [2]), ("unwritable", [])])
def test_a_harmed_journal_costs_only_its_answers(harm, kept, run):
    def keep(*places):
        with patch("shutil.rmtree"):  # an interrupted run lets go of its files, and they stay
            journal = Journal(["run"], fresh=False)
            for place in places:
                journal.keep(0, place, ANSWER)
            journal.finish()
        return journal.kept[0]

    keep(0, 1)
    (file,) = Path("cache/resume").glob("*/answers.jsonl")
    if harm == "unwritable":  # even for root
        file.unlink()
        file.mkdir()
    else:
        file.write_bytes(file.read_bytes()[:-5] if harm == "cut" else b"\xff" * 9000)
    keep(2)
    assert keep() == dict.fromkeys(kept, ANSWER)
