"""Mistakes that ports make. One is named as a cause only if it reproduces the server's reply."""

import json
from collections.abc import Callable, Iterator, Sequence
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
    Ask,
    Column,
    Json,
    Label,
    Logits,
    Pointer,
    Question,
    Request,
    Scores,
    Spans,
    Tokens,
)

from ..core.findings import Stage
from ..divergences.variations import (
    Variation,
    deep,
    floats,
    given,
    numbers,
    prompts,
    rendered,
    requests,
    row,
    values,
    with_engine,
)


@dataclass(frozen=True)
class Mistake:
    stage: Stage
    requirement: str
    text: str
    variation: Variation
    flag: str = ""  # with which it would be no mistake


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
        right = model.family.order
        return row(order=lambda k, c, options: change(right(k, c, options)) if k == kind else right(k, c, options))(
            model
        )

    return vary


def _labels(change: Callable[[Label], Label]) -> Variation:
    def vary(prompt: Prompt) -> Prompt:
        assert isinstance(prompt.readout, Logits)
        return replace(prompt, readout=replace(prompt.readout, labels=tuple(map(change, prompt.readout.labels))))

    return prompts(vary)


def _scores(change: Callable[[Sequence[float]], Sequence[float]]) -> Variation:
    return lambda model: with_engine(model, score=lambda ps: [tuple(change(s)) for s in model.engine.score(ps)])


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


def _start_token(model: Model) -> Model:
    start = int(model.engine.metadata["tokenizer.ggml.bos_token_id"])

    def tokenize(text: str, special: bool = True) -> Tokens:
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
        return [
            tuple(s for ask, own in _by_ask(p, scores) for s in (own[::-1] if ask.question_id in nouls else own))
            for p, scores in zip(found, model.engine.score(found), strict=True)
        ]

    def note(request: Request) -> Request:
        nouls.update(question.id for question in request.questions if question.type == "noul")
        return request

    nouls: set[str] = set()
    return with_engine(requests(note)(model), score=score)


def _by_ask(prompt: Prompt, scores: Scores) -> Iterator[tuple[Ask, Scores]]:
    rest = iter(scores)
    return ((ask, tuple(islice(rest, ask.count))) for ask in prompt.asks)


