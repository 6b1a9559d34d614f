"""What a reply amounts to: a pass, a known divergence, something that cannot be judged, or a failure."""

from collections.abc import Callable
from dataclasses import replace

from systemone_fixtures.traits import traits
from systemone_reference import Reply
from systemone_reference.families import families_in
from systemone_reference.text import map_text

from ..comparison.compare import Comparison
from ..comparison.form import faults_of_form
from ..comparison.replies import show, tokens_in
from ..core import causes
from ..core.findings import Failed, Finding, Known, NotJudged, Passed, worst
from ..divergences.catalogue import bearing_on, recognise
from ..divergences.observations import Observation, WrongReply
from ..divergences.variations import attempt, remembering, values
from ..oracle.parsing import is_too_long, prompts_of
from ..targets.llama.output import error_in
from . import dialects
from .context import CheckContext
from .limits import IMAGES, Limit, limit_met
from .own_replies import too_noisy


def judge(context: CheckContext, request: str, seen: Comparison | None = None) -> Finding:
    """What the reply says, its legend and its form are judged apart, so that none hides another.

    Without `seen`, both sides are asked now. A wrong reply is only UNDIAGNOSED here: diagnosis/ finds its cause later.
    """
    seen = seen or context.compare(request)
    if seen.tolerance.conventions.is_typesafe and (left_open := dialects.left_open(context, request, seen)):
        return left_open
    content, legend = _content(context, request, seen), _legend(context, request, seen)
    faults = [each.faults[0] for each in (content, legend) if isinstance(each, Failed)]
    faults += {fault.cause: fault for fault in faults_of_form(seen, context.family)}.values()
    if not faults:
        return worst([content, legend])
    failure = content if isinstance(content, Failed) else Failed((), request=request)
    if isinstance(content, Passed) and content.gap is not None:
        failure = replace(failure, right_parts=("prompt", "numbers"))
    flagged = dialects.with_flags(context, request, seen, faults)
    return replace(failure, faults=flagged, replies=(seen.right, seen.got))


def _content(context: CheckContext, request: str, seen: Comparison) -> Finding:
    """This judges the status, the count of tokens and the numbers."""
    wrong_length = _wrong_length(context, request, seen)
    gap = seen.gap if seen.samples else None
    if not (difference := seen.difference or wrong_length):
        passed = Passed(gap=gap, tolerance=seen.tolerance.gap)
        return passed if seen.agrees else NotJudged("the reply has no numbers")  # which is a fault of its form

    if limit := past_a_limit(context, request, seen):
        return limit.finding

    def matches(reply: Reply) -> bool:
        return not wrong_length and replace(seen, right=reply).within(seen.tolerance.with_doubt).agrees

    observed = _observed(context, request, seen, matches)
    if _is_permitted(observed):
        return Passed()
    reply = f"{seen.got.status},{tokens_in(seen.got) or 0},{gap or 0:.3g}"
    fault = replace(seen.fault(causes.UNDIAGNOSED, difference), reply=reply)
    found = known_or(Failed((fault,), request=request, gap=gap, tolerance=seen.tolerance.gap), context, observed)
    if isinstance(found, Failed) and (doubt := _doubt(context, seen, observed)):
        return replace(doubt, detail=difference, request=request, gap=gap, tolerance=seen.tolerance.gap)
    return found


def _legend(context: CheckContext, request: str, seen: Comparison) -> Finding:
    if (name := seen.wrong_legend) is None:
        return Passed()
    right, got = (show(reply.body["answers"][name]["legend"]) for reply in (seen.right, seen.got))
    failure = Failed((seen.fault(causes.LEGEND, f"legend {got} instead of {right}", name),), request=request)
    return known_or(failure, context, _observed(context, request, seen, seen.has_the_legends_of))


def _observed(context: CheckContext, request: str, seen: Comparison, matches: Callable[[Reply], bool]) -> WrongReply:
    return WrongReply(remembering(context.model), request, seen.right, seen.got, matches)


def known_or(failure: Failed, context: CheckContext, *observed: Observation) -> Finding:
    """This is the failure, unless known divergences account for everything that was observed."""
    found = [recognise(each, context.survey.revision.judged_by) for each in observed]
    if not all(found):
        return failure
    names = tuple(dict.fromkeys(divergence.id for divergences in found for divergence in divergences))
    cause = replace(causes.DIVERGENCE.of(", ".join(names)), stage=found[0][0].stage)
    failure = replace(failure.with_fault(cause=cause), fatal=False, gap=None)
    return Known(names, failure, request=failure.request, limit=found[0][0].limit)


def past_a_limit(context: CheckContext, request: str, seen: Comparison) -> Limit | None:
    """What the reference refuses for its length can be judged anyway. A divergence can make a prompt longer."""
    cap, is_shorter = context.survey.deployed.image_cap, 0 < (tokens_in(seen.got) or 0) < (tokens_in(seen.right) or 0)
    if cap and is_shorter and context.setup.is_own and any(each.media for each in prompts_of(context.model, request)):
        return Limit(IMAGES, cap) if (tokens_in(seen.right) or 0) > cap else None
    if not error_in(seen.got).said or is_too_long(seen.right):
        return None
    lengths = [len(prompt.tokens) for prompt in prompts_of(context.model, request)]
    limit = limit_met(seen.got, context.setup, context.sizes, lengths)
    if limit or not bearing_on(remembering(context.model), request, context.survey.revision.judged_by):
        return limit
    return limit_met(seen.got, context.setup, context.sizes)


def _wrong_length(context: CheckContext, request: str, seen: Comparison) -> str:
    """Of several prompts that are too long, a refusal may state any."""
    if (stated := error_in(seen.got).prompt_length) in (None, error_in(seen.right).prompt_length):
        return ""
    lengths = [len(prompt.tokens) for prompt in prompts_of(context.model, request)]
    return "" if not lengths or stated in lengths else f"a prompt of {stated} tokens instead of {max(lengths)}"


def _is_permitted(observed: WrongReply) -> bool:
    """A piece marker in a key may be kept, or be defused as one in a value is."""
    name = traits(observed.model.family.name).piece_marker
    if not name or name not in observed.request:
        return False
    defused = values(lambda value: map_text(value, lambda text: text.replace(f"<<{name}:", f"<<{name} ")))
    reply = attempt(defused, observed.model, observed.request)
    return reply is not None and observed.matches(reply)


def _doubt(context: CheckContext, seen: Comparison, observed: WrongReply) -> NotJudged | None:
    """This finds a reason why the difference may be no fault of the server's. It is never a reason to pass."""
    if seen.same_count and seen.gap <= seen.tolerance.doubt:
        return too_noisy(seen.tolerance)
    for rival in context.survey.revision.rivals:
        has_family = context.setup.family in families_in(rival)
        if has_family and observed.matches(context.oracle.answer(context.setup, observed.request, rival)):
            why = f"the reply is right only in the revision {rival.name}, which one sign cannot prove: give --revision"
            return NotJudged(why, unchecked="what depends on the revision")
    return None
