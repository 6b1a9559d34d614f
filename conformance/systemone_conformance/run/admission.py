"""Whether a check can run on this server at all, and within what tolerance.

This is the one place where a missing family, projector, route or setting gets its outcome: a failure if it
was declared, and otherwise something that the verdict names as unchecked.
"""

from dataclasses import replace
from functools import cache

from systemone_fixtures.records import JSON_GROUP, golden_masks, golden_under
from systemone_fixtures.traits import traits
from systemone_reference import Reply

from ..checks.check import Check, plain_setup
from ..checks.constrained import ROUTE, shows_probabilities
from ..checks.trials.runner import Meter
from ..comparison import tolerance
from ..comparison.conventions import Conventions, unrounded
from ..comparison.gaps import all_pairs, noise_in, scale_of
from ..comparison.noise import FLOORS
from ..comparison.replies import counted_in, has_numbers, summary, tokens_in
from ..comparison.tolerance import Tolerance
from ..core.checks import OWN, VARIABLE_SETTINGS, Setup
from ..core.findings import FAIL, NOT_JUDGED, PASS, UNSUPPORTED, Finding, not_applicable
from ..core.options import LLAMA_CPP, Options
from ..core.terminal import tail
from ..oracle.answers import Oracle
from ..oracle.noise import floor_for
from ..targets.llama.server import IMPLEMENTATION
from ..targets.operations import FELL_BACK
from ..targets.protocol import NotStarted, Server
from ..targets.servers import Servers, not_loaded
from ..targets.survey import Survey
from .observing import TELLING, conventions_in

SETTING_WORDS = {
    "slots": "slot counts",
    "batch": "batch sizes",
    "context": "context sizes",
    "cache": "the prompt cache",
    "threads": "several threads",
    **dict.fromkeys(("flash_attention", "cache_types"), "other attention settings"),
}


