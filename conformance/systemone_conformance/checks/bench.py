"""Sends a request and says what the reply amounts to."""

import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from systemone_fixtures.records import encode, golden, recorded_reply
from systemone_fixtures.references import References
from systemone_reference import Model, Reply, respond
from systemone_reference.families import REVISIONS
from systemone_reference.model import Family

from ..comparison import tolerance
from ..comparison.replies import (
    compare,
    content_difference,
    error_message,
    shape_difference,
    stated_length,
    summary,
    widest_gap,
)
from ..comparison.tolerance import Margin
from ..core.findings import FAIL, KNOWN, NOT_JUDGED, PASS, UNSUPPORTED, Finding, Settled
from ..diagnosis import divergences
from ..diagnosis.doctor import Doctor, Evidence
from ..diagnosis.variations import remembering
from ..oracle.opening import open_model
from ..run.survey import Survey
from ..targets.process import NotStarted
from ..targets.servers import OWN, Bench, Setup

TOO_BIG = re.compile(r"(?:batch size: |context size \()(\d{1,9})")


class Judge:
    def __init__(self, survey: Survey, folder: Path) -> None:
        self.survey = survey
        self.settings = survey.settings
        self.revision = survey.revision or "pinned"
        self.bench = Bench(survey, folder)
        self._references = References(folder, exact=False)
        self._own: Model | None = None
        self._doctor = Doctor(1) if self.settings.model else Doctor()
        self._margins: dict[str, Margin | Finding] = {}

    def close(self) -> None:
        self.bench.close()
        self._references.close()
        if self._own:
            self._own.close()

    def family(self, setup: Setup) -> Family:
        return REVISIONS[self.revision][setup.family]

    def reference(self, setup: Setup) -> Model:
        if self.settings.model:
            self._own = self._own or open_model(self.settings.model, self.settings.mmproj, self.revision)
            return self._own
        return self._references.get(setup.family, setup.variant, setup.projector, self.revision)

    def expect(self, setup: Setup, request: str) -> Reply:
        return respond(self.reference(setup), encode(request))

    def margin(self, setup: Setup) -> Margin:
        """Raises Settled if the server does not have the family at all."""
        if setup.variant == OWN:
            if not self.settings.model:
                return Margin(tolerance.LOW_BIT)
            model = self.reference(setup)
            in_scores = tolerance.for_file(model.engine.metadata.get("general.file_type", ""))[1]
            return Margin(in_scores / min([1, *model.temperatures.values()]))
        if setup.family not in self._margins:
            self._margins[setup.family] = self._measure(setup.family)
        found = self._margins[setup.family]
        if isinstance(found, Finding):
            raise Settled(found)
        return Margin(tolerance.EXACT_SCORES) if setup.variant == "exact" else found

    def trial(self, setup: Setup, request: str, expected: Reply | None = None, explain: bool = True) -> Finding:
        """Without `expected`, the reference is asked now."""
        self.margin(setup)
        expected = expected or self.expect(setup, request)
        try:
            got = self.bench.send(setup, request)
        except Settled as settled:
            if settled.finding.outcome == FAIL and self._right_on_cpu(setup, request, expected):
                raise Settled(self._blame_device(settled.finding)) from None
            raise
        return self.assess(setup, request, expected, got, explain)

    def assess(
        self, setup: Setup, request: str, expected: Reply, got: Reply, explain: bool = True, show_prompts: bool = True
    ) -> Finding:
        margin, family = self.margin(setup), self.family(setup)
        difference = compare(expected, got, family, margin.tolerance)
        gap = (
            widest_gap(expected, got)[1]
            if got.status == 200 and (not difference or difference.kind == "numbers")
            else None
        )
        if difference is None:
            return Finding(PASS, gap=gap, tolerance=margin.tolerance)

        def matches(reply: Reply) -> bool:
            return not compare(reply, got, family, max(margin.tolerance, margin.doubt))  # a noisy build still matches

        seen = Finding(FAIL, detail=difference.text, request=request, gap=gap, tolerance=margin.tolerance)
        seen = replace(seen, expected=summary(expected, difference.question), got=summary(got, difference.question))
        model = remembering(self.reference(setup))
        if difference.kind != "shape":
            if divergences.permitted(model, encode(request), matches):
                return Finding(PASS)
            if known := divergences.recognise(model, encode(request), expected, got, matches):
                return replace(seen, outcome=KNOWN, divergence=known, gap=None)
        spoilt = expected.status == 200 and (got.status == 500 or difference.kind == "numbers")
        if self.revision == "earlier" and spoilt and divergences.shares_too_much(model, encode(request)):
            return replace(seen, outcome=KNOWN, divergence="prefix-overrun", gap=None)
        if excuse := self._excuse(setup, expected, got, gap, margin):
            return replace(seen, outcome=excuse.outcome, cause=excuse.cause, optional=excuse.optional)
        if not explain:
            return seen

        def shown(count: int) -> list[str]:
            return self.bench.shown_prompts(setup, count) if show_prompts else []

        evidence = Evidence(model, encode(request), expected, got, difference, margin.tolerance, matches, shown)
        diagnosis = self._doctor.diagnose(evidence)
        if self._right_on_cpu(setup, request, expected):
            return self._blame_device(seen)
        detail = "; ".join(filter(None, [diagnosis.note, difference.text]))
        return replace(
            seen,
            stage=diagnosis.stage,
            cause=diagnosis.cause,
            blames=diagnosis.blames,
            diff=diagnosis.diff,
            detail=detail,
        )

    @staticmethod
    def unrepeatable(finding: Finding) -> Finding:
        return replace(
            finding, stage="server", cause="a request was answered wrongly once, and rightly when sent again"
        )

    def _excuse(self, setup: Setup, expected: Reply, got: Reply, gap: float | None, margin: Margin) -> Finding | None:
        """A reason why this difference says nothing about the server's logic."""
        if gap is not None and gap <= margin.doubt:
            return Finding(NOT_JUDGED, cause="this build is too noisy to tell a small fault from its noise")
        limit = TOO_BIG.search(error_message(got))
        too_big = limit and (stated_length(got) or 0) >= int(limit[1])
        if too_big and expected.status == 200 and not self.settings.sizes_are_ours:
            return Finding(NOT_JUDGED, cause="a prompt does not fit the server's sizes: raise its -c, -b and -ub")
        if setup.projector and self._lacks_projector(setup):
            return Finding(
                UNSUPPORTED, cause="the server was given no projector: add {mmproj} to --launch", optional=True
            )
        return None

    def _lacks_projector(self, setup: Setup) -> bool:
        if not self.settings.launch or "{mmproj}" in self.settings.launch:
            return False
        picture = next((r for r in golden(setup.family).values() if r["requirement"] == "media.order"), None)
        return bool(picture and self.bench.send(setup, picture["request"]).status == 501)

    def _blame_device(self, finding: Finding) -> Finding:
        symptom = f": {finding.cause}" if finding.cause else ""
        cause = f"the same build is right on the CPU, and wrong on {self.survey.build.device}{symptom}"
        return replace(finding, stage="numerics", cause=cause)

    def _right_on_cpu(self, setup: Setup, request: str, expected: Reply) -> bool:
        if not self.survey.build.on_device or self.settings.url:
            return False
        with suppress(Settled, NotStarted):
            got = self.bench.send(replace(setup, on_cpu=True), request)
            return not compare(expected, got, self.family(setup), self.margin(setup).tolerance)
        return False

    def _measure(self, family: str) -> Margin | Finding:
        """Start the family's probe, and measure the server's noise on its plainest cases."""
        records = [record for record in golden(family).values() if record["requirement"] == "layout.readout"]
        setup = Setup(family, projector=records[0].get("projector"))
        replies = []
        try:
            for record in records:
                expected, got = recorded_reply(record), self.bench.send(setup, record["request"])
                if got.status in (404, 501):
                    return Finding(UNSUPPORTED, "server", f"the server answers {got.status} on this family's probe")
                if got.status == 200 and not shape_difference(got, expected):
                    found = content_difference(expected, got, self.family(setup), 0)
                    replies += [(expected, got)] if not found or found.kind == "numbers" else []
        except NotStarted as failure:
            return not_loaded(failure)
        except Settled:
            pass  # the checks themselves will meet this again, and report it
        return tolerance.for_backend(self.survey.build.backend, tolerance.noise_of(replies))


def not_loaded(failure: NotStarted) -> Finding:
    """A server that lacks a family or an architecture is not wrong. One that knows it and rejects the file is."""
    rejected = re.search(r"failed to init decision model: (?!unsupported decision model type)(.*)", failure.log)
    if rejected or failure.hung:
        cause = f"a valid model is not loaded: {rejected[1] if rejected else failure}"
        return Finding(FAIL, "server", cause, "model.loads", log=failure.log[-1500:], fatal=failure.hung)
    return Finding(UNSUPPORTED, "server", f"the server does not load this probe: {failure.last_words}")
