"""The natural mistakes against the requirements that the diagnosis has few or none for.

A slip is a function that answers a request on a model as `respond` does, but with one thing wrong.
"""

from dataclasses import replace
from functools import partial
from os.path import commonprefix
from unittest.mock import patch

import numpy as np
from systemone_fixtures.models.probes.catalogue import TEMPERATURES
from systemone_reference import Refusal, Reply, answers, calibration, decide, respond
from systemone_reference.request import parse_json


def in_model(**changes):
    """Each keyword is a field of the model, and gives its new value from the model."""
    return lambda model, body: respond(replace(model, **{name: new(model) for name, new in changes.items()}), body)


def in_family(**fields):
    return in_model(family=lambda model: replace(model.family, **fields))


def in_code(name, replacement):
    def slip(model, body):
        with patch(f"systemone_reference.{name}", replacement):
            return respond(model, body)

    return slip


def in_response(change):
    """`change(decision, body)` edits the decision's response."""

    def slip(model, body):
        try:
            decision = decide(model, body)
        except Refusal as refusal:
            return refusal.reply
        change(decision, body)
        return Reply(200, decision.response)

    return slip


def in_answers(field, compute):
    """`compute` is given the field's right value, the probabilities by key, and the criteria as they were sent."""

    def change(decision, body):
        for reading in decision.readings:
            question = reading.question
            if field in (answer := decision.response["answers"][question.id]):
                p = dict(zip((option.key for option in question.options), reading.probabilities, strict=False))
                answer[field] = compute(answer[field], p, parse_json(body)["questions"][question.id].get("criteria"))

    return in_response(change)


def in_usage(field, count):
    return in_response(lambda decision, _: decision.response["usage"].update({field: count(decision.prompts)}))


def without_temperatures(*keys):
    return in_model(temperatures=lambda model: {k: t for k, t in model.temperatures.items() if k not in keys})


def bucket_of(miscount):
    return in_model(family=lambda m: replace(m.family, bucket=lambda options: m.family.bucket(miscount(options))))


def biases(change):
    return in_model(score_bias=lambda model: dict(change(*key, bias) for key, bias in model.score_bias.items()))


def biased_too(kind):
    def calibrate(model, question, scores, has_media):
        if question.type == kind:
            scores = [[s + model.score_bias.get((len(row), i), 0) for i, s in enumerate(row)] for row in scores]
        return calibration.calibrate(model, question, scores, has_media)

    return in_code("pipeline.calibrate", calibrate)


def softmax_then(change):
    right = calibration.softmax
    return in_code("calibration.softmax", lambda logits, temperature: change(np.array(right(logits, temperature))))


def overflowing_softmax(logits, temperature):
    with np.errstate(all="ignore"):
        weights = np.exp(logits / temperature)
        return np.nan_to_num(weights / weights.sum())


def lead(p):
    first, second, *_ = [*sorted(p, reverse=True), 0]
    return first - second


def relabelled(order):
    return in_answers("legend", lambda legend, *_: dict(zip(legend, order(list(legend.values())), strict=True)))


def lengths(prompts):
    return [len(prompt.tokens) for prompt in prompts]


def shared_once(prompts):
    return sum(lengths(prompts)) - (len(prompts) - 1) * len(commonprefix([prompt.tokens for prompt in prompts]))


choosing = partial(in_answers, "choice")
counting = partial(in_usage, "input_tokens")
# The first is a matter of media.temperature. No probe has the others without a key that comes before them.
LEFT_OUT = ("image", "score", "noul", "noul.mid")
SCORES = (answers.mean_level, answers.median_level, answers.mode)
CONFIDENCES = (
    *(answers.above_uniform, answers.near_the_mode, answers.low_entropy),
    *(answers.top_probability, answers.gini_concentration, lead),
)

