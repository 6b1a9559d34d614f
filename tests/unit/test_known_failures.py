"""A list of known failures accepts only what it was written for, and writing it again loses nothing."""

import json
from functools import partial
from pathlib import Path
from unittest.mock import ANY

import pytest
from faults import right
from real_server import check_here
from serving import Planted
from systemone_conformance.cli import cli as commands
from systemone_conformance.reports.known import read_known
from systemone_conformance.reports.report import as_json, from_document
from systemone_fixtures.schemas import violation
from systemone_reference import respond

NOUL, CHOICE, LEGEND = "kev/answer.noul.plain-0", "kev/layout.readout.plain-0", "kev/response.shape.each-type"
RELEASED = Path(__file__).parents[1] / "second_release"  # written by it, for the mistake output_tokens
RELEASED_HEADER = "# systemone-conformance known failures, format 1\n"


def output_tokens(reply):
    reply["usage"]["output_tokens"] = 1


def input_tokens(reply):
    reply["usage"]["input_tokens"] += 1


def changing(field, change):
    def mistake(reply):
        for answer in reply["answers"].values():
            if field in answer:
                answer[field] = change(answer[field])

    return mistake


inverted_noul = changing("noul", lambda noul: 1 - noul)
halved_noul = changing("noul", lambda noul: noul / 2)
no_legend = changing("legend", lambda legend: dict.fromkeys(legend, "?"))


def making(*mistakes):
    def answer(model, body):
        reply = respond(model, body)
        for mistake in mistakes if reply.status == 200 else ():
            mistake(reply.body)
        return reply

    return lambda load, setup: partial(answer, load())


def check(fault, *flags, cases=(NOUL, CHOICE, LEGEND)):
    chosen = (f"--case={case}" for case in cases)
    return check_here("--revision=pinned", "--family=kev", *chosen, *flags, target=Planted(fault))


@pytest.fixture
def known(tmp_path, monkeypatch):
    monkeypatch.setenv("SYSTEMONE_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    return tmp_path / "known.txt"


@pytest.mark.parametrize(
    ("before", "after", "failing"),
    [
        ([output_tokens], [output_tokens, inverted_noul], NOUL),
        ([output_tokens], [output_tokens, no_legend], LEGEND),
        ([output_tokens], [output_tokens, input_tokens], CHOICE),
        ([output_tokens], [inverted_noul], NOUL),
        ([inverted_noul], [halved_noul], NOUL),
    ],
)
def test_a_written_entry_accepts_no_other_fault(before, after, failing, known, capsys):
    assert check(making(*before), "--write-known", known).verdict == "fail"
    assert check(making(*before), "--known", known, "--json", "old.json").verdict == "pass"
    report = check(making(*after), "--known", known, "--json", "new.json")
    assert report.verdict == "fail" and failing in [each.id for each in report.results if each.outcome == "fail"]
    assert "--write-known" in report.reasons[-1]
    assert violation("report", json.loads(known.with_name("new.json").read_text())) is None

    assert commands.main(["report", "old.json", "--against", "old.json"], standalone_mode=False) == 0
    assert "nothing has changed" in capsys.readouterr().out
    assert commands.main(["report", "new.json", "--against", "old.json"], standalone_mode=False) == 1
    changes = capsys.readouterr().out.partition("Failing in another way\n")[2].partition("\n\n")[0]
    assert failing in changes


@pytest.mark.parametrize(("glob", "second"), [("kev/*", inverted_noul), ("kev/*", no_legend), (NOUL, inverted_noul)])
def test_an_entry_that_names_no_cause_absorbs_one_at_most(glob, second, known):
    known.write_text(f"{RELEASED_HEADER}{glob}  we count the answer\n")
    run = partial(check, cases=[NOUL] if glob == NOUL else [NOUL, LEGEND])
    assert run(making(output_tokens), "--known", known).verdict == "pass"
    report = run(both := making(output_tokens, second), "--known", known)
    (reason,) = report.reasons
    assert report.verdict == "fail" and all(words in reason for words in ("line 2", "names no cause", "--write-known"))

    run(both, "--write-known", known)
    assert run(both, "--known", known).verdict == "pass"
    (entry,) = read_known(known).values()
    assert (entry.glob, entry.reason, len(entry.causes)) == (glob, "we count the answer", 2)


BY_HAND = f"""\
# ours, see the tracker
lev/*  not ported yet
kev/render.floats.*  # our JSON library

{LEGEND}  cause=answer/legend  we number the levels
"""


@pytest.mark.parametrize(
    ("fault", "cases", "flags", "added"),
    [
        (making(output_tokens), [NOUL], (), [NOUL]),
        (right, [NOUL, "kev/render.floats.whole"], (), []),  # one of the checks of an entry passes
        (making(output_tokens), [NOUL, "kev/response.shape.each-type"], ("--shard", "1/2"), None),
    ],
)
def test_writing_from_a_narrowed_run_keeps_the_other_entries(fault, cases, flags, added, known):
    known.write_text(BY_HAND)
    report = check(fault, "--write-known", known, *flags, cases=cases)
    assert BY_HAND in (written := known.read_text())
    added = [report.results[0].id] if added is None else added
    assert [entry.glob for entry in read_known(known).values()][3:] == added
    check(fault, "--write-known", known, *flags, cases=cases)
    assert known.read_text() == written


def test_a_mended_entry_keeps_its_reason_as_a_comment(known):
    known.write_text(BY_HAND)
    check(right, "--write-known", known)
    assert [entry.glob for entry in read_known(known).values()] == ["lev/*", "kev/render.floats.*"]
    assert "we number the levels" in known.read_text()


def test_a_released_list_accepts_its_fault_and_no_further_one(known):
    known.write_text((RELEASED / "known-failures.txt").read_text())
    assert check(making(output_tokens), "--known", known).families[0].counts["known"] == 3
    report = check(making(output_tokens, inverted_noul), "--known", known)
    assert report.verdict == "fail" and "--write-known" in report.reasons[-1]


@pytest.mark.parametrize("flags", [(), ("--known", str(RELEASED / "known-failures.txt"))])
def test_released_shards_open_whole_and_compare_with_todays_run(flags, known, capsys):
    paths = sorted(RELEASED.glob("shard-*.json"))
    shards = [json.loads(path.read_text()) for path in paths]
    for shard in shards:
        again = json.loads(as_json(from_document(shard)))
        assert violation("report", shard) is None and {key: again[key] for key in shard} == shard
    assert commands.main(["report", *map(str, paths), *flags, "--json", "old.json"], standalone_mode=False) == 0
    merged = json.loads(known.with_name("old.json").read_text())
    assert merged["results"] == [{**result, "server": ANY} for shard in shards for result in shard["results"]]

    for mistakes, words in [((), "nothing has changed"), ((inverted_noul,), "Failing in another way")]:
        check(making(output_tokens, *mistakes), "--json", "new.json")
        commands.main(["report", "new.json", "--against", "old.json"], standalone_mode=False)
        assert words in capsys.readouterr().out
