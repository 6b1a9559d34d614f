"""What one check works with: a server to ask, the oracle, and a tolerance."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from systemone_fixtures.records import encode
from systemone_reference import Model, Reply
from systemone_reference.model import Family

from ..comparison.gaps import widest_gap
from ..comparison.replies import shape_difference, summary, tokens_in
from ..comparison.tolerance import Tolerance, for_cache
from ..core.checks import Setup
from ..core.findings import FAIL, Finding
from ..core.options import Options
from ..oracle.answers import Oracle, temperatures_of
from ..targets.servers import Servers
from ..targets.survey import Survey
from .trials.runner import Meter


@dataclass(frozen=True)
class Bench:
    """A coarse KV cache is too noisy to show one wrong byte. So where the user's server has one, `setup` is its
    twin with a fine cache, and the user's server, `coarse`, gets each request too and is held against the twin.
    """

    options: Options
    survey: Survey
    servers: Servers
    oracle: Oracle
    meter: Meter
    setup: Setup
    tolerance: Tolerance
    notes: dict[str, Any]  # what one check has worked out for the others of its setup
    coarse: Setup | None = None
    cache_faults: list[Finding] = field(default_factory=list)

    @property
    def family(self) -> Family:
        return self.oracle.family(self.setup.family)

    @property
    def model(self) -> Model:
        return self.oracle.model(self.setup)

    def expect(self, request: str) -> Reply:
        return self.oracle.answer(self.setup, request)

    def tolerance_for(self, request: str) -> Tolerance:
        """On the user's file the noise is in the scores, so each question's own temperature scales it."""
        if not self.options.model:
            return self.tolerance
        return replace(self.tolerance, temperatures=temperatures_of(self.model, encode(request)))

    def send(self, request: str) -> Reply | Finding:
        got = self.servers.send(self.setup, request)
        if self.coarse and isinstance(got, Reply):
            self._hold_against_twin(request, got, self.servers.send(self.coarse, request))
        return got

    def send_together(self, requests: Sequence[str]) -> list[Reply] | Finding:
        replies = self.servers.send_together(self.setup, requests)
        if self.coarse and isinstance(replies, list):
            others = self.servers.send_together(self.coarse, requests)
            for i, request in enumerate(requests):
                self._hold_against_twin(request, replies[i], others if isinstance(others, Finding) else others[i])
        return replies

    def _hold_against_twin(self, request: str, fine: Reply, got: Reply | Finding) -> None:
        cache = self.survey.coarse_cache or ""
        cause = f"the same build is right with an f16 KV cache, and wrong with {cache}"
        if isinstance(got, Finding):
            self.cache_faults.append(replace(got, stage="numerics", cause=f"{cause}: {got.cause}"))
            return
        found = Finding(FAIL, "numerics", cause, expected=summary(fine), got=summary(got), request=request)
        if got.status != fine.status:
            self.cache_faults.append(found)
        elif fine.status == 200 and not shape_difference(fine):
            if shape_difference(got, fine) or tokens_in(got) != tokens_in(fine):
                self.cache_faults.append(found)
            elif (gap := widest_gap(fine, got)) > for_cache(cache):
                detail = f"the answers are {gap:.3g} apart; that cache's noise is under {for_cache(cache):g}"
                self.cache_faults.append(replace(found, detail=detail))
