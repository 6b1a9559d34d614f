"""Each requirement of the json group fails when a fault is planted in the real server's sampling."""

import json

import pytest
from real_server import check_here
from systemone_conformance.targets.servers import Servers
from systemone_fixtures.models.probes.scripted import PIECES

TRAILING_COMMAS = 'root ::= "{\\"a\\":[1," ("]" | "2]") "}"'


def banned(*pieces):
    return {"logit_bias": [[PIECES.index(piece), False] for piece in pieces]}


@pytest.mark.parametrize(
    ("check", "fault", "cause"),
    [
        (
            "json.valid.next-item",
            {"json_schema": None, "grammar": TRAILING_COMMAS},
            "tokens that break JSON are admitted",
        ),
        ("json.merged-tokens.value", banned(b' ["'), "valid merged tokens are refused"),
        ("json.narrowing.fraction", banned(b"E"), "valid tokens are refused"),
        ("json.narrowing.escape", banned(b"b"), "valid tokens are refused"),  # beside a known divergence
        ("json.empty-array.string", banned(*PIECES[256:]), "only one-character tokens are offered"),
        ("json.empty-array.number", {"temperature": 0.8}, "an empty array closes with another probability"),
    ],
)
def test_a_planted_fault_is_caught(check, fault, cause, monkeypatch):
    send = Servers.send

    def faulty(servers, setup, request, path):
        changed = {key: value for key, value in (json.loads(request) | fault).items() if value is not None}
        return send(servers, setup, json.dumps(changed), path)

    monkeypatch.setattr(Servers, "send", faulty)
    (result,) = check_here("--family", "json", "--case", check, "--revision", "pinned").results
    assert (result.outcome, result.cause) == ("fail", cause)
