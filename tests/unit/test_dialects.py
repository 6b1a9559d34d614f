"""A server with TypeSafe's conventions is right under that dialect, and is told of it under the other."""

import json
from functools import partial

import pytest
from serving import serving
from systemone_conformance.commands.check import parse_check_flags
from systemone_conformance.commands.gate import open_gate
from systemone_conformance.divergences.variations import row
from systemone_conformance.reports.report import as_json, from_document
from systemone_conformance.reports.text import terminal
from systemone_fixtures.references import reference
from systemone_fixtures.schemas import violation
from systemone_reference import Reply, answers, respond

CASES = ("layout.readout.*", "answer.[cns]*", "request.state.*", "request.type.*", "response.*", "media.unsupported.*")


def typesafe_server(body, model=None, error=lambda message: [{"loc": ["body"], "msg": message, "type": "invalid"}]):
    model = model or row(choice_confidence=answers.low_entropy)(reference("kev"))
    reply = respond(model, body)
    if reply.status != 200:
        return Reply(422, {"detail": error(reply.body["error"]["message"])})
    if isinstance(json.loads(body.decode("utf-8-sig"))["state"], int | float):
        return Reply(422, {"detail": error("the state is a number")})
    own = json.loads(json.dumps(reply.body), parse_float=lambda text: round(float(text), 4))
    return Reply(200, {**own, "usage": {**own["usage"], "output_tokens": 1}})


def check(server, *flags, cases=CASES):
    with serving(server) as url:
        options = parse_check_flags(["--url", url, *flags, *(f"--case={case}" for case in cases)])
        with open_gate(options) as gate:
            return gate.run(gate.checks)


def test_it_passes_under_its_dialect_which_names_its_conventions():
    report = check(typesafe_server, "--dialect", "typesafe", cases=(*CASES, "typesafe.*"))
    assert report.verdict == "pass" and set(report.parts.values()) == {"pass"}
    assert "rounded to 4 decimals" in report.conventions[0] and "entropy" in report.conventions[1]
    assert "requests outside TypeSafe's contract" in report.unchecked


def test_under_the_default_dialect_only_its_wire_format_fails_and_the_flag_is_named():
    report = check(typesafe_server)
    assert report.parts == {"prompt": "pass", "numbers": "pass", "wire": "fail"}
    assert "check it with --dialect typesafe" in terminal(report)
    document = json.loads(as_json(report))
    assert not violation("report", document) and terminal(from_document(document)) == terminal(report)


@pytest.mark.parametrize("flags", [(), ("--dialect", "typesafe")])
def test_no_convention_excuses_a_wrong_number(flags):
    wrong = row(bucket=lambda options: "2")(reference("kev"))
    report = check(partial(typesafe_server, model=wrong), *flags, cases=["calibration.temperature.choice-8"])
    assert report.parts["numbers"] == "fail" and not report.fitting_flags


@pytest.mark.parametrize(
    ("server", "requirement"),
    [
        (partial(typesafe_server, error=str), "typesafe.errors"),
        (partial(typesafe_server, model=row(max_options=64)(reference("kev"))), "typesafe.limits"),
    ],
)
def test_what_breaks_the_contract_fails_once(server, requirement):
    report = check(server, "--dialect", "typesafe", cases=["typesafe.*", "request.type.*"])
    assert {result.requirement for result in report.results if any(result.faults())} == {requirement}


def unknown_model(change):
    """A server with no probe that the suite would use. `change(request, reply)` may give another reply."""

    def answer(body):
        reply = typesafe_server(body, reference("kev", "sparse"))
        reply.body["model"] = "probe-kev.sparse"
        return (reply.status == 200 and change(json.loads(body), reply.body)) or reply

    return answer


def with_medians(request, reply):
    for answer in reply["answers"].values():
        if answer["type"] == "score":
            answer["score"] = answers.median_level(list(answer["probabilities"].values()))


def with_float_counts(request, reply):
    reply["usage"]["input_tokens"] *= 1.0


def with_lower_keys(request, reply):
    for answer in reply["answers"].values():
        if answer["type"] == "choice":
            answer["probabilities"] = {key.lower(): share for key, share in answer["probabilities"].items()}


def without_arrays(request, reply):
    return isinstance(request["state"], list) and Reply(422, {"detail": "no arrays"})


@pytest.mark.parametrize(
    ("change", "failing"),
    [
        (lambda request, reply: None, []),
        (with_medians, ["answer.score.own-replies"]),
        (with_float_counts, ["response.usage.typesafe-integers"]),
        (with_lower_keys, ["response.shape.answered-by-all"]),
        (without_arrays, ["request.state.answered-by-all"]),
    ],
)
def test_a_model_that_the_suite_does_not_know_is_held_to_the_contract(change, failing):
    report = check(unknown_model(change), "--dialect", "typesafe", cases=["answer.*", "re[qs]*"])
    assert [each.id.partition("/")[2] for each in report.results if each.outcome != "pass"] == failing
