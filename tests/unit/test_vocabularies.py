"""Each small mistake in a family's tokenizer changes the tokens of one of its texts."""

import random
import re
import unicodedata
from dataclasses import replace
from functools import cache
from itertools import chain, pairwise, permutations, product

import pytest
from systemone_fixtures.cases import case, classifier
from systemone_fixtures.models.engine import NumpyEngine
from systemone_fixtures.models.engine.tokenizer import PRE_TOKENIZERS, encoder
from systemone_fixtures.models.engine.vocabulary import Vocabulary
from systemone_fixtures.models.probes.catalogue import PROBES, assemble
from systemone_fixtures.models.probes.projector import projector
from systemone_fixtures.models.replicas.merges import runs_in
from systemone_fixtures.models.replicas.samples import BY_PATTERN, MERGE_ORDER
from systemone_fixtures.models.replicas.texts import texts_for
from systemone_fixtures.models.replicas.vocabularies import (
    DIVIDER,
    PADDING,
    PRE_TOKENIZER_OF,
    SECOND_PRE_TOKENIZER_OF,
    vocabulary_of,
)
from systemone_reference.families import FAMILIES
from systemone_reference.loading import model_from
from systemone_reference.request import parse_request

RELEASED = [*PRE_TOKENIZER_OF.items(), *SECOND_PRE_TOKENIZER_OF.items()]
FAMILY_OF = {name: family for family, name in reversed(RELEASED)}
WITH_PATTERN = [name for name in FAMILY_OF if PRE_TOKENIZERS[name].patterns]


@cache
def tokenizer(name):
    return Vocabulary(vocabulary_of(FAMILY_OF[name], name).metadata())


@cache
def texts(name):
    return texts_for(FAMILY_OF[name], name)


def pieces(name, text):
    return [tokenizer(name).spell([token]) for token in tokenizer(name).tokenize(text)]


@pytest.mark.parametrize("name", FAMILY_OF)
def test_sizes(name):
    assert len(vocabulary_of(FAMILY_OF[name], name)) == tokenizer(name).size < 1500
    assert all(20 <= len(pieces(name, text)) <= 160 for text in texts(name).values())


@pytest.mark.parametrize(("family", "name"), RELEASED)
def test_the_texts_reach_the_tokenizer(family, name):
    is_classifier = case.is_classifier(FAMILIES[family])
    file = assemble(replace(PROBES[family].changed(type=family), vocabulary=vocabulary_of(family, name)))
    model = model_from(NumpyEngine(file, projector() if is_classifier else None), family)
    for rule, text in texts_for(family, name).items():
        request = parse_request(model, classifier.pair(text) if is_classifier else case.body(text))
        request = replace(request, state=model.family.state(model.engine, request.state))
        prompt = model.family.layout(model, request)[0].tokens
        # A family may escape the added tokens that have several characters and do not start with "#".
        for sample in ("#7a#70#7xa#70", "a\x06a") if rule == "added-tokens" else (text.strip(DIVIDER),):
            wanted = model.engine.tokenize(DIVIDER + sample + DIVIDER)
            assert any(prompt[at : at + len(wanted)] == wanted for at in range(len(prompt))), rule


@pytest.mark.parametrize("name", WITH_PATTERN)
def test_the_texts_hold_every_byte_of_utf_8(name):
    assert set("".join(texts(name).values()).encode()) == set(range(0xF5)) - {0xC0, 0xC1}


def test_composing_costs_only_the_sample_that_it_must():
    """A family that composes gets no sample that composing changes, and would lose its other characters with it."""
    assert set(samples_of("dbrx")) - set(samples_of("qwen2")) == {"\u2000\u2001\t"}


# Patterns. Building a tokenizer for each wrong one would be slow, so Python's `re` cuts the samples, and the first
# two tests show that other cuts mean other tokens.

CHARACTERS = sorted(set("".join(chain(*BY_PATTERN.values()))))
WHITE_SPACE = [each for each in CHARACTERS if each.isspace() and each not in "\x1c\x1d\x1e\x1f"]
CLASSES = (r"\p{L}", r"\p{M}", r"\p{N}", r"\p{P}", r"\p{S}", r"\p{C}", r"\s", r"\r", r"\n", r"\t", " ", "'")
NARROWER = {
    r"\p{L}": ("a-zA-Z", r"\p{Ll}\p{Lu}\p{Lo}\p{Lm}", r"\p{Ll}\p{Lu}\p{Lo}\p{Lt}", r"\p{Ll}\p{Lo}\p{Lm}\p{Lt}"),
    r"\p{M}": (r"\p{Mn}\p{Mc}", r"\p{Mn}\p{Me}"),
    r"\p{N}": ("0-9", r"\p{Nd}\p{No}", r"\p{Nd}\p{Nl}"),
    r"\s": (r" \t\r\n\v\f", r"\p{Z}\t\r\n\v\f", r"\p{Zs}\t\r\n\v\f\x85"),
}
QUANTIFIERS = ("", "?", "*", "+", "{1,2}", "{1,3}", "{1,4}", "{2,}")


