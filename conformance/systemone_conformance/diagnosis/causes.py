"""Naming the cause of a difference. Where nothing reproduces the reply, it says "unexplained"."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from os.path import commonprefix

from systemone_reference import Decision, Model, Refusal, Reply, decide, respond
from systemone_reference.request import parse_json
from systemone_reference.values import QUESTION_TYPES

from ..comparison.gaps import all_pairs, answer_gap, paired_logs, scale_of
from ..comparison.replies import Difference, error_message, shape_difference, tokens_in, worst_question
from ..comparison.tolerance import Tolerance
from ..core.findings import Finding, Stage
from ..core.terminal import shorten
from ..oracle.answers import is_too_long, prompts_of
from .mistakes import MISTAKES, Mistake
from .sightings import WrongReply
from .variations import attempt

ANY_FACTOR = "the scores are scaled by a wrong factor"
PROMPT_DIFFERS = "the server's prompt is not the reference's"
TEXT_IS_RIGHT = "unexplained: the prompt's text"
PROMPT_IS_RIGHT = f"{TEXT_IS_RIGHT} and length are right"


@dataclass(frozen=True)
class Diagnosis:
    """It has no outcome, and so cannot change one."""

    stage: Stage
    cause: str
    blames: str = ""
    note: str = ""
    diff: str = ""
    vague: bool = False

    def given_to(self, finding: Finding) -> Finding:
        detail = "; ".join(filter(None, [self.note, finding.detail]))
        finding = replace(finding, stage=self.stage, cause=self.cause, blames=self.blames, detail=detail)
        return replace(finding, diff=self.diff, vague=self.vague)


FLAKY = Diagnosis("server", "a request was answered wrongly once, and rightly when sent again", vague=True)


class Causes:
    """Remembers the mistakes that it has found, because one of them usually explains the next failure too.

    After `searches` fruitless ones in a family, only the mistakes already found are tried there.
    """

    def __init__(self, searches: int) -> None:
        self._searches = searches
        self._found: list[Mistake] = []
        self._fruitless: Counter[str] = Counter()

    def of(self, seen: WrongReply, difference: Difference, tolerance: Tolerance, shown: Sequence[str]) -> Diagnosis:
        """`shown` has the server's own prompts, if it can show them."""
        if difference.cause:
            stage: Stage = "calibration" if difference.blames.startswith("calibration") else "answer"
            return Diagnosis(stage, difference.cause, difference.blames)
        try:
            decision = decide(seen.model, seen.request)
        except Refusal:
            decision = None
        diff = prompt_diff(seen.model, decision, shown) if decision else ""

        scaled = None
        if decision and difference.kind == "numbers" and difference.question is not None:
            allowed = tolerance.gap / tolerance.temperatures.get(difference.question, 1)
            if not diff and _is_flipped_noul(seen, difference.question, allowed):
                return Diagnosis("answer", "noul is the probability of false", "answer.noul")
            scaled = _temperature(seen, decision, difference.question, allowed)
        if mistake := self._search(seen, quick=scaled is not None):
            return Diagnosis(mistake.stage, f"matches if {mistake.text}", mistake.requirement, diff=diff)
        if difference.kind == "status":
            return _cut(seen) or _status(seen.expected, seen.got)
        if diff:
            return Diagnosis("rendering", PROMPT_DIFFERS, diff=diff)
        if scaled:
            return scaled
        if difference.kind == "legend":
            return Diagnosis("answer", "the legend is wrong", "answer.legend")
        if difference.kind == "tokens":
            if _has_right_numbers(seen, tolerance):
                return Diagnosis("answer", "the answers are right, but input_tokens is not", "response.usage")
            known = f"{TEXT_IS_RIGHT} is right, but it" if shown else "unexplained: the prompt"
            return Diagnosis("tokens", f"{known} has another number of tokens", vague=True)
        known = PROMPT_IS_RIGHT if shown else "unexplained: the prompt's length is right"
        return Diagnosis("unexplained", f"{known}, but the probabilities are not")

    def _search(self, seen: WrongReply, quick: bool) -> Mistake | None:
        """`quick`: a temperature already explains it, so only a more exact account of that is sought."""
        family = seen.model.family.name
        candidates = list(self._found)
        if quick:
            candidates = [mistake for mistake in MISTAKES if mistake.requirement == "media.temperature"]
        elif self._fruitless[family] < self._searches:
            candidates += [mistake for mistake in MISTAKES if mistake not in self._found]
        for mistake in candidates if seen.got.status == 200 else ():
            reply = attempt(mistake.variation, seen.model, seen.request)
            if reply and seen.matches(reply):
                if mistake not in self._found:
                    self._found.append(mistake)
                return mistake
        if not quick and seen.got.status == 200:
            self._fruitless[family] += 1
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


def _cut(seen: WrongReply) -> Diagnosis | None:
    """A prompt that cannot fit was answered, with fewer tokens than it has."""
    if not (is_too_long(seen.expected) and seen.got.status == 200) or shape_difference(seen.got):
        return None
    length = sum(len(prompt.tokens) for prompt in prompts_of(seen.model, seen.request))
    counted = tokens_in(seen.got)
    if counted >= length:
        return None
    body = parse_json(seen.request)
    part = "state" if len(str(body["state"])) > len(str(body["questions"])) else "question"
    note = f"a prompt of {length} tokens does not fit, and was answered with {counted}"
    return Diagnosis("parsing", f"the {part} is cut", "request.context", note)


def _has_right_numbers(seen: WrongReply, tolerance: Tolerance) -> bool:
    """A choice of one option is right whatever the prompt was, which says nothing."""
    if seen.got.status != 200 or len(all_pairs(seen.expected, seen.got)) == len(seen.got.body["answers"]):
        return False
    return worst_question(seen.expected, seen.got, tolerance)[1] <= tolerance.gap


def _is_flipped_noul(seen: WrongReply, question: str, allowed: float) -> bool:
    right, answer = seen.expected.body["answers"][question], seen.got.body["answers"][question]
    return right["type"] == "noul" and answer_gap({**right, "noul": 1 - right["noul"]}, answer) <= allowed


def _temperature(seen: WrongReply, decision: Decision, question: str, allowed: float) -> Diagnosis | None:
    reading = next(reading for reading in decision.readings if reading.question.id == question)
    answer = seen.got.body["answers"][question]
    candidates = dict.fromkeys(seen.model.temperatures.values(), "the temperature of another key is used")
    candidates = {1.0: "no temperature is applied"} | {key: text for key, text in candidates.items() if key != 1}
    # Two probabilities fit some temperature whatever went wrong, so they are only held against the file's.
    pairs = paired_logs(decision.response["answers"][question], answer)
    if len(pairs) > 3 and (scale := scale_of(pairs)) > 0:
        candidates.setdefault(reading.temperature / scale, ANY_FACTOR)
    for value, cause in candidates.items():
        everywhere = dict.fromkeys(("image", *QUESTION_TYPES), value)
        reply = respond(replace(seen.model, temperatures=everywhere), seen.request)
        if answer_gap(reply.body["answers"][question], answer) <= allowed:
            wrong, right = (float(f"{each:.3g}") for each in (value, reading.temperature))
            note = f"scores are right, temperature is {wrong} instead of {right}"
            found = Diagnosis("calibration", f"scores are right, but {cause}", "calibration.temperature", note)
            return replace(found, vague=cause == ANY_FACTOR)
    return None
