"""The makers' rules give the tokens, readouts, answers and refusals of the originals. Run by `tox -e makers`."""

import json
from collections import Counter
from dataclasses import replace
from functools import cache

import hypothesis
import pytest
from hypothesis import strategies as st
from meeting_models import EXTREME, model_for, model_of
from originals import ORIGINALS
from systemone_conformance.checks import strategies
from systemone_conformance.targets.llama.templates import released_templates
from systemone_fixtures.cases import case, cases_for
from systemone_fixtures.differences import DIFFERENCES
from systemone_fixtures.meeting import weightless
from systemone_fixtures.models.probes.released import released_probes
from systemone_fixtures.models.probes.vocabulary import MASK
from systemone_fixtures.models.replicas.vocabularies import vocabulary_of
from systemone_fixtures.references import reference
from systemone_reference import Refusal, decide
from systemone_reference.makers import under_makers_rules
from systemone_reference.request import parse_json
from systemone_reference.text import limit_depth
from systemone_reference.values import Logits

PORTS = ("lfm2-d1", "lfm2-d1-omni")  # a port's checks of a request are its own, so the rows take none from it
ROUNDING = 5.1e-5  # the originals round to 4 decimals
EXAMPLES = 60  # of each strategy


@cache
def probe_of(family):
    """Without the biases that no original has. Only laya's has code of its own for choosing a temperature."""
    probe = released_probes(family, released_templates()[family])["main"]
    return replace(probe, biases={}, temperatures=probe.temperatures | EXTREME if family == "laya" else {})


def laya_with(pre_tokenizer, mask, head):
    """With a replica of a released tokenizer, whose mask token swallows the spaces before it."""
    probe = probe_of("laya").changed(max_head_tokens=head)
    template, vocabulary = probe.template.replace(MASK, mask), vocabulary_of("laya", pre_tokenizer)
    model = model_of(replace(probe, template=template, vocabulary=vocabulary))
    (model.engine.mask,) = model.engine.tokenize(mask)
    return model


MODELS = {family: lambda family=family: model_of(probe_of(family)) for family in ORIGINALS} | {
    "laya-modern-bert": lambda: laya_with("modern-bert", "[MASK]", 192),
    "laya-mmbert": lambda: laya_with("mmbert", "<mask>", 256),
}


def ours(model, request):
    try:
        decision = decide(weightless(model), request)
    except Refusal as refusal:
        assert refusal.status == 400 or model.family.name == "laya", request
        return None

    def unnamed(readout):
        if not isinstance(readout, Logits):
            return readout
        return replace(readout, labels=tuple(replace(label, text=None) for label in readout.labels))

    return [(prompt.tokens, unnamed(prompt.readout)) for prompt in decision.prompts], decision.response["answers"]


def theirs(model, request):
    """An original refuses by raising one of these, on purpose or by tripping over a value's type."""
    try:
        return ORIGINALS[model.family.name](model, json.loads(request))
    except (ValueError, TypeError, KeyError, AttributeError):
        return None


def agree(got, expected):
    """The originals' answers have more fields than the endpoint's."""
    if got is None or expected is None:
        return got is expected
    if got[0] != expected[0] or got[1].keys() != expected[1].keys():
        return False
    for name, answer in got[1].items():
        for field, value in answer.items():
            theirs = expected[1][name][field]
            if value != (theirs if field in ("type", "choice", "legend") else pytest.approx(theirs, abs=ROUNDING)):
                return False
    return True


def is_text_request(request):
    """Reading JSON and refusing deep values is a server's work, and the rows say nothing of media."""
    try:
        fields = parse_json(request.encode(errors="surrogateescape"))
        limit_depth([[[[fields]]]])  # a template's inputs lie up to four levels deeper than the request's
        json.loads(request)
    except (Refusal, ValueError):
        return False
    media = ('"files"', '"images"', '"videos"', '"image_url"', '"input_audio"', '"input_video"', '"video_url"')
    return isinstance(fields, dict) and not any(word in request for word in media)


