"""Why a check failed. This runs after the checks, on servers of its own, and asks the request again."""

import math
import time
from dataclasses import replace

from systemone_fixtures.models.replicas.vocabularies import tokenizer_variants
from systemone_fixtures.records import BASELINE, encode, golden
from systemone_reference import Reply

from ..comparison.replies import content_difference, has_numbers, legend_difference, worst_question
from ..comparison.tolerance import WIDEST, Tolerance
from ..core.checks import USUAL, Setup
from ..core.findings import Evidence, Finding
from ..core.parts import NUMBERS, PROMPT
from ..divergences.catalogue import recognise
from ..divergences.observations import WrongReply
from ..oracle.answers import Oracle, prompts_of
from ..targets.protocol import NotStarted
from ..targets.servers import Servers
from ..targets.survey import OWN_MODEL, PROBES, Survey
from . import prompt_diffs as showing
from . import steps
from .diagnosis import FLAKY, Diagnosis
from .failed_request import Patient
from .naming import Causes
from .readback.asking import read_back
from .refusals import wrong_status

SEARCHES = 12
SECONDS_TO_SPARE = 3  # for reading back prompts that are likely to show what an earlier one has
SYMPTOMS = 3  # in a family, that are each looked into however long it takes
LEGEND = Diagnosis("answer", "the legend is wrong", "answer.legend")


