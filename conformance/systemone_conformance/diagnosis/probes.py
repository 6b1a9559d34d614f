"""Why a request to a probe, or to a user's model, was answered wrongly."""

import math
from dataclasses import replace

from systemone_fixtures.cases import everyday
from systemone_fixtures.models.replicas.vocabularies import tokenizer_variants
from systemone_fixtures.records import BASELINE, JSON_GROUP, golden

from ..checks.context import CheckContext
from ..comparison.compare import Comparison
from ..comparison.replies import shares_of, tokens_in
from ..comparison.tolerance import WIDEST
from ..core import causes
from ..core.causes import Cause, Conditions, Part
from ..core.findings import Failed
from ..divergences.catalogue import recognise
from ..divergences.observations import WrongReply
from ..divergences.variations import Variation, remembering
from ..oracle.parsing import prompts_of
from . import prompt_diffs, steps
from .circumstances import REPEATS, is_right_on, is_wrong_by_chance, only_in_company, only_on_the_device
from .diagnosis import Diagnosis
from .edits import changed_text
from .failed_request import FailedRequest
from .leads import on_a_probe
from .naming import MistakeFinder, cause_of_legend
from .readback.asking import SHORT, read_back

SEARCHES = 12  # through all the named mistakes, that may find none
# Effort is counted in tokens and not in seconds, so that a busy machine gives the same report.
SPARE_TOKENS = 500  # to read back from prompts that are likely to show what an earlier one has
KINDS = 3  # of request, that are each looked into whatever is left to spare
TEXTS = 4  # failures whose text is looked into
WATCHES = 3  # failures whose tensors are
CHANCE_TESTS = 4  # failures that two fresh servers are asked about
EVERYDAY = {case.request for case in everyday.CASES}


