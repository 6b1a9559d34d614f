"""Mistakes that ports make. One is named as a cause only if it reproduces the server's reply."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from string import ascii_uppercase

import numpy as np
from systemone_fixtures.traits import traits
from systemone_reference import Model, Prompt, answers, inputs, labels, layouts, rules
from systemone_reference.loading import TEMPLATE_KEY
from systemone_reference.makers import under_makers_rules
from systemone_reference.template import environment, tojson
from systemone_reference.text import break_bars, map_text, sort_keys
from systemone_reference.values import (
    MEDIA_MARKER,
    Column,
    Json,
    Label,
    Logits,
    Pointer,
    Question,
    Request,
    Spans,
    Tokens,
)

from ..core.causes import Cause, NamedMistake, Stage
from ..divergences.variations import (
    Variation,
    both,
    deep,
    floats,
    numbers,
    prompts,
    rendered,
    requests,
    row,
    template_inputs,
    values,
    with_engine,
)

UNCHANGED = both()  # the reference with no mistake


@dataclass(frozen=True)
class Mistake:
    stage: Stage
    name: str  # permanent, since lists of known failures have it
    requirement: str
    text: str
    variation: Variation
    flag: str = ""  # with which it would be no mistake

    @property
    def cause(self) -> NamedMistake:
        return NamedMistake(self.name, stage=self.stage, blames=self.requirement)


def _jinja(style: dict[str, Json] | None = None, **options: bool) -> Variation:
    def vary(model: Model) -> Model:
        jinja = environment(limited=True).overlay(**options)  # type: ignore[arg-type]
        jinja.filters["tojson"] = lambda value, **own: tojson(value, **{**own, **(style or {})})
        return replace(model, template=jinja.from_string(model.engine.metadata[TEMPLATE_KEY]).render)

    return vary


def _integer_keys_first(value: Json) -> Json:
    if not isinstance(value, dict):
        return value
    return {key: value[key] for key in sorted(filter(str.isdecimal, value), key=int)} | value


def _in_utf16_order(model: Model) -> Model:
    def resorted(value: Json) -> Json:
        is_object = isinstance(value, dict)
        return dict(sorted(value.items(), key=lambda item: item[0].encode("utf-16-be"))) if is_object else value

    return template_inputs(deep(resorted))(model) if traits(model.family.name).sorts_keys else model


def _unsorted(model: Model) -> Model:
    def for_spans(model: Model, request: Request, _: Question) -> dict[str, Json]:
        return {"state": request.state, "questions": [inputs.describe(model, q) for q in request.questions]}

    family = traits(model.family.name)
    return row(inputs=for_spans if family.spans else inputs.raw)(model) if family.sorts_keys else model


def _unescaped(model: Model) -> Model:
    if traits(model.family.name).escapes == "angles":
        return with_engine(model, control_texts=[], user_defined_texts=[])
    if traits(model.family.name).escapes in ("masks", "zero-width"):
        return row(inputs=inputs.raw)(model)
    return rendered(lambda text: text.replace("¦", "|").replace("<<clef ", "<<clef:"))(model)


def _order(kind: str, change: Callable[[list[Json]], list[Json]]) -> Variation:
    def vary(model: Model) -> Model:
        def order(asked: str, criteria: Json, options: list[Json]) -> list[Json]:
            right = model.family.order(asked, criteria, options)
            return change(right) if asked == kind else right

        return row(order=order)(model)

    return vary


def _reversed_scores(model: Model) -> Model:
    return with_engine(model, score=lambda asked: [scores[::-1] for scores in model.engine.score(asked)])


def _one_early(prompt: Prompt) -> Prompt:
    match readout := prompt.readout:
        case Logits(positions=positions):
            return replace(prompt, readout=replace(readout, positions=tuple(max(0, at - 1) for at in positions)))
        case Column(markers=markers) | Pointer(markers=markers):
            return replace(prompt, readout=replace(readout, markers=tuple(max(0, at - 1) for at in markers)))
    return prompt


def _readout(kind: type, change: Callable[[Json], dict[str, Json]]) -> Variation:
    return prompts(
        lambda p: replace(p, readout=replace(p.readout, **change(p.readout))) if isinstance(p.readout, kind) else p
    )


def _spellings(kept: Callable[[Tokens], Tokens]) -> Variation:
    """Only some of each label's tokens are read."""

    def change(readout: Logits) -> dict[str, Json]:
        return {"labels": tuple(replace(label, tokens=kept(label.tokens)) for label in readout.labels)}

    return _readout(Logits, change)


