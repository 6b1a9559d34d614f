"""Whether a check can run on this server at all, and within what tolerance.

This is the one place where a missing family, projector, route or setting gets its outcome: a failure if it
was declared, and otherwise something that the verdict names as unchecked.
"""

from dataclasses import replace
from functools import cache

from systemone_fixtures.cases import case
from systemone_fixtures.records import JSON_GROUP, golden_masks, golden_under
from systemone_fixtures.traits import traits
from systemone_reference import Reply

from ..checks.check import Check, plain_setup
from ..checks.constrained import ROUTE, shows_probabilities
from ..checks.context import CheckContext
from ..checks.judging import known_or
from ..checks.own_replies import STATES, TEAM, about, refused
from ..comparison import tolerance
from ..comparison.compare import Comparison, noise_in, samples_in, scale_of
from ..comparison.conventions import Conventions, conventions_in
from ..comparison.form import wrong_shape
from ..comparison.noise import FLOORS
from ..comparison.tolerance import Tolerance
from ..core.causes import SETTING_IGNORED
from ..core.findings import CheckEnded, Failed, Finding, Known, NotJudged, Passed, Unsupported, failed, not_applicable
from ..core.options import LLAMA_CPP, MAKERS
from ..core.setups import OWN, SERVED, VARIABLE_SETTINGS, Setup
from ..divergences.observations import NotLoaded
from ..oracle.noise import floor_for
from ..targets.llama.server import IMPLEMENTATION
from ..targets.servers import not_loaded
from ..targets.survey import FELL_BACK
from ..targets.target import NotStarted

# With fewer levels, several formulas give the same confidence.
TELLING = [about(state, {**TEAM, "level": case.score(list("abcdef"))}) for state in STATES[:2]]
SETTING_WORDS = {
    "slots": "slot counts",
    "batch": "batch sizes",
    "context": "context sizes",
    "cache": "the prompt cache",
    "threads": "several threads",
    **dict.fromkeys(("flash_attention", "cache_types"), "other attention settings"),
}


