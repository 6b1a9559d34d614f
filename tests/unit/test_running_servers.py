"""`--url`: finding out what a server has, though it may be faulty, and the checks that need no model."""

import json
import random
from dataclasses import replace
from functools import partial
from itertools import count

import pytest
from faults import answering, replying, right, varied
from real_server import check_here
from serving import Served, serving
from systemone_conformance.core.terminal import CannotRun
from systemone_conformance.divergences.variations import rendered, row, with_engine
from systemone_fixtures.cases.case import body
from systemone_fixtures.references import reference
from systemone_reference import Refusal, Reply, layouts, respond


def check(fault, *flags, family="openjev", variant="main"):
    model = replace(reference(family, variant), name="anonymous")
    with serving(fault(lambda: model, None)) as url:
        return check_here("--url", url, *flags)


def constant(field, value):
    return replying(lambda reply: reply["usage"].update({field: value}))


def uniform(load, setup):
    return partial(respond, replace(reference("openjev", "exact"), name="anonymous", score_bias={}))


def at_random(load, setup):
    chance = random.Random(0)

    def score(prompts):
        return [tuple(chance.gauss(0, 1) for _ in prompt.readout.labels) for prompt in prompts]

    return partial(respond, with_engine(load(), score=score))


def only_the_state(load, setup):
    return lambda text: respond(load(), text.replace(b"Will it rain?", b"Which team?"))


@pytest.mark.parametrize(
    ("fault", "case", "verdict"),
    [
        (right, "*", "pass"),
        (uniform, "invariant.sensitivity.state", "fail"),
        (at_random, "invariant.sensitivity.state", "fail"),
        (only_the_state, "invariant.sensitivity.question", "fail"),
        (answering("legend", lambda answer: {}), "answer.legend.*", "fail"),
        (constant("input_tokens", 9), "response.usage.*", "fail"),
        (constant("output_tokens", 1), "response.usage.*", "fail"),
    ],
)
def test_a_server_with_no_model_behind_it_fails(fault, case, verdict, monkeypatch):
    if fault is not right:  # some of these would be found to have the probe's weights
        monkeypatch.setattr("systemone_conformance.run.surveying.probes_served", lambda *_: [])
    report = check(fault, "--case", case, variant="sparse")
    assert (report.scope, report.verdict) == ("model-free", verdict)


@pytest.mark.parametrize(
    ("family", "fault"),
    [
        ("kev", varied(lambda model: replace(model, temperatures={}))),
        ("lev", constant("input_tokens", 1)),
        ("openjev", varied(rendered(lambda text: "<|startoftext|>" + text))),
        ("laya", varied(rendered(lambda text: text.replace("?", "!")))),
        ("vllm-d3", answering("confidence", lambda answer: 0.5)),
    ],
)
def test_a_faulty_server_that_does_not_name_its_probe_is_checked_on_it(family, fault):
    report = check(fault, "--case", "layout.readout.plain-0", family=family)
    assert (report.scope, report.families[0].name, report.verdict) == ("running-probe", family, "fail")


def test_missing_packing_alone_is_not_taken_for_the_earlier_revision():
    report = check(varied(row(layout=layouts.label)), "--case", "layout.packing.2", family="lfm3-d1")
    assert (report.revision, report.verdict) == (None, "incomplete")


def test_a_server_with_a_projector_and_no_props_is_checked_with_it():
    with serving(partial(respond, reference("openjev", senses="both"))) as url:
        report = check_here("--url", url, "--case", "media.[ou]*")
    assert report.verdict == "pass" and "media" not in report.unchecked


def test_further_fields_of_usage_are_free():
    turns = count()
    timed = replying(lambda reply: reply["usage"].update(ms=next(turns)))
    assert check(timed, "--case", "invariant.independence.*", "--case", "answer.noul.*").verdict == "pass"


def router(load, setup):
    def answer(text):
        name = json.loads(text).get("model")
        if name != "mine":
            return Reply(422, {"detail": f"unknown model {name}" if name else "model is required"})
        return respond(load(), text)

    return answer


def test_a_model_name_is_asked_for_and_then_sent():
    with pytest.raises(CannotRun, match=r"model is required.*--model-name"):
        check(router)
    with pytest.raises(CannotRun, match="unknown model yours"):
        check(router, "--model-name", "yours")
    cases = ("--case", "render.key-order.*", "--case", "request.json.unknown-fields")
    assert check(router, "--model-name", "mine", *cases).verdict == "pass"


def test_a_redirect_is_named_and_a_plain_reply_is_asked_for():
    server, encodings = Served(None), []

    def redirect(handler):
        encodings.append(handler.headers["Accept-Encoding"])
        handler.rfile.read(int(handler.headers["Content-Length"]))
        handler.send_response(307)
        handler.send_header("Location", "/elsewhere")
        handler.end_headers()

    server.http.RequestHandlerClass.do_POST = redirect
    try:
        with pytest.raises(CannotRun, match=r"redirects \(307\) to /elsewhere"):
            check_here("--url", server.client.url)
    finally:
        server.stop()
    assert encodings == ["identity"]


@pytest.fixture
def compare(cli, tmp_path):
    def run(answer, *flags):
        (tmp_path / "r.jsonl").write_text("\n".join(body(f"s{n}") for n in range(5)))
        with serving(answer) as url:
            return cli("compare", url, url, "--requests", "r.jsonl", *flags, env={"SYSTEMONE_CACHE": str(tmp_path)})

    return run


def test_compare_is_incomplete_when_both_sides_fail(compare):
    done = compare(
        lambda text: Refusal("no", 500).reply if b"s1" in text else respond(reference("kev"), text), "--max-flips", 0
    )
    assert done.returncode == 3 and "1 of 5 requests got 500" in done.stdout
    assert compare(None, "--max-drift", "nan").returncode == 2


def test_compare_sends_the_model_name(compare):
    assert compare(router(lambda: reference("kev"), None), "--model-name", "mine", "--max-flips", 0).returncode == 0
