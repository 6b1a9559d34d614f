"""At least one fault for each MUST, to plant in the served reference, and what the report must then say."""

import json
import re
import threading
import time
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from unittest.mock import patch

from systemone_conformance.core.setups import USUAL
from systemone_conformance.divergences.variations import (
    floats,
    prompts,
    rendered,
    requests,
    row,
    template_inputs,
    values,
)
from systemone_fixtures.models.engine import NumpyEngine
from systemone_fixtures.models.probes.catalogue import probe_file
from systemone_reference import BadModel, answers, inputs, labels, layouts, respond, rules
from systemone_reference.loading import model_from
from systemone_reference.text import sort_keys
from systemone_reference.values import MEDIA_MARKER, Refusal, Spans


def right(load, setup):
    return partial(respond, load())


def varied(variation):
    return lambda load, setup: partial(respond, variation(load()))


def patched(**targets):
    """Replaces names in the reference's modules, but only while the faulty server answers."""

    def answer(model, body):
        with ExitStack() as stack:
            for name, value in targets.items():
                stack.enter_context(patch("systemone_reference." + name.replace("__", "."), value))
            return respond(model, body)

    return lambda load, setup: partial(answer, load())


def reading(change):
    """Changes the request's text before the reference sees it."""
    return lambda load, setup: lambda body: respond(load(), change(body.decode()))


def replying(change, status=200):
    def answer(model, body):
        reply = respond(model, body)
        return (change(reply.body) or reply) if reply.status == status else reply

    return lambda load, setup: partial(answer, load())


def answering(field, compute):
    def change(body):
        for answer in body["answers"].values():
            if field in answer:
                answer[field] = compute(answer)

    return replying(change)


def stateful(change):
    """`change(body, earlier)` gives the request that is answered in place of `body`."""

    def start(load, setup):
        earlier = []

        def answer(body):
            reply = respond(load(), change(body, earlier))
            earlier.append((body, reply.status, time.monotonic()))
            return reply

        return answer

    return start


def spoiled(body):
    return body.replace(b'"instructions":"q"', b'"instructions":"r"')


def crowded(load, setup):
    """Wrong only while another request is in flight, as when a batch lets sequences see each other."""

    def answer(body):
        time.sleep(0.05)
        busy = sum("process_request" in thread.name for thread in threading.enumerate()) > 1
        return respond(load(), spoiled(body) if busy else body)

    return answer


def never_loads(load, setup):
    raise BadModel("decision label 'A' is not a single token")


def lenient_loader(load, setup):
    with (
        patch("systemone_reference.metadata.temperatures", lambda engine: {})
        if setup.variant != "main"
        else ExitStack()
    ):
        return partial(respond, model_from(NumpyEngine(probe_file(setup.family, setup.variant)), "lenient"))


def cutting(limit):
    return varied(row(state=lambda engine, state: state[:limit] if isinstance(state, str | list) else state))


def refusing_equal_prompts(model):
    def layout(m, request):
        found = model.family.layout(m, request)
        if len({prompt.tokens for prompt in found}) < len(found):
            raise Refusal("failed to get embeddings", 500)
        return found

    return row(layout=layout)(model)


def cut_to_fit(prompt):
    if len(prompt.tokens) < 256:
        return prompt
    return replace(prompt, tokens=prompt.tokens[-200:], readout=replace(prompt.readout, positions=(199, 199)))


def all_choices(prompt):
    return replace(prompt, readout=Spans(tuple(2 if kind in (1, 3) else kind for kind in prompt.readout.kinds)))


def first_spelling(model, question):
    return tuple(replace(label, tokens=label.tokens[:1]) for label in labels.groups_then_numbers(model, question))


def temperatures(change):
    return varied(lambda model: replace(model, temperatures=change(model.temperatures)))


