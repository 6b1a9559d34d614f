"""Asking a replica, and holding the replies against the right ones."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, cached_property, partial
from itertools import groupby

from systemone_fixtures.models.replicas.layers import ATTENTION, DELTA_NET
from systemone_fixtures.models.replicas.lineages import LINEAGES
from systemone_fixtures.models.replicas.projector_files import BLANK, type_of
from systemone_fixtures.models.replicas.replica import Replica
from systemone_fixtures.models.replicas.requests import Query, Writer
from systemone_fixtures.records import golden_under
from systemone_reference import Reply

from ...comparison.compare import Comparison, distance, noise_in, samples_in
from ...comparison.conventions import Conventions, decimals_in
from ...comparison.form import wrong_shape
from ...comparison.replies import summary, tokens_in
from ...comparison.tolerance import Tolerance, for_replica
from ...core.causes import WrongStatus
from ...core.findings import CheckEnded, Failed, Operations, failed
from ...core.setups import USUAL, Setup
from ...oracle.replicas import right_answer
from ...targets.llama.output import gist_of
from ...targets.servers import Servers
from ...targets.survey import Survey
from ...targets.target import Description, NotStarted
from ..limits import IMAGES, UNSAID, Limit, crowded, limit_met, longest_prompt
from .measurement import Measurement
from .trial import MEDIA, PLAIN, Trial, plain

PLAINEST_PROBE = Setup("openjev", settings=PLAIN)  # its only live part is attention
# Its first block multiplies a whole prompt at once. A GPU rounds nothing in a product with only a few rows.
ONLY_FEED_FORWARD = Setup("openjev", settings=PLAIN, replica=Replica(silent=(DELTA_NET, ATTENTION)))
FRESH_ROUNDS = 4
FLOAT32_NOISE = 5e-5  # on those two; the probe's golden file has six digits


class TrialRunner:
    def __init__(self, survey: Survey, servers: Servers) -> None:
        self._survey, self._servers = survey, servers

    def started_as(self, setup: Setup) -> Setup:
        """This is what the server is really started with."""
        settings, _ = setup.settings, self.in_float32  # which takes a server of its own, and so comes first
        if settings == plain(settings) and not self._takes_plain_settings:
            settings = replace(settings, flash_attention=None, cache_types=None)
        on_device = self._survey.description.build.on_device and not setup.on_cpu
        return replace(setup, settings=replace(settings, traced=settings.traced or on_device))

    def can_run(self, trial: Trial) -> bool:
        """The model loads or crashes, with the settings that the trial is about."""
        if "threads" in trial.varies and not self.in_float32:
            return False
        server = self._servers.get(self.started_as(trial.setup))
        if isinstance(server, NotStarted):
            return server.outage.is_fatal
        wanted, said = trial.setup.settings, server.describe().settings
        return all(getattr(wanted, name) == getattr(said, name) for name in trial.varies)

    def measure_trial(self, trial: Trial) -> Measurement:
        """One request can be far noisier than most. So a narrow miss is settled on more requests of the same kind."""
        measured = self.measure(trial.setup, self._fitted(trial))
        if (
            measured.trouble
            or trial.requirement == MEDIA
            or not measured.limit < measured.distance < 2 * measured.limit
        ):
            return measured
        for number in range(1, 1 + FRESH_ROUNDS):
            more = self.measure(trial.setup, self._fitted(trial, number))
            if (measured := replace(more, answers=measured.answers | more.answers)).trouble:
                break
        return measured

    def measure(self, setup: Setup, queries: Sequence[Query]) -> Measurement:
        setup = self.started_as(setup)
        revision, replies = self._survey.revision.judged_by, dict[Query, Reply]()
        answer = cache(partial(right_answer, setup, revision=revision))  # a series may repeat a request
        rights = {query: right for query in queries if (right := answer(replace(query, wave=None)))}
        limit, too_long = 0.0, None
        trouble: Failed | None = None
        operations: Operations = ()
        try:
            server = self._servers.ready(setup)
            limit = self._limit(setup, said := server.describe(), queries)
            for batch in (list(wave) for _, wave in groupby(rights, lambda q: q.name if q.wave is None else q.wave)):
                answered = self._servers.send_together(setup, [query.request for query in batch])
                for query, got in zip(batch, answered, strict=True):
                    if met := crowded(answered, setup, said.settings) or _limit_met(setup, said, got, rights[query]):
                        too_long = met.finding
                    else:
                        replies[query] = _well_formed(query.request, got, rights[query])
            operations = server.operations()
        except CheckEnded as ended:
            if not isinstance(ended.finding, Failed):
                raise
            trouble = ended.finding
        # Rounding is a fault of the wire format, if it is one at all, and not of the arithmetic.
        tolerance = Tolerance(conventions=Conventions(decimals=decimals_in(replies.values())))
        answers = {query: Comparison(rights[query], got, tolerance) for query, got in replies.items()}
        troubled = next((each for each in queries if each.request == trouble.request), queries[0]) if trouble else None
        return Measurement(answers, limit, trouble, troubled, operations, too_long)

    def _fitted(self, trial: Trial, round: int = 0) -> list[Query]:
        """A prompt that is too long for the server's sizes gives way to the longest that is not."""
        queries, server = trial.queries(round), self._servers.get(self.started_as(trial.setup))
        limit = not isinstance(server, NotStarted) and longest_prompt(trial.setup.family, server.describe().settings)
        if not limit or all((query.length or 0) <= limit.tokens for query in queries):
            return queries
        longest = replace(trial.writer, round=round).of_length(limit.tokens, f"longest-{limit.tokens}")
        return [query for query in queries if (query.length or 0) < limit.tokens] + longest

    @cached_property
    def _takes_plain_settings(self) -> bool:
        """The user's flags may need flash attention."""
        started = self._survey.description.implementation and self._servers.get(PLAINEST_PROBE)
        return bool(started) and not isinstance(started, NotStarted)

    @cached_property
    def in_float32(self) -> bool:
        """The server computes on the CPU and rounds nothing. Its limits are then far tighter.

        Rounding shows in any product. A slight fault could pass for it in attention or in a feed-forward network,
        but hardly in both.
        """
        if self._survey.description.build.backend != "cpu" or not self._takes_plain_settings:
            return False
        return self._attends_in_float32() or self._feeds_forward_in_float32()

    def _attends_in_float32(self) -> bool:
        records = golden_under("layout.readout", PLAINEST_PROBE.family)[:4]
        seen = [Comparison(each.reply, self._servers.try_send(PLAINEST_PROBE, each.request)) for each in records]
        return all(each.samples for each in seen) and noise_in(samples_in(seen)) < FLOAT32_NOISE

    def _feeds_forward_in_float32(self) -> bool:
        server = self._servers.get(ONLY_FEED_FORWARD)
        if isinstance(server, NotStarted) or plain(server.describe().settings) != server.describe().settings:
            return False
        query = Writer(ONLY_FEED_FORWARD.family).lengths(39)[0]
        right = right_answer(ONLY_FEED_FORWARD, query, self._survey.revision.judged_by)
        assert right
        samples = Comparison(right, self._servers.try_send(ONLY_FEED_FORWARD, query.request)).samples.values()
        return bool(samples) and distance([sample.errors() for sample in samples]) < FLOAT32_NOISE

    def _limit(self, setup: Setup, said: Description, queries: Sequence[Query]) -> float:
        """It goes by the settings in force, which the user's flags can make other than those that were asked for."""
        unsaid = "q8_0" if said.implementation else "f16"  # llama-server's log can be hidden, and its flags with it
        kind = (said.cache_type or self._survey.cache_type or unsaid) if LINEAGES[setup.family].cached else "f32"
        return limit_for(setup, queries, kind, said.settings.flash_attention is not False, self.in_float32)