class Admission:
    def __init__(self, options: Options, survey: Survey, servers: Servers, oracle: Oracle, meter: Meter) -> None:
        self._options, self._survey, self._servers, self._oracle = options, survey, servers, oracle
        self._meter = meter
        self._offers = survey.target.capabilities
        # Each is asked once for a family.
        self._standing = cache(self._measure)
        self._lacks_media = cache(self._try_media)
        self._own_tolerance = cache(self._for_own_model)

    def judged_setup(self, setup: Setup) -> Setup:
        """A replica can be judged through any KV cache, so it needs no twin."""
        if setup.replica:
            return self._meter.started_as(setup)
        return replace(setup, fine_cache=self._survey.has_fine_twin)

    def admit(self, check: Check) -> Tolerance | Finding:
        setup = check.setup
        if setup.projector and self._offers.media is False:
            return not_applicable("media", "the server is declared to take no media")
        standing = self._own_tolerance(setup) if setup.variant == OWN else self._standing(setup.family)
        if isinstance(standing, Finding):
            return standing
        if unvaried := self._cannot_vary(check):
            return unvaried
        if setup.projector and setup.replica and (no_media := self._lacks_media(setup.family)):
            return no_media
        if setup.replica and not self._meter.in_float32 and "threads" in check.varies:
            why = "not applicable: the server is not seen to compute on the CPU in float32, so it has a GPU's limits"
            return not_applicable("several threads, and faults within a GPU's noise", why)
        server = self._servers.get(self.judged_setup(setup))
        if isinstance(server, NotStarted):
            return self._not_started(check, server)
        if self._options.require_gpu and (problem := server.description.build.why_no_gpu()):
            return Finding(NOT_JUDGED, "server", f"--require-gpu: {problem}", unchecked=FELL_BACK)
        if absent := self._not_applied(check, server) or (setup.projector and self._lacks_media(setup.family)):
            return absent
        if setup.variant == "exact":
            return Tolerance(tolerance.EXACT_SCORES, conventions=standing.conventions)
        return self._with_cache(standing)

    def _with_cache(self, usual: Tolerance) -> Tolerance:
        cache_type = self._survey.coarse_cache
        if not cache_type or self._survey.has_fine_twin:
            return usual
        why = f"the {cache_type} KV cache is too noisy to tell a small fault from its noise"
        return replace(usual, doubt=usual.gap + tolerance.for_cache(cache_type), why_in_doubt=why)

    def _for_own_model(self, setup: Setup) -> Tolerance:
        conventions = self._conventions(setup, [])
        if not self._options.model:
            return Tolerance(tolerance.UNKNOWN_FILE, conventions=conventions)
        floor = floor_for(self._survey, self._oracle.model(setup))
        return Tolerance(FLOORS * floor, conventions=conventions)

    def _conventions(self, setup: Setup, replies: list[Reply | Finding]) -> Conventions:
        """llama-server's are known, so it is asked nothing more."""
        is_llama = self._survey.implementation == IMPLEMENTATION and self._options.dialect == LLAMA_CPP
        asks_more = not (is_llama or traits(setup.family).fixed_question)
        more = [self._servers.send(setup, request) for request in (TELLING if asks_more else ())]
        return conventions_in([*replies, *more], self._options)

    def _measure(self, family: str) -> Tolerance | Finding:
        """Start the family's probe, and measure the server's noise on its plainest cases."""
        if family == JSON_GROUP:
            return self._try_completion()
        setup, exchanges = self.judged_setup(plain_setup(family)), list[tuple[Reply, Reply]]()
        if isinstance(failure := self._servers.get(setup), NotStarted):
            return self._lacks(family, failure)
        for record in golden_under("layout.readout", family):
            got = self._servers.send(setup, record.request)
            if isinstance(got, Finding):
                break  # the checks themselves will meet this again, and report it
            if got.status in (404, 501):
                why = f"the server answers {got.status} on this family's probe"
                if family in self._survey.promised:
                    return Finding(FAIL, "server", why, "model.loads", got=summary(got), request=record.request)
                return Finding(UNSUPPORTED, "server", why, unchecked="families that it lacks")
            exchanges.append((self._oracle.reply_to(record, setup), got))
        conventions = self._conventions(setup, [got for _, got in exchanges])
        pairs = [
            pair
            for right, got in exchanges
            if right.status == 200 and has_numbers(got, right) and counted_in(got) == tokens_in(right)
            for pair in all_pairs(right, unrounded(got, right, conventions.rounding))
        ]
        description = self._survey.description
        cache_is_hidden = bool(description.implementation) and self._survey.cache_type is None
        # Rounding that is undone towards answers of another scale would look like noise.
        noise = 0.0 if conventions.decimals and abs(scale_of(pairs) - 1) > 0.01 else noise_in(pairs)
        return replace(
            tolerance.for_backend(description.build.backend, noise, cache_is_hidden), conventions=conventions
        )

    def _lacks(self, family: str, failure: NotStarted) -> Finding:
        """To lack a family is not wrong, unless it was promised. To crash on it, or call its probe invalid, is."""
        if failure.kind == "cache-type":
            why = f"this probe's heads are too small for the server's KV cache: {failure.last_words}"
            return Finding(NOT_JUDGED, "server", why, unchecked="families whose probes do not fit its KV cache")
        if family in self._survey.promised or failure.kind in ("crashed", "hung", "rejected"):
            return not_loaded(failure)
        why = f"the server does not load this probe: {failure.last_words}"
        return Finding(UNSUPPORTED, "server", why, unchecked="families that it lacks")

    def _not_started(self, check: Check, failure: NotStarted) -> Finding:
        """The family's main probe has loaded by now, so the server has the family."""
        if check.may_not_load and failure.kind == "crashed":
            cause = f"a faulty model crashes the server: {failure.problem}"
            return Finding(FAIL, "server", cause, log=tail(failure.log, 1500), fatal=True)
        # One that listens first may refuse an invalid model by never becoming ready.
        if check.may_not_load and (failure.kind != "hung" or check.requirement == "model.invalid"):
            return Finding(PASS)
        if check.setup.projector and failure.kind == "exited" and not self._offers.media:
            why = f"the server does not load the projector: {failure.last_words}"
            return Finding(UNSUPPORTED, "server", why, unchecked="media")
        if check.id.on_replica and failure.kind not in ("crashed", "hung"):
            return self._lacks_replica(check, failure)
        return not_loaded(failure)

    def _lacks_replica(self, check: Check, failure: NotStarted) -> Finding:
        """No server need have every setting, and only llama.cpp has every weight type."""
        replica, why = check.setup.replica, f"the server does not load this replica: {failure.last_words}"
        if "flash_attention" in check.varies:
            return not_applicable(SETTING_WORDS["flash_attention"], why)
        if replica and replica.weights != "F32" and not self._survey.description.implementation:
            return not_applicable(f"{replica.weights} weights", why)
        if check.setup.family in self._survey.promised:
            return not_loaded(failure)
        return Finding(UNSUPPORTED, "server", why, unchecked="replicas that it does not load")

    def _try_media(self, family: str) -> Finding | None:
        picture = next(iter(golden_under("media.order", family)), None)
        if self._offers.media or not picture or not self._offers.restarts:
            return None
        got = self._servers.send(self.judged_setup(Setup(family, projector=picture.projector)), picture.request)
        if isinstance(got, Reply) and got.status == 501:
            return not_applicable("media", "images get 501: add {mmproj} to --launch, or declare media=true")
        return None

    def _try_completion(self) -> Tolerance | Finding:
        absent = not_applicable("constrained completion", "the server does not offer llama.cpp's /completion")
        if self._offers.constrained is False:
            return absent
        setup = self.judged_setup(Setup(JSON_GROUP))
        if isinstance(failure := self._servers.get(setup), NotStarted):
            return not_loaded(failure) if self._offers.constrained or failure.kind == "crashed" else absent
        if not self._offers.constrained:
            got = self._servers.send(setup, next(iter(golden_masks().values())).request, ROUTE)
            if not shows_probabilities(got):
                return got if isinstance(got, Finding) and got.fatal else absent
        return Tolerance(tolerance.WIDEST)

    def _cannot_vary(self, check: Check) -> Finding | None:
        """llama-server is not asked to declare its settings, since it says which are in force."""
        for name in check.varies:
            declarable = name in VARIABLE_SETTINGS and self._offers.settings is not None
            if name not in (self._offers.settings or ()) and (
                declarable or not self._survey.description.implementation
            ):
                why = f"not applicable: the server is not declared to let the suite set its {name}"
                return not_applicable(SETTING_WORDS[name], why)
        return None

    def _not_applied(self, check: Check, server: Server) -> Finding | None:
        for name in check.varies:
            wanted, said = getattr(check.setup.settings, name), getattr(server.description.settings, name)
            declared = name in (self._offers.settings or ())
            if said is not None and said != wanted and declared:
                cause = f"the server is declared to let the suite set its {name}, but does not"
                return Finding(FAIL, "server", cause, expected=str(wanted), got=str(said))
            if said != wanted and not declared:
                why = f"not applicable: the server's own flags fix its {name}, or the suite's settings do not reach it"
                return not_applicable(SETTING_WORDS[name], why)
        return None
