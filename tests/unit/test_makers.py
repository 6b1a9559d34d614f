"""The makers' rules on the probes. tests/integration has them with the released templates."""

import pytest
from meeting_models import model_for
from systemone_fixtures.cases.case import ABSENT, asking, body, choice, filler, noul, numbered, score
from systemone_fixtures.differences import DIFFERENCES
from systemone_fixtures.meeting import differences_met, weightless
from systemone_fixtures.models.probes.catalogue import variants
from systemone_fixtures.references import reference
from systemone_reference import BadModel, decide, respond
from systemone_reference.families import FAMILIES
from systemone_reference.makers import CHANGES, MAKERS, under_makers_rules


def met(family, request):
    return [difference.id for difference in differences_met(reference(family), request)]


def spelt(model, request):
    return model.engine.spell(decide(weightless(model), request).prompts[0].tokens).decode()


def test_each_change_has_one_record():
    assert {change.id for changes in CHANGES.values() for change in changes} == DIFFERENCES.keys()
    assert all(len({change.id for change in changes}) == len(changes) for changes in CHANGES.values())


def test_a_row_holds_only_what_differs():
    assert MAKERS.keys() == CHANGES.keys() < FAMILIES.keys()
    assert MAKERS["pplx-decider"].keys() == {"question_rules", "layout"}


def test_a_family_without_a_row_is_refused_and_meets_nothing():
    with pytest.raises(BadModel, match=r"not known for granite-switch, only for .*laya"):
        under_makers_rules(reference("granite-switch"))
    assert met("granite-switch", asking(noul(instructions=""))) == []


@pytest.mark.parametrize(("state", "kept", "lost"), [("START{}END", "START", "END"), (["START{}END"], "END", "START")])
def test_laya_keeps_the_start_of_a_text_and_the_end_of_a_list(state, kept, lost):
    request = body(state, noul()).replace("{}", filler(600))
    model = under_makers_rules(reference("laya"))
    (prompt,) = decide(weightless(model), request).prompts
    assert len(prompt.tokens) == 512 and kept in spelt(model, request) and lost not in spelt(model, request)
    assert prompt.cut == len(decide(weightless(reference("laya")), request).prompts[0].tokens) - 512


def test_laya_meets_its_cut_at_exactly_513_tokens():
    room = 512 - len(decide(weightless(reference("laya")), body("", noul())).prompts[0].tokens)
    assert met("laya", body(filler(room), noul())) == []
    assert met("laya", body(filler(room + 1), noul())) == ["state-cut"]


def test_laya_refuses_options_that_its_prompt_has_no_room_for():
    request = asking(numbered(200, "described"))
    assert respond(weightless(under_makers_rules(reference("laya"))), request).status == 400
    assert "state-cut" in met("laya", request)


def test_layas_temperatures_are_clamped_at_both_ends():
    model = model_for(DIFFERENCES["temperature-clamped"], variants("laya")["main"])
    request = asking(noul(), score(3), score(2))
    readings = decide(weightless(under_makers_rules(model)), request).readings
    assert [reading.temperature for reading in readings] == pytest.approx([0.5, 5, 0.8])


@pytest.mark.parametrize(
    ("family", "request_", "expected"),
    [
        ("laya", asking(noul()), []),
        ("laya", asking(choice(["only"])), []),  # every formula gives 1
        ("laya", asking(choice()), ["entropy-confidence"]),
        ("laya", body(filler(600), score([1, 2])), ["state-cut", "entropy-confidence", "legend-as-json-text"]),
        ("laya", asking(score([])), []),  # both refuse, in other words
        ("laya", "{", []),
        ("laya", asking(score([None, "b"])), ["null-level-refused"]),
        ("lev", asking(choice("cd")), ["gini-confidence"]),
        ("kev", body(None, noul(instructions=ABSENT)), ["null-state-answered", "instructions-optional"]),
        ("kev", body("cafe\u0301", noul()), []),  # this file's tokenizer does not ask for NFC
    ],
)
def test_what_a_request_meets(family, request_, expected):
    assert met(family, request_) == expected


def test_meeting_does_not_run_the_model(monkeypatch):
    monkeypatch.setattr(type(reference("laya").engine), "score", lambda *_: pytest.fail("the model was run"))
    assert met("laya", asking(choice())) == ["entropy-confidence"]


def test_a_warning_says_when_it_rests_on_a_port():
    difference = DIFFERENCES["top-confidence"]
    assert difference.said_of("clef") == difference.text and "third party's port" in difference.said_of("lfm2-d1")
