"""`snapshot`, and a snapshot as a side of `compare`."""

import json
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

import pytest
from faults import answering
from formula_models import SNAPSHOT, STATES, model, noisy
from serving import serving
from systemone_conformance.core.terminal import CannotRun
from systemone_conformance.own_model.snapshots import read_snapshot
from systemone_fixtures.cases.case import body, choice, noul, question
from systemone_fixtures.references import reference
from systemone_reference import Reply, respond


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


def test_the_heading_names_a_file_as_long_as_every_answer_is_that_files(run, taken):
    SNAPSHOT.write_text(of_a_file := taken.replace('"sha256": null', '"sha256": "abc"'))
    assert run("snapshot", model(noisy)) == 0 and SNAPSHOT.read_text() == of_a_file != taken
    assert run("snapshot", model(lambda state, score: score + (state == "s4"))) == 0
    assert '"sha256": null' in SNAPSHOT.read_text()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("line_end", ["\r\n", "\r", "\n\n"])
def test_a_snapshot_is_read_however_it_was_saved(encoding, line_end, run, taken):
    clean = read_snapshot(SNAPSHOT)
    SNAPSHOT.write_bytes(taken.replace("\n", line_end).encode(encoding))
    assert read_snapshot(SNAPSHOT).replies == clean.replies and run("compare", SNAPSHOT, model()) == 0


def test_a_snapshot_in_a_code_page_is_refused_by_that_cause(run, taken):
    SNAPSHOT.write_bytes(taken.replace('"s4"', '"café"').encode("cp1252"))
    with pytest.raises(CannotRun, match="save the snapshot as UTF-8"):
        run("compare", SNAPSHOT, model())


def test_an_update_takes_in_a_bias_and_new_requests(run, taken):
    sharper, states = model(lambda state, score: 1.3 * score), [*STATES[1:], "new\n", None]
    assert run("snapshot", sharper, "--prune", states=states) == 0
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


def test_nothing_is_dropped_unless_asked_and_two_models_are_never_mixed(run, taken, capsys):
    some = [STATES[0], "new"]
    assert run("snapshot", model(lambda state, score: score + 1), states=some) == 3
    assert SNAPSHOT.read_text() == taken and "the model has changed" in capsys.readouterr().out
    assert run("snapshot", model(noisy), states=some) == 0
    assert SNAPSHOT.read_text().startswith(taken) and "1 added, 0 dropped" in capsys.readouterr().out
    assert run("compare", SNAPSHOT, model(), states=some) == 0
    assert "11 of the snapshot's 13 requests were not asked" in capsys.readouterr().out.splitlines()[-1]
    assert run("snapshot", model(), "--prune", states=some) == 0 and "11 dropped" in capsys.readouterr().out


def test_only_on_request_does_a_snapshot_hold_the_requests(run, capsys):
    states = ["x" * 60 + "the rest", *STATES]
    assert run("snapshot", model(), states=states) == 0 and "the rest" not in SNAPSHOT.read_text()
    with pytest.raises(CannotRun, match="give --requests FILE"):
        run("compare", SNAPSHOT, model(), states=[])
    assert run("snapshot", model(), "--with-requests", states=states) == 0
    assert run("compare", SNAPSHOT, model(), states=[]) == run("compare", model(), SNAPSHOT, states=[]) == 0
    assert run("compare", SNAPSHOT, other := model(lambda state, score: -score), states=[]) == 1
    assert run("snapshot", other, states=[]) == run("compare", SNAPSHOT, other, states=[]) == 0
    assert run("snapshot", other, states=[*states, "y" * 60 + "more"]) == 0
    assert "the rest" in SNAPSHOT.read_text() and "more" not in SNAPSHOT.read_text()


def test_a_private_files_snapshot_is_private_and_its_rows_are_not_logged(run, capsys):
    run("compare", model(), model())
    assert 'the first request is {"state":"s0"' in capsys.readouterr().err
    Path("r.jsonl").chmod(0o600)
    assert run("snapshot", model()) == 0
    assert SNAPSHOT.stat().st_mode & 0o077 == 0 and '"s0"' not in capsys.readouterr().err


@pytest.mark.parametrize(
    ("flags", "states", "mode"),
    [((), [*STATES, "new"], 0o600), (("--with-requests",), STATES, 0o600), (("--prune",), STATES[1:], 0o644)],
)
def test_a_snapshot_becomes_private_when_it_gains_private_text(flags, states, mode, run):
    assert run("snapshot", model()) == 0
    SNAPSHOT.chmod(0o644)
    Path("r.jsonl").chmod(0o600)
    before = SNAPSHOT.read_text()
    assert run("snapshot", model(), *flags, states=states) == 0
    assert SNAPSHOT.read_text() != before and SNAPSHOT.stat().st_mode & 0o777 == mode


def publish(**changes):
    lines = [{"kind": "systemone-snapshot", "format": 1}]
    for request in (body(state, noul()) for state in STATES):
        lines.append({"body": json.loads(request), "answers": model()(request).body["answers"], **changes})
    SNAPSHOT.write_text("".join(json.dumps(line) + "\n" for line in lines))


