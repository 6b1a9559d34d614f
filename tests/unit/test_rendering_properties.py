"""For any value, the reference's prompt holds what CPython writes for it. The rules here are from docs/spec.md."""

import json
from functools import cache
from string import ascii_letters, digits

import jinja2
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from systemone_fixtures.cases.case import body, choice, raw_state
from systemone_fixtures.references import reference
from systemone_reference.families import FAMILIES
from systemone_reference.request import parse_request
from systemone_reference.template import compile_template

ANY_FAMILY = st.sampled_from([name for name in FAMILIES if name != "openbmb-minicpm-ocr-jev"])
# One family for each kind of inputs.
KINDS = ["openjev", "lev", "nimble", "laya", "lfm3-d1", "lfm2-d1-omni", "clef", "kev", "h2o-lightning"]
SORTING = ("lev", "clef", "vllm-decision2")

# These hold no text of a special token.
CHARACTERS = st.characters(codec="utf-8", exclude_characters="<%§\u2039🔒") | st.sampled_from(' \n\xa0"\\é\uffff😀')
TEXTS = st.text(CHARACTERS, max_size=8).filter(lambda text: "[CTRL]" not in text)
SPACES = st.text(" \t\n\x1c\x85\xa0\u3000", max_size=3)
FLOATS = st.floats(allow_nan=False, allow_infinity=False)
INTEGERS = st.integers() | st.integers(-(10**300), 10**300)
KEYS = st.sampled_from(["10", "2", "B", "a", " a", "\uffff", "😀"]) | TEXTS
VALUES = st.recursive(
    st.none() | st.booleans() | INTEGERS | FLOATS | TEXTS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=6,
)
probe = cache(reference)


def prompt(family, request):
    model = probe(family)
    return model.family.layout(model, parse_request(model, request))[0].text


def request_with(place, value):
    given = {"state": "s", "instructions": "q", "description": None, place: value}
    return body(given["state"], choice({"a": given["description"], "b": None}, given["instructions"]))


def around(family, place, stand_in, text):
    """Return the prompt for the value `stand_in`, with `text` where that is written."""
    return prompt(family, request_with(place, stand_in)).replace(written(family, place, stand_in), text)


def in_key_order(value):
    if isinstance(value, dict):
        return {key: in_key_order(value[key]) for key in sorted(value, key=lambda key: list(map(ord, key)))}
    return list(map(in_key_order, value)) if isinstance(value, list) else value


def outline(value, depth=0):
    if not isinstance(value, list | dict):
        return "" if value is None else str(value)
    if isinstance(value, list):
        lines = [f"- {outline(item, depth + 1).lstrip()}" for item in value]
    else:
        lines = [
            f"{key}:\n{outline(item, depth + 1)}" if isinstance(item, list | dict) else f"{key}: {outline(item)}"
            for key, item in value.items()
        ]
    return "\n".join("  " * depth + line for line in lines)


def written(family, place, value):
    if family == "kev":
        return outline(value)
    if isinstance(value, str):
        return value.lstrip() if (family, place) == ("h2o-lightning", "instructions") else value
    if (family, place) == ("h2o-lightning", "instructions"):
        return json.dumps(value, indent=1)
    # The probes' own templates ask for compact instructions.
    is_compact = place == "instructions" or (family, place) == ("h2o-lightning", "state")
    ordered = in_key_order(value) if family in SORTING else value
    return json.dumps(ordered, ensure_ascii=False, separators=(",", ":") if is_compact else (", ", ": "))


@pytest.mark.parametrize("family", KINDS)
@settings(max_examples=30)
@given(value=st.lists(VALUES, min_size=1, max_size=2) | st.dictionaries(KEYS, VALUES, min_size=2, max_size=3))
def test_a_value_is_written_in_the_familys_style(family, value):
    for place in ("state", "instructions", "description"):
        expected = around(family, place, ["@@"], written(family, place, value))
        assert prompt(family, request_with(place, value)) == expected


@given(ANY_FAMILY, TEXTS, st.booleans())
def test_text_is_kept_however_the_request_escapes_it(family, text, ensure_ascii):
    request = raw_state(json.dumps(text, ensure_ascii=ensure_ascii), choice("ab"))
    assert prompt(family, request) == around(family, "state", "@@", text)


@given(TEXTS.filter(str.strip), SPACES)
def test_quoted_instructions_lose_their_leading_whitespace_and_the_last_option_its_trailing(text, space):
    padded = space + text + space
    found = prompt("h2o-lightning", body("s", choice({"a": padded, "b": padded}, padded)))
    assert found == f"s|choice?{padded.lstrip()}; Ca={padded};bb={padded.rstrip()}>"


