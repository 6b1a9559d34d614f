"""Where no known mistake fits: which step is the first that is wrong.

    prompt -> tokens -> forward pass -> readout -> calibration -> answer

Reading the prompt back settles the first two. The others are told apart on models that leave out one step each.
"""

import json
from collections.abc import Sequence
from dataclasses import replace
from difflib import SequenceMatcher

from systemone_fixtures.models.readback.reader import BLANK
from systemone_fixtures.records import BASELINE, encode, golden
from systemone_fixtures.traits import traits
from systemone_reference import Model, Prompt
from systemone_reference.layouts import places
from systemone_reference.request import parse_json
from systemone_reference.values import Column, Logits, Pointer, Spans, Tokens

from ..comparison.gaps import noise_in, paired_logs
from ..comparison.replies import has_numbers, worst_question
from ..core import parts
from ..divergences.variations import prompts
from . import prompt_diffs as showing
from .diagnosis import Diagnosis
from .failed_request import Exchange, Patient
from .readback.asking import AROUND, Reading
from .temperatures import wrong_temperature

PROMPT = Diagnosis("rendering", "the server's prompt is not the reference's")
TOKENS = Diagnosis("tokens", "the prompt's text is right, but its tokens are not")
BUDGET = Diagnosis("tokens", "the server's prompt is cut in other places, as by another budget")
MEDIA = Diagnosis("media", "the prompt's tokens are right, but what the model gets of its media is not", vague=True)
FORWARD = Diagnosis("numerics", "the prompt and its tokens are right, but the forward pass is wrong", vague=True)
READOUT = Diagnosis("labels", "the prompt and its tokens are right, but the scores are read wrongly", vague=True)
CALIBRATION = Diagnosis("calibration", "the prompt and the scores are right, but their calibration is wrong")
ANSWER = Diagnosis("answer", "the prompt is right, but a noul is wrong even where all scores are equal", "answer.noul")
NO_SOFTMAX = Diagnosis("calibration", "probabilities do not sum to 1", "calibration.softmax")
AFTER_OTHERS = Diagnosis("server", "right alone on a fresh server, but wrong after other requests", vague=True)
TOGETHER = Diagnosis("server", "each question is right alone, but wrong beside the others", vague=True)
COUNT = Diagnosis(
    "answer",
    "the answers are right, but input_tokens is not",
    "response.usage",
    right_parts=(parts.PROMPT, parts.NUMBERS),
)
# Where the experiments cannot be made, or settle nothing.
OTHER_LENGTH = Diagnosis("tokens", "the prompts differ: the server's has another number of tokens", vague=True)
AFTER_THE_PROMPT = Diagnosis("unexplained", "unexplained: the prompt is right, but the probabilities are not")
BESIDE_A_DIVERGENCE = Diagnosis("unexplained", "unexplained: a known divergence changes this prompt, and more is wrong")
UNKNOWN = Diagnosis("unexplained", "unexplained: the prompt's length is right, but the probabilities are not")


def is_wrong_only_together(patient: Patient) -> bool:
    body = parse_json(encode(patient.request))
    if len(body["questions"]) == 1 or not (patient.count_is_right and traits(patient.setup.family).independent):
        return False
    alone = json.dumps({**body, "questions": {patient.question: body["questions"][patient.question]}})
    return patient.is_right(patient.ask(alone))


def first_wrong_step(patient: Patient, readings: Sequence[Reading], is_shown_right: bool) -> Diagnosis | None:
    """`is_shown_right`: llama-server has shown its prompt, and its text is right."""
    if readings and readings[-1].got != readings[-1].right:
        return _in_the_prompt(patient, readings[-1])
    is_read_right = bool(readings) and all(each.is_whole and each.aim.is_exact for each in readings)
    if patient.gap <= patient.allowed or not (is_read_right or (is_shown_right and patient.count_is_right)):
        return None
    found = replace(_after_the_prompt(patient, readings[0] if readings else None), right_parts=(parts.PROMPT,))
    return found if patient.count_is_right else replace(found, also=(COUNT,))


def _in_the_prompt(patient: Patient, reading: Reading) -> Diagnosis:
    model, right, got = patient.model, reading.right, reading.got
    # A prompt that has the right length and yet reads as less than that was not all seen from where it was read.
    if patient.count_is_right and (len(got) != len(right) or got.count(BLANK) != right.count(BLANK)):
        if reading.is_whole and got == right[: len(got)] and len(right) - len(got) <= 2:
            return replace(READOUT, note="they are read before the last token")
        if len(got) < len(right) or got.count(BLANK) > right.count(BLANK) or BLANK in reading.aim.readable()[1:-1]:
            return READOUT if len(reading.aim.prompt.asks) > 1 and traits(model.family.name).packs else FORWARD
    if same_text := _with_the_same_text(model, reading):
        return replace(TOKENS, diff=showing.read_tokens(model, same_text))
    found = replace(BUDGET if _is_only_cut(patient, reading) else PROMPT, diff=showing.read_texts(model, reading))
    return _given_its_prompt(patient, reading, found)


