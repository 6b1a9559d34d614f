"""How each of llama.cpp's divergences is told from any other fault. catalogue.py gives each its record."""

import math
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from itertools import chain, groupby
from os.path import commonprefix

from systemone_fixtures.models.probes.vocabulary import NEW_LETTER
from systemone_fixtures.records import encode
from systemone_fixtures.traits import traits
from systemone_reference import Model, Prompt, Refusal, answers, layouts
from systemone_reference.loading import TEMPLATE_KEY
from systemone_reference.request import parse_json
from systemone_reference.text import map_text
from systemone_reference.values import MEDIA_MARKER, Ask, Json, Pointer, Scores, Spans, Tokens

from ..oracle.parsing import is_too_long, prompts_of
from ..targets.llama.output import Said, error_in
from . import imitations
from .observations import Hang, WrongReply, WrongToken
from .variations import (
    StandIns,
    Variation,
    attempt,
    both,
    deep,
    floats,
    numbers,
    rendered,
    requests,
    row,
    values,
    with_engine,
)

# Variations of the reference, which must predict the server's whole reply.


def long_integers(model: Model) -> Model:
    through_tojson = traits(model.family.name).values == "raw"

    def parsed(value: Json) -> Json:
        return float(value) if type(value) is int and not -(2**63) <= value < 2**64 else value

    def spell(number: float) -> str:
        return repr(number - 2**64 if type(number) is int and number >= 2**63 and through_tojson else number)

    legend = row(legend=lambda description: model.family.legend(deep(parsed)(description)))
    return both(numbers(spell), values(deep(parsed)), legend)(model)


def library_floats(model: Model) -> Model:
    def spell(number: float) -> str:
        return imitations.library_float(number) if isinstance(number, float) else repr(number)

    def legend(description: Json) -> Json:
        stand_ins = StandIns(spell)
        return stand_ins.swap_out(answers.canonical_text(stand_ins.swap_in(description)))

    family = traits(model.family.name)
    if family.values == "flattened":
        return numbers(spell)(model)
    return row(legend=legend)(model) if family.canonical_legend else model


def printf_floats(model: Model) -> Model:
    return floats(imitations.printf_float)(model) if traits(model.family.name).values == "quoted" else model


def ascii_strip(model: Model) -> Model:
    shield = "\udb00"  # no request can hold it, and lstrip() stops at it

    def shielded(text: str) -> str:
        return re.sub(r"[^\S \t\n\r]", lambda space: shield + space[0], text)

    vary = both(values(lambda value: map_text(value, shielded)), rendered(lambda text: text.replace(shield, "")))
    return vary(model) if traits(model.family.name).values == "flattened" else model


def marker_in_key(model: Model) -> Model:
    family = traits(model.family.name)
    marks = {"question": layouts.MARK_QUESTION, "option": layouts.MARK_OPTION}
    if family.budget == "piece":
        marks["state"] = layouts.MARK_STATE

    def obey(text: str) -> str:
        text = text.replace(f"<<{family.piece_marker}:sep>>", layouts.SEP)
        for word, mark in marks.items():
            text = text.replace(f"{layouts.SEP}<<{family.piece_marker}:{word}>>", layouts.SEP + mark)
        return text

    return rendered(obey)(model) if family.piece_marker else model


def any_type(model: Model) -> Model:
    def forget(question: Json) -> Json:
        return question if isinstance(question.get("type"), str) else {**question, "type": None}

    lenient = row(question_rules=(forget, *model.family.question_rules))
    return lenient(model) if traits(model.family.name).default_type else model


def jinja(quirk: str) -> Variation:
    return lambda m: replace(m, template=imitations.template_with(m.engine.metadata[TEMPLATE_KEY], quirk))


def longest_token_first(model: Model) -> Model:
    engine = model.engine
    spellings = sorted([*engine.control_texts, *engine.user_defined_texts], key=lambda text: -len(text.encode()))

    def tokenize(text: str, special: bool = True) -> Tokens:
        found = next((each for each in spellings if each in text), None) if special else None
        if found is None:
            return engine.tokenize(text, special)
        first, *others = map(tokenize, text.split(found))
        return first + tuple(token for piece in others for token in engine.tokenize(found) + piece)

    return with_engine(model, tokenize=tokenize)


def old_unicode(model: Model) -> Model:
    """A word ends before the one new letter that the check sends."""

    def tokenize(text: str, special: bool = True) -> Tokens:
        words = re.split(f"(?<=[a-z])(?={NEW_LETTER})", text)
        return tuple(token for word in words for token in model.engine.tokenize(word, special))

    return with_engine(model, tokenize=tokenize)


def pictures(change: Callable[[bytes], bytes]) -> Variation:
    return requests(lambda request: replace(request, media=tuple(map(change, request.media))))