class Admission:
    def __init__(self, context: CheckContext) -> None:
        self._context, self._options, self._survey = context, context.options, context.survey
        self._servers, self._offers = context.servers, context.survey.target.capabilities
        # Each is asked once for a family.
        self._standing = cache(self._measure)
        self._lacks_media = cache(self._try_media)

    def judged_setup(self, setup: Setup) -> Setup:
        """A replica can be judged through any KV cache, so it needs no control server."""
        if setup.replica:
            return self._context.trials.started_as(setup)
        if setup.is_as_served and not setup.is_own and self._survey.description.build.on_device:
            setup = replace(setup, settings=replace(setup.settings, traced=True))
        is_about_the_cache = setup.is_own and setup.settings == SERVED
        return replace(setup, fine_cache=self._survey.has_control_server and not is_about_the_cache)

    def admit(self, check: Check) -> Tolerance:
        """This raises CheckEnded for a check that cannot run."""
        if check.setup.projector and self._offers.media is False:
            raise CheckEnded(not_applicable("media", "the server is declared to take no media"))
        standing = self._standing(check.setup.family, check.setup.is_own)
        if isinstance(standing, Finding):
            raise CheckEnded(standing)
        if obstacle := self._cannot_vary(check) or self._obstacle(check):
            raise CheckEnded(obstacle)
        if check.setup.variant == "exact":
            return Tolerance(tolerance.EXACT_SCORES, conventions=standing.conventions)
        if (cache_type := self._survey.coarse_cache) and not self._survey.has_control_server:
            why = f"the {cache_type} KV cache is too noisy to tell a small fault from its noise"
            return replace(standing, doubt=standing.gap + tolerance.for_cache(cache_type), why_in_doubt=why)
        return standing

    def _obstacle(self, check: Check) -> Finding | None:
        setup = check.setup
        if setup.projector and (no_media := self._lacks_media(setup.family)):
            return no_media
        if setup.replica and not self._context.trials.in_float32 and "threads" in check.varies:
            why = "not applicable: the server is not seen to compute on the CPU in float32, so it has a GPU's limits"
            return not_applicable("several threads, and faults within a GPU's noise", why)
        if isinstance(server := self._servers.get(self.judged_setup(setup)), NotStarted):
            return self._not_started(check, server)
        if self._options.require_gpu and (problem := server.describe().build.why_no_gpu()):
            return NotJudged(f"--require-gpu: {problem}", unchecked=FELL_BACK)
        for name in check.varies:
            wanted, said = getattr(setup.settings, name), getattr(server.describe().settings, name)
            if said != wanted and name not in (self._offers.settings or ()):
                why = f"not applicable: the server's own flags fix its {name}, or the suite's settings do not reach it"
                return not_applicable(SETTING_WORDS[name], why)
            if said not in (wanted, None):
                return failed(SETTING_IGNORED.of(name), expected=str(wanted), got=str(said))
        return None

    def _measure(self, family: str, is_own: bool) -> Tolerance | Finding:
        """This starts the family's probe, and measures the server's noise on its plainest cases."""
        if family == JSON_GROUP:
            return self._try_completion()
        if is_own:
            setup = self.judged_setup(Setup(family, OWN))
            floor = floor_for(self._survey, self._context.oracle.model(setup)) if self._options.model else 0
            return Tolerance(FLOORS * floor or tolerance.UNKNOWN_FILE, conventions=self._conventions(setup, []))
        setup, exchanges = self.judged_setup(plain_setup(family)), list[tuple[Reply, Reply]]()
        if isinstance(failure := self._servers.get(setup), NotStarted):
            return self._lacks(family, failure)
        for record in golden_under("layout.readout", family):
            if not (got := self._servers.try_send(setup, record.request)).status:
                break  # the checks themselves will meet this again, and report it
            if got.status in (404, 501) and family in self._survey.promised:
                refusal = refused(record.request, got)
                return refusal.with_fault(cause=replace(refusal.cause, stage="server", blames="model.loads"))
            if got.status in (404, 501):
                why = f"the server answers {got.status} on this family's probe"
                return Unsupported(why, unchecked="families that it lacks")
            exchanges.append((self._context.oracle.reply_to(record, setup), got))
        usual = Tolerance(conventions=self._conventions(setup, [got for _, got in exchanges]))
        samples = samples_in(seen for pair in exchanges if (seen := Comparison(*pair, usual)).same_count)
        # Rounding that is undone towards answers of another scale would look like noise.
        noise = 0.0 if usual.conventions.decimals and abs(scale_of(samples) - 1) > 0.01 else noise_in(samples)
        said = self._survey.description
        cache_is_hidden = bool(said.implementation) and self._survey.cache_type is None
        return replace(tolerance.for_backend(said.build.backend, noise, cache_is_hidden), conventions=usual.conventions)

    def _conventions(self, setup: Setup, replies: list[Reply]) -> Conventions:
        """llama-server's are known, so it is asked nothing more."""
        is_llama = self._survey.implementation == IMPLEMENTATION and self._options.dialect == LLAMA_CPP
        if not (is_llama or traits(setup.family).fixed_question):
            replies = [*replies, *(self._servers.try_send(setup, request) for request in TELLING)]
        seen = conventions_in(
            [got for got in replies if got.status == 200 and not wrong_shape(got)], self._options.dialect
        )
        return replace(seen, may_choose_confidence=self._options.rules != MAKERS)

    def _lacks(self, family: str, failure: NotStarted) -> Finding:
        """To lack a family is not wrong, unless it was promised. To crash on it, or call its probe invalid, is."""
        if failure.reason == "cache-type":
            why = f"this probe's heads are too small for the server's KV cache: {failure.last_words}"
            return NotJudged(why, unchecked="families whose probes do not fit its KV cache")
        if family in self._survey.promised or failure.outage.is_fatal or failure.reason == "rejected":
            return not_loaded(failure)
        why = f"the server does not load this probe: {failure.last_words}"
        return Unsupported(why, unchecked="families that it lacks")

    def _not_started(self, check: Check, failure: NotStarted) -> Finding:
        """The family's main probe has loaded by now, so the server has the family."""
        outage, replica = failure.outage, check.setup.replica
        if check.may_not_load and outage.how == "crash":
            return not_loaded(failure).with_fault(cause=replace(outage, blames=""))
        # One that listens first may refuse an invalid model by never becoming ready.
        if check.may_not_load and (not outage.is_fatal or check.requirement == "model.invalid"):
            return Passed()
        known = known_or(not_loaded(failure), self._context, NotLoaded(check.setup.variant, failure.log))
        if outage.is_fatal or isinstance(known, Known):
            return known
        if failure.reason == "image-cap":
            return replace(not_applicable("media", failure.last_words), limit="has no room for an image; raise -ub")
        if check.setup.projector and not (failure.reason or self._offers.media):
            return Unsupported(f"the server does not load the projector: {failure.last_words}", unchecked="media")
        # No server need have every setting, and only llama.cpp has every weight type.
        why = f"the server does not load this replica: {failure.last_words}"
        if "flash_attention" in check.varies:
            return not_applicable(SETTING_WORDS["flash_attention"], why)
        if check.setup.settings.placement:
            return not_applicable("ways of splitting a model that it does not offer", why)
        if replica and replica.weights != "F32" and not self._survey.description.implementation:
            return not_applicable(f"{replica.weights} weights", why)
        # A converted file has the released architecture too.
        is_released = check.id.on_replica or check.setup.variant.startswith("converted")
        if is_released and check.setup.family not in self._survey.promised:
            return Unsupported(why, unchecked="replicas that it does not load")
        return not_loaded(failure)

    def _try_media(self, family: str) -> Finding | None:
        picture = next(iter(golden_under("media.order", family)), None)
        if self._offers.media or not picture or not self._offers.restarts:
            return None
        got = self._servers.try_send(self.judged_setup(Setup(family, projector=picture.projector)), picture.request)
        why = "images get 501: add {mmproj} to --launch, or declare media=true"
        return not_applicable("media", why) if got.status == 501 else None

    def _try_completion(self) -> Tolerance | Finding:
        absent = not_applicable("constrained completion", "the server does not offer llama.cpp's /completion")
        if self._offers.constrained is False:
            return absent
        setup = self.judged_setup(Setup(JSON_GROUP))
        if isinstance(failure := self._servers.get(setup), NotStarted):
            return not_loaded(failure) if self._offers.constrained or failure.outage.how == "crash" else absent
        request = next(iter(golden_masks().values())).request
        try:
            is_offered = self._offers.constrained or shows_probabilities(self._servers.send(setup, request, ROUTE))
        except CheckEnded as ended:
            return ended.finding if isinstance(ended.finding, Failed) and ended.finding.fatal else absent
        return Tolerance() if is_offered else absent

    def _cannot_vary(self, check: Check) -> Finding | None:
        """llama-server is not asked to declare its settings, since it says which are in force."""
        declared = self._offers.settings
        for name in check.varies:
            must_declare = (
                name in VARIABLE_SETTINGS and declared is not None
            ) or not self._survey.description.implementation
            if must_declare and name not in (declared or ()):
                why = f"not applicable: the server is not declared to let the suite set its {name}"
                return not_applicable(SETTING_WORDS[name], why)
        return None
