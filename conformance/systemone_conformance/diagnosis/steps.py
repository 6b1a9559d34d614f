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

from ..comparison.compare import Comparison, noise_in
from ..comparison.replies import tokens_in
from ..core import causes
from ..core.causes import Cause, WrongStatus
from ..divergences.variations import prompts
from ..oracle.parsing import is_too_long, prompts_of
from ..targets.llama.output import error_in, gist_of
from . import prompt_diffs
from .diagnosis import Diagnosis
from .failed_request import FailedRequest
from .mistakes import without_spelling
from .readback.asking import AROUND, Reading
from .temperatures import wrong_temperature

LONG = 1000  # tokens
ONLY_THE_COUNT = Diagnosis(causes.COUNT, right_parts=("prompt", "numbers"))


def cut(wrong: FailedRequest) -> Diagnosis | None:
    """A long prompt is much shorter on the server, or one that does not fit is answered as a shorter one."""
    right, got, family = wrong.seen.right, wrong.seen.got, traits(wrong.setup.family)
    lengths = [len(prompt.tokens) for prompt in prompts_of(wrong.model, wrong.request)] or [0]
    length = sum(lengths) if got.status == 200 else min(lengths)  # a refusal may state any of them
    counted = tokens_in(got) or error_in(got).prompt_length or length
    has_a_budget = family.budget != "none" or family.cuts_state
    is_much_shorter = max(lengths) > LONG and counted < 0.95 * length and not has_a_budget
    if not (is_much_shorter or (is_too_long(right) and got.status == 200 and counted < length)):
        return None
    body = parse_json(encode(wrong.request))
    part = "state" if len(str(body["state"])) > len(str(body["questions"])) else "question"
    return Diagnosis(causes.CUT.of(part), f"a prompt of {length:,} tokens became one of {counted:,}")


def wrong_status(wrong: FailedRequest) -> Diagnosis:
    """There are no numbers to go by."""
    right, got = wrong.seen.right, wrong.seen.got
    if wrong.known and wrong.under(wrong.known).samples:  # it accounts for the status, and only the numbers are wrong
        return Diagnosis(causes.BESIDE_A_DIVERGENCE)
    is_over_a_size = error_in(got).is_over_a_size and (right.status == 200 or is_too_long(right))
    if is_over_a_size and got.status == 400:
        return Diagnosis(causes.OTHER_LENGTH)
    cause = WrongStatus(
        right.status, got.status, stage="server" if right.status == 200 and got.status >= 500 else "parsing"
    )
    if right.status == 200:
        return Diagnosis(replace(cause, message=gist_of(got), vague=is_over_a_size))
    reason = gist_of(right, numbers=True)
    if got.status != 200:
        message = gist_of(got) if got.status == right.status else ""
        return Diagnosis(
            replace(cause, message=message, vague=bool(message) or 500 in (got.status, right.status)), reason
        )
    return Diagnosis(replace(cause, message=reason, vague=is_too_long(right)))


def is_wrong_only_together(wrong: FailedRequest) -> bool:
    body = parse_json(encode(wrong.request))
    if len(body["questions"]) == 1 or not (wrong.seen.same_count and traits(wrong.setup.family).independent):
        return False
    alone = json.dumps({**body, "questions": {wrong.question: body["questions"][wrong.question]}})
    return wrong.is_right(alone)


def first_wrong_step(wrong: FailedRequest, readings: Sequence[Reading], is_shown_right: bool) -> Diagnosis | None:
    """With `is_shown_right`, llama-server has shown its prompt, and its text is right."""
    if readings and readings[-1].got != readings[-1].right:
        return _in_the_prompt(wrong, readings[-1])
    is_read_right = bool(readings) and all(each.is_whole and each.aim.is_exact for each in readings)
    if wrong.seen.gap <= wrong.allowed or not (is_read_right or (is_shown_right and wrong.seen.same_count)):
        return None
    scaled = None if wrong.seen.same_count else wrong_temperature(wrong)
    found = scaled or Diagnosis(_after_the_prompt(wrong, readings[0] if readings else None))
    return replace(found, also=() if wrong.seen.same_count else (ONLY_THE_COUNT,), right_parts=("prompt",))


def _in_the_prompt(wrong: FailedRequest, reading: Reading) -> Diagnosis:
    model, right, got = wrong.model, reading.right, reading.got
    # A prompt that has the right length and yet reads as less than that was not all seen from where it was read.
    if wrong.seen.same_count and (len(got) != len(right) or got.count(BLANK) != right.count(BLANK)):
        if reading.is_whole and got == right[: len(got)] and len(right) - len(got) <= 2:
            return Diagnosis(causes.READOUT, "the scores are read before the last token")
        if len(got) < len(right) or got.count(BLANK) > right.count(BLANK) or BLANK in reading.aim.readable()[1:-1]:
            is_packed = len(reading.aim.prompt.asks) > 1 and traits(model.family.name).packs
            return Diagnosis(causes.READOUT if is_packed else causes.FORWARD)
    if same_text := _with_the_same_text(model, reading):
        return Diagnosis(causes.TOKENS, diff=prompt_diffs.read_tokens(model, same_text))
    cause = causes.BUDGET if _is_only_cut(wrong, reading) else causes.PROMPT
    return _given_its_prompt(wrong, reading, Diagnosis(cause, diff=prompt_diffs.read_texts(model, reading)))


