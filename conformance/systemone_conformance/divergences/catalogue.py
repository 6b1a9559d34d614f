"""Where llama.cpp is known to differ from the specification. docs/divergences.md lists these from here.

A divergence must not hide another fault. So it is recognised only if a variation of the reference
predicts the server's whole reply, or, for an error, by both the error and its class of input.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from systemone_fixtures.records import encode, span_of_revisions
from systemone_reference import Model, respond
from systemone_reference.model import Revision

from ..core.causes import Stage
from ..targets.llama.output import Said, aborts_on_a_short_clip, error_in, refuses_metaspace
from . import imitations
from . import recognisers as by
from .observations import Crash, Hang, NotLoaded, Observation, SdkError, Unhelpful, WrongReply, WrongToken
from .variations import Variation, attempt, both


@dataclass(frozen=True)
class Divergence:
    id: str
    stage: Stage
    example: str  # the id of the check that has its smallest request
    text: str
    variation: Variation | None = None  # the reference with this divergence, if that can be written
    signs: Mapping[type, Callable[[Any], bool]] = field(default_factory=dict)  # or a test, by kind of observation
    since: str | None = None  # the first revision that has it, and the last
    until: str | None = None
    limit: str = ""  # what it keeps a deployment from, which the verdict's line then says

    @property
    def revisions(self) -> tuple[Revision, ...]:
        return span_of_revisions(self.since, self.until)


def _says(said: Said) -> dict[type, Callable[[Unhelpful], bool]]:
    return {Unhelpful: lambda seen: seen.got.status == 500 and error_in(seen.got).said is said}


def _specified(case: str) -> dict[type, Callable[[Unhelpful], bool]]:
    return {Unhelpful: lambda seen: seen.case == case and seen.as_specified}


def _sdk(call: str, status: int, field: str = "") -> dict[type, Callable[[SdkError], bool]]:
    return {SdkError: lambda seen: (seen.call, seen.status) == (call, status) and field in seen.field}


_LIST = (
    # Those that act on the template come first, and those that act on the request last, so that they combine.
    Divergence(
        "jinja-print", "rendering", "openjev/render.template.print-small-float",
        "`{{ x }}` writes a float with 6 decimals, null and objects as nothing, and a list as its items joined.",
        by.jinja("print"),
    ),
    Divergence(
        "jinja-bytes", "rendering", "openjev/render.template.length-unicode",
        "Jinja's `length`, slices, `trim` and `upper` work on bytes, not characters.",
        by.jinja("bytes"),
    ),
    Divergence(
        "jinja-del", "rendering", "openjev/render.template.ensure-ascii-del",
        "`tojson(ensure_ascii=true)` does not escape DEL.",
        by.jinja("del"),
    ),
    Divergence(
        "marker-in-key", "rendering", "clef/render.special-tokens.clef-marker-key",
        "A piece marker in an object's key splits the prompt: the key is lost, or the reply is 500.",
        by.marker_in_key,
    ),
    Divergence(
        "ascii-strip", "rendering", "kev/render.whitespace.item-unicode",
        "An array item loses only leading space, tab, CR and LF; Python strips all whitespace.",
        by.ascii_strip,
    ),
    Divergence(
        "library-floats", "rendering", "kev/render.floats.not-shortest",
        "In kev's prompt and in canonical legends, some floats get extra digits, and 1e15 an exponent.",
        by.library_floats,
    ),
    Divergence(
        "printf-floats", "rendering", "h2o-lightning/render.floats.power-of-two",
        "Some powers of two get a 17th digit that Python does not write.",
        by.printf_floats,
    ),
    Divergence(
        "long-integers", "rendering", "openjev/render.integers.uint64-limit",
        "Integers from 2^63 turn negative in `tojson`, and those outside 64 bits become floats.",
        by.long_integers,
    ),
    Divergence(
        "any-type", "parsing", "h2o-lightning/request.type.number",
        "A `type` that is not a string is answered as a choice, where it should get 400.",
        by.any_type,
    ),
    Divergence(
        "longest-token-first", "tokens", "openjev/advisory.preparation.overlapping-tokens",
        "Of two control tokens that overlap, the longer is taken; `tokenizers` takes the one that starts first.",
        by.longest_token_first,
    ),
    Divergence(
        "old-unicode", "tokens", "openjev/advisory.preparation.new-letter",
        "Letters and digits that came with Unicode 16 are cut from their words.",
        by.old_unicode,
    ),
    Divergence(
        "picture-not-turned", "tokens", "openjev/advisory.preparation.turned-picture",
        "A photo's EXIF orientation is ignored; Transformers turns it upright.",
        by.pictures(imitations.as_stored),
    ),
    Divergence(
        "picture-padded", "tokens", "openjev/advisory.preparation.oblong-picture",
        "Gemma 3's projector pads an oblong picture with black; Transformers stretches it.",
        by.pictures(lambda picture: imitations.as_stored(picture, padded=True)),
    ),
    Divergence(
        "mmbert-refused", "server", "laya/model.loads.converted-mmbert",
        "An mmBERT laya model, such as laya-multilingual, is not loaded as the converter writes it, with "
        "`tokenizer.ggml.metaspace.prepend_scheme` set to `always`. Without that key it is answered rightly.",
        signs={NotLoaded: lambda seen: seen.variant == "converted-mmbert" and refuses_metaspace(seen.log)},
        limit="cannot load converted mmBERT models such as laya-multilingual, by the divergence mmbert-refused",
    ),
    Divergence(
        "one-sample-abort", "server", "openjev/advisory.client-errors.one-sample",
        "A clip of one sample aborts the server.",
        signs={Crash: lambda seen: aborts_on_a_short_clip(seen.log)},
    ),
    Divergence(
        "mask-in-key", "rendering", "laya/render.special-tokens.mask-key",
        "The mask token's text, or the media marker, in an object's key is not replaced, and the reply is 500.",
        signs={WrongReply: by.mask_in_key},
    ),
    Divergence(
        "one-character-hang", "rendering", "lfm3-d1/render.special-tokens.one-character",
        "On the lfm3 pair, a request never ends if it holds a control token that is one character of several bytes.",
        signs={Hang: by.one_character_token},
    ),
    Divergence(
        "nan-logits", "calibration", "openjev/model.faults.nan",
        "If the labels' logits are NaN, the reply is 200 with null probabilities, where it should be 500.",
        signs={WrongReply: by.nan_logits},
    ),
    Divergence(
        "prefix-overrun", "server", "kev/state.shared-prefix.twins",
        "On kev and vllm-decision2, questions whose prompts are alike past the first option get 500, or wrong scores.",
        signs={WrongReply: by.prefix_overrun},
        until="sixteen-families",
    ),
    Divergence(
        "oversize-500", "server", "laya/advisory.client-errors.long-prompt",
        "A prompt that must fit one micro-batch and does not gets 500, which clients retry.",
        signs={WrongReply: by.oversize_500, **_says(Said.OVER_THE_BATCH)},
    ),
    Divergence(
        "unreadable-media-500", "server", "openjev/advisory.client-errors.unreadable-file",
        "A file that cannot be decoded gets 500, which clients retry.",
        signs=_says(Said.UNREADABLE_MEDIA),
    ),
    Divergence(
        "control-tokens", "tokens", "openjev/advisory.control-tokens.state",
        "In several families, `<|im_end|>` in a request becomes a control token. Some originals do the same.",
        signs=_specified("advisory.control-tokens.state"),
    ),
    Divergence(
        "shared-context", "server", "openjev/advisory.context-pressure.four-at-once",
        "With the default slots, requests that each fit the context can get 500 when they arrive together.",
        signs=_says(Said.CONTEXT_IS_FULL),
    ),
    Divergence(
        "bare-base64", "parsing", "openjev/advisory.clients.bare-base64",
        "An image as bare base64, which is how Ollama's client sends it, gets 400.",
        signs=_specified("advisory.clients.bare-base64"),
    ),
    Divergence(
        "no-instructions", "parsing", "openjev/advisory.clients.no-instructions",
        "A choice without `instructions`, which typesafe-sdk allows, gets 400 in most families.",
        signs=_specified("advisory.clients.no-instructions"),
    ),
    Divergence(
        "sdk-null-level", "answer", "openjev/advisory.sdk.null-level",
        "A null score level is echoed in the legend, which typesafe-sdk cannot parse.",
        signs=_sdk("null-level", 200, "legend"),
    ),
    Divergence(
        "sdk-models", "answer", "openjev/advisory.sdk.list-models",
        "typesafe-sdk cannot parse the reply of `GET /v1/models`.",
        signs=_sdk("list-models", 200, "models"),
    ),
    Divergence(
        "sdk-zstd", "parsing", "openjev/advisory.sdk.long-state",
        "With zstd installed, typesafe-sdk compresses a long request, which gets an empty 415.",
        signs=_sdk("long-state", 415),
    ),
    Divergence(
        "json-bad-utf8", "tokens", "json/json.valid.value",
        "The JSON grammar admits some bytes that are not UTF-8: F5 to FF, surrogates and overlong forms.",
        signs={WrongToken: by.bad_utf8},
    ),
    Divergence(
        "json-control-tokens", "tokens", "json/json.valid.in-string",
        "Inside a string, the JSON grammar admits control tokens as if they were their text.",
        signs={WrongToken: by.control_token_as_text},
    ),
    Divergence(
        "json-escaped-slash", "tokens", "json/json.narrowing.escape",
        "The JSON grammar does not admit `\\/`.",
        signs={WrongToken: by.escaped_slash},
    ),
)  # fmt: skip
DIVERGENCES = {divergence.id: divergence for divergence in _LIST}


def recognise(seen: Observation, revision: Revision) -> list[Divergence]:
    """These are the divergences of this revision that account for all that was seen, if any do."""
    candidates = [divergence for divergence in _LIST if revision in divergence.revisions]
    for divergence in candidates:
        if (sign := divergence.signs.get(type(seen))) and sign(seen):
            return [divergence]
    return _predicting(seen, revision) if isinstance(seen, WrongReply) else []


def bearing_on(model: Model, request: str, revision: Revision) -> dict[str, Variation]:
    """These are the variations, by id, of the divergences that change the reply to this request."""
    right = respond(model, encode(request))
    varied = {each.id: each.variation for each in _LIST if each.variation and revision in each.revisions}
    return {name: each for name, each in varied.items() if attempt(each, model, request) not in (None, right)}


def _predicting(seen: WrongReply, revision: Revision) -> list[Divergence]:
    """One of them does alone, or else all those that bear on the request do together."""
    bearing = bearing_on(seen.model, seen.request, revision)
    for names in [*([name] for name in bearing), list(bearing)]:
        reply = attempt(both(*map(bearing.__getitem__, names)), seen.model, seen.request)
        if reply and seen.matches(reply):
            return [DIVERGENCES[name] for name in names]
    return []
