"""What a reply amounts to: a pass, a known divergence, something that cannot be judged, or a failure."""

import re
from dataclasses import replace

from systemone_fixtures.records import encode
from systemone_fixtures.traits import traits
from systemone_reference import Reply
from systemone_reference.families import families_in
from systemone_reference.text import map_text

from ..comparison.replies import (
    Difference,
    content_difference,
    error_message,
    faults_of_form,
    has_numbers,
    summary,
    worst_question,
)
from ..comparison.tolerance import Tolerance
from ..core.findings import FAIL, KNOWN, NOT_JUDGED, PASS, Evidence, Finding
from ..core.parts import NUMBERS, PROMPT
from ..divergences.catalogue import recognise
from ..divergences.observations import Sighting, WrongReply
from ..divergences.variations import attempt, remembering, values
from ..oracle.answers import is_too_long, prompts_of
from ..targets.llama.messages import over_any_size, prompt_too_long
from . import dialects
from .context import Bench


def trial(bench: Bench, request: str, expected: Reply | None = None) -> Finding:
    """Send a request and judge its reply. Without `expected`, the reference is asked now."""
    expected = expected or bench.expect(request)
    return judge(bench, request, expected, bench.send(request))


def judge(bench: Bench, request: str, expected: Reply, got: Reply | Finding) -> Finding:
    """What the reply says and how it is written are judged apart, so that neither hides the other."""
    if isinstance(got, Finding):
        return replace(got, request=request, evidence=Evidence(expected, None))
    tolerance = bench.tolerance_for(request)
    if tolerance.conventions.is_typesafe and (left_open := dialects.left_open(bench, request, expected, got)):
        return left_open
    content = _content(bench, request, expected, got, tolerance)
    faults = {each.cause: each for each in faults_of_form(expected, got, bench.family, tolerance)}
    if not faults and content.outcome != FAIL:
        return content
    found = [_of_form(each, request, expected, got) for each in faults.values()]
    first, *others = [content, *found] if content.outcome == FAIL else found
    right_parts = (PROMPT, NUMBERS) if content.outcome == PASS and content.gap is not None else ()
    return dialects.with_flags(bench, replace(first, also=tuple(others), right_parts=right_parts), expected, got)


def _of_form(fault: Difference, request: str, expected: Reply, got: Reply) -> Finding:
    return replace(
        _failure(fault, request, expected, got),
        stage="calibration" if fault.blames.startswith("calibration") else "answer",
        cause=fault.cause,
        blames=fault.blames,
        vague=fault.vague,
    )


def _failure(difference: Difference, request: str, expected: Reply, got: Reply) -> Finding:
    right, own = (summary(reply, difference.question) for reply in (expected, got))
    return Finding(FAIL, detail=difference.text, expected=right, got=own, request=request)


def _content(bench: Bench, request: str, expected: Reply, got: Reply, tolerance: Tolerance) -> Finding:
    wrong_length = _wrong_length(bench, request, expected, got)
    difference = content_difference(expected, got, tolerance) or wrong_length
    answered = expected.status == got.status == 200
    if answered and difference is None and not has_numbers(got, expected):
        return Finding(NOT_JUDGED)  # which is a fault of its shape
    in_numbers = answered and (difference is None or difference.kind == "numbers")
    gap = worst_question(expected, got, tolerance)[1] if in_numbers else None
    if difference is None:
        return Finding(PASS, gap=gap, tolerance=tolerance.gap)
    failure = replace(_failure(difference, request, expected, got), gap=gap, tolerance=tolerance.gap)

    def matches(reply: Reply) -> bool:
        return not wrong_length and not content_difference(reply, got, tolerance.with_doubt)

    seen = WrongReply(remembering(bench.model), encode(request), expected, got, matches)
    if _is_permitted(seen):
        return Finding(PASS)
    if (known := known_or(failure, bench, seen)).outcome == KNOWN:
        return known
    if doubt := _doubt(bench, request, seen, gap, tolerance):
        return replace(failure, outcome=NOT_JUDGED, cause=doubt.cause, unchecked=doubt.unchecked)
    return replace(failure, evidence=Evidence(expected, got))


def known_or(failure: Finding, bench: Bench, *seen: Sighting) -> Finding:
    """The failure, unless known divergences account for everything that was seen."""
    found = [recognise(each, bench.survey.revision.judged_by) for each in seen]
    if not all(found):
        return failure
    names = tuple(dict.fromkeys(divergence.id for divergences in found for divergence in divergences))
    return replace(failure, outcome=KNOWN, stage=found[0][0].stage, divergences=names, gap=None, fatal=False)


def stated_length(got: Reply) -> int | None:
    """Of a prompt that was too long, if the refusal is in llama-server's words or the reference's."""
    if oversize := prompt_too_long(got):
        return oversize.length
    found = re.fullmatch(r"the prompt \((\d{1,9}) tokens\) does not fit the model's context", error_message(got))
    return int(found[1]) if found else None


def _wrong_length(bench: Bench, request: str, expected: Reply, got: Reply) -> Difference | None:
    """Of several prompts that are too long, a refusal may state any."""
    if (stated := stated_length(got)) in (None, stated_length(expected)):
        return None
    lengths = [len(prompt.tokens) for prompt in prompts_of(bench.model, encode(request))]
    if not lengths or stated in lengths:
        return None
    return Difference("tokens", f"a prompt of {stated} tokens instead of {max(lengths)}")


def _is_permitted(seen: WrongReply) -> bool:
    """A piece marker in a key may be kept, or be defused as one in a value is."""
    name = traits(seen.model.family.name).piece_marker
    if not name or name.encode() not in seen.request:
        return False
    defused = values(lambda value: map_text(value, lambda text: text.replace(f"<<{name}:", f"<<{name} ")))
    reply = attempt(defused, seen.model, seen.request)
    return reply is not None and seen.matches(reply)


def _doubt(bench: Bench, request: str, seen: WrongReply, gap: float | None, tolerance: Tolerance) -> Finding | None:
    """A reason why this difference may be no fault of the server's. It is never a reason to pass."""
    if gap is not None and gap <= tolerance.doubt:
        return Finding(NOT_JUDGED, cause=tolerance.why_in_doubt, unchecked="small faults, under the noise")
    would_fit = seen.expected.status == 200 or is_too_long(seen.expected)
    if over_any_size(seen.got) and would_fit and not bench.survey.sizes_are_ours:
        cause = "a prompt does not fit the server's sizes: raise its context and batch"
        return Finding(NOT_JUDGED, cause=cause, unchecked="prompts past the server's sizes")
    for rival in bench.survey.revision.rivals:
        if bench.setup.family in families_in(rival) and seen.matches(bench.oracle.answer(bench.setup, request, rival)):
            cause = (
                f"the reply is right only in the revision {rival.name}, which one sign cannot prove: give --revision"
            )
            return Finding(NOT_JUDGED, cause=cause, unchecked="what depends on the revision")
    return None