def limit_for(setup: Setup, queries: Sequence[Query], cache: str, flash_attention: bool, in_float32: bool) -> float:
    assert setup.replica
    media = [] if setup.projector in (None, BLANK) else [type_of(setup.projector)]
    media += ["JPEG"] if any(query.name.startswith("jpeg") for query in queries) else []
    return for_replica(setup.replica, cache, flash_attention, in_float32, *media)


def _limit_met(setup: Setup, said: Description, got: Reply, right: Reply) -> Limit | None:
    """The answers for media were recorded with the usual micro-batch. With a smaller one, an image is scaled down."""
    tokens, is_capped = tokens_in(right) or 0, (said.settings.batch or 0) < (USUAL.batch or 0)
    if is_capped and setup.projector not in (None, BLANK) and tokens > (said.image_cap or tokens):
        return Limit(IMAGES, said.image_cap or 0)
    if not said.implementation and got.status // 100 == 4 and setup.replica and setup.replica.context:
        return Limit(UNSAID, tokens)  # another server does not say what its context is
    return limit_met(got, setup, said.settings, [tokens])


def _well_formed(request: str, got: Reply, right: Reply) -> Reply:
    if got.status != 200:
        cause = WrongStatus(200, got.status, stage="server", message=gist_of(got))
        raise CheckEnded(failed(cause, request, got=summary(got)))
    if wrong := wrong_shape(got, right):
        raise CheckEnded(Failed((wrong,), request=request))
    return got
