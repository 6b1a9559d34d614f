"""One mistake fails many checks, and most of them cannot tell why. RULES give them the cause that accounts for them."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

from ..checks.check import Judged
from ..comparison.compare import Comparison
from ..comparison.tolerance import ON_A_CPU, Tolerance
from ..core import causes
from ..core.causes import Cause, NamedMistake, Outage, Symptom, WrongFormula, WrongStatus
from ..core.findings import Failed, Fault
from ..divergences.variations import attempt, remembering
from ..oracle.answers import Oracle
from .mistakes import BY_CAUSE, UNCHANGED

# A fault in the arithmetic can fail any check, and one in the template's engine hardly any but its own.
WIDEST_FIRST = ("numerics", "server", "tokens", "media", "rendering")
DERIVED = ("answer.score", "answer.confidence", "answer.choice")
LATER_STEPS = (
    *(causes.READOUT, causes.FORWARD, causes.MEDIA),
    *(causes.SEVERAL_QUESTIONS, causes.ONLY_WHEN.of("after-others")),
)
BEFORE_THE_SERVER = (causes.CACHED, causes.TEXT_CHANGED, causes.SOME_TEXT)
# Each of these says only that one reply to a request was right, and another was not.
MAY_BE_LUCK = (
    *(causes.BY_CHANCE, causes.FLAKY, causes.ONLY_WHEN, causes.ON_DEVICE, causes.SEVERAL_QUESTIONS),
    *(causes.KEPT_CONNECTION, causes.NOT_ITS_TEXT, causes.DEPENDENT),
)
STEPS_THAT_WERE_SEEN = (causes.PROMPT, causes.CUT.of("state"), *LATER_STEPS)


@dataclass(frozen=True)
class Failures:
    """These are all the faults of one family."""

    faults: list[tuple[Judged, Fault]]
    # Whether the reference answers a check's request differently with one mistake than with another, or with none.
    differs: Callable[[Judged, Cause, Cause | None], bool]

    def commonest(self, chosen: Callable[[Fault], bool]) -> list[Fault]:
        """This gives a fault for each cause among the chosen ones, the commonest first."""
        found = [fault for _, fault in self.faults if chosen(fault)]
        examples = {fault.cause: fault for fault in reversed(found)}
        return [examples[cause] for cause, _ in Counter(fault.cause for fault in found).most_common()]

    @cached_property
    def named(self) -> list[Fault]:
        """Two mistakes can agree, as "reversed" and "not sorted" do on two options. Then only the wider one stays."""

        def covers(wider: Cause, cause: Cause) -> bool:
            own = [judged for judged, fault in self.faults if fault.cause == cause]
            return all(self.differs(each, wider, None) and not self.differs(each, wider, cause) for each in own)

        found = self.commonest(lambda fault: isinstance(fault.cause, NamedMistake))
        for fault in found[::-1]:
            if any(covers(other.cause, fault.cause) for other in found if other is not fault):
                found.remove(fault)
        return found

    @cached_property
    def located(self) -> Fault | None:
        """Of the faults that replicas have located, this one can fail the most. Chance has a rule of its own."""
        found = self.commonest(lambda fault: _is_located(fault.cause) and not _is_any(fault.cause, causes.BY_CHANCE))
        return min(found, key=lambda fault: WIDEST_FIRST.index(fault.cause.stage), default=None)

    @cached_property
    def reaches_probes(self) -> bool:
        """A located fault in the arithmetic is seen to reach the probes, and so accounts for all their numbers."""
        is_arithmetic = self.located is not None and self.located.cause.stage in ("numerics", "server")
        return is_arithmetic and any(each.cause.vague and each.cause.part == "numbers" for _, each in self.faults)


# Each rule gives the fault that accounts for this one, which may be itself, or None to leave it to the next rule.


def outage(failures: Failures, judged: Judged, fault: Fault) -> Fault | None:
    """A crash follows from nothing but the same crash, where a replica has located that."""
    if not isinstance(seen := fault.cause.conditions.seen_as or fault.cause, Outage):
        return None
    located = failures.commonest(lambda other: _is_located(other.cause) and other.cause.conditions.seen_as == seen)
    return fault if _is_located(fault.cause) else next(iter(located), fault)


def derived_value(failures: Failures, judged: Judged, fault: Fault) -> Fault | None:
    """A formula is named only if no answer contradicts it. The order of the options decides a tie."""
    if fault.cause.blames not in DERIVED:
        return None
    kin = failures.commonest(lambda other: other.cause.blames == fault.cause.blames and not other.cause.vague)
    if fault.cause == causes.TIE:
        kin += [each for each in failures.named if each.cause.blames == "render.option-order"]
    unnamed = [each for each in kin if not (isinstance(each.cause, WrongFormula) and each.cause.used)]
    return next(iter(unnamed or (kin if fault.cause.vague else [])), fault)


def named_mistake(failures: Failures, judged: Judged, fault: Fault) -> Fault | None:
    """A named mistake accounts for each request whose reply it changes, but not for how that reply is written."""
    cause = fault.cause
    is_of_form = cause.part == "wire" and cause.blames and not cause.vague
    is_arithmetic = _is_located(cause) and cause.stage in ("numerics", "server", "media")
    if is_of_form or is_arithmetic or cause in (each.cause for each in failures.named):
        return None
    return next((each for each in failures.named if failures.differs(judged, each.cause, None)), None)


def gateway(failures: Failures, judged: Judged, fault: Fault) -> Fault | None:
    """Changed text fails the checks of tokenizers and templates too, and a careless cache can fail any."""
    found = failures.commonest(lambda other: other.cause in BEFORE_THE_SERVER)
    found.sort(key=lambda other: BEFORE_THE_SERVER.index(other.cause))
    cause = fault.cause
    if not found or cause == causes.TEXT_CHANGED:
        return None
    is_in_the_prompt = cause.stage in ("rendering", "tokens") and not isinstance(cause, NamedMistake)
    has_anothers_status = isinstance(cause, WrongStatus) and found[0].cause == causes.CACHED
    return found[0] if cause.vague or is_in_the_prompt or has_anothers_status else None


def chance(failures: Failures, judged: Judged, fault: Fault) -> Fault | None:
    """Where answers are wrong at random, a request that is right in another circumstance may be so by luck."""
    found = failures.commonest(lambda other: _is_any(other.cause, causes.BY_CHANCE))
    found.sort(key=lambda other: (bool(other.cause.conditions.seen_as), not _is_located(other.cause)))
    cause = fault.cause
    says_little = cause.vague and cause.part == "numbers" and cause not in STEPS_THAT_WERE_SEEN
    return found[0] if found and (_is_any(cause, *MAY_BE_LUCK) or (says_little and not failures.located)) else None


def cache_cost(failures: Failures, judged: Judged, fault: Fault) -> Fault | None:
    """A coarse KV cache accounts for wrong numbers on the user's file, unless a replica shows a faulty kernel."""
    costs = failures.commonest(lambda other: other.cause.blames == causes.CACHE_COST.blames)
    if not (costs and judged.setup.is_own and fault.cause.part == "numbers"):
        return None
    return failures.located or costs[0]