def without_spelling(token: int) -> Variation:
    return _spellings(lambda tokens: tuple(each for each in tokens if each != token))


def _start_token(model: Model) -> Model:
    start = int(model.engine.metadata["tokenizer.ggml.bos_token_id"])

    def tokenize(text: str, special: bool = True) -> tuple[int, ...]:
        tokens = model.engine.tokenize(text, special)
        return (start, *tokens) if special else tokens

    return with_engine(model, tokenize=tokenize)


def _no_gaps(model: Model) -> Model:
    if traits(model.family.name).labels != "codes":
        return model
    codes = labels.LETTER_CODES[: len(model.alphabet)]
    return replace(model, alphabet=tuple(Label(code, model.engine.tokenize(code)[:1]) for code in codes))


def _letters(model: Model) -> Model:
    letters = tuple(Label(letter, model.engine.tokenize(letter)) for letter in ascii_uppercase)
    return replace(model, alphabet=letters) if model.alphabet else model


def _bias(factor: float) -> Variation:
    return lambda model: replace(model, score_bias={key: factor * bias for key, bias in model.score_bias.items()})


def _late_bias(model: Model) -> Model:
    def temperature(levels: int) -> float:
        return model.temperatures.get(f"score.{model.family.bucket(levels)}", model.temperatures.get("score", 1))

    return replace(model, score_bias={key: bias * temperature(key[0]) for key, bias in model.score_bias.items()})


def _no_image_temperature(model: Model) -> Model:
    return replace(model, temperatures={key: value for key, value in model.temperatures.items() if key != "image"})


def _flipped_noul(model: Model) -> Model:
    def score(found: list[Prompt]) -> list[tuple[float, ...]]:
        return [tuple(flipped(*each)) for each in zip(found, map(iter, model.engine.score(found)), strict=True)]

    def flipped(prompt: Prompt, scores: Iterator[float]) -> Iterator[float]:
        for ask in prompt.asks:
            yield from list(islice(scores, ask.count))[:: -1 if ask.question_id in nouls else 1]

    def note(request: Request) -> Request:
        nouls.update(question.id for question in request.questions if question.type == "noul")
        return request

    nouls: set[str] = set()
    return with_engine(requests(note)(model), score=score)


def _strings(change: Callable[[str], Json]) -> Variation:
    return values(lambda value: change(value) if isinstance(value, str) else value)


def _compact(description: Json) -> Json:
    is_text = isinstance(description, str)
    return description if is_text else json.dumps(description, ensure_ascii=False, separators=(",", ":"))


