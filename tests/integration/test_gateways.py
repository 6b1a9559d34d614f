"""A faulty gateway before the real server fails with its one true cause, whatever the server has loaded."""

import copy
import shlex
import sys
from pathlib import Path

import gateway
import pytest
from real_server import check_here, started
from systemone_conformance.reports.outline import FAILURES, sections
from systemone_conformance.targets.client import Client
from systemone_fixtures.models.probes.catalogue import TEMPLATE_KEY, write_probe
from systemone_fixtures.models.probes.templates import LABEL
from systemone_fixtures.models.replicas.files import replica_file
from systemone_fixtures.models.replicas.replica import Replica
from thorough import of_which_in_ci

STATE, TEXT = ("--case=state.repeat.*",), ("--case=render.text.*",)
LENGTH, QUESTIONS = ("--case=request.context.[lo]*",), ("--case=request.questions.*",)
CHANGED = "rendering/text-changed"


@pytest.fixture(scope="module")
def probe(tmp_path_factory):
    with started(write_probe(tmp_path_factory.mktemp("probe"), "kev")) as server:
        yield server


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    """A server with a file that is no probe, and that file."""
    file = copy.copy(replica_file("pplx-decider", Replica(weights="Q8_0")))
    file.metadata = file.metadata | {TEMPLATE_KEY: LABEL}
    with started(path := file.write(tmp_path_factory.mktemp("own") / "mine.gguf")) as server:
        yield server, path


def the_one_failure(report):
    (group,) = sections(report)[FAILURES]
    return group.example.cause_ids[0], group.example.detail


FAULTS = [
    ("kept-connection", STATE, "server/kept-connection", ""),
    ("16-answers", QUESTIONS, "answer/other-answers", '"q16" has null'),
    ("64-answers", QUESTIONS, "answer/other-answers", '"q64" has null'),
    ("cache-without-order", STATE, "server/cached", "the order of the options"),
    ("cache-without-case", STATE, "server/cached", "upper and lower case"),
    ("cache-of-beginnings", STATE, "server/cached", "the end of a long text"),
    ("cut-to-1500", LENGTH, "parsing/cut-state", "became"),
    ("cut-to-6000", LENGTH, "parsing/cut-state", "became"),
    ("quotes", TEXT, CHANGED, "“"),
    ("entities", TEXT, CHANGED, "&"),
    ("blank-lines", TEXT, CHANGED, r"\n\n\n"),
    ("spaces", TEXT, CHANGED, "  "),
    ("percent-escapes", TEXT, CHANGED, "%"),
    ("nfkc", TEXT, CHANGED, ""),
    ("descriptions", TEXT, CHANGED, "&"),
    ("instructions", TEXT, CHANGED, "&"),
]


@pytest.mark.parametrize(
    "row",
    of_which_in_ci(FAULTS, *FAULTS[::4], FAULTS[6]),
    ids=lambda row: row[0],
)
def test_a_fault_is_named_on_a_probe_and_without_any_reference(row, probe, own):
    fault, cases, cause, shown = row
    for server, chosen, scope in ((probe, cases, "running-probe"), (own[0], (), "model-free")):
        with gateway.before(server, fault) as url:
            report = check_here("--url", url, *chosen)
        found, detail = the_one_failure(report)
        assert (report.scope, found) == (scope, cause) and shown in detail


@pytest.mark.thorough
def test_answers_in_the_place_of_others_fail_with_a_reference_and_without(own):
    with gateway.before(own[0], "repeated-answers") as url:
        assert check_here("--url", url, "--model", own[1], *QUESTIONS).verdict == "fail"
        assert the_one_failure(check_here("--url", url, *QUESTIONS))[0] == "server/copied-answers"


def test_a_full_context_is_no_excuse_for_a_request_that_fits(tmp_path):
    with started(write_probe(tmp_path, "kev"), None, "-c", "2048") as server, gateway.before(server, "crowded") as url:
        assert check_here("--url", url, *QUESTIONS).verdict == "fail"


def test_a_cut_is_seen_behind_a_gateway_that_hides_the_servers_sizes(own, monkeypatch):
    monkeypatch.setattr(Client, "look", lambda *_: None)
    with gateway.before(own[0], "cut-to-6000") as url:
        assert the_one_failure(check_here("--url", url, "--model", own[1], *LENGTH))[0] == "parsing/cut-state"


def test_a_right_gateway_passes(probe, own):
    for server, flags in ((probe, ()), (own[0], ()), (own[0], ("--model", own[1]))):
        with gateway.before(server, "right") as url:
            assert check_here("--url", url, *flags).verdict == "pass"


@pytest.mark.parametrize(
    ("fault", "cause", "shown"),
    [("quotes", CHANGED, "'“' reaches the model as '\"'"), ("addresses", "rendering/some-text", "@example.c'")],
)
def test_changed_text_is_shown_on_the_users_file(fault, cause, shown, own):
    with gateway.before(own[0], fault) as url:
        report = check_here("--url", url, "--model", own[1], "--case=render.text.mail-[ht]*")
    found, detail = the_one_failure(report)
    assert found == cause and shown in detail


@pytest.mark.thorough
def test_squeezed_spaces_are_not_blamed_on_the_tokenizer_or_jinja(llama_server):
    command = shlex.join(
        [sys.executable, str(Path(gateway.__file__)), "spaces", str(llama_server), "{model}", "{port}"]
    )
    report = check_here("--launch", command, "--family=kev", "--revision=pinned", *TEXT, "--case=replica.t*")
    assert the_one_failure(report)[0] == CHANGED
    assert any(result.outcome == "fail" and result.requirement == "replica.tokenizer" for result in report.results)
