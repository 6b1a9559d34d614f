"""Saved reports merge into one verdict, compare with older ones, and open whatever wrote them."""

import json
from pathlib import Path
from xml.etree import ElementTree

import pytest
from faults import right, varied
from real_server import check_here
from serving import Planted
from systemone_conformance.cli import cli as commands
from systemone_conformance.core.terminal import CannotRun
from systemone_conformance.divergences.variations import floats
from systemone_fixtures.schemas import violation

RELEASED = Path(__file__).parents[1] / "first_release/report.json"
CASES = ("--revision", "pinned", "--family", "kev", "--case", "render.floats.[wp]*", "--case", "render.json.[oa]*")
SIX_DIGITS = varied(floats("{:g}".format))


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reports")
    (folder / "known.txt").write_text("kev/render.*  we write floats our own way\n")
    known = ("--known", folder / "known.txt")
    runs = {"whole": (right, ()), "wrong": (SIX_DIGITS, ())}
    runs |= {f"shard-{n}": (right, ("--shard", f"{n}/2")) for n in (1, 2)}
    for name, (fault, flags) in runs.items():
        check_here(*CASES, *flags, "--json", folder / f"{name}.json", target=Planted(fault))
    (folder / "known.txt").write_text("kev/request.type.*  mended long ago\n")
    for n in (1, 2):
        flags = ("--case", "kev/request.type.*", "--revision", "pinned", "--shard", f"{n}/2", *known)
        assert check_here(*flags, "--json", folder / f"listed-{n}.json", target=Planted(right)).verdict == "pass"
    return folder


@pytest.fixture
def report(saved, capsys, monkeypatch):
    monkeypatch.chdir(saved)

    def run(*arguments):
        return commands.main(["report", *map(str, arguments)], standalone_mode=False), capsys.readouterr().out

    return run


def test_shards_merge_into_the_report_of_the_whole_run(report, saved, tmp_path):
    status, _ = report("shard-2.json", "shard-1.json", "--json", tmp_path / "merged.json")
    merged, whole = (json.loads(path.read_text()) for path in (tmp_path / "merged.json", saved / "whole.json"))
    assert status == 0 and not violation("report", merged)
    assert {name for name in whole if merged[name] != whole[name]} <= {"seconds", "date"}
    assert merged["results"][0]["model"] == "probe-kev.gguf" == merged["servers"][0]["command"][1] and merged["date"]


def test_a_missing_shard_is_incomplete_also_once_merged(report, tmp_path):
    status, text = report("shard-1.json", "--json", tmp_path / "part.json", "--junit", tmp_path / "part.xml")
    assert (
        status == 3
        and "shard 2/2 is missing" in text
        and ElementTree.parse(tmp_path / "part.xml").find(".//error") is not None
    )
    assert report(tmp_path / "part.json")[0] == 3 and report(tmp_path / "part.json", "shard-2.json")[0] == 0


def test_an_entry_that_is_stale_only_over_all_the_shards_fails_them(report):
    for flags in ((), ("--known", "known.txt")):
        status, text = report("listed-1.json", "listed-2.json", *flags)
        assert status == 1 and "kev/request.type.* no longer fails" in text
    assert report("listed-1.json")[0] == 3


def test_a_list_is_applied_to_a_saved_report_and_taken_off_again(report, tmp_path):
    assert report("wrong.json", "--write-known", tmp_path / "list")[0] == 1
    assert report("wrong.json", "--known", tmp_path / "list", "--json", tmp_path / "accepted.json")[0] == 0
    (tmp_path / "empty").write_text("")
    assert report(tmp_path / "accepted.json", "--known", tmp_path / "empty")[0] == 1


def test_against_lists_what_newly_fails_and_what_is_mended(report):
    status, text = report("wrong.json", "--against", "shard-1.json", "--against", "shard-2.json")
    assert (
        status == 1 and "Newly failing\n- the replies match the reference's if floats keep 6 digits: kev/render" in text
    )
    status, text = report("whole.json", "--against", "wrong.json")
    assert (
        status == 0
        and "Mended\n- the replies match the reference's if floats keep 6 digits" in text
        and "Newly" not in text
    )
    assert "No longer judged" in report("shard-1.json", "--against", "whole.json")[1]


def test_a_report_of_the_first_release_opens_in_every_form(report, tmp_path):
    forms = [word for form in ("json", "junit", "markdown", "html") for word in (f"--{form}", tmp_path / form)]
    status, _ = report(RELEASED, "--against", RELEASED, *forms)
    before, after = (json.loads(path.read_text()) for path in (RELEASED, tmp_path / "json"))
    assert status == {"pass": 0, "fail": 1}[before["verdict"]] and len(after["results"]) == len(before["results"])
    assert all(old.items() <= new.items() for old, new in zip(before["results"], after["results"], strict=True))


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("whole.json", "wrong.json"), "both have"),
        (("whole.json", "shard-1.json"), "not of one run"),
        (("known.txt",), "is not JSON"),
        ((RELEASED.with_name("compare.json"),), "not a report"),
        (("whole.json", "--json", "whole.json"), "would overwrite"),
    ],
)
def test_what_cannot_be_merged_is_refused(report, arguments, words):
    with pytest.raises(CannotRun, match=words):
        report(*arguments)


@pytest.mark.parametrize(
    ("check", "words"),
    [
        ("openjev/answer.choice.tie", "probe-openjev.exact.gguf"),
        ("kev/state.repeat.same-request", "Request 2"),
        ("lev/request.json.trailing-comma", "Refused with 400"),
    ],
)
def test_explain_shows_the_very_check(check, words, cli):
    done = cli("explain", check)
    assert done.returncode == 0 and words in done.stdout