def located_fault(failures: Failures, judged: Judged, fault: Fault) -> Fault | None:
    """What a replica has located accounts for what is vague on the probes, and may account for their numbers."""
    located, cause = failures.located, fault.cause
    stands_alone = _is_located(cause) and not (cause == causes.JINJA and cause.vague)
    if not located or located.cause == causes.JINJA or stands_alone:
        return None
    if cause == causes.TOKENS:
        follows = located.cause.stage == "tokens"
    elif cause.stage in ("rendering", "tokens") and cause != causes.OTHER_LENGTH:
        follows = cause.vague and (failures.reaches_probes or located.cause.stage == "tokens")
    else:
        follows = cause.vague or (failures.reaches_probes and cause.part == "numbers" and cause != causes.SUM)
    return located if follows else None


def inferred_tokenizer(failures: Failures, judged: Judged, fault: Fault) -> Fault | None:
    """Where only the numbers speak against a tokenizer, arithmetic that is wrong on the probes accounts for them."""
    replies = judged.finding.replies if isinstance(judged.finding, Failed) else None
    is_inferred = fault.cause.blames == causes.TOKENIZER.blames and fault.cause.vague
    is_as_long = replies and Comparison(*replies).same_count
    return failures.located if is_inferred and is_as_long and failures.reaches_probes else None