def is_malformed(request):
    """Requests of no shape that the endpoint has. An original that answers one by accident is not followed."""
    questions = json.loads(request)["questions"]
    shapes = {"choice": dict, "score": list, "noul": dict | None}
    return not questions or any(
        not isinstance(question.get("criteria"), shapes.get(question.get("type"), ()))
        for question in questions.values()
    )


def judge(model, request):
    """What became of a request, for the count. It fails if the makers' rules and the original disagree."""
    if not is_text_request(request):
        return "not a text request"
    got, expected = ours(under_makers_rules(model), request), theirs(model, request)
    if agree(got, expected):
        return "both refuse" if got is None else "same tokens and answers"
    if model.family.name in PORTS and None in (got, expected):
        return "only one side refuses, and the original is a port"
    if got is None and is_malformed(request):
        return "malformed, and only the original answers"
    raise AssertionError(f"{request[:600]}\nours:   {show(model, got)}\ntheirs: {show(model, expected)}")


def show(model, outcome):
    return outcome and str(([model.engine.spell(tokens)[-700:] for tokens, _ in outcome[0]], outcome[1]))[:1500]


def of_every_type():
    """Any values in every place of every type of question, several questions to a request."""
    values = strategies.VALUES | strategies.SPECIAL | strategies.UNICODE
    texts = strategies.WORDS | strategies.SPECIAL | strategies.UNICODE
    keys = texts | st.sampled_from(["a", "B", " x", "y ", "é", "是", "a_b"])
    answers = st.sampled_from(["true", "false"]) | st.sampled_from(["true", "false", "True", "yes"])

    def questions(values, instructions):
        return st.one_of(
            st.builds(case.choice, st.dictionaries(keys, st.none() | values, min_size=2, max_size=4), instructions),
            st.builds(case.score, st.lists(values, min_size=2, max_size=4), instructions),
            st.builds(case.noul, st.dictionaries(answers, values, max_size=2), instructions),
        )

    def requests(question):
        return st.builds(
            lambda state, asked: case.body(state, *asked), values, st.lists(question, min_size=1, max_size=3)
        )

    return [requests(questions(values, values)), requests(questions(texts, texts.map("q{}".format)))]


def long_states():
    """Around each length at which an original cuts, as text and as a list."""
    lengths = st.integers(400, 1100) | st.integers(15_700, 16_400)
    states = lengths.map(case.filler).flatmap(lambda text: st.sampled_from([text, [text, "end"]]))
    return st.builds(case.body, states, st.integers(2, 140).map(case.numbered))


@cache
def generated():
    found = []
    for strategy in [*dict.fromkeys(strategies.FOR_ANY_QUESTION.values()), *of_every_type() * 3, long_states()]:

        @hypothesis.seed(len(found))
        @hypothesis.settings(max_examples=EXAMPLES, suppress_health_check=list(hypothesis.HealthCheck))
        @hypothesis.given(strategy)
        def collect(request):
            found.append(request)

        collect()
    return found


@pytest.mark.parametrize("name", MODELS)
def test_makers_rules_agree_with_the_original(name):
    model = MODELS[name]()
    family = model.family.name
    requests = [each.text(reference(family)) for each in cases_for(family) if not each.projector]
    requests += [difference.request for difference in DIFFERENCES.values()]
    counts = Counter(judge(model, request) for request in dict.fromkeys([*requests, *generated()]))
    print(name, dict(counts.most_common()))
    assert counts["same tokens and answers"] >= 300 and counts["both refuse"] >= 20


@pytest.mark.parametrize(
    ("family", "name"), [(f, each.id) for each in DIFFERENCES.values() for f in each.families if f in ORIGINALS]
)
def test_only_the_makers_rules_agree_on_a_differences_request(family, name):
    request, model = DIFFERENCES[name].request, model_for(DIFFERENCES[name], probe_of(family))
    expected = theirs(model, request)
    assert agree(ours(under_makers_rules(model), request), expected)
    assert not agree(ours(model, request), expected)
