"""One mistake is one cause, in the right part of the verdict, however busy the machine is."""

import itertools
import time
from dataclasses import replace

import pytest
from faults import NOT_REFUSED, answering, replying, varied
from serving import report_on
from systemone_conformance.diagnosis import root_causes
from systemone_conformance.diagnosis.mistakes import without_spelling
from systemone_conformance.diagnosis.probes import ProbeDiagnoser
from systemone_conformance.divergences.recognisers import any_type, marker_in_key
from systemone_conformance.divergences.variations import both, rendered, row
from systemone_conformance.reports.outline import FAILURES, sections

ANOTHER_PROMPT = varied(rendered(lambda text: text.replace("?", "!")))


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SYSTEMONE_CACHE", str(tmp_path))


def faults_in(report):
    return [fault for result in report.results for fault in result.faults()]


@pytest.mark.parametrize("family", ["kev", "openjev"])
def test_a_swapped_legend_is_one_cause_and_leaves_the_numbers_right(family, tmp_path):
    fault = answering(
        "legend", lambda answer: dict(zip(answer["legend"], [*answer["legend"].values()][::-1], strict=True))
    )
    cases = ("answer.*", "render.floats.*", "invariant.*", "state.repeat.*")
    report = report_on(tmp_path, fault, *(f"{family}/{case}" for case in cases))
    assert {each.cause_ids[0] for each in faults_in(report)} == {"answer/legend"}
    assert report.parts == {"prompt": "pass", "numbers": "pass", "wire": "fail"}


def test_one_spelling_that_is_not_read_is_not_blamed_on_the_forward_pass(tmp_path):
    fault = varied(lambda model: without_spelling(*model.engine.tokenize("NO"))(model))
    report = report_on(tmp_path, fault, "lfm2-d1/labels.groups.words-16", reads_back=True)
    assert {each.stage for each in faults_in(report)} == {"labels"}


def as_a_noul(model):
    def read(question):
        return {"type": "noul", "instructions": "q"} if isinstance(question.get("type"), int) else question

    return row(question_rules=(read, *model.family.question_rules))(model)


@pytest.mark.parametrize(
    ("variation", "is_about_the_status"),
    [
        (both(any_type, rendered(lambda text: text + " ")), False),
        (both(any_type, lambda model: replace(model, temperatures={})), False),
        (as_a_noul, True),
    ],
    ids=["prompt", "temperature", "no-divergence"],
)
def test_another_fault_does_not_make_a_cause_of_a_known_status(variation, is_about_the_status, tmp_path):
    cases = ("h2o-lightning/request.type.*", "h2o-lightning/render.floats.*")
    (group,) = sections(report_on(tmp_path, varied(variation), *cases, reads_back=True))[FAILURES]
    assert (NOT_REFUSED in group.title) == is_about_the_status


def test_a_wrong_count_does_not_make_a_cause_of_a_known_prompt(tmp_path):
    def fault(load, setup):
        return replying(lambda body: body["usage"].update(input_tokens=1))(lambda: marker_in_key(load()), setup)

    report = report_on(tmp_path, fault, "vllm-decision2/render.special-tokens.clef-*", reads_back=True)
    assert {each.cause_ids[0] for each in faults_in(report)} == {"answer/input-tokens"}


@pytest.mark.thorough
def test_the_report_does_not_depend_on_the_clock(tmp_path, monkeypatch):
    def stated():
        report = report_on(tmp_path, ANOTHER_PROMPT, "openjev/answer.*", reads_back=True)
        return [(each.id, each.cause, each.diff) for each in faults_in(report)]

    idle, clock, lost = stated(), time.monotonic, itertools.count(step=0.5)
    monkeypatch.setattr(time, "monotonic", lambda: clock() + next(lost))
    assert stated() == idle and any(diff for *_, diff in idle)


def test_no_error_in_a_diagnosis_loses_the_verdict(tmp_path, monkeypatch):
    monkeypatch.setattr(ProbeDiagnoser, "diagnose", lambda *_: 1 / 0)
    monkeypatch.setattr(root_causes, "RULES", [lambda *_: 1 / 0])
    assert report_on(tmp_path, ANOTHER_PROMPT, "openjev/answer.noul.*").verdict == "fail"
