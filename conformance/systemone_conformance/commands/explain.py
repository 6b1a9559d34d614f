"""The command `explain`: every stage of the reference's answer to a request."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict
from itertools import chain
from pathlib import Path
from typing import Any

import click
from systemone_fixtures.meeting import differences_met
from systemone_fixtures.records import JSON_GROUP, encode
from systemone_fixtures.requirements import REQUIREMENTS
from systemone_fixtures.stages import describe
from systemone_reference import Decision, Model, Refusal, decide
from systemone_reference.families import FAMILIES, LATEST, find_revision
from systemone_reference.values import Json, Logits

from ..core.options import LLAMA_CPP, Fields, Options
from ..core.storage import require_writable
from ..core.terminal import CannotRun, note, say, shorten, visible
from ..oracle.answers import Oracle, model_or_probe, under_rules
from ..own_model.inspecting.coverage import Coverage, CoverageMeter
from ..own_model.reading.requests import read_requests
from ..run.rehearsal import rehearsed, saved_from
from .flags import field_options, file_option, model_options
from .tensors import explain_tensors

FORMAT = 1
MOST_REQUESTS = 8  # of one check
QUICK = 200_000  # bytes of a request


@click.command()
@model_options
@field_options
@click.option("--json", "as_json", is_flag=True, help="Print JSON, a line for each request.")
@file_option("--tensors", "Write every intermediate tensor of the right answer.", metavar="FILE.npz")
@file_option("--against", "Find the first wrong tensor in a port's .npz, or in llama-eval-callback's output.")
@click.option("--seed", default=0, metavar="N", help="The seed that `check` had.")
@click.argument("request")
def explain(request: str, fields: Fields, as_json: bool, **flags: Any) -> int:
    family, revision, rules = flags["family"], flags["revision"], flags["rules"]
    require_writable([flags["tensors"]], [flags["against"]])
    wants_tensors, is_inline = flags["tensors"] or flags["against"], request.lstrip().startswith("{")
    tell = note if as_json else say

    def explained(model: Model, requests: Iterable[str]) -> int:
        if wants_tensors:
            return explain_tensors(under_rules(model, rules), requests, flags["tensors"], flags["against"])
        _explain_all(model, rules, map(encode, requests), as_json)
        return 0

    (own_family, _, case) = request.partition("/")
    if own_family in (*FAMILIES, JSON_GROUP) and case.count(".") >= 2 and not Path(request).exists():
        if flags["model"] or flags["mmproj"] or family not in (None, own_family):
            raise CannotRun("a check's id names its own model: leave out --model, --mmproj and --family")
        check, model, asked = rehearsed(request, revision, rules, flags["seed"])
        tell(f"{request}, on {model.name}: {REQUIREMENTS[check.requirement].text}")
        if check.name == "generated":
            tell("It draws its requests, and these are the first. A report has the one that failed.")
        return explained(model, asked if wants_tensors else _introduced(asked, tell))

    if is_inline and fields != Fields():
        raise CannotRun("--request, --state, --questions and --encoding describe a file: give its path, or -")
    if wants_tensors and flags["model"]:
        raise CannotRun("tensors are known only for generated models: give a check's id, or --family")
    requests = iter([request] if is_inline else (written.text for written in read_requests(request, fields)))
    requests = chain([first := next(requests)], requests)
    is_generated = family and rules == LLAMA_CPP and not flags["model"]
    setup = saved_from(family, request, first, flags["seed"]) if is_generated else None
    if setup and (setup.replica or setup.variant != "main"):
        model = Oracle(Options(), find_revision(revision or LATEST.id)).model(setup)
        tell(f"This request is one that `check` puts to {model.name}, so the answer is that model's.")
        return explained(model, requests)
    with model_or_probe(flags["model"], family, flags["mmproj"], revision, rules) as usual:
        return explained(usual, requests)


def _introduced(requests: Sequence[str], tell: Callable[[str], None]) -> Iterator[str]:
    if len(requests) > MOST_REQUESTS:
        tell(f"These are {MOST_REQUESTS} of its {len(requests)} requests.")
    for number, text in enumerate(requests[:MOST_REQUESTS], start=1):
        tell(f"\nRequest {number}: {shorten(text, 2000)}\n")
        yield text


def _explain_all(usual: Model, rules: str, requests: Iterable[str | bytes], as_json: bool) -> None:
    opened = under_rules(usual, rules)
    meter = CoverageMeter(opened)
    for text in requests:
        try:
            decision = decide(opened, text)
        except Refusal as refusal:
            # Finding the differences takes several passes over the request, and a refusal should be quick.
            differences, warnings = _differences(usual, text) if len(text) < QUICK else ({"differences": []}, [])
            refused = {"format": FORMAT, "status": refusal.status, "prompts": [], "response": refusal.reply.body}
            lines = [f"Refused with {refusal.status}: {refusal}", *warnings]
            say(json.dumps(refused | differences) if as_json else "\n".join(lines))
            continue
        differences, warnings = _differences(usual, text)
        coverage = meter.measure(decision)
        if as_json:
            print(json.dumps(_as_json(decision, coverage) | differences))
        else:
            _print(opened, decision, coverage, warnings)


def _differences(model: Model, request: str | bytes) -> tuple[Json, list[str]]:
    """These are the differences from the makers' own code that the request meets: as JSON, and as warnings."""
    met = {each.id: each.said_of(model.family.name) for each in differences_met(model, request)}
    listed = [{"id": name, "text": said} for name, said in met.items()]
    return {"differences": listed}, [f"warning: {said} ({name} in docs/makers.md)" for name, said in met.items()]


