"""What one process does: it admits and runs checks, and afterwards diagnoses their failures."""

import math
import traceback
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from ..checks.check import Check, Judged
from ..checks.context import CheckContext
from ..checks.trials.runner import TrialRunner
from ..comparison.tolerance import Tolerance, for_cache
from ..core.findings import CheckEnded, Failed, NotJudged, finding_of, worst
from ..core.options import Options
from ..core.terminal import CannotRun, tail
from ..diagnosis.probes import ProbeDiagnoser
from ..diagnosis.replicas import ReplicaDiagnoser
from ..oracle.answers import Oracle
from ..targets.servers import Servers
from ..targets.survey import Survey
from ..targets.target import NotStarted
from .admission import Admission

LOST_SLOT = "why the server hung and had to be restarted, as llama.cpp can after refusing many questions for their size"


def settles_a_bisect(judged: Judged, options: Options) -> bool:
    """A list of known failures may yet accept a failure, and one in loading may not be what is sought."""
    finding = judged.finding
    is_bad = isinstance(finding, Failed) and judged.check.id.binding and finding.cause.blames != "model.loads"
    return is_bad and options.bisect and not options.known


class Worker:
    def __init__(self, options: Options, survey: Survey, folder: Path) -> None:
        self.servers = Servers(survey.target, options, folder, survey.probe_format)
        oracle = Oracle(options, survey.revision.judged_by, survey.probe_format)
        self._context = CheckContext(options, survey, self.servers, oracle, TrialRunner(survey, self.servers))
        self._admission = Admission(self._context)

    def close(self) -> None:
        self.servers.close()
        self._context.oracle.close()

    def run(self, checks: Sequence[Check]) -> Iterator[Judged]:
        """Each check gets a finding, whatever happens."""
        for check in checks:
            try:
                yield (judged := self._run(check))
                if settles_a_bisect(judged, self._context.options):
                    return
            except CheckEnded as ended:
                yield Judged(check, ended.finding, check.setup)
            except CannotRun as error:
                yield Judged(check, NotJudged(str(error)), check.setup)
            except Exception:  # the suite's own fault, which says nothing of the server
                why = "an error in the suite itself; please report it"
                yield Judged(check, NotJudged(why, log=tail(traceback.format_exc(), 3000)), check.setup)

    def _run(self, check: Check) -> Judged:
        forgiven = self.servers.hangs_forgiven
        tolerance, setup = self._admission.admit(check), self._admission.judged_setup(check.setup)
        coarse = replace(setup, fine_cache=False) if setup.fine_cache and not setup.is_own else None
        unchecked, cache = "", self._context.survey.coarse_cache
        if coarse and isinstance(server := self.servers.get(coarse), NotStarted) and server.reason == "cache-type":
            coarse, unchecked = None, f"the {cache} KV cache, which some probes' heads are too small for"
        elif coarse and math.isinf(for_cache(cache or "")):
            unchecked = f"the arithmetic of the {cache} KV cache"
        context = replace(self._context, setup=setup, tolerance=tolerance, coarse=coarse, cache_findings=[])
        finding = worst([finding_of(check.run, context), *context.cache_findings])
        if self.servers.hangs_forgiven > forgiven:
            finding = replace(finding, unchecked="; ".join(filter(None, [finding.unchecked, LOST_SLOT])))
        return Judged(check, replace(finding, unchecked=finding.unchecked or unchecked), setup, tolerance)

    def diagnose(self, failures: Sequence[Judged]) -> Iterator[Judged]:
        """They are of one family. Only some are looked into in depth, so each setup's shortest requests go first."""
        setups = list(dict.fromkeys(judged.setup for judged in failures))
        probes, replicas = ProbeDiagnoser(failures[0].setup.is_own), None
        for judged in sorted(failures, key=lambda each: (setups.index(each.setup), len(each.finding.request))):
            check, failure = judged.check, judged.finding
            assert isinstance(failure, Failed)
            context = replace(self._context, setup=judged.setup, tolerance=judged.tolerance or Tolerance())
            was_admitted = judged.tolerance is not None
            try:
                if check.trial and (was_admitted or failure.fatal):
                    replicas = replicas or ReplicaDiagnoser(context)
                    failure = replicas.diagnose(failure, check.trial)
                elif was_admitted:
                    failure = probes.diagnose(failure, context, check.circumstance)
            except CheckEnded:
                pass  # the server no longer answers
            except Exception:  # the failure stands all the same
                failure = failure.with_fault(log=f"The diagnosis met an error.\n{tail(traceback.format_exc(), 3000)}")
            yield replace(judged, finding=failure)
