"""Every check can fail, and the report then names the mistake."""

import random

import pytest
from faults import FAULTS, answering, right, varied
from hypothesis import strategies as st
from systemone_conformance.checks.context import CheckContext
from systemone_conformance.checks.search import search
from systemone_conformance.checks.trials.trial import HEADROOM
from systemone_conformance.core.causes import PROMPT
from systemone_conformance.core.findings import Known, NotJudged, Passed, failed
from systemone_conformance.diagnosis.probes import ProbeDiagnoser
from systemone_conformance.divergences.variations import floats, rendered, with_engine
from systemone_conformance.targets.target import Build, Description
from systemone_fixtures.references import reference
from systemone_fixtures.requirements import REQUIREMENTS
from systemone_reference import decide

# These need another kind of server or model, so their faults are planted in other files.
ELSEWHERE = {
    "model.parity": "test_own_model.py",
    "invariant.sensitivity": "test_running_servers.py",
    **{name: "test_replica_faults.py" for name in REQUIREMENTS if name.startswith("replica.") and name != HEADROOM},
    **{name: "test_dialects.py" for name in REQUIREMENTS if name.startswith("typesafe.")},
    **{name: "test_json_group.py" for name in REQUIREMENTS if name.startswith("json.")},
}


@pytest.mark.parametrize(("check", "fault", "stage", "words"), FAULTS, ids=[fault[0] for fault in FAULTS])
def test_a_planted_fault_fails_its_requirement_with_the_right_diagnosis(check, fault, stage, words, findings):
    (finding,) = findings(fault, check).values()
    assert (finding.outcome, finding.stage) == ("fail", stage), finding
    assert words in f"{finding.cause}; {finding.detail}"


def test_every_must_has_a_planted_fault():
    planted = {".".join(check.split("/")[1].split(".")[:2]) for check, *_ in FAULTS}
    assert planted | ELSEWHERE.keys() == {name for name, each in REQUIREMENTS.items() if each.level == "MUST"}


@pytest.mark.parametrize("family", ["kev", "h2o-lightning"])
def test_a_server_without_the_known_divergences_passes_them(family, findings):
    cases = [f"{family}/{name}.*" for name in ("render.floats", "render.integers", "render.whitespace", "request.type")]
    assert {finding.outcome for finding in findings(right, *cases).values()} == {"pass"}


def test_a_known_divergence_does_not_hide_another_fault(findings):
    pinned = floats(lambda x: "77.13271400000001")
    other = floats(lambda x: "77.13271400000002")
    outcomes = [
        findings(varied(each), "kev/render.floats.not-shortest").popitem()[1].outcome for each in (pinned, other)
    ]
    assert outcomes == ["known", "fail"]


def test_a_failing_property_is_shrunk_to_a_request_that_the_reference_takes(findings):
    fault = varied(rendered(lambda text: text.replace("true", "True")))
    (finding,) = findings(fault, "openjev/render.json.generated", examples=200).values()
    assert finding.outcome == "fail"
    assert "true" in decide(reference("openjev"), finding.request).prompts[0].text
    assert len(finding.request) < 200


def noisy(size):
    def vary(model):
        def score(prompts):
            chance = random.Random(len(prompts[0].tokens))
            return [tuple(s + chance.uniform(-size, size) for s in scores) for scores in model.engine.score(prompts)]

        return with_engine(model, score=score)

    return varied(vary)


@pytest.mark.parametrize(("size", "outcomes"), [(0.004, {"pass"}), (0.03, {"not-judged"}), (0.5, {"fail"})])
def test_noise_is_allowed_for_then_not_judged_then_failed(size, outcomes, findings):
    found = {finding.outcome for finding in findings(noisy(size), "openjev/render.json.[oah]*").values()}
    assert found - {"pass"} == outcomes - {"pass"}


def test_a_fault_on_the_device_alone_is_called_that(findings):
    def fault(load, setup):
        return (right if setup.on_cpu else noisy(0.5))(load, setup)

    build = Build(backend="cuda", device="Test GPU")
    (finding,) = findings(fault, "openjev/render.text.sentence", description=Description(build=build)).values()
    assert (finding.stage, finding.cause) == ("numerics", "the same build is right on the CPU, and wrong on Test GPU")


def test_derived_values_are_exact_on_any_backend(findings):
    fault = answering("confidence", lambda answer: answer["confidence"] + 1e-7)
    (finding,) = findings(
        fault, "openjev/answer.confidence.spread", description=Description(build=Build(backend="cuda"))
    ).values()
    assert (finding.outcome, finding.blames) == ("fail", "answer.confidence")


def test_a_diagnosis_that_breaks_changes_no_outcome(findings, monkeypatch):
    monkeypatch.setattr(ProbeDiagnoser, "diagnose", lambda *_: 1 / 0)
    (finding,) = findings(noisy(0.5), "openjev/render.text.sentence").values()
    assert finding.outcome == "fail" and "ZeroDivisionError" in finding.log


def test_an_error_in_the_suite_is_never_a_pass(findings, monkeypatch):
    monkeypatch.setattr(CheckContext, "send", lambda *_: 1 / 0)
    (finding,) = findings(right, "openjev/render.text.sentence").values()
    assert (finding.outcome, finding.cause) == ("not-judged", "an error in the suite itself; please report it")


def test_a_property_of_known_divergences_only_is_not_judged():
    def outcome(is_known):
        def trial(number):
            return Known(("float-digits",), failed(PROMPT)) if is_known(number) else Passed()

        return type(search("seed", 6, st.integers(), trial))

    assert outcome(lambda number: True) == outcome(lambda number: number != 0) == NotJudged
    assert outcome(lambda number: number % 2 == 1) == Passed
