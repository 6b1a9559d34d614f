"""On any vocabulary, the reference picks the labels that docs/spec.md gives, or refuses as it says."""

import random
from itertools import product
from string import ascii_lowercase as SMALL
from string import ascii_uppercase as CAPITALS
from string import digits

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from systemone_fixtures.cases.case import asking, choice, noul, numbered, score
from systemone_reference import BadModel, Refusal
from systemone_reference.loading import TEMPLATE_KEY, model_from
from systemone_reference.request import parse_request

PAIRS = ["".join(pair) for pair in product(CAPITALS, repeat=2)]
NUMBERS = [str(number).zfill(2) for number in range(255)]
SPARES = [*CAPITALS, *NUMBERS[:100], *SMALL, *(f"#{number}" for number in range(200)), *PAIRS]
WORDS = {"true": ["yes", "Yes", "YES"], "false": ["no", "No", "NO"]}
# The texts of one kind are about equally likely to be tokens. The last two kinds must never be labels.
KINDS = [
    *(CAPITALS, SMALL, digits, PAIRS, NUMBERS, [f"#{number}" for number in range(200)]),
    [*WORDS["true"], *WORDS["false"]],
    [" " + code for code in (*CAPITALS, *SMALL, *NUMBERS[:40], *PAIRS[:40])],
    *([" yes", " no", " 0", " 1"], ["#200", "AAA", "é"]),
]


class Words:
    """This engine only tokenizes. A text that it lacks is two tokens, or one if control tokens are parsed."""

    label_texts = control_texts = user_defined_texts = ()

    def __init__(self, tokens):
        self.tokens = tokens

    def __repr__(self):
        return f"Words({' '.join(map(repr, sorted(self.tokens)))})"

    def tokenize(self, text, special=True):
        return (self.tokens[text],) if text in self.tokens else (0,) if special else (0, 0)

    def model(self, family):
        self.metadata = {"general.architecture": "a", "a.decision.type": family, TEMPLATE_KEY: ""}
        return model_from(self, family)

    def of(self, *texts):
        return {self.tokens[text] for text in texts if text in self.tokens}


@st.composite
def vocabularies(draw, may_fold_case=True):
    """Where the case is folded, two texts are one token."""
    seed, folds_case = draw(st.integers(0, 999)), may_fold_case and draw(st.booleans())
    shares = [draw(st.sampled_from([1, 0.9, 0.5, 0.05, 0])) for _ in KINDS]
    chance, ids = random.Random(seed), {}
    texts = [text for kind, share in zip(KINDS, shares, strict=True) for text in kind if chance.random() < share]
    chance.shuffle(texts)
    tokens = {text: ids.setdefault(text.lower() if folds_case else text, len(ids) + 1) for text in texts}
    return Words(tokens)


def labels_of(model, question):
    (parsed,) = parse_request(model, asking(question)).questions
    return model.family.labels(model, parsed)


def status_of(model, question):
    try:
        labels_of(model, question)
    except Refusal as refusal:
        return refusal.status
    return 200


@settings(max_examples=40)
@given(vocabularies(may_fold_case=False), st.sampled_from(["lev", "nimble", "vllm-d3"]), st.integers(1, 255))
def test_codes_are_the_first_255_that_are_tokens(words, family, count):
    codes = sorted(words.tokens.keys() & {*CAPITALS, *PAIRS}, key=lambda code: (len(code), code))[:255]
    model = words.model(family)
    for size in {min(count, len(codes)), len(codes)} - {0}:
        labels = labels_of(model, numbered(size))
        assert [(label.text, label.tokens) for label in labels] == [(c, (words.tokens[c],)) for c in codes[:size]]
        assert len({label.tokens for label in labels}) == size
    if codes:
        assert status_of(model, numbered(len(codes) + 1)) == 400
    if len(codes) >= 9:
        assert [label.text for label in labels_of(model, noul())] == codes[: 9 if family == "lev" else 2]


@settings(max_examples=40)
@given(vocabularies(may_fold_case=False), st.sets(st.sampled_from(CAPITALS + SMALL), max_size=1), st.integers(1, 52))
def test_letters_are_all_tokens_and_unknown_to_the_template(words, lacking, count):
    words.tokens |= {letter: 5000 + ord(letter) for letter in CAPITALS + SMALL}
    words.tokens = {text: token for text, token in words.tokens.items() if text not in lacking}
    if lacking:
        with pytest.raises(BadModel):
            words.model("openjev")
        return
    model = words.model("openjev")
    expected = [(None, (5000 + ord(letter),)) for letter in (CAPITALS + SMALL)[:count]]
    assert [(label.text, label.tokens) for label in labels_of(model, numbered(count))] == expected
    assert status_of(model, numbered(53)) == 400


@settings(max_examples=60)
@given(vocabularies(), st.lists(st.sampled_from(["B", "b", "A", " A", "7", "Yes"]), max_size=4))
def test_the_files_own_labels_are_different_single_tokens(words, texts):
    words.label_texts = tuple(texts)
    tokens = [words.tokens.get(text) for text in texts]
    if not texts or None in tokens or any(tokens.count(token) > 1 for token in tokens):
        with pytest.raises(BadModel):
            words.model("h2o-lightning")
        return
    model = words.model("h2o-lightning")
    labels = labels_of(model, numbered(len(texts)))
    assert [(label.text, *label.tokens) for label in labels] == list(zip(texts, tokens, strict=True))
    assert status_of(model, numbered(len(texts) + 1)) == 400


GROUPED = st.sampled_from(["lfm2-d1", "lfm3-d1"])
OPTION_KEYS = st.one_of(
    st.lists(st.sampled_from(CAPITALS + SMALL), min_size=1, max_size=30, unique=True),
    st.lists(st.sampled_from(["a", "B", "é", "1", "ab", ""]), min_size=1, unique=True),
    (st.integers(25, 28) | st.integers(1, 255)).map(lambda count: [f"k{number}" for number in range(count)]),
)


@settings(max_examples=150)
@given(vocabularies(), GROUPED, OPTION_KEYS)
def test_a_code_that_is_no_token_or_is_taken_gives_way_to_the_first_free_spare(words, family, keys):
    if set(keys) <= {*CAPITALS, *SMALL}:
        wanted = keys
    else:
        wanted = NUMBERS if len(keys) > 26 and family == "lfm2-d1" else [*CAPITALS, *PAIRS]
    free, expected = dict(words.tokens), []
    for own in wanted[: len(keys)]:
        code = next((code for code in (own, *SPARES) if code in free), None)
        if code is None:
            assert status_of(words.model(family), choice(keys)) == 400
            return
        expected.append((code, words.of(code, " " + code)))
        free = {text: token for text, token in free.items() if token != words.tokens[code]}
    labels = labels_of(words.model(family), choice(keys))
    assert [(label.text, set(label.tokens)) for label in labels] == expected
    assert len({words.tokens[label.text] for label in labels}) == len(keys)


@settings(max_examples=60)
@given(vocabularies(), GROUPED, st.integers(2, 10))
def test_a_noul_reads_its_words_and_a_score_its_digits(words, family, levels):
    model = words.model(family)
    for question, spellings in ((noul(), WORDS), (score(levels), {digit: [digit] for digit in digits[:levels]})):
        expected = [(key, sorted(words.of(*texts))) for key, texts in spellings.items()]
        if all(tokens for _, tokens in expected):
            assert [(label.text, sorted(label.tokens)) for label in labels_of(model, question)] == expected
        else:
            assert status_of(model, question) == 500