@cache
def members(name):
    found = WHITE_SPACE if name == r"\s" else [c for c in CHARACTERS if unicodedata.category(c).startswith(name[3:-1])]
    return re.escape("".join(found))


def in_brackets(pattern):
    r"""The same pattern, with each class written in brackets: " ?\S" becomes "[ ]?[^\s]"."""
    written = re.sub(r"\[.*?]|\\p\{.}|\\s| ", lambda hit: hit[0] if hit[0][0] == "[" else f"[{hit[0]}]", pattern)
    return written.replace(r"\S", r"[^\s]")


def cutter(pattern):
    """Gives the words of a text. What lies between two matches is a word too."""
    compiled = re.compile("(" + re.sub(r"\\p\{\w+}|\\s", lambda hit: members(hit[0]), pattern) + ")")
    return lambda text: [word for word in compiled.split(text) if word]


def wrong_patterns(pattern):
    def changed(hit, new):
        return pattern[: hit.start()] + new + pattern[hit.end() :]

    alternatives = re.findall(r"(?:\(.*?\)|[^|])+", pattern)
    for at in range(len(alternatives)):
        yield "|".join(alternatives[:at] + alternatives[at + 1 :])
        yield "|".join([alternatives[at], *alternatives[:at], *alternatives[at + 1 :]])
    for hit in re.finditer(r"'[a-z]+", pattern):
        for new in ("(?!)", hit[0][:-1], hit[0][:-1] + "[a-z]", "." + hit[0][1:], f"(?i:{hit[0]})", f"(?-i:{hit[0]})"):
            yield changed(hit, new)
    yield from (pattern.replace("(?i:", "(?:"), pattern.replace("(?!", "(?="))
    for hit in re.finditer(r"(\[\^?)(.*?)]([?*+]|\{.*?})?", pattern):
        opening, inside, quantifier = hit[1], hit[2], hit[3] or ""
        insides = [inside + other for other in CLASSES]
        for member in re.findall(r"\\p\{.}|\\.| ", inside):
            insides += [inside.replace(member, new) for new in (r"\0", *NARROWER.get(member, ()))]
        yield from (changed(hit, f"{opening}{new}]{quantifier}") for new in insides)
        yield from (changed(hit, f"{opening}{inside}]{new}") for new in QUANTIFIERS)


def samples_of(name):
    return [sample for rule in BY_PATTERN for sample in texts(name)[rule].strip(DIVIDER).split(DIVIDER)]


def cut_by_pattern(name):
    """The samples that hold no added token."""
    return [sample for sample in samples_of(name) if not any(t in sample for t in tokenizer(name).user_defined_texts)]


def test_any_word_of_a_sample_would_be_one_token():
    uncut = replace(PRE_TOKENIZERS["dbrx"], patterns=(r"[\s\S]+",))
    encode = encoder(replace(tokenizer("dbrx").recipe(), pre_tokenizer=uncut))
    assert [run for run in runs_in(samples_of("dbrx")) if len(encode(run)) != 1] == []


@pytest.mark.parametrize("name", WITH_PATTERN)
def test_the_tokens_of_a_sample_are_its_words(name):
    cut = cutter(in_brackets(*PRE_TOKENIZERS[name].patterns))
    for sample in cut_by_pattern(name):
        assert pieces(name, sample) == [word.encode() for word in cut(sample)], ascii(sample)


def awkward_texts():
    """One long one, and many short ones for what happens at the end of a text."""
    common = "aS1!+ \t\r\n\u0331\x7f'"
    parts = [*(each * count for each in common for count in (1, 1, 1, 2, 5)), *"\xe9\xb2\xa0\x85\u2028\u20dd", "'re"]
    return ["".join(random.Random(0).choices(parts, k=4000)), *map("".join, product(common, repeat=2))]


@pytest.mark.parametrize("name", sorted(set(WITH_PATTERN) - {"lfm2"}))  # which has dbrx's pattern
def test_each_wrong_pattern_shows(name):
    """Some changes, such as to a rule that an earlier one always forestalls, change the words of no text at all."""
    pattern = in_brackets(*PRE_TOKENIZERS[name].patterns)
    right, added = cutter(pattern), tokenizer(name).user_defined_texts
    anything = [part for text in awkward_texts() for part in re.split("|".join(added), text)]
    asked, unasked = ({text: right(text) for text in each} for each in (cut_by_pattern(name), anything))
    shown, missed = 0, []
    for wrong in sorted(set(wrong_patterns(pattern))):
        cut = cutter(wrong)
        if any(cut(text) != words for text, words in asked.items()):
            shown += 1
        elif any(cut(text) != words for text, words in unasked.items()):
            missed.append(wrong)
    assert missed == []
    assert shown > 150


