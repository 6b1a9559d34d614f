"""Naming the cause of a difference. Where nothing reproduces the reply, it says "unexplained"."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from os.path import commonprefix

from systemone_reference import Decision, Model, Refusal, Reply, decide

from ..comparison.replies import Difference, answer_gap, error_message, paired_logs
from ..comparison.tolerance import scale_of
from ..core.findings import UNEXPLAINED
from ..core.terminal import shorten
from .divergences import Matches, attempt
from .mistakes import MISTAKES, Mistake

SEARCHES = 12  # fruitless ones per family; after them only the mistakes already found are tried


@dataclass(frozen=True)
class Diagnosis:
    stage: str
    cause: str
    blames: str = ""
    note: str = ""
    diff: str = ""


@dataclass(frozen=True)
class Evidence:
    model: Model
    request: bytes
    expected: Reply
    got: Reply
    difference: Difference
    tolerance: float
    matches: Matches
    shown_prompts: Callable[[int], list[str]]  # the server's latest prompts, if it can show them


class Doctor:
    """Remembers the mistakes that it has found, because one of them usually explains the next failure too."""

    def __init__(self, patience: int = SEARCHES) -> None:
        self._patience = patience
        self._found: list[Mistake] = []
        self._fruitless: Counter[str] = Counter()

    def diagnose(self, evidence: Evidence) -> Diagnosis:
        difference, expected, got = evidence.difference, evidence.expected, evidence.got
        if difference.cause:
            blames = "response.shape" if difference.kind == "shape" else difference.kind
            return Diagnosis("calibration" if blames.startswith("calibration") else "answer", difference.cause, blames)
        try:
            decision = decide(evidence.model, evidence.request)
        except Refusal:
            decision = None
        shown = evidence.shown_prompts(len(decision.prompts)) if decision and got.status == 200 else []
        diff = prompt_diff(evidence.model, decision, shown) if decision else ""

        if decision and difference.kind == "numbers" and not diff and (plain := _flipped_noul(evidence)):
            return plain
        if mistake := self._search(evidence, quick=bool(decision and _temperature(evidence, decision))):
            return Diagnosis(mistake.stage, f"matches if {mistake.text}", mistake.requirement, diff=diff)
        if difference.kind == "status":
            return _status(expected, got)
        if diff:
            return Diagnosis("rendering", "the server's prompt is not the reference's", diff=diff)
        if decision and (scaled := _temperature(evidence, decision)):
            return scaled
        if difference.kind == "answer.legend":
            return Diagnosis("answer", "the legend is wrong", "answer.legend")
        if difference.kind == "tokens":
            if got.status == 200 and _numbers_match(evidence):
                return Diagnosis("answer", "the answers are right, but input_tokens is not", "response.usage")
            return Diagnosis("tokens", f"{UNEXPLAINED}: the prompt has another number of tokens")
        known = "the prompt's text and length are" if shown else "the prompt's length is"
        return Diagnosis(UNEXPLAINED, f"{UNEXPLAINED}: {known} right, but the probabilities are not")

    def _search(self, evidence: Evidence, quick: bool) -> Mistake | None:
        """`quick`: a temperature already explains it, so only a more exact account of that is sought."""
        family = evidence.model.family.name
        candidates = list(self._found)
        if quick:
            candidates = [mistake for mistake in MISTAKES if mistake.requirement == "media.temperature"]
        elif self._fruitless[family] < self._patience:
            candidates += [mistake for mistake in MISTAKES if mistake not in self._found]
        for mistake in candidates:
            with suppress(LookupError, ValueError):  # the model lacks what this mistake is about
                reply = attempt(mistake.variation(evidence.model), evidence.request)
                if reply and reply.status == 200 and evidence.matches(reply):
                    if mistake not in self._found:
                        self._found.append(mistake)
                    return mistake
        self._fruitless[family] += not quick and evidence.got.status == 200
        return None


def prompt_diff(model: Model, decision: Decision, shown: Sequence[str]) -> str:
    """The first bytes at which one of the server's prompts leaves the nearest of the reference's."""
    ours = [model.engine.spell(prompt.tokens).decode(errors="replace").encode() for prompt in decision.prompts]
    for text in shown:
        theirs = text.encode(errors="replace")
        if as_shown(theirs) not in map(as_shown, ours):
            nearest = max(ours, key=lambda prompt: len(commonprefix([prompt, theirs])))
            at = len(commonprefix([nearest, theirs]))
            window = slice(max(0, at - 24), at + 40)
            return f"prompts differ from byte {at}\nreference {nearest[window]!r}\nserver    {theirs[window]!r}"
    return ""


def as_shown(prompt: bytes) -> bytes:
    """llama-server shows a prompt by detokenizing it, which can drop the spaces beside punctuation."""
    return re.sub(rb" +(?=[?!.,'])|(?<=') +", b"", prompt)


def _status(expected: Reply, got: Reply) -> Diagnosis:
    def reason(reply: Reply) -> str:
        return shorten(re.sub(r"^question(s\.| ').*?: ", "", error_message(reply)), 200)

    if got.status == 200:
        return Diagnosis("parsing", f"answers a request that must get {expected.status}: {reason(expected)}")
    if expected.status == 200:
        return Diagnosis(
            "parsing" if got.status < 500 else "server", f"a valid request gets {got.status}: {reason(got)}"
        )
    if got.status == expected.status:
        return Diagnosis("parsing", f"refuses for another reason: {reason(got)}", note=reason(expected))
    return Diagnosis("parsing", f"refuses with {got.status} instead of {expected.status}", note=reason(expected))


def _numbers_match(evidence: Evidence) -> bool:
    answers = evidence.got.body["answers"]
    return all(
        answer_gap(right, answers[q]) <= evidence.tolerance for q, right in evidence.expected.body["answers"].items()
    )


def _flipped_noul(evidence: Evidence) -> Diagnosis | None:
    right, answer = (reply.body["answers"][evidence.difference.question] for reply in (evidence.expected, evidence.got))
    if right["type"] == "noul" and answer_gap({**right, "noul": 1 - right["noul"]}, answer) <= evidence.tolerance:
        return Diagnosis("answer", "noul is the probability of false", "answer.noul")
    return None


def _temperature(evidence: Evidence, decision: Decision) -> Diagnosis | None:
    name, model = evidence.difference.question, evidence.model
    if evidence.difference.kind != "numbers":
        return None
    reading = next(reading for reading in decision.readings if reading.question.id == name)
    answer = evidence.got.body["answers"][name]
    candidates = {1.0: "no temperature is applied"}
    candidates |= {
        value: "the temperature of another key is used" for value in model.temperatures.values() if value != 1
    }
    # Two probabilities fit some temperature whatever went wrong, so they are only held against the file's.
    pairs = paired_logs(decision.response["answers"][name], answer)
    if len(pairs) > 3 and (scale := scale_of(pairs)) > 0:
        candidates.setdefault(reading.temperature / scale, "the scores are scaled by a wrong factor")
    for value, cause in candidates.items():
        keys = ("image", "choice", "score", "noul")
        reply = attempt(replace(model, temperatures=dict.fromkeys(keys, value)), evidence.request)
        if reply and reply.status == 200 and answer_gap(reply.body["answers"][name], answer) <= evidence.tolerance:
            wrong, right = (float(f"{each:.3g}") for each in (value, reading.temperature))
            note = f"scores are right, temperature is {wrong} instead of {right}"
            return Diagnosis("calibration", f"scores are right, but {cause}", "calibration.temperature", note)
    return None
