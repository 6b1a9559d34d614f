"""A result stands only for what was run: shards are of one run, and families share only what they can load."""

import json
from functools import partial

import pytest
from faults import right
from real_server import check_here
from serving import LIKE_LLAMA, Planted, serving
from systemone_conformance.targets.target import NotStarted
from systemone_fixtures.references import reference
from systemone_reference import respond

CHOSEN = ("--revision=pinned", "--family=kev", "--case=answer.noul.*")


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("--server=another",), ["--server", "another"]),
        (("--declare=media=false",), ["--declare", "media=false"]),
        (("--case=render.floats.whole",), ["--case", "render.floats.whole"]),
        (("--family=lev",), ["--family", "lev"]),
        (("--golden-only",), ["--golden-only"]),
    ],
)
def test_shards_of_different_runs_are_refused(flags, words, cli, tmp_path):
    check_here(*CHOSEN, "--shard=1/2", "--json", tmp_path / "1.json", target=Planted(right))
    check_here(*CHOSEN, *flags, "--shard=2/2", "--json", tmp_path / "2.json", target=Planted(right))
    done = cli("report", "1.json", "2.json")
    assert (done.returncode, done.stdout) == (2, "") and all(word in done.stderr for word in words), done.stderr


@pytest.mark.parametrize("has_flags", [True, False], ids=["today's reports", "those of a release without flags"])
def test_shards_of_two_running_servers_are_refused(has_flags, cli, tmp_path):
    answer = partial(respond, reference("kev"))
    with serving(answer) as first, serving(answer) as second:
        for index, url in enumerate([first, second], start=1):
            check_here(*CHOSEN, "--url", url, f"--shard={index}/2", "--json", path := tmp_path / f"{index}.json")
            path.write_text(
                json.dumps({k: v for k, v in json.loads(path.read_text()).items() if has_flags or k != "flags"})
            )
    done = cli("report", "1.json", "2.json")
    assert done.returncode == 2 and first in done.stderr and second in done.stderr


def test_shards_may_differ_in_what_depends_on_the_machine(cli, tmp_path):
    for index, flags in enumerate([(), ("--timeout=90", "--folder", tmp_path)], start=1):
        check_here(*CHOSEN, *flags, f"--shard={index}/2", "--json", tmp_path / f"{index}.json", target=Planted(right))
    assert cli("report", "1.json", "2.json").returncode == 0


@pytest.mark.parametrize(
    ("loads", "passing"),
    [
        (lambda setup: True, {"openjev", "kev", "lev"}),
        (lambda setup: setup.family == "openjev", {"openjev"}),
        (lambda setup: setup.family == "lev", {"lev"}),
        (lambda setup: setup.family != "kev" or not setup.replica, {"openjev", "lev"}),
    ],
    ids=["all", "only openjev", "only lev", "kev's probe but not its replica"],
)
def test_no_pass_is_shared_to_a_family_that_does_not_load(loads, passing):
    def fault(load, setup):
        return right(load, setup) if loads(setup) else NotStarted(1, "no such family")

    flags = ("--revision=pinned", "--family=openjev", "--family=kev", "--family=lev", "--case=replica.weights.q8_0")
    report = check_here(*flags, target=Planted(fault, description=LIKE_LLAMA))
    assert {result.family for result in report.results if result.outcome == "pass"} == passing
    assert (report.verdict == "pass") == (len(passing) == 3)
    assert len(passing) < 3 or sum(bool(result.shared_from) for result in report.results) == 2
