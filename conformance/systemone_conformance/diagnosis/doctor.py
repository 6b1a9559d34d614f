"""Why a check failed. This runs after the checks, on servers of its own, and asks the request again."""

import math
from dataclasses import replace

from systemone_fixtures.records import BASELINE, encode, golden
from systemone_fixtures.replicas.vocabularies import tokenizer_variants
from systemone_reference import Reply

from ..comparison.replies import Difference, first_difference
from ..comparison.tolerance import Tolerance
from ..core.checks import USUAL, Setup
from ..core.findings import Evidence, Finding, Stage
from ..oracle.answers import Oracle, prompts_of
from ..targets.protocol import NotStarted
from ..targets.servers import Servers
from ..targets.survey import OWN_MODEL, Survey
from .causes import FLAKY, PROMPT_DIFFERS, TEXT_IS_RIGHT, Causes, Diagnosis
from .divergences import recognise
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
        stage: Stage
        if setup.variant == "template":
            stage, what = "rendering", "Jinja that the released template uses is rendered wrongly"
            applies = not general.cause.startswith(TEXT_IS_RIGHT)
        else:
            pre_tokenizer = tokenizer_variants(setup.family)[setup.variant]
            stage, what = "tokens", f"the {pre_tokenizer} tokenizer cuts text into other tokens than `tokenizers` does"
            applies = True
        unnamed = general.stage in ("unexplained", "tokens", "server") or general.cause == PROMPT_DIFFERS
        if general.blames or not (applies and unnamed):
            return general
        got = self._servers.send(replace(setup, variant="main"), baseline.request)
        family = self._oracle.model(setup).family
        if isinstance(got, Finding) or first_difference(baseline.reply, got, family, tolerance.with_doubt):
            return general
        note = general.cause if general.stage == "server" else ""
        blames = f"replica.{setup.variant.partition('-')[0]}"
        return Diagnosis(stage, what, blames, note, general.diff, vague=general.stage == "unexplained")

    def _diagnose(self, finding: Finding, evidence: Evidence, setup: Setup, tolerance: Tolerance) -> Diagnosis | None:
        model, request, got = self._oracle.model(setup), finding.request, evidence.got

        def differs(right: Reply, reply: Reply) -> Difference | None:
            return first_difference(right, reply, model.family, tolerance.with_doubt)

        def is_right(reply: Reply | Finding) -> bool:
            return isinstance(reply, Reply) and not differs(evidence.expected, reply)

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
        if is_right(again) and differs(evidence.expected, got):
            return FLAKY
        shown = self._shown_prompts(setup, len(prompts_of(model, encode(request))), again)
        seen = WrongReply(
            remembering(model), encode(request), evidence.expected, got, lambda reply: not differs(reply, got)
        )
        # A refusal that states a wrong length has no difference of the usual kinds.
        difference = first_difference(evidence.expected, got, model.family, tolerance) or Difference("tokens", "")
        found = self._causes.of(seen, difference, tolerance, shown)
        return replace(found, vague=True) if found.diff and self._may_be_known(seen) else found

    def _may_be_known(self, seen: WrongReply) -> bool:
        """Whether a known divergence accounts for all but the numbers, which another fault may then have changed."""

        def fits(reply: Reply) -> bool:
            return not first_difference(reply, seen.got, seen.model.family, Tolerance(math.inf))

        return bool(recognise(replace(seen, matches=fits), self._survey.revision.judged_by))

    def _shown_prompts(self, setup: Setup, count: int, last: Reply | Finding) -> list[str]:
        if not (isinstance(last, Reply) and last.status == 200):
            return []
        server = self._servers.get(setup)
        return [] if isinstance(server, NotStarted) else server.shown_prompts(count)