class ProbeDiagnoser:
    """There is one for each family, since what it has learnt from one failure saves it work on the next."""

    def __init__(self, on_own_model: bool = False) -> None:
        self._mistakes = MistakeFinder(1 if on_own_model else SEARCHES)  # each costs 50 passes through the model
        self._texts_left, self._watches_left = TEXTS, WATCHES
        self._chance_tests_left, self._has_met_chance = CHANCE_TESTS, False
        self._kinds: set[tuple[object, ...]] = set()
        self._spent = {True: 0, False: 0}  # tokens, by whether the server's count of them was right

    def diagnose(self, failure: Failed, context: CheckContext, circumstance: str = "") -> Failed:
        """This gives the failure with its cause in place of UNDIAGNOSED. `circumstance` is that of the check."""
        if failure.fatal and failure.request and context.setup.family != JSON_GROUP:
            cause = only_in_company(context, failure.request, None, circumstance)
            cause = cause or only_on_the_device(context, failure.request, None)
            conditions = Conditions(seen_as=failure.cause)
            return failure.with_fault(cause=replace(cause, conditions=conditions)) if cause else failure
        if not failure.replies:
            return failure
        seen = context.compare(failure.request, *failure.replies)
        if failure.cause == causes.UNDIAGNOSED:
            cause = self._by_chance(context, failure.request, seen)
            cause = cause or only_in_company(context, failure.request, seen, circumstance)
            found = Diagnosis(cause) if cause else self._of_reply(context, failure.request, seen)
            failure = _narrowed_by_variant(found, context).given_to(failure)
        legend = cause_of_legend(context.model, failure.request, seen) if seen.wrong_legend else causes.LEGEND
        faults = (replace(each, cause=legend) if each.cause == causes.LEGEND else each for each in failure.faults)
        return replace(failure, faults=tuple(faults))

    def _by_chance(self, context: CheckContext, request: str, seen: Comparison) -> Cause | None:
        """A request that is never right has a fault of its own, which chance must not hide."""
        if not (seen.samples and seen.same_count and context.survey.generates) or context.setup.is_own:
            return None
        if self._chance_tests_left and not self._has_met_chance:
            self._chance_tests_left -= 1
            self._has_met_chance = is_wrong_by_chance(context, request, seen)
        tries = (is_right_on(context.setup, context, request, seen) for _ in range(REPEATS))
        return causes.BY_CHANCE if self._has_met_chance and any(tries) else None

    def _of_reply(self, context: CheckContext, request: str, seen: Comparison) -> Diagnosis:
        again = replace(seen, got=context.servers.try_send(context.setup, request))
        is_right, is_right_now = (each.within(seen.tolerance.with_doubt).agrees for each in (seen, again))
        if is_right_now and not is_right:
            return Diagnosis(causes.FLAKY)
        if cause := only_on_the_device(context, request, seen):
            return Diagnosis(cause)
        # The exact probe has no noise, but the other models of a diagnosis do.
        with_noise = seen.within(WIDEST) if context.setup.variant == "exact" else seen
        wrong = FailedRequest(remembering(context.model), request, with_noise, context)
        if found := steps.cut(wrong):
            return found
        if seen.right.status != 200 or seen.got.status != 200:
            return Diagnosis(causes.OTHER_LENGTH) if is_right else steps.wrong_status(wrong)
        if not seen.samples:
            return _showing_a_prompt(Diagnosis(causes.OTHER_LENGTH), wrong)
        if again.got.status == 200:
            shown = context.servers.ready(context.setup).shown_prompts(len(prompts_of(wrong.model, request)))
            wrong = replace(wrong, shown=tuple(shown))
        return self._of_numbers(wrong)

    def _of_numbers(self, wrong: FailedRequest) -> Diagnosis:
        if any(_has_right_numbers(wrong, beside) for beside in wrong.besides):
            return steps.ONLY_THE_COUNT
        diff = prompt_diffs.shown_diff(wrong.model, wrong.request, wrong.shown)
        named = self._mistakes.find(wrong)
        if named:  # a mistake that predicts the numbers shows that the other part is right
            other: Part = "numbers" if named.cause.part == "prompt" else "prompt"
            named = replace(named, diff=diff or named.diff, right_parts=(other,))
        if named and (diff or named.cause.part != "prompt"):
            return named
        if not named and self._is_about_text(wrong) and (edit := changed_text(wrong)):
            return edit
        if not (named or diff) and steps.is_wrong_only_together(wrong):
            return Diagnosis(causes.SEVERAL_QUESTIONS)
        if not (named or diff) and self._watches_left:
            self._watches_left -= 1
            if lead := on_a_probe(wrong):
                return Diagnosis(causes.FORWARD, right_parts=("prompt",), lead=lead)

        found = None
        if self._is_worth_reading_back(wrong, has_a_cause=bool(named or diff)):
            found = steps.first_wrong_step(wrong, read_back(wrong), bool(wrong.shown) and not diff)
        if named:
            return _showing_a_prompt(replace(named, diff=(found and found.diff) or named.diff), wrong)
        if diff and not (found and found.diff):
            found = Diagnosis(replace(causes.PROMPT, vague=found is None), diff=diff)
        unread = causes.RIGHT_LENGTH if wrong.seen.same_count else causes.OTHER_LENGTH
        found = found or _showing_a_prompt(Diagnosis(unread), wrong)
        is_known = found.cause.stage in ("rendering", "tokens") and _is_known_but_for_numbers(wrong)
        return Diagnosis(causes.BESIDE_A_DIVERGENCE, diff=found.diff) if is_known else found

    def _is_about_text(self, wrong: FailedRequest) -> bool:
        """Ordinary text is what a layer tidies. Where no prompt can be read back, any request is worth the search."""
        is_worth_it = self._texts_left > 0 and (wrong.request in EVERYDAY or not wrong.takes_models)
        self._texts_left -= is_worth_it
        return is_worth_it

    def _is_worth_reading_back(self, wrong: FailedRequest, has_a_cause: bool) -> bool:
        """The first riddle with each kind of request is, and others while there are tokens to spare."""
        same_count = wrong.seen.same_count
        kind = (wrong.right_answer["type"], wrong.setup.projector, len(wrong.seen.samples) > 1)
        is_riddle = same_count and wrong.free_numbers and not has_a_cause
        if is_riddle and kind not in self._kinds and len(self._kinds) < KINDS:
            self._kinds.add(kind)
        elif self._spent[same_count] >= SPARE_TOKENS:
            return False
        self._spent[same_count] += max(SHORT, min(tokens_in(wrong.seen.right) or 0, SPARE_TOKENS // 2))
        return True


def _narrowed_by_variant(found: Diagnosis, context: CheckContext) -> Diagnosis:
    """Some probes are the main one with another template or vocabulary. If the main one is right, that is why."""
    setup, cause = context.setup, found.cause
    if setup.variant == "template":
        # What a template leaves out looks just like what a budget cuts.
        unplaced = (causes.RIGHT_LENGTH, causes.OTHER_LENGTH, causes.BUDGET)
        applies = cause.stage in ("rendering", "server") or cause in unplaced
        narrower = causes.JINJA
    elif setup.variant.startswith("tokenizer"):
        applies = cause.stage != "parsing"
        narrower = causes.TOKENIZER.of(tokenizer_variants(setup.family)[setup.variant])
    else:
        return found
    if cause.blames or not applies or cause in (causes.FLAKY, causes.BY_CHANCE):
        return found
    baseline = golden(setup.family, context.oracle.revision)[BASELINE]
    got = context.servers.try_send(replace(setup, variant="main"), baseline.request)
    if not Comparison(baseline.reply, got, context.tolerance).within(context.tolerance.with_doubt).agrees:
        return found
    vague = cause.stage in ("unexplained", "numerics", "labels") or cause == causes.OTHER_LENGTH
    return Diagnosis(replace(narrower, vague=vague), diff=found.diff)


def _showing_a_prompt(found: Diagnosis, wrong: FailedRequest) -> Diagnosis:
    """A report shows at least the reference's prompt."""
    prompts = wrong.prompts(wrong.model, wrong.request) or prompts_of(wrong.model, wrong.request)
    return found if found.diff else replace(found, diff=prompt_diffs.only_the_reference(wrong.model, prompts[0]))


def _has_right_numbers(wrong: FailedRequest, beside: Variation) -> bool:
    """On a user's own model the tolerance is too wide to show that, and one option is right in any prompt."""
    has_one_option = any(len(shares_of(each)) == 1 for each in wrong.seen.right.body["answers"].values())
    if wrong.setup.is_own or has_one_option or wrong.under(beside).gap > wrong.seen.tolerance.gap:
        return False
    if prompt_diffs.shown_diff(beside(wrong.model), wrong.request, wrong.shown):
        return False
    return bool(wrong.fresh) and all(wrong.under(beside, each).gap <= wrong.allowed for each in wrong.fresh)


def _is_known_but_for_numbers(wrong: FailedRequest) -> bool:
    """A known divergence accounts for all but the numbers, which another fault may then have changed."""
    seen = wrong.seen.within(math.inf)
    observed = WrongReply(
        wrong.model, wrong.request, seen.right, seen.got, lambda reply: replace(seen, right=reply).agrees
    )
    return bool(recognise(observed, wrong.context.oracle.revision))
