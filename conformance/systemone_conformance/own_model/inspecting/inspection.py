"""Faults in a model file that no server can be blamed for."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice, pairwise
from statistics import fmean, median
from string import ascii_uppercase, digits

from systemone_fixtures.cases import case
from systemone_fixtures.differences import Difference
from systemone_fixtures.meeting import differences_met
from systemone_fixtures.traits import traits
from systemone_reference import Model, Prompt, Refusal, decide, inputs, labels
from systemone_reference.loading import TEMPLATE_KEY
from systemone_reference.request import parse_request
from systemone_reference.values import QUESTION_TYPES, Column, Json, Option

from ...comparison.noise import FLOORS
from ...core.spool import Spool
from ...core.terminal import progress
from ...divergences.catalogue import DIVERGENCES
from ...divergences.imitations import template_with
from ...oracle.noise import plain_floor
from ...oracle.parsing import prompts_of
from ...oracle.weights import weight_types
from .coverage import CoverageMeter
from .token_faults import token_faults

SANE_TEMPERATURES = (0.5, 5)  # the range that laya's own Python clamps to
LOW_COVERAGE = 0.5
COVERAGE_REQUESTS = 8  # each costs a pass through the model
REVERSED_REQUESTS = 12  # and each of these two
STATE = "The parcel came two days late."
SAMPLES = {
    "choice": case.choice(["billing", "shipping"], "Which team should answer?"),
    "score": case.score(["calm", "annoyed", "furious"], "How upset is the customer?"),
    "noul": case.noul(instructions="Was the parcel late?"),
}
AWKWARD: list[Json] = [1e-7, ["a", 1], {"k": None}, "\u00a0é\x7f" * 100 + "\u00a0"]


@dataclass(frozen=True)
class Inspection:
    note: str = ""  # for the report's heading
    warnings: Sequence[str] = ()


def inspect_model(model: Model, requests: Spool) -> Inspection:
    leaks = _leaks(model)
    warnings = [*_temperatures(model), *_labels(model), *_requests(model, requests, leaks), *_makers(model, requests)]
    if not case.is_classifier(model.family):
        warnings += [*_template(model), *_hard_text(model, leaks)]
        warnings += token_faults(model, [case.body(STATE, question) for question in SAMPLES.values()])
    covered = _coverage(model, requests)
    order = _option_order(model, requests)
    notes = filter(None, [_noise(model), covered.note, order.note])
    return Inspection("; ".join(notes), (*warnings, *order.warnings, *covered.warnings))


def _noise(model: Model) -> str:
    path = getattr(model.engine, "path", None)  # a generated model has no file, and is scored in float64
    if not path:
        return ""
    floor = plain_floor(model)
    floors = f"{floor.here:.2g} on this CPU and {floor.elsewhere:.2g} elsewhere"
    weights = ", ".join(weight_types(path))
    return f"weights are {weights}; the noise floor is {floors}; a score may be {FLOORS} floors off"


def _temperatures(model: Model) -> Iterator[str]:
    kinds = [kind for kind in QUESTION_TYPES if kind != "score" or not case.is_classifier(model.family)]
    sizes = {"choice": range(2, 28), "score": range(2, 11), "noul": [2]}
    keys = dict.fromkeys(f"{kind}.{model.family.bucket(n)}" for kind in kinds for n in sizes[kind])
    if missing := [key for key in keys if not {key, key.split(".")[0]} & model.temperatures.keys()]:
        which = "at all" if len(missing) == len(keys) else f"for {', '.join(missing)}"
        yield f"there is no temperature {which}, so 1 is used: `calibrate` fits them"
    for key, value in model.temperatures.items():
        if key not in (*keys, *QUESTION_TYPES, "image", "score.11", "score.large"):
            yield f"the temperature {key} is never used: {model.family.name} has no such bucket"
        elif not SANE_TEMPERATURES[0] <= value <= SANE_TEMPERATURES[1]:
            yield f"the temperature {key} is extreme ({value:g}): the server will not clamp it to 0.5-5"


def _labels(model: Model) -> Iterator[str]:
    kind = traits(model.family.name).labels
    wanted = {"codes": ascii_uppercase, "groups": [*ascii_uppercase, *digits, "yes", "no"]}.get(kind, ())
    if split := [text for text in wanted if not labels.single_tokens(model.engine, [text])]:
        yield f"the labels {', '.join(split)} are not single tokens, so others take their place or the question fails"
    if kind == "codes" and len(model.alphabet) < 255:
        yield f"only {len(model.alphabet)} label codes are single tokens, which limits the options to that"


def _template(model: Model) -> Iterator[str]:
    for kind, question in SAMPLES.items():
        try:
            model.family.layout(model, parse_request(model, case.body(STATE, question)))
        except Refusal as refusal:
            yield f"a plain {kind} question fails: {refusal}"
    for prompt in prompts_of(model, case.body(STATE, SAMPLES["choice"]))[:1]:
        if not all(name in prompt.text for name in SAMPLES["choice"]["criteria"]):
            yield "the template drops option names, so options without descriptions all look alike to the model"
        if STATE not in prompt.text:
            yield "the template does not show the state"
    awkward = [case.everywhere(value) for value in AWKWARD] + [case.body(None), case.body()]
    rendered = {request: prompts for request in awkward if (prompts := prompts_of(model, request))}
    for quirk in ("print", "bytes", "del"):
        imitated = replace(model, template=template_with(model.engine.metadata[TEMPLATE_KEY], quirk))
        with suppress(Exception):  # the imitation has no guard against a template that raises
            if any(prompts_of(imitated, request) != prompts for request, prompts in rendered.items()):
                divergence = DIVERGENCES[f"jinja-{quirk}"]
                yield f"the template uses Jinja that llama.cpp renders differently: {divergence.text}"


def _hard_text(model: Model, leaks: list[str]) -> Iterator[str]:
    opening = "The customer wrote in about one of the orders that they placed last month, namely number "
    for prompt in prompts_of(model, case.asking(case.choice([f"{opening}{n}" for n in range(50)]))):
        if _has_twins(model, prompt):
            yield "options are cut by a budget: 50 options that share a long opening become identical"
    if leaks:
        yield f"text in a request becomes control tokens ({', '.join(leaks[:3])}): escape it if the text is not trusted"


def _has_twins(model: Model, prompt: Prompt) -> bool:
    if traits(model.family.name).budget == "none" or not prompt.cut:
        return False
    assert isinstance(prompt.readout, Column)
    markers = prompt.readout.markers
    options = [prompt.tokens[start:stop] for start, stop in pairwise(markers)]
    return len(set(options)) < len(options)


def _leaks(model: Model) -> list[str]:
    """A request's text can become these control tokens."""

    def count(state: str, token: int) -> int:
        return sum(prompt.tokens.count(token) for prompt in prompts_of(model, case.body(state, SAMPLES["noul"])))

    tokens = {text: model.engine.tokenize(text) for text in model.engine.control_texts[:300]}
    single = {text: found[0] for text, found in tokens.items() if len(found) == 1}
    return [text for text, token in single.items() if count(f"a{text}b", token) > count("ab", token)]


