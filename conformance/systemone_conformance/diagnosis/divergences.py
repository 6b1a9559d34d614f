"""Where the pinned server differs from Python. docs/divergences.md lists these from here.

A divergence must not hide another fault. So it is recognised only if a variation of the reference
predicts the server's whole reply, or, for an error, by both the error and its class of input.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import combinations

from systemone_reference import Model, Refusal, Reply, answers, decide, inputs, layouts, respond, rules
from systemone_reference.loading import TEMPLATE_KEY
from systemone_reference.request import parse_json
from systemone_reference.text import map_text
from systemone_reference.values import MEDIA_MARKER, Json, Pointer, Spans

from ..comparison.replies import error_message, stated_length
from . import imitations, variations
from .variations import Variation, both, deep, numbers, rendered, row, values

Matches = Callable[[Reply], bool]
MARKER_NAMES: dict[object, str] = {inputs.for_spans: "clef", inputs.for_pieces: "d1omni"}


@dataclass(frozen=True)
class Divergence:
    id: str
    example: str  # the id of the check that has its smallest request
    text: str
    variation: Variation | None = None


def _long_integers(model: Model) -> Model:
    own_renderer = model.family.inputs in (inputs.flattened, inputs.quoted)

    def parsed(value: Json) -> Json:
        return float(value) if type(value) is int and not -(2**63) <= value < 2**64 else value

    def spell(number: float) -> str:
        return repr(number - 2**64 if type(number) is int and number >= 2**63 and not own_renderer else number)

    legend = row(legend=lambda description: model.family.legend(deep(parsed)(description)))
    return both(numbers(spell), values(deep(parsed)), legend)(model)


def _library_floats(model: Model) -> Model:
    def spell(number: float) -> str:
        return imitations.library_float(number) if isinstance(number, float) else repr(number)

    if model.family.inputs is inputs.flattened:
        return numbers(spell)(model)
    if model.family.legend is answers.canonical_text:
        hide = variations.hide_numbers(spell)
        return row(legend=lambda value: variations.reveal_numbers(answers.canonical_text(hide(value))))(model)
    return model


def _printf_floats(model: Model) -> Model:
    return variations.floats(imitations.printf_float)(model) if model.family.inputs is inputs.quoted else model


def _ascii_strip(model: Model) -> Model:
    # Other whitespace hides behind a lone surrogate while the value is flattened.
    def guard(text: str) -> str:
        return re.sub(r"[^\S \t\n\r]", lambda space: "\udb00" + space[0], text)

    vary = both(values(lambda value: map_text(value, guard)), rendered(lambda text: text.replace("\udb00", "")))
    return vary(model) if model.family.inputs is inputs.flattened else model


def _marker_keys(model: Model) -> Model:
    name = MARKER_NAMES.get(model.family.inputs)
    marks = {"question": layouts.MARK_QUESTION, "option": layouts.MARK_OPTION}
    marks |= {"state": layouts.MARK_STATE} if name == "d1omni" else {}

    def obey(text: str) -> str:
        text = text.replace(f"<<{name}:sep>>", layouts.SEP)
        for word, mark in marks.items():
            text = text.replace(f"{layouts.SEP}<<{name}:{word}>>", layouts.SEP + mark)
        return text

    return rendered(obey)(model) if name else model


def _any_type(model: Model) -> Model:
    def forget(question: Json) -> Json:
        return question if isinstance(question.get("type"), str) else {**question, "type": None}

    lenient = rules.choice_by_default in model.family.question_rules
    return row(question_rules=(forget, *model.family.question_rules))(model) if lenient else model


def _jinja(quirk: str) -> Variation:
    return lambda m: replace(m, template=imitations.template_with(m.engine.metadata[TEMPLATE_KEY], quirk))


_LIST = (
    # Those that act on the template come first, and those that act on the request last, so that they combine.
    Divergence(
        "jinja-print",
        "openjev/render.template.print-small-float",
        "`{{ x }}` writes a float with 6 decimals, null as nothing, and a list as its items joined.",
        _jinja("print"),
    ),
    Divergence(
        "jinja-bytes",
        "openjev/render.template.length-unicode",
        "Jinja's `length`, slices, `trim` and `upper` work on bytes, not characters.",
        _jinja("bytes"),
    ),
    Divergence(
        "jinja-del",
        "openjev/render.template.ensure-ascii-del",
        "`tojson(ensure_ascii=true)` does not escape DEL.",
        _jinja("del"),
    ),
    Divergence(
        "marker-in-key",
        "clef/render.special-tokens.clef-marker-key",
        "A piece marker in an object's key splits the prompt: the key is lost, or the reply is 500.",
        _marker_keys,
    ),
    Divergence(
        "ascii-strip",
        "kev/render.whitespace.item-unicode",
        "An array item loses only leading space, tab, CR and LF; Python strips all whitespace.",
        _ascii_strip,
    ),
    Divergence(
        "library-floats",
        "kev/render.floats.not-shortest",
        "In kev's prompt and in canonical legends, some floats get extra digits, and 1e15 an exponent.",
        _library_floats,
    ),
    Divergence(
        "printf-floats",
        "h2o-lightning/render.floats.power-of-two",
        "Some powers of two get a 17th digit that Python does not write.",
        _printf_floats,
    ),
    Divergence(
        "long-integers",
        "openjev/render.integers.uint64-limit",
        "Integers from 2^63 turn negative in `tojson`, and those outside 64 bits become floats.",
        _long_integers,
    ),
    Divergence(
        "any-type",
        "h2o-lightning/request.type.number",
        "A `type` that is not a string is answered as a choice, where it should get 400.",
        _any_type,
    ),
    Divergence(
        "mask-in-key",
        "laya/render.special-tokens.mask-key",
        "The mask token's text, or the media marker, in an object's key is not replaced, and the reply is 500.",
    ),
    Divergence(
        "nan-logits",
        "openjev/model.faults.nan",
        "If the labels' logits are NaN, the reply is 200 with null probabilities, where it should be 500.",
    ),
    Divergence(
        "prefix-overrun",
        "kev/state.shared-prefix.twins",
        "Earlier revision only: on kev and vllm-decision2, questions whose prompts are alike past the first "
        "option get 500, or wrong scores.",
    ),
    Divergence(
        "oversize-500",
        "laya/advisory.client-errors.long-prompt",
        "A prompt that must fit one micro-batch and does not gets 500, which clients retry.",
    ),
    Divergence(
        "unreadable-media-500",
        "openjev/advisory.client-errors.unreadable-file",
        "A file that cannot be decoded gets 500, which clients retry.",
    ),
    Divergence(
        "control-tokens",
        "openjev/advisory.control-tokens.state",
        "In several families, `<|im_end|>` in a request becomes a control token. Some originals do the same.",
    ),
    Divergence(
        "shared-context",
        "openjev/advisory.context-pressure.four-at-once",
        "With the default slots, requests that each fit the context can get 500 when they arrive together.",
    ),
    Divergence(
        "sdk-null-level",
        "openjev/advisory.sdk.null-level",
        "A null score level is echoed in the legend, which typesafe-sdk cannot parse.",
    ),
    Divergence(
        "sdk-models", "openjev/advisory.sdk.list-models", "typesafe-sdk cannot parse the reply of `GET /v1/models`."
    ),
    Divergence(
        "sdk-zstd",
        "openjev/advisory.sdk.long-state",
        "With zstd installed, typesafe-sdk compresses a long request, which gets an empty 415.",
    ),
    Divergence(
        "json-bad-utf8",
        "json/json.valid.value",
        "The JSON grammar admits some bytes that are not UTF-8: F5 to FF, surrogates and overlong forms.",
    ),
    Divergence(
        "json-control-tokens",
        "json/json.valid.in-string",
        "Inside a string, the JSON grammar admits control tokens as if they were their text.",
    ),
    Divergence("json-escaped-slash", "json/json.narrowing.escape", "The JSON grammar does not admit `\\/`."),
)
DIVERGENCES = {divergence.id: divergence for divergence in _LIST}


def recognise(model: Model, request: bytes, expected: Reply, got: Reply, matches: Matches) -> str | None:
    """The ids of the divergences that account for `got`, joined by commas."""
    if error := _known_error(model, request, expected, got):
        return error
    active, right = {}, respond(model, request)
    for divergence in _LIST:
        if divergence.variation and (reply := attempt(divergence.variation(model), request)):
            if reply != right and matches(reply):
                return divergence.id
            if reply != right:
                active[divergence.id] = divergence.variation
    together = attempt(both(*active.values())(model), request) if len(active) > 1 else None
    return ", ".join(active) if together and matches(together) else None


def permitted(model: Model, request: bytes, matches: Matches) -> bool:
    """A piece marker in a key may be kept, or be defused as one in a value is."""

    def defuse(value: Json) -> Json:
        return map_text(value, lambda text: text.replace(f"<<{name}:", f"<<{name} "))

    name = MARKER_NAMES.get(model.family.inputs)
    reply = attempt(values(defuse)(model), request) if name and name.encode() in request else None
    return bool(reply and matches(reply))


def shares_too_much(model: Model, request: bytes) -> bool:
    """Whether two of the prompts start alike past the first position that is read."""
    from systemone_reference.engine.context import first_read, shared_length  # importing it loads llama.cpp

    prompts = decide(model, request).prompts
    return any(
        isinstance(a.readout, Pointer | Spans) and shared_length(a.tokens, b.tokens) > min(map(first_read, (a, b)))
        for a, b in combinations(prompts, 2)
    )


def attempt(model: Model, request: bytes) -> Reply | None:
    """None if the variation makes no sense for this family or this request."""
    with suppress(Exception):
        return respond(model, request)
    return None


def over_micro_batch(got: Reply) -> bool:
    limit = re.search(r"physical batch size \(current batch size: (\d{1,9})\)", error_message(got))
    return bool(got.status == 500 and limit and (stated_length(got) or 0) > int(limit[1]))


def _known_error(model: Model, request: bytes, expected: Reply, got: Reply) -> str | None:
    if over_micro_batch(got) and stated_length(got) == stated_length(expected):
        return "oversize-500"
    if model.family.labels and "not a number" in error_message(expected) and _only_nulls(got):
        return "nan-logits"
    markers = {"Failed to tokenize prompt": MEDIA_MARKER}
    if model.family.inputs is inputs.without_masks and model.engine.mask is not None:
        markers["unexpected layout of the decision prompt"] = model.engine.spell([model.engine.mask]).decode()
    marker = markers.get(error_message(got))
    if marker and (got.status, expected.status) == (500, 200) and _in_nested_key(marker, request):
        return "mask-in-key"
    return None


def _only_nulls(got: Reply) -> bool:
    with suppress(LookupError, TypeError, AttributeError):
        shares = [
            p for a in got.body["answers"].values() for p in a.get("probabilities", {"": a.get("noul", 0)}).values()
        ]
        return got.status == 200 and set(shares) == {None}
    return False


def _in_nested_key(marker: str, request: bytes) -> bool:
    """Whether it is a key inside the state, instructions or a description. An option's own key is a value."""
    found: list[str] = []

    def collect(value: Json) -> Json:
        found.extend(value if isinstance(value, dict) else ())
        return value

    with suppress(Refusal):
        body = parse_json(request)
        deep(collect)(body["state"])
        for question in body["questions"].values():
            criteria = question.get("criteria")
            deep(collect)(
                [question.get("instructions"), [*criteria.values()] if isinstance(criteria, dict) else criteria]
            )
    return any(marker in key for key in found)
