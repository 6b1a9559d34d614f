"""Each requirement of the json group fails when a fault is planted in the real server's sampling."""

import json

import pytest
from systemone_conformance.checks.bench import Judge
from systemone_conformance.checks.check import execute
from systemone_conformance.core.options import Settings
from systemone_conformance.run.plan import chosen_checks
from systemone_conformance.run.survey import PROBES, Survey
from systemone_conformance.targets.llama.log import Build
from systemone_fixtures.probes.scripted import PIECES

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
def test_a_planted_fault_is_caught(check, fault, cause, llama_server, tmp_path):
    survey = Survey(Settings(server=llama_server, cases=(check,)), tmp_path, PROBES, Build(), ("json",))
    judge = Judge(survey, tmp_path)
    send = judge.bench.send

    def faulty(setup, request, path):
        return send(setup, json.dumps({k: v for k, v in (json.loads(request) | fault).items() if v is not None}), path)

    judge.bench.send = faulty
    try:
        finding = execute(chosen_checks(survey)[0], judge)
    finally:
        judge.close()
    assert (finding.outcome, finding.cause) == ("fail", cause)