def _requests(model: Model, requests: Spool, leaks: list[str]) -> Iterator[str]:
    found: dict[str, list[int]] = {}
    for number, request in enumerate(requests, start=1):
        prompts = prompts_of(model, request)
        halved = traits(model.family.name).cuts_state and len(request.encode()) > inputs.MAX_STATE_TOKENS
        is_cut = any(each.cut or (halved and "\n...\n" in each.text) for each in prompts)
        faults = {
            "the reference refuses": not prompts,
            "a budget cuts the state, question or options of": is_cut,
            "options become identical once cut in": any(_has_twins(model, prompt) for prompt in prompts),
            "text becomes a control token in": any(text in request for text in leaks),
        }
        for fault in filter(faults.get, faults):
            found.setdefault(fault, []).append(number)
    for fault, numbers in found.items():
        yield f"{fault} {_listed(numbers)}"


def _makers(model: Model, requests: Spool) -> Iterator[str]:
    """A difference from the makers' own Python that nearly all requests meet comes last."""
    family = model.family.name
    found: dict[Difference, list[int]] = {}
    for number, request in enumerate(requests, start=1):
        for difference in differences_met(model, request):
            found.setdefault(difference, []).append(number)
    for difference in sorted(found, key=lambda each: each.routine):
        numbers = found[difference]
        which = f"{len(numbers)} of your requests" if difference.routine else _listed(numbers)
        yield f"{family}'s own Python differs on {which} ({difference.id}). {difference.said_of(family)}"


def _listed(numbers: Sequence[int]) -> str:
    more = f" and {len(numbers) - 10} more" if len(numbers) > 10 else ""
    return f"request {', '.join(map(str, numbers[:10]))}{more}"


def _coverage(model: Model, spool: Spool) -> Inspection:
    if not model.family.labels:
        return Inspection()
    requests = list(islice(spool, COVERAGE_REQUESTS)) or [case.body(STATE, *SAMPLES.values())]
    meter, found = CoverageMeter(model), []
    with progress("Label coverage") as update:
        for number, request in enumerate(requests, start=1):
            with suppress(Refusal):
                found += [(number, coverage) for coverage in meter.measure(decide(model, request))]
            update(number, len(requests))
    if not found:
        return Inspection()
    warnings = [f"request {number}: {coverage.warning}" for number, coverage in found if coverage.warning]
    number, lowest = min(found, key=lambda pair: pair[1].read)
    if lowest.read < LOW_COVERAGE:
        warnings.append(f"label coverage is low for {lowest.question!r} of request {number}: {lowest}")
    usual = median(coverage.read for _, coverage in found)
    return Inspection(f"median label coverage {usual:.1%}", warnings)


def _option_order(model: Model, requests: Spool) -> Inspection:
    def backwards(kind: str, criteria: Json, options: list[Option]) -> list[Option]:
        return model.family.order(kind, criteria, options[::-1] if kind == "choice" else options)

    turned = replace(model, family=replace(model.family, order=backwards))
    changes: dict[int, list[bool]] = {}
    for number, request in enumerate(requests, start=1):
        if prompts_of(model, request) != prompts_of(turned, request):  # some families sort the options anyway
            with suppress(Refusal):
                first, second = (decide(each, request).response["answers"] for each in (model, turned))
                choices = [name for name, each in first.items() if "choice" in each and len(each["probabilities"]) > 1]
                changes[number] = [first[name]["choice"] != second[name]["choice"] for name in choices]
        if len(changes) == REVERSED_REQUESTS:
            break
    if not (flips := [flip for found in changes.values() for flip in found]):
        return Inspection()
    said = f"{sum(flips)} of {len(flips)} choices ({fmean(flips):.0%}) flip when their options are reversed"
    flipped = [number for number, found in changes.items() if any(found)]
    return Inspection(said, [f"{said}, in {_listed(flipped)}"] if flipped else [])