def test_a_publishers_own_snapshot_is_a_gate_and_is_never_overwritten(run, capsys):
    publish(prompts=["a"])
    assert run("compare", SNAPSHOT, model(), states=[]) == run("compare", SNAPSHOT, model()) == 0
    assert "prompts are not compared" in capsys.readouterr().out
    assert run("compare", SNAPSHOT, model(lambda state, score: -score), states=[]) == 1
    with pytest.raises(CannotRun, match="written by other code"):
        run("snapshot", model())


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"prompt": "a"}, "no field 'prompt'"),
        ({"prompts": "a"}, "Expected `array`.*prompts"),
        ({"tokens": [1, 2]}, "Expected `array`.*tokens"),
        ({"answers": {"q": {"type": "noul", "noul": 3.5}}}, "noul"),
        ({"answers": {"q": {"noul": 0.5}}}, "`type`"),
        ({"prompts": ["a", "b"], "tokens": [[1]]}, "a list for each"),
        ({"answers": {"q": {"type": "choice", "probabilities": {"a": 0.5, "b": 0.2}}}}, "add up to 1"),
    ],
)
def test_a_slip_in_a_publishers_snapshot_is_named(changes, words, run):
    publish(**changes)
    with pytest.raises(CannotRun, match=f"line 2: .*{words}"):
        run("compare", SNAPSHOT, model(), states=[])


@pytest.mark.parametrize("status", [413, 422])
def test_a_row_that_is_refused_is_counted(status, run, capsys):
    def refusing(request):
        return Reply(status, {"detail": "no"}) if b'"s4"' in request else model()(request)

    assert run("compare", refusing, refusing, "--max-flips", 0) == 0
    assert "1 of the requests" in capsys.readouterr().out
    assert run("compare", model(), refusing, "--max-flips", 0) == 1


def test_two_names_of_one_model_are_pointed_out(run, capsys):
    with serving(model()) as url:
        run("compare", url, url, "--model-name", "old", "--model-name", "new", "--max-flips", 0)
    assert "Both model names are answered by one model, m" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("states", "shift", "status", "tag"), [(STATES, 0, 0, ""), (STATES, 3, 1, "failure"), (["new"], 0, 3, "error")]
)
def test_every_form_has_the_verdict(states, shift, status, tag, run, taken, capsys):
    forms = ("--junit", "r.xml", "--markdown", "r.md", "--html", "r.html")
    SNAPSHOT.write_text(taken.replace('"model": null', '"model": "<script>```"'))
    assert run("compare", SNAPSHOT, model(lambda state, score: score + shift), *forms, states=states) == status
    word = capsys.readouterr().out.splitlines()[-1].split(":")[0]
    assert {each.tag for each in ElementTree.parse("r.xml").findall(".//testcase/*")} == {tag} - {""}
    assert Path("r.md").read_text().startswith(f"## {word}") and "````text" in Path("r.md").read_text()
    assert f">{word}: " in (page := Path("r.html").read_text()) and "&lt;script&gt;" in page and "<script" not in page


def test_a_full_disk_costs_no_verdict_and_the_file_is_named(run, capsys):
    with pytest.raises(CannotRun, match=r"cannot write /dev/full \(No space"):
        run("compare", model(), model(), "--max-flips", 0, "--json", "/dev/full")
    assert "PASS" in capsys.readouterr().out


def test_a_request_that_a_snapshot_has_twice_must_agree(run):
    publish()
    text = SNAPSHOT.read_text()
    SNAPSHOT.write_text(text + text.splitlines()[1])
    assert run("compare", SNAPSHOT, model(), states=[]) == 0
    SNAPSHOT.write_text(text + text.splitlines()[1].replace('"answers"', '"prompts": ["a"], "answers"'))
    with pytest.raises(CannotRun, match=r"line 14: .*line 2 has the same request"):
        run("compare", SNAPSHOT, model(), states=[])


def test_only_an_answer_of_the_same_kind_shows_that_the_model_is_the_same(run, tmp_path):
    right = partial(respond, reference("openjev"))

    def snapshot(*requests):
        (tmp_path / "some.jsonl").write_text("\n".join(requests))
        return run("snapshot", right, "--requests", "some.jsonl", states=[])

    of_a_noul, of_a_choice, invalid, new = body("a", noul()), body("a", choice()), body(None), body("b", choice())
    assert snapshot(of_a_noul, of_a_choice, invalid) == 0
    assert [snapshot(old, new) for old in (invalid, of_a_noul, of_a_choice)] == [3, 3, 0]


def test_another_model_does_not_inherit_the_noise_floor(run, taken):
    assert run("snapshot", model(lambda state, score: -score)) == 0
    assert '"noise_floor": null' in SNAPSHOT.read_text()


def test_answers_to_other_questions_stop_the_run_and_a_further_field_does_not(run):
    def changing(change):
        return lambda request: Reply(200, {**(got := model()(request).body), "answers": change(got.get("answers"))})

    def only_valid(answer):
        return lambda request: answer(request) if b"state" in request else model()(request)

    assert run("snapshot", only_valid(changing(lambda answers: {"q": {**answers["q"], "confidence": 0.5}}))) == 0
    with pytest.raises(CannotRun, match="other questions"):
        run("snapshot", only_valid(changing(lambda answers: {"other": answers["q"]})))


def test_a_refusal_that_repeats_a_private_row_is_withheld(run, capsys):
    def refusing(request):
        return Reply(422, {"detail": request.decode()}) if b"Ada" in request else model()(request)

    for mode in (0o644, 0o600):
        Path("r.jsonl").touch()
        Path("r.jsonl").chmod(mode)
        assert run("compare", model(), refusing, "--max-flips", 0, "--json", "r.json", states=["a", "Ada"]) == 1
        assert ["Ada" in text for text in (capsys.readouterr().out, Path("r.json").read_text())] == [mode == 0o644] * 2
