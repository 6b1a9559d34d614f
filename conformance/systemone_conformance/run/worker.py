"""Running the checks of one setup: admit, send and compare, and afterwards diagnose."""

import math
import traceback
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from systemone_fixtures.models.replicas.requests import Query
from systemone_fixtures.records import golden_under

from ..checks import judging
from ..checks.check import Check, plain_setup
from ..checks.context import Bench
from ..checks.trials.catalogue import MEDIA, Trial
from ..checks.trials.runner import Meter
from ..comparison.tolerance import for_cache
from ..core.checks import Setup
from ..core.errors import CannotRun
from ..core.findings import FAIL, NOT_JUDGED, Finding, worst
from ..core.options import LLAMA_CPP, Options
from ..core.terminal import tail
from ..diagnosis.experiments import Inquiry
from ..diagnosis.probes import Doctor
from ..diagnosis.replicas import Locator
from ..oracle.answers import Oracle
from ..targets.llama.server import IMPLEMENTATION
from ..targets.protocol import NotStarted
from ..targets.servers import Servers
from ..targets.survey import Survey
from .admission import Admission
from .observing import in_words


class Worker:
    def __init__(self, options: Options, survey: Survey, folder: Path) -> None:
        self._options, self._survey = options, survey
        self._names_conventions = options.dialect != LLAMA_CPP or survey.implementation != IMPLEMENTATION
        self._oracle = Oracle(options, survey.revision.judged_by, survey.edition)
        self._servers = Servers(survey.target, options, folder, survey.edition)
        self._meter = Meter(survey, self._servers)
        self._admission = Admission(options, survey, self._servers, self._oracle, self._meter)
        self._doctors_servers = Servers(survey.target, options, folder, survey.edition)
        self._doctor = Doctor(survey, self._doctors_servers, self._oracle)
        self._locator = Locator(Inquiry(options, self._meter), survey.description.build, self._on_probe)

    def run(
        self, checks: Sequence[Check], diagnose: bool = True, tick: Callable[[], None] = lambda: None
    ) -> list[Finding]:
        """A finding for each check, whatever happens. They all have one setup."""
        notes: dict[str, Any] = {}
        judged = []
        for check in checks:
            finding, bench = self._judge(check, notes)
            judged.append((replace(finding, setup=bench.setup if bench else check.setup), bench))
            tick()
        failed = any(finding.outcome == FAIL and (finding.evidence or checks[0].trial) for finding, _ in judged)
        if diagnose and failed:
            self._servers.close()  # two copies of a real model may not fit in memory
            # The shortest requests first, since only some failures are looked into in depth.
            for at in sorted(range(len(checks)), key=lambda at: len(judged[at][0].request)):
                judged[at] = self._explain(checks[at], *judged[at]), None
            self._doctors_servers.close()
        return [replace(finding, evidence=None) if finding.evidence else finding for finding, _ in judged]

    def stop_servers(self) -> None:
        self._servers.close()
        self._doctors_servers.close()

    def close(self) -> None:
        self.stop_servers()
        self._oracle.close()

    def _judge(self, check: Check, notes: dict[str, Any]) -> tuple[Finding, Bench | None]:
        try:
            admitted = self._admission.admit(check)
            if isinstance(admitted, Finding):
                return admitted, None
            setup = self._admission.judged_setup(check.setup)
            coarse, unchecked = self._coarse_twin(check) if setup.fine_cache else (None, "")
            tools = self._options, self._survey, self._servers, self._oracle, self._meter
            bench = Bench(*tools, setup, admitted, notes, coarse)
            finding = check.run(bench)
            if self._names_conventions:
                finding = replace(finding, conventions=in_words(admitted.conventions))
            if (fault := worst([finding, *bench.cache_faults])) is not finding:
                return fault, None
            return replace(finding, unchecked=finding.unchecked or unchecked) if unchecked else finding, bench
        except CannotRun as error:
            return Finding(NOT_JUDGED, cause=str(error)), None
        except Exception:  # the suite's own fault, which says nothing of the server
            cause = "an error in the suite itself; please report it"
            return Finding(NOT_JUDGED, cause=cause, log=tail(traceback.format_exc(), 3000)), None

    def _coarse_twin(self, check: Check) -> tuple[Setup | None, str]:
        """The server with the user's own cache, and what cannot be checked of it."""
        cache = self._survey.coarse_cache or ""
        server = self._servers.get(check.setup)
        if isinstance(server, NotStarted) and server.kind == "cache-type":
            return None, f"the {cache} KV cache, which some probes' heads are too small for"
        return check.setup, f"the arithmetic of the {cache} KV cache" if math.isinf(for_cache(cache)) else ""

    def _on_probe(self, trial: Trial, query: Query) -> Finding:
        """A replica's images are too large for the probes' projector, so a probe's own case stands in for them."""
        setup, request = plain_setup(trial.setup.family), query.request
        if trial.requirement == MEDIA:
            record = golden_under("media.order", setup.family)[0]
            setup, request = replace(setup, projector=record.projector), record.request
        self._doctor.look_closely_again(setup.family)
        return self.run([Check(trial.requirement, trial.name, setup, partial(judging.trial, request=request))])[0]

    def _explain(self, check: Check, finding: Finding, bench: Bench | None) -> Finding:
        if finding.outcome != FAIL or not (bench or (check.trial and finding.fatal)):
            return finding
        try:
            if check.trial:
                return self._locator.diagnose(check.trial).given_to(finding)
            assert bench
            return self._doctor.explain(finding, bench.setup, bench.tolerance_for(finding.request))
        except Exception:  # the failure stands all the same
            cause = finding.cause or "unexplained: the diagnosis met an error in the suite; please report it"
            return replace(finding, stage="unexplained", cause=cause, log=tail(traceback.format_exc(), 3000))
