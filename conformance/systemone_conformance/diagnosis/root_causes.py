"""One mistake fails many checks, and most of them cannot tell why. They are given the cause that accounts for them."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace

from ..comparison.derived import INSTEAD
from ..core.checks import CheckId
from ..core.findings import Finding
from ..core.parts import NUMBERS, PROMPT, WIRE, part_of
from . import steps
from .naming import MATCHES

# A fault in the arithmetic can fail any check, and one in the template's engine hardly any but its own.
WIDEST_FIRST = ("numerics", "server", "tokens", "media", "rendering")
FORMULAS = ("answer.score", "answer.confidence", "answer.choice")

# Whether the mistakes with two causes give different replies to a check's request. No cause stands for no mistake.
Differs = Callable[[CheckId, str, str, str], bool]


@dataclass(frozen=True)
class Cause:
    stage: str
    cause: str
    blames: str
    flag: str

    @classmethod
    def of(cls, fault: Finding) -> "Cause":
        return cls(fault.stage, fault.cause, fault.blames, fault.flag)


def folded(found: dict[CheckId, Finding], differs: Differs) -> dict[CheckId, Finding]:
    faults: dict[str, list[tuple[CheckId, Finding]]] = {}
    for check, finding in found.items():
        faults.setdefault(check.family, []).extend((check, fault) for fault in finding.faults if check.binding)
    families = {family: _Family(own, differs) for family, own in faults.items()}

    def fold(check: CheckId, finding: Finding) -> Finding:
        first, *others = (families[check.family].fold(check, fault) for fault in finding.faults)
        return replace(first, also=tuple(others))

    return {check: fold(check, each) if each.faults and check.binding else each for check, each in found.items()}


class _Family:
    def __init__(self, seen: list[tuple[CheckId, Finding]], differs: Differs) -> None:
        self._seen, self._differs = seen, differs
        self._faults = faults = [fault for _, fault in seen]
        located = self._causes(_is_located)
        self._located = min(located, key=lambda each: WIDEST_FIRST.index(each.stage), default=None)
        self._named = self._causes(lambda fault: fault.cause.startswith(MATCHES))
        self._commonest_by_wording = {_wording(cause): cause for cause in reversed(self._causes(lambda _: True))}
        # Two mistakes can agree on some requests, as "reversed" and "not sorted" do on two options.
        for cause in reversed(self._named.copy()):
            if any(self._covers(other, cause) for other in self._named if other != cause):
                self._named.remove(cause)
        # Once a located fault is seen to reach the probes, it accounts for whatever their numbers seem to say.
        is_arithmetic = self._located is not None and self._located.stage in ("numerics", "server")
        self._reaches_probes = is_arithmetic and any(_is_vague(f) and part_of(f) == NUMBERS for f in faults)

    def fold(self, check: CheckId, fault: Finding) -> Finding:
        cause = self._of_formula(fault) if fault.blames in FORMULAS else self._account_for(check, fault)
        if cause is None or cause == Cause.of(fault):
            return fault
        diff = fault.diff if cause.stage in ("rendering", "tokens") else ""
        return replace(fault, **vars(cause), follows=True, diff=diff)

    def _account_for(self, check: CheckId, fault: Finding) -> Cause | None:
        is_named, is_of_form = Cause.of(fault) in self._named, part_of(fault) == WIRE and bool(fault.blames)
        if not is_named and not (is_of_form and not fault.vague) and not _is_arithmetic(fault):
            for cause in self._named:
                if fault.request and self._differs(check, fault.request, cause.cause, ""):
                    return cause
        if self._located and self._gives_way_to_located(fault) and self._located.blames != "replica.template":
            return self._located
        if fault.blames == "replica.template":  # a wrong prompt on the main probe too shows that Jinja may not be why
            return self._commonest(lambda other: other.cause == steps.PROMPT.cause and not other.vague)
        if not _is_vague(fault) or Cause.of(fault) == self._located:
            return self._commonest_by_wording[_wording(Cause.of(fault))] if ": " in fault.cause else None
        return self._commonest(lambda other: not _is_vague(other) and _can_follow(fault, other)) or self._commonest(
            lambda other: other.cause in STEPS_THAT_WERE_SEEN and _can_follow(fault, other)
        )

    def _covers(self, wider: Cause, cause: Cause) -> bool:
        """Whether it makes the very same wrong reply to each request that was put down to `cause`."""
        own = [(check, fault.request) for check, fault in self._seen if Cause.of(fault) == cause]
        return all(
            self._differs(*each, wider.cause, "") and not self._differs(*each, wider.cause, cause.cause) for each in own
        )

    def _gives_way_to_located(self, fault: Finding) -> bool:
        assert self._located
        may_not_be_jinja = fault.blames == "replica.template" and fault.vague  # its text was not seen to differ
        if (_is_located(fault) and not may_not_be_jinja) or (part_of(fault) == WIRE and not fault.vague):
            return False
        if fault.cause == steps.TOKENS.cause:
            return self._located.stage == "tokens"
        if part_of(fault) == PROMPT and fault.cause != steps.OTHER_LENGTH.cause and fault.stage != "media":
            return fault.vague and (self._reaches_probes or self._located.stage == "tokens")
        return _is_vague(fault) or (self._reaches_probes and fault.gap is not None)

    def _of_formula(self, fault: Finding) -> Cause | None:
        """A formula is named only if no answer in the family contradicts it."""
        kin = self._causes(lambda other: other.blames == fault.blames and not other.vague)
        if fault.blames == "answer.choice":  # the order of the options decides a tie
            kin += [cause for cause in self._named if cause.blames == "render.option-order" and fault.vague]
        unnamed = [cause for cause in kin if INSTEAD not in cause.cause]
        return next(iter(unnamed or (kin if fault.vague else [])), None)

    def _causes(self, chosen: Callable[[Finding], bool]) -> list[Cause]:
        """The commonest first."""
        return [cause for cause, _ in Counter(map(Cause.of, filter(chosen, self._faults))).most_common()]

    def _commonest(self, chosen: Callable[[Finding], bool]) -> Cause | None:
        return next(iter(self._causes(chosen)), None)


STEPS_THAT_WERE_SEEN = {
    each.cause for each in (steps.PROMPT, steps.READOUT, steps.FORWARD, steps.MEDIA, steps.TOGETHER, steps.AFTER_OTHERS)
}


def _can_follow(consequence: Finding, fault: Finding) -> bool:
    """A wrong prompt can have any consequence. Wrong numbers never change a count or a status."""
    if consequence.cause in STEPS_THAT_WERE_SEEN - {steps.PROMPT.cause}:
        return part_of(fault) == NUMBERS and (fault.stage == consequence.stage or fault.cause in STEPS_THAT_WERE_SEEN)
    if fault.cause == steps.COUNT.cause:
        return consequence.cause == steps.OTHER_LENGTH.cause
    if part_of(consequence) == WIRE and not (consequence.blames or fault.blames) and part_of(fault) == WIRE:
        return consequence.flag == fault.flag  # both are wrong statuses
    return part_of(fault) == PROMPT or part_of(fault) == part_of(consequence) == NUMBERS


def _wording(cause: Cause) -> tuple[str, ...]:
    """A server's own message can have numbers that differ from one request to the next."""
    ours, _, message = cause.cause.partition(": ")
    return cause.stage, cause.blames, cause.flag, ours, re.sub(r"\d+", "", message)


def _is_vague(fault: Finding) -> bool:
    return fault.vague or fault.stage == "unexplained"


def _is_located(fault: Finding) -> bool:
    return fault.blames.startswith("replica.") and fault.stage in WIDEST_FIRST


def _is_arithmetic(fault: Finding) -> bool:
    return _is_located(fault) and fault.stage in ("numerics", "server", "media")
