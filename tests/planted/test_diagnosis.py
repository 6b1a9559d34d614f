"""A cause is true, there is one for each mistake, and where no known mistake fits it is the first wrong step."""

import random
from dataclasses import replace
from functools import partial

import pytest
from faults import answering, reading, replying, varied
from systemone_conformance.core import causes as c
from systemone_conformance.diagnosis.readback import asking
from systemone_conformance.divergences.variations import both, floats, prompts, rendered, row, with_engine
from systemone_fixtures.models.engine import NumpyEngine
from systemone_fixtures.models.probes.catalogue import probe_file
from systemone_reference import Reply, answers, respond, rules

NOUL, CHOICE, SCORE = "answer.noul.plain-0", "layout.readout.plain-0", "calibration.bias.levels-3"
ANOTHER_PROMPT = rendered(lambda text: text.replace("?", "!"))


def only(findings, fault, check, **options):
    (finding,) = findings(fault, check, **options).values()
    assert finding.outcome == "fail"
    return finding


def causes(found):
    return {fault.cause_ids[0] for finding in found.values() for fault in finding.faults()}


def hotter(model):
    return replace(model, temperatures={key: 1.37 * value for key, value in model.temperatures.items()})


def rounded(decimals, variation=lambda model: model):
    def cut(value):
        if isinstance(value, dict):
            return {key: cut(each) for key, each in value.items()}
        return round(value, decimals) if isinstance(value, float) else value

    def answer(model, body):
        reply = respond(model, body)
        return Reply(reply.status, cut(reply.body))

    return lambda load, setup: partial(answer, variation(load()))


def scores(change):
    return lambda model: with_engine(model, score=lambda ps: [tuple(change(s)) for s in model.engine.score(ps)])


@pytest.mark.parametrize("case", [f"openjev/{NOUL}", f"kev/{SCORE}"])
def test_a_prompt_is_read_back_from_replies_of_two_decimals(case, findings):
    finding = only(findings, rounded(2, ANOTHER_PROMPT), case)
    _, right, got = finding.diff.split("\n")
    assert (
        finding.cause_ids == (c.PROMPT.id,) and got.split()[1] == right.split()[1].replace("?", "!") != right.split()[1]
    )


def test_a_prompt_is_read_back_through_noise(findings):
    chance = random.Random(0)
    noisy = scores(lambda row: [each + chance.uniform(-0.12, 0.12) for each in row])
    finding = only(findings, varied(both(rendered(lambda text: text + "x"), noisy)), f"openjev/{NOUL}", reads_back=True)
    assert finding.diff.endswith(">x'")


def test_a_wrong_prompt_does_not_hide_a_wrong_temperature(findings):
    finding = only(findings, varied(both(ANOTHER_PROMPT, hotter)), f"openjev/{NOUL}")
    assert [fault.stage for fault in finding.faults()] == ["rendering", "calibration"]


def test_a_shift_of_scores_that_hardly_vary_is_not_taken_for_a_temperature(findings):
    def fault(load, setup):
        shift = 0.07 if setup.variant == "converted" else 0
        return varied(scores(lambda row: [row[0] - shift, row[1]]))(load, setup)

    assert only(findings, fault, "openbmb-minicpm-ocr-jev/model.loads.converted").stage != "calibration"


def test_a_longer_prompt_that_only_scales_the_scores_is_not_taken_for_a_temperature(findings):
    found = findings(varied(rendered(lambda text: "x" + text)), "laya/answer.noul.true-first", reads_back=True)
    assert causes(found) == {c.PROMPT.id}


def test_a_wrong_count_does_not_hide_a_wrong_temperature(findings):
    def fault(load, setup):
        return replying(lambda body: body["usage"].update(input_tokens=1))(lambda: hotter(load()), setup)

    assert causes(findings(fault, f"openjev/{CHOICE}", reads_back=True)) == {c.TEMPERATURE.id, c.COUNT.id}


def test_rounding_and_a_wrong_temperature_are_two_causes(findings):
    found = findings(rounded(4, hotter), "openjev/calibration.temperature.choice-[25]", f"openjev/{SCORE}")
    assert causes(found) == {c.ROUNDED.of(4).id, c.TEMPERATURE.id}


def test_a_missing_field_does_not_hide_wrong_numbers(findings):
    def fault(load, setup):
        return replying(lambda body: body.pop("model") and None)(lambda: hotter(load()), setup)

    assert [each.blames for each in only(findings, fault, f"openjev/{CHOICE}").faults()] == [
        "calibration.temperature",
        "response.shape",
    ]


def without_rope_scaling(load, setup):
    model = load()
    if setup.is_experiment and setup.reader:
        return lambda body: respond(model, body)  # it has none
    file = probe_file.__wrapped__(setup.family, setup.variant)
    file.set({"rope.scaling.type": "none"})
    return lambda body: respond(replace(model, engine=NumpyEngine(file)), body)


def other_labels(prompt):
    labels = tuple(replace(label, tokens=(label.tokens[0] + 32,)) for label in prompt.readout.labels)
    return replace(prompt, readout=replace(prompt.readout, labels=labels))


def shifted_biases(model):
    return replace(model, score_bias={(n, (level + 1) % n): bias for (n, level), bias in model.score_bias.items()})


