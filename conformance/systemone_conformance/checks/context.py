"""What one check works with: a server to ask, the oracle (which gives the reference's replies), and a tolerance."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from systemone_reference import Model, Reply
from systemone_reference.model import Family

from ..comparison.compare import Comparison
from ..comparison.form import wrong_shape
from ..comparison.tolerance import Tolerance, for_cache
from ..core.causes import WITH_CACHE, Conditions
from ..core.findings import CheckEnded, Failed, Finding
from ..core.options import Options
from ..core.setups import Settings, Setup
from ..oracle.answers import Oracle
from ..oracle.parsing import temperatures_of
from ..targets.servers import Servers
from ..targets.survey import Survey
from .limits import crowded
from .trials.runner import TrialRunner


@dataclass(frozen=True)
class CheckContext:
    """A coarse KV cache is too noisy to show one wrong byte. So where the user's server has one, `setup` is that of
    a control server with a fine cache. The user's own, `coarse`, gets each request too, and is held against that.
    """

    options: Options
    survey: Survey
    servers: Servers
    oracle: Oracle
    trials: TrialRunner
    setup: Setup = Setup("")  # noqa: RUF009
    tolerance: Tolerance = Tolerance()  # noqa: RUF009
    notes: dict[str, Any] = field(default_factory=dict)  # what one check has worked out for the next
    coarse: Setup | None = None
    cache_findings: list[Finding] = field(default_factory=list)

    @property
    def family(self) -> Family:
        return self.oracle.family(self.setup.family)

    @property
    def model(self) -> Model:
        return self.oracle.model(self.setup)

    @property
    def has_reference(self) -> bool:
        return bool(self.options.model) or not self.setup.is_own

    @property
    def sizes(self) -> Settings:
        """These are the settings in force: those that the server reports, or else those that it is declared to take."""
        said, declared = self.servers.ready(self.setup).describe(), self.survey.target.capabilities.settings
        given = {name: getattr(self.setup.settings, name) for name in declared or ()}
        return said.settings if said.implementation else Settings(**given)

    def expect(self, request: str) -> Reply:
        return self.oracle.answer(self.setup, request)

    def compare(self, request: str, right: Reply | None = None, got: Reply | None = None) -> Comparison:
        """Without `right` the reference is asked now, and without `got` the server is."""
        seen = Comparison(right or self.expect(request), got or self.send(request), self.tolerance)
        if not (self.options.model and self.setup.is_own):
            return seen
        # On the user's file the noise is in the scores, so each question's own temperature scales it.
        return replace(seen, tolerance=replace(self.tolerance, temperatures=temperatures_of(self.model, request)))

    def send(self, request: str) -> Reply:
        return self.send_together([request])[0]

    def send_together(self, requests: Sequence[str]) -> list[Reply]:
        replies = self.servers.send_together(self.setup, requests)
        if len(requests) > 1 and (limit := crowded(replies, self.setup, self.sizes)):
            raise CheckEnded(limit.finding)
        if self.coarse:
            self.cache_findings.extend(self._against_the_control(self.coarse, requests, replies))
        return replies

    def _against_the_control(self, coarse: Setup, requests: Sequence[str], replies: list[Reply]) -> list[Finding]:
        cause, allowed = WITH_CACHE.of(self.survey.coarse_cache), Tolerance(for_cache(self.survey.coarse_cache or ""))
        try:
            others = self.servers.send_together(coarse, requests)
        except CheckEnded as ended:
            if not isinstance(found := ended.finding, Failed):
                return [found]
            return [found.with_fault(cause=replace(cause, conditions=Conditions(seen_as=found.cause)))]
        return [
            Failed((seen.fault(cause, seen.difference),), request=request)
            for request, fine, got in zip(requests, replies, others, strict=True)
            if not wrong_shape(fine) and (not (seen := Comparison(fine, got, allowed)).agrees or wrong_shape(got, fine))
        ]
