"""llama-server's race on refusing many questions for their size is no failure. Any other hang is one."""

import json
from contextlib import closing
from dataclasses import replace

import pytest
from real_server import check_here
from systemone_conformance.checks.check import plain_setup
from systemone_conformance.checks.judging import judge
from systemone_conformance.commands.check import parse_check_flags
from systemone_conformance.commands.gate import open_gate
from systemone_conformance.core.causes import Outage
from systemone_conformance.core.findings import CheckEnded
from systemone_conformance.core.options import Options
from systemone_conformance.reports.outline import verdict_line
from systemone_conformance.run.worker import LOST_SLOT
from systemone_conformance.targets.choosing import choose_target
from systemone_conformance.targets.client import Client, NoReply
from systemone_conformance.targets.servers import Servers
from systemone_fixtures.cases.case import body, noul

SETUP = plain_setup("nimble")
SHORT = body("s", noul(), noul())


def servers_in(folder, **options):
    options = Options(flags=("-np", "2", "-c", "256"), timeout=3, **options)
    return closing(Servers(choose_target(options), options, folder))


def too_large(questions):
    return body("x" * 400, *[noul()] * questions)


def lose_a_slot(servers):
    for _ in range(20_000):
        assert [servers.send(SETUP, each).status for each in (too_large(8), SHORT)] == [400, 200]
        if servers.hangs_forgiven:
            return
    pytest.fail("llama-server no longer loses a slot")


@pytest.mark.thorough
def test_the_race_fails_only_a_strict_run(tmp_path):
    with servers_in(tmp_path) as servers:
        lose_a_slot(servers)
    with servers_in(tmp_path, strict=True) as servers, pytest.raises(CheckEnded):
        lose_a_slot(servers)


@pytest.fixture
def hanging_after_a_refusal(monkeypatch):
    ask, stuck = Client.ask, set()

    def hanging(client, *request):
        if client.url in stuck:
            raise NoReply(Outage("lateness", 3))
        if (got := ask(client, *request)).status == 400:
            stuck.add(client.url)
        return got

    monkeypatch.setattr(Client, "ask", hanging)


def test_a_hang_is_forgiven_only_after_many_questions(tmp_path, hanging_after_a_refusal):
    with servers_in(tmp_path) as servers:
        assert [servers.send(SETUP, each).status for each in (too_large(3), SHORT, too_large(2))] == [400, 200, 400]
        with pytest.raises(CheckEnded):
            servers.send(SETUP, SHORT)


def test_a_forgiven_hang_is_in_the_verdict_and_the_saved_report(tmp_path, hanging_after_a_refusal):
    def refusal_and_then_an_answer(context):
        context.send(too_large(3))
        return judge(context, SHORT)

    flags = ["--case=nimble/render.text.sentence", "--revision=pinned", "--jobs=1", "--json", str(tmp_path / "r.json")]
    with open_gate(parse_check_flags([*flags, "--", "-np", "2", "-c", "256"])) as gate:
        report = gate.run([replace(gate.checks[0], run=refusal_and_then_an_answer)])
    assert report.verdict == "pass" and LOST_SLOT in verdict_line(report)
    assert LOST_SLOT in json.loads((tmp_path / "r.json").read_text())["unchecked"]


def test_many_questions_that_cannot_fit_are_not_sent(monkeypatch):
    ask, sent = Client.ask, []
    monkeypatch.setattr(Client, "ask", lambda client, *request: sent.append(request[0]) or ask(client, *request))
    (result,) = check_here("--case=nimble/request.questions.many", "--revision=pinned", "--", "-c", "256").results
    assert result.outcome == "unsupported" and sent and not any(b'"q32"' in each for each in sent)
    (result,) = check_here("--case=nimble/request.questions.many", "--revision=pinned").results
    assert result.outcome == "pass" and any(b'"q32"' in each for each in sent)