def _with_the_same_text(model: Model, reading: Reading) -> Reading | None:
    """If only the tokens differ. Two parts with as many tokens then reach unequally far, so one end is cut to fit."""
    counts = range(1 if reading.is_whole else AROUND * 3 // 4)
    for cuts in ([slice(n, None) for n in counts], [slice(-n or None) for n in counts]):
        by_text = {showing.text_of(model, reading, reading.right[cut]): reading.right[cut] for cut in cuts}
        for got in (reading.got[cut] for cut in cuts):
            if (right := by_text.get(showing.text_of(model, reading, got), got)) != got:
                return replace(reading, right=right, got=got)
    return None


def _is_only_cut(patient: Patient, reading: Reading) -> bool:
    """Whether the family has a budget, and the server's tokens are all among those that there were before it."""
    if traits(patient.setup.family).budget == "none" or patient.count_is_right:
        return False
    prompt = reading.aim.prompt
    uncut = iter(patient.model.engine.tokenize(patient.prompts(patient.model, patient.request)[0].text))
    is_near_budget = prompt.cut or len(reading.right) > 48 or patient.setup.variant == "sparse"
    return bool(is_near_budget) and all(token in uncut for token in reading.got if token != BLANK)


def _given_its_prompt(patient: Patient, reading: Reading, found: Diagnosis) -> Diagnosis:
    """Score the server's own tokens, so that a wrong prompt does not hide wrong numbers."""
    aim = reading.aim
    if not (reading.is_whole and aim.is_exact and len(aim.prompts) == len(aim.prompt.asks) == 1) or aim.prompt.media:
        return found
    at = aim.prompt.tokens.index(aim.selector)
    got = (BLANK, *reading.got) if at == 0 else reading.got

    def as_the_server(prompt: Prompt) -> Prompt:
        is_read = prompt.asks == aim.prompt.asks
        return _with_tokens(prompt, tuple(prompt.tokens[at] if t == BLANK else t for t in got)) if is_read else prompt

    if patient.question_fits(prompts(as_the_server)):
        return replace(found, note="its numbers are right for the prompt that it has", right_parts=(parts.NUMBERS,))
    scaled = wrong_temperature(replace(patient, spot=aim.spot), prompts(as_the_server))
    return replace(found, also=(scaled,)) if scaled else found


def _with_tokens(prompt: Prompt, tokens: Tokens) -> Prompt:
    match readout := prompt.readout:
        case Logits(positions=positions):
            readout = replace(readout, positions=(len(tokens) - 1,) * len(positions), groups=())
        case Column(markers=markers) | Pointer(markers=markers):
            found = places(tokens, prompt.tokens[markers[0]])
            readout = replace(readout, markers=found) if len(found) == len(markers) else readout
        case Spans(kinds):
            steps = SequenceMatcher(None, prompt.tokens, tokens, autojunk=False).get_opcodes()
            pairs = (min(i + n, max(end - 1, 0)) for _, i, end, j, stop in steps for n in range(stop - j))
            readout = Spans(tuple(kinds[i] for i in pairs))
    return replace(prompt, tokens=tokens, readout=readout)


def _after_the_prompt(patient: Patient, reading: Reading | None) -> Diagnosis:
    if not patient.is_a_distribution:
        return NO_SOFTMAX
    if not patient.takes_models:
        return AFTER_THE_PROMPT
    # Each experiment below has a fresh server, which alone may mend the reply.
    patient.servers.close()
    if patient.is_right(patient.ask(patient.request)):
        return AFTER_OTHERS
    setup, probes = patient.setup, patient.oracle.edition.probes(patient.setup.family)
    uncalibrated = replace(setup, uncalibrated=True)
    gaps = [_gap(patient, patient.ask(request, uncalibrated)) for request in [patient.request, *patient.fresh_requests]]
    # A temperature below 1 also enlarges a slight fault in the scores.
    if max(gaps) <= patient.allowed and gaps[0] < patient.gap / 4:
        return CALIBRATION
    if "exact" in probes:
        flat = patient.ask(patient.request, replace(uncalibrated, variant="exact"))
        if flat and flat.right.status == flat.got.status == 200 and not patient.is_right(flat):
            return ANSWER if patient.right_answer["type"] == "noul" else CALIBRATION
    if not reading:
        return AFTER_THE_PROMPT
    if not all(_is_read_rightly(patient, each) for each in reading.constants):
        return READOUT
    plain = golden(setup.family)[BASELINE].request
    if reading.aim.prompt.media and patient.is_right(patient.ask(plain)):
        return MEDIA
    return READOUT if len(reading.aim.prompt.asks) > 1 and patient.is_right(patient.ask(plain)) else FORWARD


def _gap(patient: Patient, exchange: Exchange | None) -> float:
    if not (
        exchange and exchange.right.status == exchange.got.status == 200 and has_numbers(exchange.got, exchange.right)
    ):
        return float("inf")
    return worst_question(exchange.right, exchange.got, patient.tolerance)[1]


def _is_read_rightly(patient: Patient, constant: Exchange) -> bool:
    """A read-back model's attention is all or nothing, so a fault in the forward pass can at most scale its scores."""
    if (gap := _gap(patient, constant)) <= (allowed := 2 * patient.allowed):
        return True
    if gap == float("inf") or patient.free_numbers < 3:
        return False
    answers = (reply.body["answers"][patient.question] for reply in (constant.right, constant.got))
    return noise_in(paired_logs(*answers)) <= allowed