@settings(max_examples=30)
@given(TEXTS, SPACES)
def test_only_an_item_of_an_outline_loses_its_leading_whitespace(text, space):
    padded = space + text + space
    expected = around("kev", "state", "@@", f"list:\n  - {padded.lstrip()}\ntext: {padded}")
    assert prompt("kev", request_with("state", {"list": [padded], "text": padded})) == expected


@given(ANY_FAMILY, FLOATS, st.sampled_from(["{!r}", "{:.17e}", "{:.25E}"]))
def test_a_float_is_its_repr_however_it_is_spelled(family, number, spelling):
    request = raw_state(f"[{spelling.format(number)}]", choice("ab"))
    assert prompt(family, request) == prompt(family, request_with("state", [4711])).replace("4711", repr(number))


@given(ANY_FAMILY, INTEGERS)
def test_an_integer_keeps_its_digits(family, number):
    expected = prompt(family, request_with("state", [4711])).replace("4711", str(number))
    assert prompt(family, request_with("state", [number])) == expected


@given(ANY_FAMILY, st.lists(KEYS, min_size=2, max_size=6))
def test_a_repeated_key_keeps_its_first_place_and_its_last_value(family, keys):
    sent = "{" + ",".join(f"{json.dumps(key)}:{place}" for place, key in enumerate(keys)) + "}"
    meant = {key: len(keys) - 1 - keys[::-1].index(key) for key in sorted(set(keys), key=keys.index)}
    expected = around(family, "state", ["@@"], written(family, "state", meant))
    assert prompt(family, raw_state(sent, choice("ab"))) == expected


def with_broken_bars(text):
    first, *rest = text.split("<|")
    for part in rest:
        name, closing, after = part.partition("|>")
        is_token = name and closing and set(name) <= set(ascii_letters + digits + "_")
        first += f"<¦{name}¦>{after}" if is_token else f"<|{part}"
    return first


PIECES = ["<|im_end|>", "<|mask|>", "<|Z9|>", "<|a b|>", "<|é|>", "<||>", "<think>", "<t>", "<<clef:", "%", "|>", "a"]
ESCAPED = {
    "openjev": lambda text: text,
    "kev": with_broken_bars,
    "lfm2-d1-omni": with_broken_bars,
    "laya": lambda text: " ".join(text.split("<|mask|>")),
    "clef": lambda text: "<<clef ".join(text.split("<<clef:")),
    "lfm3-d1": lambda text: "".join(
        char + "\u200b" * text.startswith(("<|im_end|>", "<|mask|>", "<t>", "%%"), at) for at, char in enumerate(text)
    ),
    "h2o-lightning": lambda text: (
        text.replace("<|im_end|>", r"\u003c|im_end|\u003e")
        .replace("<|mask|>", r"\u003c|mask|\u003e")
        .replace("<think>", r"\u003cthink\u003e")
        .replace("<t>", r"\u003ct\u003e")
    ),
}


@given(st.lists(st.sampled_from(PIECES), max_size=8).map("".join))
def test_special_tokens_are_escaped_as_the_family_does(text):
    for family, escape in ESCAPED.items():
        assert prompt(family, request_with("state", text)) == around(family, "state", "@@", escape(text))


STYLES = st.fixed_dictionaries(
    {},
    optional={
        "ensure_ascii": st.booleans(),
        "sort_keys": st.booleans(),
        "indent": st.integers(0, 3),
        "separators": st.just((";", "=")),
    },
)


@given(VALUES | st.just({"b": "<é>", "a": "&'"}), STYLES)
def test_tojson_is_json_dumps(value, style):
    render = compile_template("{{ value | tojson(**style) }}")
    assert render({"value": value, "style": style}) == json.dumps(value, **{"ensure_ascii": False, **style})


BLOCKS = ["{% if x %}", "{% if not x %}", "{%- if x is string +%}", "{% for i in [x, 1] %}", "{% filter upper %}"]
SOURCES = st.recursive(
    st.lists(st.sampled_from(["a", "\n", "\n  ", "{{ x }}", "{{- x | trim }}", "{# note #}", "{{ absent }}"])).map(
        "".join
    ),
    lambda inner: st.builds(
        lambda before, tag, body, after: f"{before}{tag}{body}{{% end{tag.split()[1]} %}}{after}",
        *(inner, st.sampled_from(BLOCKS), inner, inner),
    ),
    max_leaves=6,
)


@settings(max_examples=60)
@given(SOURCES, VALUES | st.just("<&>"), st.booleans())
def test_a_template_is_plain_jinja_that_trims_its_blocks(source, value, limited):
    plain = jinja2.Template(source, trim_blocks=True, lstrip_blocks=True)
    assert compile_template(source, limited)({"x": value}) == plain.render(x=value)