@pytest.mark.parametrize(
    ("fault", "check", "step"),
    [
        (without_rope_scaling, f"openjev/{NOUL}", c.FORWARD),
        (varied(prompts(other_labels)), f"openjev/{NOUL}", c.READOUT),
        (varied(shifted_biases), f"openjev/{SCORE}", c.CALIBRATION),
        (answering("noul", lambda answer: answer["noul"] ** 2), f"openjev/{NOUL}", c.NOUL),
        (
            reading(lambda text: text.replace('"type":"noul"', '"type":"noul","criteria":{"true":"x"}')),
            f"openjev/{NOUL}",
            c.PROMPT,
        ),
    ],
    ids=["forward pass", "readout", "calibration", "answer", "prompt"],
)
def test_one_free_number_is_placed_at_its_step_and_not_taken_for_a_temperature(fault, check, step, findings):
    finding = only(findings, fault, check, reads_back=True)
    assert [each.cause_ids for each in finding.faults()] == [(step.id,)]


@pytest.mark.parametrize("requests", [asking.MOST_REQUESTS, 0], ids=["read whole", "read in part"])
def test_the_same_text_in_other_tokens_is_told_from_another_text(requests, findings):
    def unmerged(model):
        def tokenize(text, special=True):
            pieces = [(token, model.engine.spell([token])) for token in model.engine.tokenize(text, special)]
            return tuple(each for token, piece in pieces for each in (piece if piece.isdigit() else [token]))

        return with_engine(model, tokenize=tokenize)

    finding = only(findings, varied(unmerged), "openjev/render.integers.past-float", reads_back=True, requests=requests)
    _, right, got = finding.diff.split("\n")
    assert finding.cause_ids == (c.TOKENS.id,) and "'9' '00' '7'" in right and "'9' '0' '0' '7'" in got


def test_numbers_that_no_softmax_gives_are_not_taken_for_a_wrong_readout(findings):
    fault = answering("probabilities", lambda answer: {key: p + 0.2 for key, p in answer["probabilities"].items()})
    found = findings(fault, f"openjev/{CHOICE}", reads_back=True)
    assert causes(found) == {c.SUM.id}


def test_a_fault_that_a_restart_mends_is_not_blamed_on_what_an_experiment_leaves_out(findings):
    starts = []

    def fault(load, setup):
        starts.append(setup)
        is_worn = not setup.reader and not any(each.reader for each in starts)
        return partial(respond, scores(lambda row: [each**2 for each in row])(load()) if is_worn else load())

    assert only(findings, fault, f"openjev/{CHOICE}", reads_back=True).cause_ids == (c.ONLY_WHEN.of("after-others").id,)


def test_consequences_are_counted_under_their_mistake_and_another_mistake_is_not(findings):
    fault = varied(both(floats("{:g}".format), rendered(lambda text: text.replace("noul?", "noul!"))))
    cases = ("render.floats.[pw]*", "invariant.json-text.*", NOUL)
    found = findings(fault, *(f"openjev/{case}" for case in cases))
    assert causes(found) == {"rendering/six-digits", c.PROMPT.id}
    assert found["openjev/invariant.json-text.generated"].follows


def test_a_mistake_that_fits_only_where_a_wider_one_does_is_not_named_beside_it(findings):
    cases = ("clef/request.criteria.choice-yes-no", "clef/render.option-order.*", "clef/answer.choice.*")
    found = findings(varied(row(order=rules.true_first)), *cases)
    assert found[cases[0]].follows and causes(found) == {"rendering/options-unsorted"}


def test_refusals_that_differ_only_in_a_number_have_one_cause(findings):
    def refuse(body):
        return Reply(400, {"error": {"code": 400, "message": f"no index {len(body)}", "type": "invalid_request_error"}})

    found = findings(lambda load, setup: refuse, "kev/render.floats.[we]*")
    assert len({finding.got for finding in found.values()}) > 1 and len(causes(found)) == 1


def test_a_formula_that_one_answer_contradicts_is_not_named(findings):
    def confidence(answer):
        return max(answer["probabilities"].values()) if answer["type"] == "score" else 0.5

    found = findings(answering("confidence", confidence), f"openjev/{SCORE}", f"openjev/{CHOICE}")
    assert causes(found) == {"answer/confidence"}


def test_where_the_prompt_cannot_be_read_the_right_one_is_printed(findings):
    fault = varied(rendered(lambda text: text + "x"))
    finding = only(findings, fault, "openjev/request.criteria.choice-one", reads_back=True)
    assert finding.diff.startswith("the server's prompt was not read\nreference 's|choice?q;")


@pytest.mark.parametrize(
    ("family", "fault"),
    [
        ("lev", varied(floats("{:g}".format))),
        ("kev", varied(hotter)),
        ("laya", varied(rendered(lambda text: "x" + text))),
        ("openjev", without_rope_scaling),
        ("nimble", rounded(3, row(score=answers.median_level))),
    ],
    ids=["floats", "temperature", "prompt", "forward pass", "rounding and formula"],
)
def test_a_mistake_that_fails_many_checks_has_few_causes(family, fault, findings):
    cases = ("render.floats.[dps]*", "layout.readout.*", "answer.*", "invariant.*", "state.repeat.*")
    assert 1 <= len(causes(findings(fault, *(f"{family}/{case}" for case in cases)))) <= 2
