"""llama-server's race on refusing many questions for their size is no failure. Any other hang is one."""

from contextlib import closing

import pytest
from real_server import check_here
from systemone_conformance.checks.check import plain_setup
from systemone_conformance.core.causes import Outage
from systemone_conformance.core.findings import CheckEnded
from systemone_conformance.core.options import Options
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


def lose_a_slot(servers, capsys):
    for _ in range(20_000):
        assert [servers.send(SETUP, each).status for each in (too_large(8), SHORT)] == [400, 200]
        if "It is restarted" in capsys.readouterr().err:
            return
    pytest.fail("llama-server no longer loses a slot")


@pytest.mark.thorough
def test_the_race_fails_only_a_strict_run(tmp_path, capsys):
    with servers_in(tmp_path) as servers:
        lose_a_slot(servers, capsys)
    with servers_in(tmp_path, strict=True) as servers, pytest.raises(CheckEnded):
        lose_a_slot(servers, capsys)


def test_a_hang_is_forgiven_only_after_many_questions(tmp_path, monkeypatch):
    ask, stuck = Client.ask, set()

    def hanging(client, *request):
        if client.url in stuck:
            raise NoReply(Outage("lateness", 3))
        if (got := ask(client, *request)).status == 400:
            stuck.add(client.url)
        return got

    monkeypatch.setattr(Client, "ask", hanging)
    with servers_in(tmp_path) as servers:
        assert [servers.send(SETUP, each).status for each in (too_large(3), SHORT, too_large(2))] == [400, 200, 400]
        with pytest.raises(CheckEnded):
            servers.send(SETUP, SHORT)


def test_many_questions_that_cannot_fit_are_not_sent(monkeypatch):
    ask, sent = Client.ask, []
    monkeypatch.setattr(Client, "ask", lambda client, *request: sent.append(request[0]) or ask(client, *request))
    (result,) = check_here("--case=nimble/request.questions.many", "--revision=pinned", "--", "-c", "256").results
    assert result.outcome == "unsupported" and sent and not any(b'"q32"' in each for each in sent)
    (result,) = check_here("--case=nimble/request.questions.many", "--revision=pinned").results
    assert result.outcome == "pass" and any(b'"q32"' in each for each in sent)