def _as_json(decision: Decision, coverage: list[Coverage]) -> Json:
    stages = describe(decision)
    for question, reading in zip(stages["questions"], decision.readings, strict=True):
        question["scores"] = reading.scores
    return {"format": FORMAT, **stages, "coverage": [{**asdict(each), "warning": each.warning} for each in coverage]}


def _print(model: Model, decision: Decision, coverage: list[Coverage], warnings: list[str]) -> None:
    def spelt(token: int) -> str:
        return f"{model.engine.spell([token]).decode(errors='replace')!r}={token}"

    stages = describe(decision)["prompts"]
    for number, (prompt, stage) in enumerate(zip(decision.prompts, stages, strict=True), start=1):
        asked = ", ".join(repr(a.question_id) + (" (options reversed)" if a.backwards else "") for a in prompt.asks)
        cut = f", after a budget cut {prompt.cut}" if prompt.cut else ""
        say(f"Prompt {number}, for {asked}: {len(prompt.tokens)} tokens{cut}")
        say("\n".join(f"  | {line}" for line in visible(prompt.text).split("\n")))
        say(f"  tokens  {' '.join(map(str, prompt.tokens))}")
        if isinstance(prompt.readout, Logits):
            say("  labels  " + " ".join("/".join(map(spelt, label.tokens)) for label in prompt.readout.labels))
        for name in sorted(stage.keys() - {"text", "tokens", "labels"}):
            say(f"  {name:<7} {stage[name]}")
        say()
    for reading in decision.readings:
        question = reading.question
        say(f"Question {question.id!r}: {question.type}, temperature {reading.temperature:g}")
        keys = [repr(option.key) for option in question.options]
        if len(keys) != len(reading.probabilities):
            keys = [f"rating {n}" for n in range(len(reading.probabilities))]
        for i, key in enumerate(keys):
            scores = " and ".join(f"{each[i]:8.4f}" for each in reading.scores)
            say(f"  {key:<{max(map(len, keys))}}  score {scores}  probability {reading.probabilities[i]:.4f}")
        for each in coverage:
            if each.question == question.id:
                say(f"  label coverage: {each}" + (f"\n  warning: {each.warning}" if each.warning else ""))
        say()
    if warnings:
        say("\n".join(warnings) + "\n")
    say("Response\n" + json.dumps(decision.response, indent=2, ensure_ascii=False))