SLIPS = {
    "calibration.temperature": {
        "none is used": without_temperatures(*TEMPERATURES),
        **{f"{key} is ignored": without_temperatures(key) for key in TEMPERATURES if key not in LEFT_OUT},
        "scores are multiplied by it": in_family(temperature=lambda stored: 1 / stored),
        "the bucket is that of one option more": bucket_of(lambda options: options + 1),
        "the bucket is that of one option less": bucket_of(lambda options: options - 1),
        "there are three buckets": in_family(bucket=calibration.three_buckets),
        "there are four buckets": in_family(bucket=calibration.four_buckets),
    },
    "calibration.bias": {
        "the levels are reversed": biases(lambda levels, level, bias: ((levels, levels - 1 - level), bias)),
        "the levels count from 1": biases(lambda levels, level, bias: ((levels, level - 1), bias)),
        "a choice gets it too": biased_too("choice"),
        "a noul gets it too": biased_too("noul"),
    },
    "calibration.softmax": {
        "it overflows": in_code("calibration.softmax", overflowing_softmax),
        "it is not normalised": softmax_then(lambda p: p / p.max()),
        "it is in base 2": softmax_then(lambda p: p ** np.log(2) / sum(p ** np.log(2))),
        "it is rounded": in_answers("probabilities", lambda p, *_: {key: round(p[key], 4) for key in p}),
    },
    "answer.choice": {
        "always the first": choosing(lambda _, p, sent: next(iter(p))),
        "always the last": choosing(lambda _, p, sent: list(p)[-1]),
        "always the first that was sent": choosing(lambda _, p, sent: next(iter(sent))),
        "always the last that was sent": choosing(lambda _, p, sent: list(sent)[-1]),
        "always the first by key": choosing(lambda _, p, sent: min(p)),
        "always the last by key": choosing(lambda _, p, sent: max(p)),
        "the least likely": choosing(lambda _, p, sent: min(p, key=p.get)),
        "the last of equals": choosing(lambda _, p, sent: max(reversed(p), key=p.get)),
        "the first of equals by key": choosing(lambda _, p, sent: max(sorted(p), key=p.get)),
        "the first of equals that was sent": choosing(lambda _, p, sent: max(sent, key=p.get)),
    },
    "answer.score": {
        **{formula.__name__: in_family(score=formula) for formula in SCORES},
        "the levels count from 1": in_answers("score", lambda score, *_: score + 1),
        "it runs from 0 to 1": in_answers("score", lambda score, p, _: score / max(1, len(p) - 1)),
    },
    "answer.confidence": {
        **{f"a choice has {formula.__name__}": in_family(choice_confidence=formula) for formula in CONFIDENCES},
        **{f"a score has {formula.__name__}": in_family(score_confidence=formula) for formula in CONFIDENCES},
        "it is 0 for one option": in_answers("confidence", lambda confidence, p, _: confidence * (len(p) > 1)),
    },
    "answer.legend": {
        "it is reversed": relabelled(lambda levels: levels[::-1]),
        "the first two are swapped": relabelled(lambda levels: levels[1::-1] + levels[2:]),
        "the last two are swapped": relabelled(lambda levels: levels[:-2] + levels[:-3:-1]),
    },
    "answer.noul": {
        "it is inverted": in_answers("noul", lambda noul, *_: 1 - noul),
        "it is the first option's": in_answers("noul", lambda _, p, sent: next(iter(p.values()))),
        "it is the last option's": in_answers("noul", lambda _, p, sent: list(p.values())[-1]),
        "it is 0 or 1": in_answers("noul", lambda noul, *_: float(noul > 0.5)),
    },
    "response.usage": {
        "only the first prompt counts": counting(lambda prompts: lengths(prompts)[0]),
        "only the last prompt counts": counting(lambda prompts: lengths(prompts)[-1]),
        "only the longest prompt counts": counting(lambda prompts: max(lengths(prompts))),
        "a shared start counts once": counting(shared_once),
        "the second order does not count": counting(
            lambda ps: sum(len(p.tokens) for p in ps if not p.asks[0].backwards)
        ),
        "media does not count": counting(lambda prompts: sum(token >= 0 for p in prompts for token in p.tokens)),
        "what a budget cut counts": counting(lambda prompts: sum(len(p.tokens) + p.cut for p in prompts)),
        "each prompt has an output token": in_usage("output_tokens", len),
    },
    "render.option-order": {"it is the reverse of that sent": in_family(order=lambda kind, _, options: options[::-1])},
    "media.parts": {"a part stays in the state": in_code("media.file_in", lambda family, part: None)},
}