NOT_REFUSED = "a request that must get 400 gets 200"
# check, fault, stage, words of the cause
FAULTS = [
    ("openjev/request.json.trailing-comma", reading(lambda text: text.replace(",]", "]")), "parsing", NOT_REFUSED),
    ("openjev/request.state.null", varied(row(body_rules=())), "parsing", '"state" must not be null'),
    (
        "openjev/request.questions.array",
        reading(lambda text: re.sub(r'"questions":\[(.*)\]', r'"questions":{"q":\1}', text)),
        "parsing",
        NOT_REFUSED,
    ),
    (
        "vllm-d3/request.instructions.missing",
        varied(row(question_rules=(rules.needs_instructions,))),
        "parsing",
        "a valid request gets 400",
    ),
    ("openjev/request.type.capital", reading(lambda text: text.replace("Choice", "choice")), "parsing", NOT_REFUSED),
    ("vllm-decision2/request.criteria.choice-one", varied(row(question_rules=())), "parsing", "at least 2 options"),
    ("lev/request.option-limit.eleven-levels", varied(row(max_levels=11)), "parsing", "at most 10 levels"),
    ("lev/request.depth.state-most", patched(text__MAX_DEPTH=64), "parsing", "a valid request gets 400"),
    (
        "openjev/request.context.too-long",
        varied(prompts(cut_to_fit)),
        "parsing",
        "a prompt of 257 tokens became one of 200",
    ),
    ("kev/request.context.long-state", cutting(2000), "parsing", "the state is cut"),
    ("kev/request.context.huge-state", cutting(2**20), "parsing", "the state is cut"),
    ("lev/request.json.overflow-integer", reading(lambda text: text.replace("0" * 200, "")), "parsing", NOT_REFUSED),
    (
        "openjev/render.text.json-like",
        varied(values(lambda v: json.loads(v) if str(v)[0] == "{" else v)),
        "rendering",
        "parsed and written again",
    ),
    (
        "openjev/render.json.object",
        varied(rendered(lambda text: text.replace(", ", ",").replace(": ", ":"))),
        "rendering",
        "no spaces",
    ),
    ("openjev/render.floats.pair", varied(floats("{:g}".format)), "rendering", "floats keep 6 digits"),
    ("kev/render.floats.generated", varied(floats("{:.17g}".format)), "rendering", "floats"),
    (
        "openjev/render.integers.past-float",
        reading(lambda text: text.replace("740993", "740992")),
        "rendering",
        "through a double",
    ),
    (
        "openjev/render.unicode.latin",
        varied(rendered(lambda text: re.sub(r"[^\0-\x7f]", lambda c: f"\\u{ord(c[0]):04x}", text))),
        "rendering",
        "escapes non-ASCII",
    ),
    ("openjev/render.key-order.nested", varied(template_inputs(sort_keys)), "rendering", "keys are sorted"),
    ("lev/render.key-order.nested", varied(row(inputs=inputs.raw)), "rendering", "keys are not sorted"),
    ("openjev/render.whitespace.edges", varied(values(lambda v: v and v.strip())), "rendering", "strings are stripped"),
    ("kev/render.special-tokens.control", patched(inputs__break_bars=str), "rendering", "not escaped"),
    (
        "openjev/render.option-order.noul-true-first",
        varied(row(order=rules.false_first)),
        "rendering",
        "true and false",
    ),
    (
        "openjev/render.option-order.choice",
        varied(row(order=lambda k, c, options: options[::-1])),
        "rendering",
        "options are reversed",
    ),
    (
        "openjev/render.inputs.id",
        varied(template_inputs(lambda i: {k: v for k, v in i.items() if k != "id"})),
        "rendering",
        "question's id",
    ),
    (
        "openjev/render.template.blocks",
        varied(rendered(lambda text: text.replace("a\n b\nc", "a\n  \n b\n  \nc").replace("cd\n", "c\nd\n"))),
        "rendering",
        "trim_blocks",
    ),
    ("h2o-lightning/render.state-cut.one-more", patched(inputs__MAX_STATE_TOKENS=64_000), "rendering", "not cut"),
    ("lev/labels.alphabet.29", varied(lambda m: replace(m, alphabet=m.alphabet[1:])), "labels", "start at the second"),
    ("lfm2-d1/labels.groups.spellings", varied(row(labels=first_spelling)), "labels", "first spelling"),
    (
        "laya/layout.readout.plain-1",
        varied(
            prompts(lambda p: replace(p, readout=replace(p.readout, markers=tuple(m - 1 for m in p.readout.markers))))
        ),
        "labels",
        "one token early",
    ),
    ("lev/layout.two-orders.described", varied(row(both_orders=False)), "calibration", "one order only"),
    ("laya/layout.head-budget.option-49", patched(budgets__MAX_OPTION_TOKENS=49), "tokens", "another number of tokens"),
    (
        "lfm2-d1-omni/layout.piece-budget.image-state-897",
        patched(budgets__MAX_AFTER_IMAGES=897),
        "tokens",
        "another number of tokens",
    ),
    ("clef/layout.spans.kinds", varied(prompts(all_choices)), "labels", "marked as a choice"),
    ("lfm3-d1/layout.packing.2", varied(row(layout=layouts.label)), "rendering", "not packed"),
    (
        "openjev/calibration.temperature.choice-8",
        temperatures(lambda _: {}),
        "calibration",
        "temperature is 1.0 instead of 0.7",
    ),
    (
        "openjev/calibration.temperature.choice-5",
        varied(row(bucket=lambda n: "6_10" if n >= 5 else "3_5")),
        "calibration",
        "temperature is 0.7 instead of 0.85",
    ),
    (
        "openjev/calibration.bias.levels-3",
        varied(lambda m: replace(m, score_bias={})),
        "calibration",
        "biases are ignored",
    ),
    (
        "openjev/calibration.softmax.thirty-equal",
        answering("probabilities", lambda a: {k: round(p, 4) for k, p in a["probabilities"].items()}),
        "calibration",
        "rounded",
    ),
    ("openjev/answer.choice.tie", answering("choice", lambda a: list(a["probabilities"])[-1]), "answer", "a tie"),
    (
        "lfm3-d1/answer.score.rising",
        varied(row(score=answers.mean_level)),
        "answer",
        "the mean level instead of the median",
    ),
    (
        "openjev/answer.confidence.spread",
        varied(row(choice_confidence=max)),
        "answer",
        "the top probability instead of",
    ),
    ("vllm-d3/answer.legend.values", varied(row(legend=answers.as_sent)), "answer", "left as it was sent"),
    ("openjev/answer.noul.plain-0", answering("noul", lambda a: 1 - a["noul"]), "answer", "probability of false"),
    (
        "openjev/response.shape.each-type",
        replying(lambda body: body["answers"].pop("b") and None),
        "answer",
        "do not match",
    ),
    (
        "openjev/request.state.null",
        replying(lambda body: body["error"].update(code=-1), 400),
        "answer",
        "error.code is not the status",
    ),
    (
        "openjev/response.usage.several",
        replying(lambda body: body["usage"].update(input_tokens=1)),
        "answer",
        "input_tokens is not",
    ),
    (
        "openjev/media.order.two",
        varied(requests(lambda r: replace(r, media=r.media[::-1]))),
        "rendering",
        "reverse order",
    ),
    (
        "openjev/media.parts.wrapped",
        patched(media__file_in=lambda family, part: None),
        "tokens",
        "the prompts differ",
    ),
    (
        "openjev/media.marker.in-text",
        reading(lambda text: text.replace(MEDIA_MARKER, "")),
        "rendering",
        "marker is removed",
    ),
    ("openjev/media.limit.nine", patched(media__MAX_FILES=9), "parsing", "at most 8 files"),
    ("openjev/media.urls.web", reading(lambda text: re.sub('"http[^"]*"', "", text)), "parsing", "data URL"),
    (
        "openjev/media.unsupported.no-projector",
        replying(lambda _: Refusal("no").reply, 501),
        "parsing",
        "400 instead of 501",
    ),
    (
        "openjev/media.temperature.image",
        temperatures(lambda t: {k: v for k, v in t.items() if k != "image"}),
        "calibration",
        "image temperature is ignored",
    ),
    (
        "lfm3-d1-omni/media.speech.with-projector",
        varied(row(takes_speech=False)),
        "parsing",
        "a valid request gets 400",
    ),
    ("openjev/model.loads.main", never_loads, "server", "on loading a valid model"),
    ("openjev/model.invalid.zero-temperature", lenient_loader, "server", "is served"),
    (
        "kev/model.faults.layout-no-marker",
        replying(lambda _: Refusal("bad").reply, 500),
        "parsing",
        "400 instead of 500",
    ),
    ("openjev/invariant.json-text.generated", varied(floats("{:g}".format)), "rendering", "its own JSON text"),
    (
        "openjev/invariant.independence.ids",
        varied(template_inputs(lambda i: {**i, "state": i["state"] + i["id"]})),
        "unexplained",
        "depends on the ids",
    ),
    (
        "openjev/state.repeat.same-request",
        stateful(lambda body, earlier: spoiled(body) if earlier and earlier[-1][0] == body else body),
        "server",
        "when it is repeated",
    ),
    ("kev/state.shared-prefix.twins", varied(refusing_equal_prompts), "server", "a valid request gets 500"),
    ("openjev/state.concurrency.unequal", crowded, "server", "beside other requests"),
    (
        "openjev/state.batching.small-batches",
        lambda load, setup: lambda body: respond(load(), body if setup.settings == USUAL else spoiled(body)),
        "server",
        "with small batches",
    ),
    (
        "openjev/state.recovery.after-refusals",
        stateful(lambda body, earlier: spoiled(body) if earlier and earlier[-1][1] != 200 else body),
        "server",
        "after a refusal",
    ),
]
