"""Why a trial failed. One thing is changed at a time, to find what the fault needs in order to show."""

from dataclasses import replace
from functools import cache, partial

from systemone_fixtures.models.replicas import layers
from systemone_fixtures.records import golden_under
from systemone_fixtures.traits import traits

from ..checks.check import plain_setup
from ..checks.context import CheckContext
from ..checks.judging import judge
from ..checks.trials.measurement import Measurement
from ..checks.trials.trial import ATTENTION, BASE, LENGTH, MEDIA, RANGE, SHAPE, Trial, changed, plain
from ..core import causes
from ..core.causes import Cause, WrongInParts, WrongInTypes
from ..core.findings import Failed, finding_of
from ..core.setups import USUAL
from . import places
from .diagnosis import Diagnosis
from .experiments import Experiments
from .leads import with_lead
from .probes import ProbeDiagnoser

LOGIC = ("parsing", "rendering", "tokens", "labels", "calibration", "answer")
ABOUT_ATTENTION = (ATTENTION, MEDIA, RANGE, LENGTH, SHAPE)  # where these do not have the plain settings


class ReplicaDiagnoser:
    """There is one for each family. It diagnoses each trial once."""

    def __init__(self, context: CheckContext) -> None:
        self._context, self._ask = context, Experiments(context)
        self._diagnoses: dict[Trial, Diagnosis] = {}
        self._by_chance: dict[Cause | None, Diagnosis] = {}  # by the crash or refusal that it shows as
        self._with_lead = cache(partial(with_lead, context, self._ask))

    def diagnose(self, failure: Failed, trial: Trial) -> Failed:
        """The failure is then shown on the simplest trial that has its cause."""
        found = self._of(trial)
        if found.simplest in (None, trial) or not (measured := self._ask.again(found.simplest)):
            return found.given_to(failure)
        shown, setup = measured.failure, self._context.trials.started_as(found.simplest.setup)
        failure = replace(failure, request=shown.request, replies=shown.replies, simplest=(setup, measured.limit))
        texts = {name: getattr(shown.faults[0], name) for name in ("detail", "expected", "got", "log")}
        return found.given_to(failure.with_fault(**texts))

    def _of(self, trial: Trial) -> Diagnosis:
        """If a simpler trial fails too, its cause is this one's."""
        if trial not in self._diagnoses:
            kin = self._ask.trials
            simpler = (kin[name] for name in ([BASE, *trial.simpler] if trial.id != BASE else []) if name in kin)
            failing = next(filter(self._ask.fails, simpler), None)
            self._diagnoses[trial] = self._of(failing) if failing else self._locate(trial)
        return self._diagnoses[trial]

    def _locate(self, trial: Trial) -> Diagnosis:
        ask = self._ask
        is_by_chance, measured = ask.is_wrong_by_chance(trial), ask.again(trial)
        if not measured or not measured.is_wrong:
            return Diagnosis(causes.FLAKY)
        if is_by_chance:  # then any other experiment could pass by luck
            if (seen_as := measured.trouble.cause if measured.trouble else None) not in self._by_chance:
                self._by_chance[seen_as] = self._with_conditions(trial, Diagnosis(causes.BY_CHANCE))
            return self._by_chance[seen_as]
        unrounded = replace(trial, setup=replace(trial.setup, settings=plain(trial.setup.settings)), varies=())
        is_about_settings = trial.requirement in ABOUT_ATTENTION and unrounded.setup != trial.setup
        if is_about_settings and ask.fails(unrounded):  # then the settings are not why, and only add noise
            return self._locate(unrounded)
        settings = replace(trial.setup.settings, threads=USUAL.threads)
        unthreaded = replace(trial, setup=replace(trial.setup, settings=settings), varies=(), only_with="")
        if "threads" in trial.varies and ask.fails(unthreaded):
            return self._locate(unthreaded)
        probe = self._on_probe(trial, measured)
        if probe and _is_in_the_logic(probe, measured):
            return probe
        found = (
            (places.in_attention_settings(ask, trial, measured) if is_about_settings else None)
            or places.in_scheduling(ask, trial, measured)
            or places.in_range(ask, trial, measured)
            or places.in_weight_type(ask, trial)
            or (
                places.in_media(ask, trial, measured)
                if trial.requirement == MEDIA
                else self._in_graph(trial, measured, probe)
            )
        )
        if found is probe:
            return found
        if measured.trouble and isinstance(found.cause, WrongInParts) and not found.cause.parts:
            return Diagnosis(measured.trouble.cause)  # nothing was learnt of where it lies
        return self._with_conditions(trial, found)

    def _with_conditions(self, trial: Trial, found: Diagnosis) -> Diagnosis:
        """This makes the cause definite, with its requirement, the setting and device that it needs, and its lead."""
        ask, measured = self._ask, self._ask.again(trial)
        assert measured
        conditions = replace(found.cause.conditions, seen_as=measured.trouble.cause if measured.trouble else None)
        conditions = replace(conditions, only_with=places.needed_setting(ask, trial) or conditions.only_with)
        if (build := self._context.survey.description.build).on_device:
            on_cpu = replace(trial, setup=replace(trial.setup, on_cpu=True))
            device = build.backend if build.others else build.device_id or build.backend
            if ask.fails(on_cpu) or ask.is_mended_in(on_cpu, trial):
                conditions = replace(conditions, device=device, on_cpu_too=ask.fails(on_cpu))
        cause = replace(found.cause, blames=trial.requirement, conditions=conditions, vague=False)
        cause, lead = self._with_lead(simplest := found.simplest or trial, cause)
        return replace(found, cause=cause, simplest=simplest, lead=lead)

    def _on_probe(self, trial: Trial, measured: Measurement) -> Diagnosis | None:
        """This puts a failing request to the family's probe. A probe's own images stand in for a replica's."""
        setup, request = plain_setup(trial.setup.family), measured.telling[0].request
        if trial.requirement == MEDIA:
            record = golden_under("media.order", setup.family)[0]
            setup, request = replace(setup, projector=record.projector), record.request
        context = replace(self._context, setup=replace(setup, fine_cache=self._context.survey.has_control_server))
        if not isinstance(failure := finding_of(judge, context, request), Failed):
            return None
        failure = ProbeDiagnoser().diagnose(failure, context)
        first = failure.faults[0]
        return Diagnosis(first.cause, diff=first.diff, flag=first.flag, right_parts=failure.right_parts)

    def _in_graph(self, trial: Trial, measured: Measurement, probe: Diagnosis | None) -> Diagnosis:
        ask = self._ask

        def located(cause: Cause) -> Diagnosis:
            conditions = replace(ask.conditions(trial, measured), only_with=trial.only_with)
            return Diagnosis(replace(cause, conditions=conditions), simplest=trial)

        if trial.replica.weights != "F32":
            unquantized = replace(trial, setup=changed(trial.setup, weights="F32"))
            if not (in_f32 := ask.again(unquantized)) or not in_f32.is_wrong:
                return located(WrongInTypes((trial.replica.weights,), right=("F32",)))
            trial, measured = unquantized, in_f32
        cause = places.in_parts(ask, trial, measured)
        # A wrong prompt fails a probe and a replica alike, and so do scores that are read at the wrong labels.
        if probe and probe.cause.stage == "labels" and not cause.parts:
            is_readout = (
                probe.cause.blames or not measured.resembles_the_right_answers or not ask.fails(ask.trials[BASE])
            )
            return probe if is_readout else located(cause)
        if probe and probe.cause.stage == "unexplained":
            has_own_head = traits(trial.setup.family).labels == "none"  # its scores are not logits of labels
            is_computed_wrongly = cause.parts or measured.resembles_the_right_answers or has_own_head
            # With attention at work, a wrong token would have shown whatever else was silenced.
            sees_all = bool(cause.parts) and {layers.ATTENTION, layers.HEAD}.isdisjoint(cause.parts)
            is_prompt_right = probe.cause == causes.AFTER_THE_PROMPT or sees_all
            return located(cause) if is_prompt_right and is_computed_wrongly else probe
        return located(cause)


def _is_in_the_logic(probe: Diagnosis, measured: Measurement) -> bool:
    """A fault in a norm can scale a probe's scores just as a temperature does, or look like a wrong readout."""
    cause = probe.cause
    if cause.stage == "calibration" and cause.blames and not measured.is_only_scaled:
        return False
    is_in_doubt = cause.stage == "labels" and cause.vague
    return cause.stage in LOGIC and not is_in_doubt and probe.right_parts != ("prompt", "numbers")