def _with_the_same_text(model: Model, reading: Reading) -> Reading | None:
    """Where only the tokens differ, two parts with as many tokens reach unequally far, so one end is cut to fit."""
    counts = range(1 if reading.is_whole else AROUND * 3 // 4)
    for cuts in ([slice(n, None) for n in counts], [slice(-n or None) for n in counts]):
        by_text = {prompt_diffs.prompt_text(model, reading, reading.right[cut]): reading.right[cut] for cut in cuts}
        for got in (reading.got[cut] for cut in cuts):
            if (right := by_text.get(prompt_diffs.prompt_text(model, reading, got), got)) != got:
                return replace(reading, right=right, got=got)
    return None


def _is_only_cut(wrong: FailedRequest, reading: Reading) -> bool:
    """The family has a budget, and the server's tokens are all among those that there were before it."""
    if traits(wrong.setup.family).budget == "none" or wrong.seen.same_count:
        return False
    prompt = reading.aim.prompt
    uncut = iter(wrong.model.engine.tokenize(wrong.prompts(wrong.model, wrong.request)[0].text))
    is_near_budget = prompt.cut or len(reading.right) > 48 or wrong.setup.variant == "sparse"
    return bool(is_near_budget) and all(token in uncut for token in reading.got if token != BLANK)


def _given_its_prompt(wrong: FailedRequest, reading: Reading, found: Diagnosis) -> Diagnosis:
    """This scores the server's own tokens, so that a wrong prompt does not hide wrong numbers."""
    aim = reading.aim
    if not (reading.is_whole and aim.is_exact and len(aim.prompts) == len(aim.prompt.asks) == 1) or aim.prompt.media:
        return found
    at = aim.prompt.tokens.index(aim.selector)
    got = (BLANK, *reading.got) if at == 0 else reading.got

    def as_the_server(prompt: Prompt) -> Prompt:
        is_read = prompt.asks == aim.prompt.asks
        return _with_tokens(prompt, tuple(prompt.tokens[at] if t == BLANK else t for t in got)) if is_read else prompt

    predicted = wrong.under(prompts(as_the_server)).samples.get(wrong.question)
    if predicted and predicted.gap <= wrong.allowed:
        return replace(found, note="the numbers are right for the prompt that the server has", right_parts=("numbers",))
    scaled = wrong_temperature(replace(wrong, spot=aim.spot), prompts(as_the_server))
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


def _after_the_prompt(wrong: FailedRequest, reading: Reading | None) -> Cause:
    if not wrong.is_a_distribution:
        return causes.SUM
    if not wrong.takes_models:
        return causes.AFTER_THE_PROMPT
    # Each experiment below has a fresh server, which alone may mend the reply.
    wrong.context.servers.close()
    if wrong.is_right(wrong.request):
        return causes.ONLY_WHEN.of("after-others")
    uncalibrated = replace(wrong.setup, uncalibrated=True)
    gaps = [wrong.ask(request, uncalibrated).seen.gap for request in [wrong.request, *wrong.fresh_requests]]
    # A temperature below 1 also enlarges a slight fault in the scores.
    if max(gaps) <= wrong.allowed and gaps[0] < wrong.seen.gap / 4:
        return causes.CALIBRATION
    if "exact" in wrong.context.oracle.probe_format.probes(wrong.setup.family):
        flat = wrong.ask(wrong.request, replace(uncalibrated, variant="exact")).seen
        if flat.samples and not flat.within(wrong.allowed).agrees:
            return causes.NOUL if wrong.right_answer["type"] == "noul" else causes.CALIBRATION
    if not reading:
        return causes.AFTER_THE_PROMPT
    prompt = reading.aim.prompt
    if not all(_is_read_rightly(wrong, each) for each in reading.constants) or _misses_a_spelling(wrong, prompt):
        return causes.READOUT
    if (prompt.media or len(prompt.asks) > 1) and wrong.is_right(golden(wrong.setup.family)[BASELINE].request):
        return causes.MEDIA if prompt.media else causes.READOUT
    return causes.FORWARD


def _misses_a_spelling(wrong: FailedRequest, prompt: Prompt) -> bool:
    """That shows only where the missed one scores highest, which on a read-back model it may never do."""
    labels = prompt.readout.labels if isinstance(prompt.readout, Logits) else ()
    variations = (without_spelling(token) for label in labels if label.tokens[1:] for token in label.tokens)
    return any(wrong.under(each).agrees and wrong.is_predicted_by(each) for each in variations)


def _is_read_rightly(wrong: FailedRequest, constant: Comparison) -> bool:
    """A read-back model's attention is all or nothing, so a fault in the forward pass can at most scale its scores."""
    if constant.gap <= (allowed := 2 * wrong.allowed):
        return True
    return (
        bool(constant.samples) and wrong.free_numbers >= 3 and noise_in([constant.samples[wrong.question]]) <= allowed
    )