def _overrunning(slots: int) -> Variation:
    """So many prompts at a time share all that they have in common, and the first cannot be read in that part."""

    def vary(model: Model) -> Model:
        def read_after(shared: int, prompt: Prompt) -> Scores:
            readout = prompt.readout
            if isinstance(readout, Pointer) and min(readout.markers) < shared:
                raise Refusal("a marker is in the shared part", 500)
            if not isinstance(readout, Spans):
                return model.engine.score([prompt])[0]
            (ask,) = prompt.asks
            kinds = (0,) * shared + readout.kinds[shared:]
            options = [kind for kind, _ in groupby(kinds)].count(layouts.OPTION_SPAN)
            if not options or len(kinds) - shared < ask.count:
                raise Refusal("too little is left of the options", 500)
            rest = replace(prompt, readout=Spans(kinds), asks=(Ask(ask.question_id, options),))
            return model.engine.score([rest])[0] + (0.0,) * (ask.count - options)

        def score(prompts: list[Prompt]) -> list[Scores]:
            found = []
            for start in range(0, len(prompts), slots):
                group = prompts[start : start + slots]
                shared = len(commonprefix([prompt.tokens[:-1] for prompt in group])) if len(group) > 1 else 0
                found += [read_after(shared, group[0]), *(model.engine.score([other])[0] for other in group[1:])]
            return found

        return with_engine(model, score=score)

    return vary


def prefix_overrun(seen: WrongReply) -> bool:
    """The number of slots is not known here, so each is tried."""
    count = len(prompts_of(seen.model, seen.request))
    predictions = (attempt(_overrunning(slots), seen.model, seen.request) for slots in range(2, count + 1))
    return any(reply and seen.matches(reply) for reply in predictions)


# Errors, which are known by both their words and their class of input.


def oversize_500(seen: WrongReply) -> bool:
    error = error_in(seen.got)
    if not (error.said is Said.OVER_THE_BATCH and seen.got.status == 500 and is_too_long(seen.expected)):
        return False
    return error.length == error_in(seen.expected).length


def nan_logits(seen: WrongReply) -> bool:
    if not (seen.model.family.labels and (seen.expected.status, seen.got.status) == (500, 200)):
        return False
    if not any(map(math.isnan, chain(*seen.model.engine.score(prompts_of(seen.model, seen.request))))):
        return False
    with suppress(LookupError, TypeError, AttributeError):
        shares = [
            share
            for answer in seen.got.body["answers"].values()
            for share in ([answer["noul"]] if "noul" in answer else answer["probabilities"].values())
        ]
        return set(shares) == {None}
    return False


def mask_in_key(seen: WrongReply) -> bool:
    engine = seen.model.engine
    markers: dict[Said | None, str] = {Said.NOT_TOKENIZED: MEDIA_MARKER}
    if traits(seen.model.family.name).escapes == "masks" and engine.mask is not None:
        markers[Said.UNEXPECTED_LAYOUT] = engine.spell([engine.mask]).decode()
    marker = markers.get(error_in(seen.got).said)
    if not marker or (seen.got.status, seen.expected.status) != (500, 200):
        return False
    return any(marker in key for key in _nested_keys(seen.request))


def _nested_keys(request: str) -> list[str]:
    """These are the keys inside the state, the instructions and the descriptions. An option's own key is a value."""
    keys: list[str] = []

    def collect(value: Json) -> Json:
        keys.extend(value if isinstance(value, dict) else ())
        return value

    body = parse_json(encode(request))
    deep(collect)(body["state"])
    for question in body["questions"].values():
        criteria = question.get("criteria")
        descriptions = list(criteria.values()) if isinstance(criteria, dict) else criteria
        deep(collect)([question.get("instructions"), descriptions])
    return keys


def one_character_token(seen: Hang) -> bool:
    wide = [text for text in seen.model.engine.control_texts if len(text) == 1 and len(text.encode()) > 1]
    return traits(seen.model.family.name).escapes == "zero-width" and any(text in seen.request for text in wide)


# The grammar of constrained completion.


def _in_plain_string(prefix: str) -> bool:
    return prefix.count('"') % 2 == 1 and "\\" not in prefix


def bad_utf8(seen: WrongToken) -> bool:
    overlong_nul = seen.text == b"\xe0\x80\x80"  # taken for the end of the token, and so admitted anywhere
    out_of_range = re.match(rb"[\xf5-\xff]|\xed\xa0|\xf4\x90", seen.text) is not None
    return seen.admitted and (overlong_nul or (out_of_range and _in_plain_string(seen.prefix)))


def control_token_as_text(seen: WrongToken) -> bool:
    return seen.admitted and seen.is_control and not seen.ends_text and _in_plain_string(seen.prefix)


def escaped_slash(seen: WrongToken) -> bool:
    return not seen.admitted and b"\\/" in seen.prefix[-1:].encode() + seen.text
