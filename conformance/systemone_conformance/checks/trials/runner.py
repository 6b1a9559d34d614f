"""Asking a replica, and holding the replies against the right ones."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from systemone_fixtures.models.replicas.files import BLANK
from systemone_fixtures.models.replicas.layers import ATTENTION, DELTA_NET
from systemone_fixtures.models.replicas.lineages import LINEAGES
from systemone_fixtures.models.replicas.recorded import Scored
from systemone_fixtures.models.replicas.replica import Replica
from systemone_fixtures.models.replicas.requests import Query, Writer
from systemone_fixtures.records import golden_under
from systemone_reference import Reply

from ...comparison.conventions import Conventions, decimals_in, unrounded
from ...comparison.gaps import all_pairs, noise_in
from ...comparison.limits import limit_for
from ...comparison.replies import error_message, shape_difference, summary
from ...core.checks import Setup
from ...core.findings import FAIL, Finding
from ...core.terminal import shorten
from ...oracle.replicas import as_reply, computed, right_answer, scored
from ...targets.protocol import Description, NotStarted
from ...targets.servers import Servers, not_loaded
from ...targets.survey import Survey
from .catalogue import MEDIA, PLAIN, Trial, plain
from .measurement import Answer, Measurement, distance_of

PLAINEST_PROBE = Setup("openjev", settings=PLAIN)  # its only live part is attention
# Its first block multiplies a whole prompt at once. A GPU rounds nothing in a product with only a few rows.
ONLY_FEED_FORWARD = Setup("openjev", settings=PLAIN, replica=Replica(silent=(DELTA_NET, ATTENTION)))
FRESH_ROUNDS = 4
FLOAT32_NOISE = 5e-5  # on those two; the probe's golden file has six digits


class Meter:
    def __init__(self, survey: Survey, servers: Servers) -> None:
        self._survey, self._servers = survey, servers

    def started_as(self, setup: Setup) -> Setup:
        """What the server is really started with."""
        settings = setup.settings
        if settings == plain(settings) and not self._takes_plain_settings:
            settings = replace(settings, flash_attention=None, cache_types=None)
        on_device = self._survey.description.build.on_device and not setup.on_cpu
        return replace(setup, settings=replace(settings, traced=settings.traced or on_device))

    def can_run(self, trial: Trial) -> bool:
        """Whether the model loads or crashes, with the settings that the trial is about."""
        if "threads" in trial.varies and not self.in_float32:
            return False
        server = self._servers.get(self.started_as(trial.setup))
        if isinstance(server, NotStarted):
            return server.kind in ("crashed", "hung")
        wanted, said = trial.setup.settings, server.description.settings
        return all(getattr(wanted, name) == getattr(said, name) for name in trial.varies)

    def restart(self) -> None:
        self._servers.close()

    def measure_trial(self, trial: Trial) -> Measurement:
        """One request can be far noisier than most. So a narrow miss is settled on more requests of the same kind."""
        seen = self.measure(trial.setup, trial.queries(), trial.together)
        if seen.trouble or trial.requirement == MEDIA or not seen.limit < seen.distance < 2 * seen.limit:
            return seen
        for number in range(1, 1 + FRESH_ROUNDS):
            more = self.measure(trial.setup, trial.fresh_queries(number), trial.together)
            if (seen := replace(more, answers=seen.answers + more.answers)).trouble:
                break
        return seen

    def measure(self, setup: Setup, queries: Sequence[Query], together: bool = False) -> Measurement:
        in_float32 = self.in_float32  # first, since it takes a server of its own
        setup = self.started_as(setup)
        rights = {query: right_answer(setup, query, self._survey.revision.judged_by) for query in queries}
        asked = {query: right for query, right in rights.items() if right}
        server = self._servers.get(setup)
        if isinstance(server, NotStarted):
            return Measurement((), 0, not_loaded(server), queries[0])
        limit = self._limit(setup, server.description, in_float32)

        at_once = self._servers.send_together(setup, [query.request for query in asked]) if together else None
        replies: dict[Query, Reply] = {}
        for index, (query, right) in enumerate(asked.items()):
            got = at_once[index] if isinstance(at_once, list) else at_once or self._servers.send(setup, query.request)
            if isinstance(sound := _sound(got, right), Finding):
                return Measurement(_answers(replies, asked), limit, replace(sound, request=query.request), query)
            replies[query] = sound
        return Measurement(_answers(replies, asked), limit, operations=server.operations())

    @cached_property
    def _takes_plain_settings(self) -> bool:
        """The user's flags may need flash attention."""
        started = self._survey.description.implementation and self._servers.get(PLAINEST_PROBE)
        return bool(started) and not isinstance(started, NotStarted)

    @cached_property
    def in_float32(self) -> bool:
        """Whether the server computes on the CPU and rounds nothing. Its limits are then far tighter.

        Rounding shows in any product. A slight fault could pass for it in attention or in a feed-forward network,
        but hardly in both.
        """
        if self._survey.description.build.backend != "cpu" or not self._takes_plain_settings:
            return False
        return self._attends_in_float32() or self._feeds_forward_in_float32()

    def _attends_in_float32(self) -> bool:
        pairs = []
        for record in golden_under("layout.readout", PLAINEST_PROBE.family)[:4]:
            got = self._servers.send(PLAINEST_PROBE, record.request)
            if not isinstance(got, Reply) or got.status != 200 or shape_difference(got, record.reply):
                return False
            pairs += all_pairs(record.reply, got)
        return noise_in(pairs) < FLOAT32_NOISE

    def _feeds_forward_in_float32(self) -> bool:
        server = self._servers.get(ONLY_FEED_FORWARD)
        if isinstance(server, NotStarted) or plain(server.description.settings) != server.description.settings:
            return False
        query = Writer(ONLY_FEED_FORWARD.family).lengths(39)[0]
        right = computed(ONLY_FEED_FORWARD, query, self._survey.revision.judged_by)
        got = _sound(self._servers.send(ONLY_FEED_FORWARD, query.request), right)
        return isinstance(got, Reply) and distance_of([Answer(query, right, scored(got))]) < FLOAT32_NOISE

    def _limit(self, setup: Setup, said: Description, in_float32: bool) -> float:
        """By the settings in force, which the user's flags can make other than those that were asked for."""
        assert setup.replica
        unsaid = "q8_0" if said.implementation else "f16"  # llama-server's log can be hidden, and its flags with it
        cache = (said.cache_type or self._survey.cache_type or unsaid) if LINEAGES[setup.family].cached else "f32"
        flash_attention = said.settings.flash_attention is not False
        return limit_for(
            setup.replica.weights, cache, flash_attention, setup.projector not in (None, BLANK), in_float32
        )


def _sound(got: Reply | Finding, right: Scored) -> Reply | Finding:
    if isinstance(got, Finding):
        return got
    if got.status != 200:
        return Finding(FAIL, "server", f"a valid request gets {got.status}: {shorten(error_message(got), 200)}")
    if wrong := shape_difference(got):
        return Finding(FAIL, "answer", wrong.cause, wrong.blames, detail=wrong.text, got=summary(got))
    if list(map(len, scored(got).values)) != list(map(len, right.values)):
        return Finding(FAIL, "answer", "the answers do not match the request's questions and options", got=summary(got))
    return got


def _answers(replies: dict[Query, Reply], rights: dict[Query, Scored]) -> tuple[Answer, ...]:
    """Rounding is a fault of the wire format, if it is one at all, and not of the arithmetic."""
    rounding = Conventions(decimals=decimals_in(replies.values())).rounding
    return tuple(
        Answer(
            query, rights[query], scored(unrounded(got, as_reply(rights[query], got), rounding) if rounding else got)
        )
        for query, got in replies.items()
    )
