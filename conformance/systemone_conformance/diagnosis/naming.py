"""Naming the mistake behind a wrong reply. It is named only once it has predicted fresh replies."""

from collections import Counter
from dataclasses import replace

from systemone_fixtures.records import encode
from systemone_reference import Model, respond

from ..comparison.replies import content_difference, legend_difference
from ..comparison.tolerance import BY_BACKEND, Tolerance
from ..divergences.catalogue import variations_for
from ..divergences.variations import Variation, attempt, both, remembering
from ..oracle.answers import prompts_of
from .diagnosis import Diagnosis
from .failed_request import Patient
from .mistakes import AS_THE_MAKERS, MISTAKES, Mistake
from .prompt_diffs import shown_diff
from .temperatures import SCALED, is_scaled_before_calibration, wrong_temperature

MATCHES = "matches if "


class Causes:
    """Remembers the mistakes that it has found, because one of them usually explains the next failure too.

    After `searches` fruitless ones in a family, only the mistakes already found are tried there.
    """

    def __init__(self, searches: int) -> None:
        self._searches = searches
        self._found: list[Mistake] = []
        self._fruitless: Counter[str] = Counter()
        self._is_scaled: dict[str, bool] = {}

    def of(self, patient: Patient, in_legend: bool) -> Diagnosis | None:
        """`in_legend`: all but the legend is right."""
        family = patient.setup.family
        if found := self._first_of(self._found, patient, in_legend):
            return found
        is_shown_wrong = shown_diff(patient.model, prompts_of(patient.model, encode(patient.request)), patient.shown)
        if not (in_legend or is_shown_wrong) and (scaled := wrong_temperature(patient)):
            if self._explains(AS_THE_MAKERS, AS_THE_MAKERS.variation, patient, False):
                return replace(scaled, note=f"{scaled.note}, as in the makers' own Python", flag=AS_THE_MAKERS.flag)
            narrower = [mistake for mistake in MISTAKES if mistake.requirement == "media.temperature"]
            if family not in self._is_scaled:
                self._is_scaled[family] = is_scaled_before_calibration(patient)
            return self._first_of(narrower, patient, False) or (SCALED if self._is_scaled[family] else scaled)
        if self._fruitless[family] >= self._searches:
            return None
        found = self._first_of([mistake for mistake in MISTAKES if mistake not in self._found], patient, in_legend)
        self._fruitless[family] += not found
        return found

    def _first_of(self, mistakes: list[Mistake], patient: Patient, in_legend: bool) -> Diagnosis | None:
        known = variations_for(patient.model, encode(patient.request), patient.oracle.revision) if mistakes else []
        for mistake in mistakes:
            if in_legend != (mistake.requirement == "answer.legend"):
                continue
            # A server can have llama.cpp's divergences beside a mistake of its own.
            for variation in [mistake.variation, *([both(*known, mistake.variation)] if known else [])]:
                if self._explains(mistake, variation, patient, in_legend):
                    self._found += [] if mistake in self._found else [mistake]
                    return Diagnosis(mistake.stage, MATCHES + mistake.text, mistake.requirement, flag=mistake.flag)
        return None

    def _explains(self, mistake: Mistake, variation: Variation, patient: Patient, in_legend: bool) -> bool:
        if in_legend:  # text does not fit by chance
            reply = attempt(variation, patient.model, encode(patient.request))
            return reply is not None and reply.status == 200 and not legend_difference(reply, patient.got)
        if not (patient.free_numbers and patient.fits(variation, patient.exchange)):
            return False
        if patient.shown:
            model = variation(patient.model)
            if shown_diff(model, prompts_of(model, encode(patient.request)), patient.shown):
                return False
        return mistake in self._found or patient.is_predicted_by(variation)


def would_differ(model: Model, request: str, cause: str, other: str) -> bool:
    """Whether the mistakes with these causes give different replies. An empty `other` stands for the right one."""
    model, variations = remembering(model), {MATCHES + mistake.text: mistake.variation for mistake in MISTAKES}
    before = attempt(variations[other], model, encode(request)) if other else respond(model, encode(request))
    reply = attempt(variations[cause], model, encode(request))
    return bool(before and reply and content_difference(before, reply, Tolerance(BY_BACKEND["cpu"])))
