"""Naming the mistake behind a wrong reply. The reference is made to commit each of mistakes.py in turn.

One is named only if the reference then gives the server's reply, and also its replies to slightly changed requests.
"""

from dataclasses import replace

from systemone_reference import Model

from ..comparison.compare import Comparison
from ..core.causes import LEGEND, SCALED, Cause
from ..divergences.variations import Variation, attempt, both
from .diagnosis import Diagnosis
from .failed_request import FailedRequest
from .mistakes import AS_THE_MAKERS, MISTAKES, UNCHANGED, Mistake
from .prompt_diffs import predicted_diff, shown_diff
from .temperatures import is_scaled_before_calibration, wrong_temperature


class MistakeFinder:
    """This remembers the mistakes that it has found, because one of them usually explains the next failure too.

    After `searches` fruitless ones, only those are tried.
    """

    def __init__(self, searches: int) -> None:
        self._searches = searches
        self._found: list[Mistake] = []
        self._is_scaled: bool | None = None

    def find(self, wrong: FailedRequest) -> Diagnosis | None:
        if found := self._first_of(self._found, wrong):
            return found
        # One token more can scale a probe's scores just as a temperature does.
        may_be_right = wrong.seen.same_count and not shown_diff(wrong.model, wrong.request, wrong.shown)
        if may_be_right and (scaled := wrong_temperature(wrong)):
            if self._explains(AS_THE_MAKERS, UNCHANGED, wrong):
                return replace(scaled, note=f"{scaled.note}, as in the makers' own Python", flag=AS_THE_MAKERS.flag)
            if self._is_scaled is None:
                self._is_scaled = is_scaled_before_calibration(wrong)
            narrower = [mistake for mistake in MISTAKES if mistake.requirement == "media.temperature"]
            return self._first_of(narrower, wrong) or (Diagnosis(SCALED) if self._is_scaled else scaled)
        if self._searches <= 0:
            return None
        found = self._first_of([mistake for mistake in MISTAKES if mistake not in self._found], wrong)
        self._searches -= not found
        return found

    def _first_of(self, mistakes: list[Mistake], wrong: FailedRequest) -> Diagnosis | None:
        for mistake in mistakes:
            if any(self._explains(mistake, beside, wrong) for beside in wrong.besides):
                if mistake not in self._found:
                    self._found.append(mistake)
                return Diagnosis(mistake.cause, diff=predicted_diff(wrong, mistake.variation), flag=mistake.flag)
        return None

    def _explains(self, mistake: Mistake, beside: Variation, wrong: FailedRequest) -> bool:
        """A mistake that changes nothing in this reply explains nothing of it."""
        variation = both(beside, mistake.variation)
        predicted = wrong.under(variation)
        if mistake.requirement == LEGEND.blames or not (wrong.free_numbers and predicted.agrees):
            return False
        if predicted.right == wrong.under(beside).right or shown_diff(
            variation(wrong.model), wrong.request, wrong.shown
        ):
            return False
        return mistake in self._found or wrong.is_predicted_by(variation)


def cause_of_legend(model: Model, request: str, seen: Comparison) -> Cause:
    """Text does not fit by chance, so this needs no fresh request."""
    for mistake in MISTAKES:
        reply = attempt(mistake.variation, model, request) if mistake.requirement == LEGEND.blames else None
        if reply and seen.has_the_legends_of(reply):
            return mistake.cause
    return LEGEND
