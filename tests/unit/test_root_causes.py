"""Each rule that gives a fault its root cause, where it applies and where it must not."""

from dataclasses import replace
from types import SimpleNamespace

import pytest
from systemone_conformance.core import causes as c
from systemone_conformance.core.findings import Failed, Fault
from systemone_conformance.core.graphs import Lead
from systemone_conformance.core.setups import OWN, Setup
from systemone_conformance.diagnosis import root_causes as rules
from systemone_conformance.reports.wording import SYMPTOMS
from systemone_reference import Reply

CRASH, HANG = c.Outage("crash", 11), c.Outage("lateness", 60)
KERNEL = c.WrongInTypes(("Q4_K",), right=("F32",), blames="replica.weights")
CRASHING_KERNEL = replace(KERNEL, conditions=c.Conditions(seen_as=CRASH))
RACE = replace(c.BY_CHANCE, blames="replica.weights")
TOKENIZER = c.TOKENIZER.of("qwen2")
FLOATS = c.NamedMistake("six-digits", stage="rendering", blames="render.floats")
ORDER = c.NamedMistake("options-sorted", stage="rendering", blames="render.option-order")
COST = c.CACHE_COST.of("q4_0")
TOP = c.WrongFormula("confidence", "max", wanted="margin", blames="answer.confidence")
NO_FORMULA = replace(TOP, used="")

# The rule, the fault's own cause, the causes of the family's other faults, and the root.
CASES = [
    (rules.outage, CRASH, [CRASHING_KERNEL], CRASHING_KERNEL),
    (rules.outage, HANG, [CRASHING_KERNEL], HANG),
    (rules.outage, CRASH, [FLOATS, KERNEL], CRASH),
    (rules.derived_value, TOP, [NO_FORMULA], NO_FORMULA),
    (rules.derived_value, TOP, [FLOATS], TOP),
    (rules.derived_value, c.TIE, [c.CHOICE], c.CHOICE),
    (rules.derived_value, c.TIE, [ORDER], ORDER),
    (rules.derived_value, c.TIE, [FLOATS], c.TIE),
    (rules.named_mistake, c.NOT_ITS_TEXT, [FLOATS], FLOATS),
    (rules.named_mistake, c.PROMPT, [FLOATS], FLOATS),
    (rules.named_mistake, c.OUTPUT_TOKENS, [FLOATS], None),
    (rules.named_mistake, KERNEL, [FLOATS], None),
    (rules.cache_cost, c.TEMPERATURE, [COST], COST),
    (rules.cache_cost, COST, [KERNEL], KERNEL),
    (rules.cache_cost, c.PROMPT, [COST], None),
    (rules.gateway, TOKENIZER, [c.TEXT_CHANGED], c.TEXT_CHANGED),
    (rules.gateway, c.RIGHT_LENGTH, [c.TEXT_CHANGED, c.TEXT_CHANGED, c.CACHED], c.CACHED),
    (rules.gateway, c.TEMPERATURE, [c.TEXT_CHANGED], None),
    (rules.chance, c.SEVERAL_QUESTIONS, [c.BY_CHANCE], c.BY_CHANCE),
    (rules.chance, replace(c.ONLY_WHEN.of("beside-others"), blames="replica.scheduling", vague=False), [RACE], RACE),
    (rules.chance, c.BY_CHANCE, [c.BY_CHANCE, RACE], RACE),
    (rules.chance, KERNEL, [RACE], None),
    (rules.chance, c.TEMPERATURE, [RACE], None),
    (rules.chance, c.FLAKY, [KERNEL], None),
    (rules.chance, c.RIGHT_LENGTH, [RACE], RACE),
    (rules.chance, c.RIGHT_LENGTH, [RACE, KERNEL], None),
    (rules.chance, c.READOUT, [RACE], None),
    (rules.chance, c.FLAKY, [replace(RACE, conditions=c.Conditions(seen_as=CRASH)), c.BY_CHANCE], c.BY_CHANCE),
    (rules.located_fault, c.TEMPERATURE, [RACE, c.FORWARD], None),
    (rules.located_fault, c.FORWARD, [KERNEL], KERNEL),
    (rules.located_fault, c.TEMPERATURE, [KERNEL, c.FORWARD], KERNEL),
    (rules.located_fault, c.TEMPERATURE, [KERNEL], None),
    (rules.located_fault, c.TOKENS, [TOKENIZER], TOKENIZER),
    (rules.located_fault, c.TOKENS, [KERNEL], None),
    (rules.located_fault, c.PROMPT, [KERNEL, c.FORWARD], None),
    (rules.inferred_tokenizer, replace(TOKENIZER, vague=True), [KERNEL, c.FORWARD], KERNEL),
    (rules.inferred_tokenizer, replace(TOKENIZER, vague=True), [KERNEL], None),
    (rules.inferred_tokenizer, TOKENIZER, [KERNEL, c.FORWARD], None),
    (rules.wrong_tensor, c.READOUT, [c.READOUT, c.FORWARD], c.FORWARD),
    (rules.wrong_tensor, c.TEMPERATURE, [c.FORWARD], None),
    (rules.template_probe, c.JINJA, [c.PROMPT], c.PROMPT),
    (rules.template_probe, c.JINJA, [c.BUDGET], c.BUDGET),
    (rules.template_probe, c.JINJA, [c.TEMPERATURE], c.JINJA),
    (rules.vague_cause, c.RIGHT_LENGTH, [c.TEMPERATURE, c.PROMPT, c.PROMPT], c.PROMPT),
    (rules.vague_cause, c.RIGHT_LENGTH, [c.FORWARD], c.FORWARD),
    (rules.vague_cause, c.OTHER_LENGTH, [c.COUNT], c.COUNT),
    (rules.vague_cause, c.OTHER_LENGTH, [c.TEMPERATURE], None),
    (rules.vague_cause, c.TEMPERATURE, [c.PROMPT], None),
]


def root_by(rule, cause, others, differs=lambda check, cause, other: True):
    failures = rules.Failures([(None, Fault(each, lead=Lead())) for each in (cause, *others)], differs)
    finding = Failed((Fault(cause),), replies=(Reply(200, {}),) * 2)
    found = rule(failures, SimpleNamespace(setup=Setup("kev", OWN), finding=finding), Fault(cause))
    return found and found.cause


@pytest.mark.parametrize(("rule", "cause", "others", "root"), CASES)
def test_a_rule_gives_the_root(rule, cause, others, root):
    assert root_by(rule, cause, others) == root


def test_every_rule_is_tried():
    assert {rule for rule, *_ in CASES} == set(rules.RULES)


def test_a_named_mistake_does_not_account_for_a_request_that_it_leaves_alone():
    assert root_by(rules.named_mistake, c.PROMPT, [FLOATS], lambda *_: False) is None


def test_every_symptom_has_words_and_a_name_of_its_own():
    symptoms = [each for each in vars(c).values() if isinstance(each, c.Symptom)]
    assert set(symptoms) == set(SYMPTOMS) and len({each.name for each in symptoms}) == len(symptoms)