# Settings.


def shows(name, **changes):
    wrong = encoder(replace(tokenizer(name).recipe(), **changes))
    return any(wrong(text) != tokenizer(name).tokenize(text) for text in texts(name).values())


@pytest.mark.parametrize(("name", "other"), list(permutations(WITH_PATTERN, 2)))
def test_another_familys_pre_tokenizer_shows(name, other):
    assert shows(name, pre_tokenizer=PRE_TOKENIZERS[other])


@pytest.mark.parametrize("name", FAMILY_OF)
def test_each_wrong_attribute_shows(name):
    right, rules = tokenizer(name).recipe(), PRE_TOKENIZERS[name]
    wrong = {
        "no control tokens": {"control": ()},
        "no user-defined tokens": {"user_defined": tuple(each for each in right.user_defined if each[0] == DIVIDER)},
        "unused tokens": {"control": (*right.control, (PADDING, tokenizer(name).size - 1))},
        "shortest first": {"user_defined": tuple(each for each in right.user_defined if each[0] != "#70")},
        "ignore_merges": {"pre_tokenizer": replace(rules, ignore_merges=not rules.ignore_merges)},
        "others strip": {"pre_tokenizer": replace(rules, strips_left=(*rules.strips_left, "#7"))},
    }
    if rules.strips_left:
        wrong["the mask does not strip"] = {"pre_tokenizer": replace(rules, strips_left=())}
    if rules.user_defined_last:
        wrong["one search"] = {"pre_tokenizer": replace(rules, user_defined_last=False)}
    assert [mistake for mistake, changes in wrong.items() if not shows(name, **changes)] == []


def test_a_character_without_a_token_becomes_bytes():
    assert pieces("mmbert", "a\xe9\u20ac") == [" a\xe9".encode(), b"\xe2", b"\x82", b"\xac"]


def test_text_is_composed_only_if_the_file_says_so():
    assert pieces("qwen35", "E\u0301") == ["\xc9".encode()]
    assert pieces("dbrx", "E\u0301") == [b"E", b"\xcc", b"\x81"]


# Merging.

RANKS = {merge: rank for rank, merge in enumerate(vocabulary_of("kev").merges)}
RANKS_BY_TEXT = {left + right: rank for (left, right), rank in RANKS.items()}


def merged(word, ranks=RANKS.get, order=lambda rank, place, size: (rank, place)):
    """`order` says which pair goes first, from its rank, its place in the word and its size in bytes."""
    parts = [bytes([byte]) for byte in word.encode()]
    while found := [(at, pair) for at, pair in enumerate(pairwise(parts)) if ranks(pair) is not None]:
        at, (left, right) = min(found, key=lambda each: order(ranks(each[1]), each[0], len(b"".join(each[1]))))
        parts[at : at + 2] = [left + right]
    return parts


WRONG_MERGING = {
    "left to right": {"order": lambda rank, place, size: place},
    "right to left": {"order": lambda rank, place, size: -place},
    "highest rank first": {"order": lambda rank, place, size: (-rank, place)},
    "ties go right": {"order": lambda rank, place, size: (rank, -place)},
    "ranks in a byte": {"order": lambda rank, place, size: (rank % 256, place)},
    "new pairs wait": {"order": lambda rank, place, size: (size, rank, place)},
    "rank 0 is no merge": {"ranks": lambda pair: RANKS.get(pair) or None},
    "the last merge is lost": {"ranks": dict(list(RANKS.items())[:-1]).get},
    "any pair that spells a token": {"ranks": lambda pair: RANKS_BY_TEXT.get(b"".join(pair))},
    "pairs are looked up backwards": {"ranks": lambda pair: RANKS.get(pair[::-1])},
    "merged tokens merge no further": {"ranks": lambda pair: RANKS.get(pair) if len(b"".join(pair)) == 2 else None},
}


def test_the_right_merging_is_the_librarys():
    assert [merged(word) for word in MERGE_ORDER] == [pieces("qwen35", word) for word in MERGE_ORDER]


@pytest.mark.parametrize("mistake", WRONG_MERGING)
def test_each_wrong_way_to_merge_shows(mistake):
    assert any(merged(word, **WRONG_MERGING[mistake]) != merged(word) for word in MERGE_ORDER)