class Doctor:
    def __init__(self, survey: Survey, servers: Servers, oracle: Oracle) -> None:
        self._survey, self._servers, self._oracle = survey, servers, oracle
        self._causes = Causes(1 if survey.scope == OWN_MODEL else SEARCHES)  # each costs 50 passes through the model
        self._symptoms: dict[str, set[tuple[object, ...]]] = {}
        self._spent = {True: 0.0, False: 0.0}  # seconds, by whether the count of tokens was right

    def explain(self, finding: Finding, setup: Setup, tolerance: Tolerance) -> Finding:
        """The same finding, with its cause in words."""
        diagnosis = finding.evidence and self._diagnose(finding, finding.evidence, setup, tolerance)
        if diagnosis and setup.variant.startswith(("template", "tokenizer")):
            diagnosis = self._in_replica(diagnosis, setup, tolerance)
        return diagnosis.given_to(finding) if diagnosis else finding

    def look_closely_again(self, family: str) -> None:
        """At the family's next failure, even if the time to spare is spent."""
        self._symptoms.pop(family, None)

    def _in_replica(self, general: Diagnosis, setup: Setup, tolerance: Tolerance) -> Diagnosis:
        """This probe is the main one with another template or vocabulary. So if the main one is right, that is why."""
        if setup.variant == "template":
            found = Diagnosis(
                "rendering", "Jinja that the released template uses is rendered wrongly", "replica.template"
            )
            applies = general.stage in ("rendering", "server") or general.cause in (
                steps.UNKNOWN.cause,
                steps.OTHER_LENGTH.cause,
            )
        else:
            name = tokenizer_variants(setup.family)[setup.variant]
            cause = f"the {name} tokenizer cuts text into other tokens than `tokenizers` does"
            found, applies = Diagnosis("tokens", cause, "replica.tokenizer"), general.stage != "parsing"
        if general.blames or not applies:
            return general
        baseline = golden(setup.family, self._oracle.revision)[BASELINE]
        got = self._servers.send(replace(setup, variant="main"), baseline.request)
        if isinstance(got, Finding) or content_difference(baseline.reply, got, tolerance.with_doubt):
            return general
        note = general.cause if general.stage == "server" else ""
        vague = general.stage in ("unexplained", "numerics", "labels") or general.cause == steps.OTHER_LENGTH.cause
        return replace(found, note=note, diff=general.diff, vague=vague)

    def _diagnose(self, finding: Finding, evidence: Evidence, setup: Setup, tolerance: Tolerance) -> Diagnosis | None:
        request, expected, got = finding.request, evidence.expected, evidence.got

        def is_right(reply: Reply | Finding) -> bool:
            return isinstance(reply, Reply) and not content_difference(expected, reply, tolerance.with_doubt)

        if evidence.circumstance:
            self._servers.close()
            if is_right(self._servers.send(replace(setup, settings=USUAL), request)):
                cause = f"right alone, but wrong {evidence.circumstance}"
                return Diagnosis("server", cause, note=finding.cause, vague=True)

        build, restarts = self._survey.description.build, self._survey.target.capabilities.restarts
        if build.on_device and restarts and is_right(self._servers.send(replace(setup, on_cpu=True), request)):
            symptom = f": {finding.cause}" if finding.cause else ""
            cause = f"the same build is right on the CPU, and wrong on {build.device}{symptom}"
            return Diagnosis("numerics", cause, vague=True)
        if got is None:
            return None

        again = self._servers.send(setup, request)
        if is_right(again) and not is_right(got):
            return FLAKY
        takes_models = self._survey.scope == PROBES
        # The exact probe has no noise, but the other models of a diagnosis do.
        with_noise = replace(tolerance, gap=WIDEST) if setup.variant == "exact" else tolerance
        patient = Patient(setup, request, expected, got, with_noise, self._servers, self._oracle, takes_models)
        if expected.status != 200 or got.status != 200:
            return steps.OTHER_LENGTH if is_right(got) else wrong_status(patient)
        if not patient.has_numbers:
            return self._with_a_prompt(steps.OTHER_LENGTH, patient)
        if isinstance(again, Reply) and again.status == 200:
            patient = replace(patient, shown=tuple(self._shown_prompts(patient)))
        if not content_difference(expected, got, tolerance.with_doubt, legends=False):
            return self._causes.of(patient, in_legend=True) or LEGEND
        found = self._of_numbers(patient)
        if legend_difference(expected, got) and not self._is_known(patient, legend_only=True):
            found = replace(found, also=(*found.also, self._causes.of(patient, in_legend=True) or LEGEND))
        return found

    def _of_numbers(self, patient: Patient) -> Diagnosis:
        diff = showing.shown_diff(patient.model, prompts_of(patient.model, encode(patient.request)), patient.shown)
        if not diff and self._has_right_numbers(patient):
            return steps.COUNT
        named = self._causes.of(patient, in_legend=False)
        if named and (diff or named.stage not in ("rendering", "tokens")):
            return replace(named, diff=diff, right_parts=_all_but(named))
        if not (named or diff) and steps.is_wrong_only_together(patient):
            return steps.TOGETHER

        found, started = None, time.monotonic()
        if self._is_worth_a_look(patient, has_a_cause=bool(named or diff)):
            found = steps.first_wrong_step(patient, read_back(patient), bool(patient.shown) and not diff)
            self._spent[patient.count_is_right] += time.monotonic() - started
        if named:
            return self._with_a_prompt(
                replace(named, diff=found.diff if found else "", right_parts=_all_but(named)), patient
            )
        if diff and not (found and found.diff):
            found = replace(steps.PROMPT, diff=diff, vague=found is None)
        found = found or self._with_a_prompt(steps.UNKNOWN if patient.count_is_right else steps.OTHER_LENGTH, patient)
        is_known = found.stage in ("rendering", "tokens") and self._is_known(patient)
        return replace(steps.BESIDE_A_DIVERGENCE, diff=found.diff) if is_known else found

    def _is_worth_a_look(self, patient: Patient, has_a_cause: bool) -> bool:
        """The first failure with each symptom is, and others while there is time to spare."""
        seen, setup = self._symptoms.setdefault(patient.setup.family, set()), patient.setup
        symptom = (patient.right_answer["type"], setup.projector, len(patient.expected.body["answers"]) > 1)
        is_a_riddle = patient.count_is_right and patient.free_numbers and not has_a_cause
        if is_a_riddle and symptom not in seen and len(seen) < SYMPTOMS:
            seen.add(symptom)
            return True
        return self._spent[patient.count_is_right] < SECONDS_TO_SPARE

    def _with_a_prompt(self, found: Diagnosis, patient: Patient) -> Diagnosis:
        """At least the reference's."""
        asked = patient.prompts(patient.model, patient.request) if patient.has_numbers else []
        prompts = asked or prompts_of(patient.model, encode(patient.request))
        return found if found.diff else replace(found, diff=showing.only_the_reference(patient.model, prompts[0]))

    def _has_right_numbers(self, patient: Patient) -> bool:
        """On a user's own model the tolerance is too wide to show that, and one option is right in any prompt."""
        has_one_option = any(
            len(each.get("probabilities", ())) == 1 for each in patient.expected.body["answers"].values()
        )
        if self._survey.scope == OWN_MODEL or has_one_option or patient.gap > patient.tolerance.gap:
            return False
        return bool(patient.fresh) and all(
            each.got.status == 200
            and has_numbers(each.got, each.right)
            and worst_question(each.right, each.got, patient.tolerance)[1] <= patient.allowed
            for each in patient.fresh
        )

    def _is_known(self, patient: Patient, legend_only: bool = False) -> bool:
        """Whether a known divergence accounts for the legend, or for all but the numbers, which another fault may
        then have changed.
        """

        def fits(reply: Reply) -> bool:
            if legend_only:
                return reply.status == 200 and not legend_difference(reply, patient.got)
            return not content_difference(reply, patient.got, Tolerance(math.inf))

        seen = WrongReply(patient.model, encode(patient.request), patient.expected, patient.got, fits)
        return bool(recognise(seen, self._oracle.revision))

    def _shown_prompts(self, patient: Patient) -> list[str]:
        server, count = self._servers.get(patient.setup), len(prompts_of(patient.model, encode(patient.request)))
        return [] if isinstance(server, NotStarted) else server.shown_prompts(count)


def _all_but(named: Diagnosis) -> tuple[str, ...]:
    """A mistake that predicts the numbers shows that the other part is right."""
    return (NUMBERS,) if named.stage in ("rendering", "tokens") else (PROMPT,)