# A row is a name, the requirement that it breaks and its words, and below them the reference that makes it.
_BY_STAGE: dict[Stage, list[tuple[str, str, str, Variation]]] = {
    # The narrower of two mistakes that can agree comes first.
    "calibration": [
        ("no-biases", "calibration.bias", "score biases are ignored", _bias(0)),
        ("biases-subtracted", "calibration.bias", "score biases are subtracted", _bias(-1)),
        ("late-biases", "calibration.bias", "score biases are added after the temperature", _late_bias),
        ("no-image-temperature", "media.temperature", "the image temperature is ignored", _no_image_temperature),
        ("one-order", "layout.two-orders", "a choice is asked in one order only", row(both_orders=False)),
    ],
    "answer": [
        ("noul-inverted", "answer.noul", "noul is the probability of false", _flipped_noul),
        ("canonical-legend", "answer.legend", "the legend is canonical text", row(legend=answers.canonical_text)),
        ("legend-as-sent", "answer.legend", "the legend is left as it was sent", row(legend=answers.as_sent)),
        ("compact-legend", "answer.legend", "the legend is JSON text in another style", row(legend=_compact)),
        ("no-ratings", "answer.noul", "a noul is read from two labels, not from a rating scale",
         row(noul_ratings=None)),
    ],
    "rendering": [
        ("whole-floats", "render.floats", "whole floats lose their .0", floats(lambda x: repr(x).removesuffix(".0"))),
        ("six-digits", "render.floats", "floats keep 6 digits", floats("{:g}".format)),
        ("six-decimals", "render.floats", "floats have 6 decimals", floats("{:f}".format)),
        ("seventeen-digits", "render.floats", "floats keep 17 digits", floats("{:.17g}".format)),
        ("float32", "render.floats", "floats pass through float32",
         floats(lambda x: str(np.float32(x)) if abs(x) < 1e38 else "inf")),
        ("double-integers", "render.integers", "integers pass through a double",
         numbers(lambda x: repr(int(float(x)) if isinstance(x, int) else x))),
        ("sorted-keys", "render.key-order", "object keys are sorted", values(sort_keys)),
        ("unsorted-keys", "render.key-order", "object keys are not sorted", _unsorted),
        ("utf16-keys", "render.key-order", "keys are sorted by UTF-16 code units, as in JavaScript", _in_utf16_order),
        ("integer-keys-first", "render.key-order", "integer-like keys come first, as in JavaScript",
         values(deep(_integer_keys_first))),
        ("ascii-json", "render.unicode", "tojson escapes non-ASCII characters", _jinja({"ensure_ascii": True})),
        ("compact-json", "render.json", "tojson writes no spaces", _jinja({"separators": (",", ":")})),
        ("usual-separators", "render.json", "tojson ignores its separators", _jinja({"separators": None})),
        ("untrimmed-blocks", "render.template", "trim_blocks and lstrip_blocks are off",
         _jinja(trim_blocks=False, lstrip_blocks=False)),
        ("stripped", "render.whitespace", "strings are stripped", _strings(str.strip)),
        ("reparsed", "render.text", "text that is JSON is parsed and written again",
         _strings(lambda text: json.loads(text) if text.startswith("{") else text)),
        ("unescaped", "render.special-tokens", "special tokens are not escaped", _unescaped),
        ("broken-bars", "render.special-tokens", "special tokens are escaped with broken bars",
         values(lambda value: map_text(value, break_bars))),
        ("truths-swapped", "render.option-order", "true and false are shown in the other order",
         _order("noul", lambda options: options[::-1])),
        ("options-reversed", "render.option-order", "options are reversed",
         _order("choice", lambda options: options[::-1])),
        ("options-sorted", "render.option-order", "options are sorted by key",
         _order("choice", lambda options: sorted(options, key=lambda option: option.key))),
        ("options-unsorted", "render.option-order", "options are not sorted by key", row(order=rules.true_first)),
        ("no-id", "render.inputs", "the template is not given the question's id",
         template_inputs(lambda inputs: {**inputs, "id": ""})),
        ("uncut-state", "render.state-cut", "a long state is not cut",
         row(state=lambda engine, state: inputs.quote(engine, state) if isinstance(state, str) else state)),
        ("marker-removed", "media.marker", "the media marker is removed, not replaced",
         values(lambda value: map_text(value, lambda text: text.replace(MEDIA_MARKER, "")))),
        ("files-reversed", "media.order", "files are in reverse order",
         requests(lambda request: replace(request, media=request.media[::-1]))),
        ("unpacked", "layout.packing", "questions are not packed",
         lambda model: row(layout=layouts.label)(model) if traits(model.family.name).packs else model),
    ],
    "tokens": [
        ("start-token", "layout.readout", "a start token is added to the prompt", _start_token),
        ("controls-as-text", "render.special-tokens", "control tokens in the prompt are tokenized as text",
         lambda model: with_engine(model, tokenize=lambda text, special=True: model.engine.tokenize(text, False))),
    ],
    "labels": [
        ("scores-reversed", "layout.readout", "the scores are in reverse order", _reversed_scores),
        ("one-early", "layout.readout", "scores are read one token early", prompts(_one_early)),
        ("first-column", "layout.readout", "the first column is read for every type",
         _readout(Column, lambda _: {"column": 0})),
        ("no-groups", "layout.packing", "packed questions see each other", _readout(Logits, lambda _: {"groups": ()})),
        ("all-choices", "layout.spans", "every question's span is marked as a choice",
         _readout(Spans, lambda spans: {"kinds": tuple(2 if kind in (1, 3) else kind for kind in spans.kinds)})),
        ("second-label", "labels.alphabet", "labels start at the second one",
         lambda model: replace(model, alphabet=model.alphabet[1:])),
        ("no-gaps", "labels.alphabet", "labels that are not one token are not passed over", _no_gaps),
        ("letters", "labels.alphabet", "labels are A, B, C and not the model's own", _letters),
        ("first-spelling", "labels.groups", "only the first spelling of a label is read",
         _spellings(lambda tokens: tokens[:1])),
        ("last-spelling", "labels.groups", "only the last spelling of a label is read",
         _spellings(lambda tokens: tokens[-1:])),
    ],
}  # fmt: skip
AS_THE_MAKERS = Mistake(
    "rendering", "makers", "", "the server follows the makers' own Python", under_makers_rules, "--rules makers"
)
MISTAKES = [*(Mistake(stage, *entry) for stage, entries in _BY_STAGE.items() for entry in entries), AS_THE_MAKERS]
BY_CAUSE: dict[Cause, Mistake] = {mistake.cause: mistake for mistake in MISTAKES}