_BY_STAGE: dict[Stage, list[tuple[str, str, Variation]]] = {
    # The narrower of two mistakes that can agree comes first.
    "calibration": [
        ("calibration.bias", "score biases are ignored", _bias(0)),
        ("calibration.bias", "score biases are subtracted", _bias(-1)),
        ("calibration.bias", "score biases are added after the temperature", _late_bias),
        ("media.temperature", "the image temperature is ignored", _no_image_temperature),
        ("layout.two-orders", "a choice is asked in one order only", row(both_orders=False)),
    ],
    "answer": [
        ("answer.noul", "noul is the probability of false", _flipped_noul),
        ("answer.legend", "the legend is canonical text", row(legend=answers.canonical_text)),
        ("answer.legend", "the legend is left as it was sent", row(legend=answers.as_sent)),
        (
            "answer.legend",
            "the legend is JSON text in another style",
            row(legend=lambda d: d if isinstance(d, str) else json.dumps(d, ensure_ascii=False, separators=(",", ":"))),
        ),
        ("answer.noul", "a noul is read from two labels, not from a rating scale", row(noul_ratings=None)),
    ],
    "rendering": [
        ("render.floats", "whole floats lose their .0", floats(lambda x: repr(x).removesuffix(".0"))),
        ("render.floats", "floats keep 6 digits", floats("{:g}".format)),
        ("render.floats", "floats have 6 decimals", floats("{:f}".format)),
        ("render.floats", "floats keep 17 digits", floats("{:.17g}".format)),
        (
            "render.floats",
            "floats pass through float32",
            floats(lambda x: str(np.float32(x)) if abs(x) < 1e38 else "inf"),
        ),
        (
            "render.integers",
            "integers pass through a double",
            numbers(lambda x: repr(int(float(x)) if isinstance(x, int) else x)),
        ),
        ("render.key-order", "object keys are sorted", values(sort_keys)),
        ("render.key-order", "object keys are not sorted", _unsorted),
        ("render.key-order", "integer-like keys come first, as in JavaScript", values(deep(_integer_keys_first))),
        ("render.unicode", "tojson escapes non-ASCII characters", _jinja({"ensure_ascii": True})),
        ("render.json", "tojson writes no spaces", _jinja({"separators": (",", ":")})),
        ("render.json", "tojson ignores its separators", _jinja({"separators": None})),
        ("render.template", "trim_blocks and lstrip_blocks are off", _jinja(trim_blocks=False, lstrip_blocks=False)),
        ("render.whitespace", "strings are stripped", values(lambda v: v.strip() if isinstance(v, str) else v)),
        (
            "render.text",
            "text that is JSON is parsed and written again",
            values(lambda v: json.loads(v) if isinstance(v, str) and v.startswith("{") else v),
        ),
        ("render.special-tokens", "special tokens are not escaped", _unescaped),
        (
            "render.special-tokens",
            "special tokens are escaped with broken bars",
            values(lambda v: map_text(v, break_bars)),
        ),
        ("render.option-order", "true and false are shown in the other order", _order("noul", lambda o: o[::-1])),
        ("render.option-order", "options are reversed", _order("choice", lambda o: o[::-1])),
        (
            "render.option-order",
            "options are sorted by key",
            _order("choice", lambda o: sorted(o, key=lambda x: x.key)),
        ),
        ("render.option-order", "options are not sorted by key", row(order=rules.true_first)),
        ("render.inputs", "the template is not given the question's id", given(lambda i: {**i, "id": ""})),
        (
            "render.state-cut",
            "a long state is not cut",
            row(state=lambda engine, state: inputs.quote(engine, state) if isinstance(state, str) else state),
        ),
        (
            "media.marker",
            "the media marker is removed, not replaced",
            values(lambda v: map_text(v, lambda text: text.replace(MEDIA_MARKER, ""))),
        ),
        ("media.order", "files are in reverse order", requests(lambda r: replace(r, media=r.media[::-1]))),
        (
            "layout.packing",
            "questions are not packed",
            lambda m: row(layout=layouts.label)(m) if traits(m.family.name).packs else m,
        ),
    ],
    "tokens": [
        ("layout.readout", "a start token is added to the prompt", _start_token),
        (
            "render.special-tokens",
            "control tokens in the prompt are tokenized as text",
            lambda m: with_engine(m, tokenize=lambda text, special=True: m.engine.tokenize(text, False)),
        ),
    ],
    "labels": [
        ("layout.readout", "the scores are in reverse order", _scores(lambda s: s[::-1])),
        ("layout.readout", "scores are read one token early", prompts(_one_early)),
        ("layout.readout", "the first column is read for every type", _readout(Column, lambda _: {"column": 0})),
        ("layout.packing", "packed questions see each other", _readout(Logits, lambda _: {"groups": ()})),
        (
            "layout.spans",
            "every question's span is marked as a choice",
            _readout(Spans, lambda r: {"kinds": tuple(2 if kind in (1, 3) else kind for kind in r.kinds)}),
        ),
        ("labels.alphabet", "labels start at the second one", lambda m: replace(m, alphabet=m.alphabet[1:])),
        ("labels.alphabet", "labels that are not one token are not passed over", _no_gaps),
        ("labels.alphabet", "labels are A, B, C and not the model's own", _letters),
        (
            "labels.groups",
            "only the first spelling of a label is read",
            _labels(lambda x: replace(x, tokens=x.tokens[:1])),
        ),
        (
            "labels.groups",
            "only the last spelling of a label is read",
            _labels(lambda x: replace(x, tokens=x.tokens[-1:])),
        ),
    ],
}
AS_THE_MAKERS = Mistake(
    "rendering", "", "the server follows the makers' own Python", under_makers_rules, "--rules makers"
)
MISTAKES = [*(Mistake(stage, *entry) for stage, entries in _BY_STAGE.items() for entry in entries), AS_THE_MAKERS]
