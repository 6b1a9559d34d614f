"""Why a check failed. This runs after the checks, on servers of its own, and asks the request again."""

from dataclasses import replace

from systemone_fixtures.records import BASELINE, encode, golden
from systemone_fixtures.replicas.vocabularies import tokenizer_variants
from systemone_reference import Reply

from ..comparison.replies import Difference, first_difference
from ..comparison.tolerance import Tolerance
from ..core.checks import USUAL, Setup
from ..core.findings import Evidence, Finding
from ..oracle.answers import Oracle, prompts_of
from ..targets.protocol import NotStarted
from ..targets.servers import Servers
from ..targets.survey import OWN_MODEL, Survey
from .causes import PROMPT_DIFFERS, Causes, Diagnosis
from .sightings import WrongReply
from .variations import remembering

SEARCHES = 12


class Doctor:
    def __init__(self, survey: Survey, servers: Servers, oracle: Oracle) -> None:
        self._survey, self._servers, self._oracle = survey, servers, oracle
        self._causes = Causes(1 if survey.scope == OWN_MODEL else SEARCHES)  # each costs 50 passes through the model

    def explain(self, finding: Finding, setup: Setup, tolerance: Tolerance) -> Finding:
        """The same finding, with its cause in words."""
        diagnosis = finding.evidence and self._diagnose(finding, finding.evidence, setup, tolerance)
        if diagnosis and setup.variant.startswith(("template", "tokenizer")):
            diagnosis = self._in_replica(diagnosis, setup, tolerance)
        return diagnosis.given_to(finding) if diagnosis else finding

    def _in_replica(self, general: Diagnosis, setup: Setup, tolerance: Tolerance) -> Diagnosis:
        """This probe is the main one with another template or vocabulary. So if the main one is right, that is why."""
        baseline = golden(setup.family, self._survey.revision.judged_by)[BASELINE]
        if setup.variant == "template":
            stage, what = "rendering", "Jinja that the released template uses is rendered wrongly"
            applies = general.diff or general.stage in ("unexplained", "tokens", "server")
        else:
            pre_tokenizer = tokenizer_variants(setup.family)[setup.variant]
            stage, what = "tokens", f"the {pre_tokenizer} tokenizer cuts text into other tokens than `tokenizers` does"
            applies = general.stage in ("unexplained", "tokens", "server") or general.cause == PROMPT_DIFFERS
        if general.blames or not applies:
            return general
        got = self._servers.send(replace(setup, variant="main"), baseline.request)
        family = self._oracle.model(setup).family
        if isinstance(got, Finding) or first_difference(baseline.reply, got, family, tolerance.with_doubt):
            return general
        note = general.cause if general.stage == "server" else ""
        return Diagnosis(stage, what, f"replica.{setup.variant.partition('-')[0]}", note, general.diff)  # type: ignore[arg-type]

    def _diagnose(self, finding: Finding, evidence: Evidence, setup: Setup, tolerance: Tolerance) -> Diagnosis | None:
        model, request, got = self._oracle.model(setup), finding.request, evidence.got

        def differs(right: Reply, reply: Reply) -> Difference | None:
            return first_difference(right, reply, model.family, tolerance.with_doubt)

        def is_right(reply: Reply | Finding) -> bool:
            return isinstance(reply, Reply) and not differs(evidence.expected, reply)

        if evidence.circumstance:
            self._servers.close()
            if is_right(self._servers.send(replace(setup, settings=USUAL), request)):
                return Diagnosis("server", f"right alone, but wrong {evidence.circumstance}", note=finding.cause)

        build, restarts = self._survey.description.build, self._survey.target.capabilities.restarts
        if build.on_device and restarts and is_right(self._servers.send(replace(setup, on_cpu=True), request)):
            symptom = f": {finding.cause}" if finding.cause else ""
            return Diagnosis("numerics", f"the same build is right on the CPU, and wrong on {build.device}{symptom}")
        if got is None:
            return None

        again = self._servers.send(setup, request)
        if is_right(again) and differs(evidence.expected, got):
            return Diagnosis("server", "a request was answered wrongly once, and rightly when sent again")
        shown = self._shown_prompts(setup, len(prompts_of(model, encode(request))), again)
        seen = WrongReply(
            remembering(model), encode(request), evidence.expected, got, lambda reply: not differs(reply, got)
        )
        # A refusal that states a wrong length has no difference of the usual kinds.
        difference = first_difference(evidence.expected, got, model.family, tolerance) or Difference("tokens", "")
        return self._causes.of(seen, difference, tolerance, shown)

    def _shown_prompts(self, setup: Setup, count: int, last: Reply | Finding) -> list[str]:
        if not (isinstance(last, Reply) and last.status == 200):
            return []
        server = self._servers.get(setup)
        return [] if isinstance(server, NotStarted) else server.shown_prompts(count)
