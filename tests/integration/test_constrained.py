"""The JSON automaton against json.loads, the masks against the automaton and llguidance, and the array probe."""

import json
import re

import numpy as np
import pytest
from guidance import Guidance, vocabulary_files
from hypothesis import given, settings
from hypothesis import strategies as st
from systemone_fixtures.models.probes.scripted import PIECES
from systemone_reference.constrained import (
    MAX_DEPTH,
    START,
    ArrayProbe,
    NotJson,
    TokenMasks,
    advance,
    array_probe,
    is_complete,
)
from systemone_reference.constrained.automaton import MOVES

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner, max_size=3),
    max_leaves=8,
)
DOCUMENTS = st.builds(json.dumps, VALUES, ensure_ascii=st.booleans(), indent=st.sampled_from([None, "\t"])).map(
    str.encode
)
MASKS = TokenMasks([*PIECES, None, None], [len(PIECES)])


def accepts(data):
    try:
        return is_complete(advance(START, data))
    except NotJson:
        return False


def loads(data):
    def refuse(name):
        raise ValueError(name)

    try:
        json.loads(data.decode(), parse_constant=refuse)
    except ValueError:
        return False
    return True


@given(DOCUMENTS)
def test_whatever_json_writes_is_accepted(document):
    assert accepts(document)


@settings(max_examples=600)
@given(DOCUMENTS, st.integers(0, 200), st.integers(0, 2), st.sampled_from(PIECES) | st.sampled_from(PIECES[256:]))
def test_a_damaged_document_is_accepted_only_if_json_loads_it(document, at, removed, added):
    at %= len(document) + 1
    damaged = document[:at] + added + document[at + removed :]
    assert accepts(damaged) == loads(damaged)


@settings(max_examples=300)
@given(st.randoms(use_true_random=True))
def test_any_walk_can_be_finished_and_then_json_loads_it(chance):
    """Random admitted bytes, then ones that close: no state is a dead end."""
    state, data = START, b""
    for step in range(400):
        if step > 25 and is_complete(state):
            break
        admitted = np.flatnonzero(MASKS.mask(state)[:256]).tolist()
        liked = [byte for byte in admitted if byte in (b'"]}:' if step > 25 else b'"[]{},:\\u.e-0\xe0\xed\xf0\xf4')]
        byte = bytes([chance.choice(liked if liked and chance.random() < 0.8 else admitted)])
        state, data = advance(state, byte), data + byte
    assert is_complete(state) and loads(data)


def test_depth_limit():
    assert accepts(b"[" * MAX_DEPTH + b"]" * MAX_DEPTH)
    assert not accepts(b"[" * (MAX_DEPTH + 1) + b"]" * (MAX_DEPTH + 1))


@pytest.mark.parametrize(
    ("prefix", "admitted", "refused"),
    [
        (b'{"x":', [b' ["', b'["', b"[]", b'""', b'"'], [b"]"]),
        (b'{"a":[', [b"]", b" ]", b"]}"], [b"}", b","]),
        (b'{"a":{"b":1', [b"}}"], [b"}]", b"}}}"]),
        (b'{"a":1.2', [b"e", b"5}"], [b"."]),
        (b'{"a":tr', [b"ue}"], [b"uex", b"e"]),
        (b'{"a":"x', [b", y: 1/2", b"\\n", b"\\/", b"\xe2\x82"], [b"\n", b"\\q"]),
        (b'{"a":"\xe2\x82', [b"\xac"], [b'"']),
    ],
)
def test_masks_on_known_pitfalls(prefix, admitted, refused):
    mask = MASKS.mask(advance(START, prefix))
    assert [bool(mask[PIECES.index(piece)]) for piece in admitted + refused] == [True] * len(admitted) + [False] * len(
        refused
    )


@pytest.mark.parametrize("stack", [b"", b"[", b"{", b"{[", b"[{{", b"[" * (MAX_DEPTH - 1), b"{" * MAX_DEPTH])
def test_the_precomputed_mask_is_the_slow_one_in_every_mode(stack):
    for mode in MOVES:
        state = START._replace(mode=mode, stack=stack)
        assert MASKS.mask(state).tolist() == [
            MASKS.why_refused(state, token) is None for token in range(len(MASKS.pieces))
        ]


def test_special_tokens_never_and_the_end_only_when_complete():
    assert MASKS.mask(advance(START, b'"a'))[-2:].tolist() == [False, False]
    assert MASKS.mask(advance(START, b'"a"'))[-2:].tolist() == [True, False]


@pytest.mark.parametrize("path", vocabulary_files(), ids=lambda path: path.stem)
def test_masks_agree_with_llguidance_on_real_vocabularies(path):
    ours = TokenMasks.from_gguf(path)
    theirs = Guidance(ours)
    for prefix in (
        b"",
        b'{"x":',
        b'{"a":[',
        b'{"a":{"b":1',
        b'[{"a":1.2',
        b'{"a":tr',
        b'{"a":"x',
        b'["\\',
        b'["\xe2\x82',
        b'["\\u00',
        b"[]",
    ):
        state = advance(START, prefix)
        mask = ours.mask(state)
        for token in np.flatnonzero(mask != theirs.mask(prefix)):
            assert mask[token], (prefix, ours.pieces[token])  # llguidance is never the wider one
            assert explained(prefix + ours.pieces[token]), (prefix, ours.pieces[token])


def explained(text):
    """Each way in which llguidance is narrower than RFC 8259."""
    space_around_the_document = text[:1].isspace() or (text[-1:].isspace() and is_complete(advance(START, text)))
    return space_around_the_document or b"\x7f" in text or re.search(rb"\\/|\\u", text)


def test_array_sets_hold_merged_and_space_led_tokens():
    probe = array_probe(MASKS)
    spelt = {
        kind: {PIECES[token] for token in tokens} for kind, tokens in {"close": probe.closers, **probe.starts}.items()
    }
    assert spelt["close"] == {b"]", b" ]", b"\n]"}
    assert (
        {b'"', b' "b', b'"a'} <= spelt["string"]
        and {b"{", b' {"'} <= spelt["object"]
        and {b"[[", b' ["'} <= spelt["array"]
    )
    assert {b"-", b" 1", b"12"} <= spelt["number"] and b".5" not in spelt["number"]
    assert {b"t", b" true", b"fal"} <= spelt["boolean"] and not {b"trux", b" "} & spelt["boolean"]
    assert array_probe(MASKS) is probe


def test_one_character_sets_close_an_array_that_merged_ones_fill():
    pieces, logits = [b"]", b'"', b'"apple', b' "pear', b" ]"], np.log([0.04, 0.01, 0.6, 0.34, 0.01])
    one_character = ArrayProbe(closers=[0], starts={"string": [1]})
    assert one_character.closing_probability(logits, "string") == pytest.approx(0.8)
    assert array_probe(TokenMasks(pieces)).closing_probability(logits, "string") == pytest.approx(0.05)
    assert array_probe(TokenMasks([b'"'])).closing_probability([0], "string") == 0
