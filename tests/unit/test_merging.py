"""A result stands only for what was run: shards are of one run, and families share only what they can load."""

import pytest
from faults import right
from real_server import check_here
from serving import LIKE_LLAMA, Planted
from systemone_conformance.targets.target import NotStarted

CHOSEN = ("--revision=pinned", "--family=kev", "--case=answer.noul.*")


@pytest.mark.parametrize(
    ("flags", "name", "words"),
    [
        ((), "another server", ["target", "the reference", "another server"]),
        (("--declare=media=false",), "the reference", ["--declare", "media=false"]),
        (("--case=render.floats.whole",), "the reference", ["--case", "render.floats.whole"]),
        (("--family=lev",), "the reference", ["--family", "lev"]),
        (("--golden-only",), "the reference", ["--golden-only"]),
    ],
)
def test_shards_of_different_runs_are_refused(flags, name, words, cli, tmp_path):
    check_here(*CHOSEN, "--shard=1/2", "--json", tmp_path / "1.json", target=Planted(right))
    check_here(*CHOSEN, *flags, "--shard=2/2", "--json", tmp_path / "2.json", target=Planted(right, name=name))
    done = cli("report", "1.json", "2.json")
    assert (done.returncode, done.stdout) == (2, "") and all(word in done.stderr for word in words), done.stderr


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