def wrong_tensor(failures: Failures, judged: Judged, fault: Fault) -> Fault | None:
    """A wrong tensor was seen, while the other vague causes of wrong numbers are inferred."""
    seen = failures.commonest(lambda other: other.cause == causes.FORWARD and other.lead is not None)
    return next(iter(seen), None) if fault.cause.vague and fault.cause.part == "numbers" else None


def template_probe(failures: Failures, judged: Judged, fault: Fault) -> Fault | None:
    """A wrong prompt on the main probe too shows that Jinja may not be why the template's probe fails."""
    prompts = failures.commonest(lambda other: other.cause in (causes.PROMPT, causes.BUDGET) and not other.cause.vague)
    return next(iter(prompts), fault) if fault.cause == causes.JINJA else None


def vague_cause(failures: Failures, judged: Judged, fault: Fault) -> Fault | None:
    """A vague cause gives way to the commonest definite one that it can follow from, or else to a step."""
    if not fault.cause.vague or (failures.located and fault.cause == failures.located.cause):
        return None
    definite = failures.commonest(lambda other: not other.cause.vague and _can_follow(fault, other))
    steps = failures.commonest(lambda other: other.cause in STEPS_THAT_WERE_SEEN and _can_follow(fault, other))
    return next(iter(definite or steps), None)


RULES = (
    *(outage, derived_value, cache_cost, named_mistake, gateway, chance),
    *(located_fault, inferred_tokenizer, wrong_tensor, template_probe, vague_cause),
)


def with_root_causes(checks: Sequence[Judged], oracle: Oracle) -> list[Judged]:
    """This gives the failures among one family's checks. An error here only leaves a fault with its own cause."""

    def differs(judged: Judged, cause: Cause, other: Cause | None) -> bool:
        setup, request = replace(judged.check.setup, replica=None), judged.finding.request
        if not request or setup.projector not in (None, "both", "vision"):
            return False
        model = remembering(oracle.model(setup))
        before = attempt(BY_CAUSE[other].variation if other else UNCHANGED, model, request)
        after = attempt(BY_CAUSE[cause].variation, model, request)
        seen = before and after and Comparison(before, after, Tolerance(ON_A_CPU))
        return bool(seen and (seen.difference or seen.wrong_legend))

    def rooted(judged: Judged, fault: Fault) -> Fault:
        root = fault
        with suppress(Exception):
            root = next((found for rule in RULES if (found := rule(failures, judged, fault))), fault)
        return fault if root.cause == fault.cause else replace(fault, root=root.cause, flag=root.flag)

    failed = [(each, each.finding) for each in checks if isinstance(each.finding, Failed) and each.check.id.binding]
    failures = Failures([(each, fault) for each, finding in failed for fault in finding.faults], differs)
    return [
        replace(each, finding=replace(finding, faults=tuple(rooted(each, fault) for fault in finding.faults)))
        for each, finding in failed
    ]


def _can_follow(consequence: Fault, fault: Fault) -> bool:
    """A wrong prompt can have any consequence. Wrong numbers never change a count or a status."""
    own, other = consequence.cause, fault.cause
    if own in LATER_STEPS:
        return other.part == "numbers" and (other.stage == own.stage or other in STEPS_THAT_WERE_SEEN)
    if other in (causes.COUNT, causes.CUT.of("state")):
        return own == causes.OTHER_LENGTH
    if own.part == other.part == "wire" and not (own.blames or other.blames):
        return consequence.flag == fault.flag  # both are wrong statuses
    return other.part == "prompt" or other.part == own.part == "numbers"


def _is_any(cause: Cause, *symptoms: Symptom) -> bool:
    """Its conditions and further facts do not count."""
    return isinstance(cause, Symptom) and cause.name in (each.name for each in symptoms)


def _is_located(cause: Cause) -> bool:
    """A replica's diagnosis has given this cause, which so blames a requirement on replicas."""
    return cause.blames.startswith("replica.") and cause.stage in WIDEST_FIRST
