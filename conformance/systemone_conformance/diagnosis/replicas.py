"""Why a trial failed. The locator changes one thing at a time, and says what the fault needs in order to show."""

from collections.abc import Callable
from dataclasses import replace

from systemone_fixtures.models.replicas.requests import Query

from ..checks.trials.catalogue import ATTENTION, BASE, MEDIA, Trial, changed, plain
from ..checks.trials.measurement import Measurement
from ..core.findings import FAIL, Finding
from ..core.parts import NUMBERS, PROMPT
from ..targets.protocol import Build
from . import places, steps
from .diagnosis import FLAKY, Diagnosis
from .experiments import Inquiry

LOGIC = ("parsing", "rendering", "tokens", "labels", "calibration", "answer")


class Locator:
    """`on_probe` puts a request like the given one to the family's probe, and diagnoses what comes of that."""

    def __init__(self, inquiry: Inquiry, build: Build, on_probe: Callable[[Trial, Query], Finding]) -> None:
        self._ask, self._build, self._on_probe = inquiry, build, on_probe
        self._diagnoses: dict[Trial, Diagnosis] = {}

    def diagnose(self, trial: Trial) -> Diagnosis:
        """If a simpler trial fails too, its cause is this one's."""
        if trial not in self._diagnoses:
            kin = self._ask.trials(trial)
            simpler = (kin[name] for name in ([BASE, *trial.simpler] if trial.id != BASE else []) if name in kin)
            failing = next(filter(self._ask.fails, simpler), None)
            self._diagnoses[trial] = self.diagnose(failing) if failing else self._locate(trial)
        return self._diagnoses[trial]

    def _locate(self, trial: Trial) -> Diagnosis:
        ask, seen = self._ask, self._ask.again(trial)
        if not seen or not seen.is_wrong:
            return FLAKY
        unrounded = replace(trial, setup=replace(trial.setup, settings=plain(trial.setup.settings)), varies=())
        is_about_settings = trial.requirement in (ATTENTION, MEDIA) and unrounded.setup != trial.setup
        if is_about_settings and ask.fails(unrounded):  # then the settings are not why, and only add noise
            return self._locate(unrounded)
        probe = self._on_probe(trial, seen.telling[0])
        # A fault in a norm can scale a probe's scores just as a temperature does, or look like a wrong readout.
        is_certain = not (probe.stage == "labels" and probe.vague) and (
            probe.stage != "calibration" or seen.is_only_scaled or not probe.blames
        )
        if probe.outcome == FAIL and probe.stage in LOGIC and probe.right_parts != (PROMPT, NUMBERS) and is_certain:
            return _as_diagnosis(probe)

        found = (
            (places.in_attention_settings(ask, trial, seen) if is_about_settings else None)
            or places.in_scheduling(ask, trial, seen)
            or places.in_weight_type(ask, trial)
            or (places.in_media(ask, trial, seen) if trial.requirement == MEDIA else self._in_graph(trial, seen, probe))
        )
        if found.stage in ("unexplained", "labels"):
            return found
        cause = found.cause + self._where_it_ran(trial) + (f": {seen.trouble.cause}" if seen.trouble else "")
        return replace(found, cause=cause, blames=trial.requirement)

    def _in_graph(self, trial: Trial, seen: Measurement, probe: Finding) -> Diagnosis:
        ask, only_with = self._ask, trial.only_with and f"(seen only with {trial.only_with})"
        if trial.replica.weights != "F32":
            unquantized = replace(trial, setup=changed(trial.setup, weights="F32"))
            if not (in_f32 := ask.again(unquantized)) or not in_f32.is_wrong:
                found = f"right in F32, wrong in {trial.replica.weights}"
                return places.numerics(found, ask.lengths(trial, seen), only_with)
            trial, seen = unquantized, in_f32
        parts = places.faulty_parts(ask, trial, seen)
        # A wrong prompt fails a probe and a replica alike, and so do scores that are read at the wrong labels.
        if (
            probe.stage == "labels"
            and not parts
            and (probe.blames or not seen.resembles_the_right_answers or not ask.fails(ask.trials(trial)[BASE]))
        ):
            return _as_diagnosis(probe)
        if probe.stage == "unexplained":
            is_computed_wrongly = parts or seen.resembles_the_right_answers or trial.has_own_head
            if not (probe.cause == steps.AFTER_THE_PROMPT.cause and is_computed_wrongly):
                return _as_diagnosis(probe)
        where = places.of_parts(trial, parts, places.rivals(ask, trial, seen, parts))
        return places.numerics("wrong", where, ask.lengths(trial, seen), only_with)

    def _where_it_ran(self, trial: Trial) -> str:
        if not self._build.on_device:
            return ""
        on_cpu = replace(trial, setup=replace(trial.setup, on_cpu=True))
        return ", on the CPU too" if self._ask.fails(on_cpu) else f", on {self._build.device_id} only"


def _as_diagnosis(probe: Finding) -> Diagnosis:
    return Diagnosis(probe.stage, probe.cause, probe.blames, diff=probe.diff, vague=probe.vague, flag=probe.flag)
