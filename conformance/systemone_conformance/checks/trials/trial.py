"""A trial is a replica, a server's settings, and a series of requests. Most differ from the base in one thing."""

from dataclasses import dataclass, replace

from systemone_fixtures.models.replicas.replica import Replica
from systemone_fixtures.models.replicas.requests import Query, Writer
from systemone_fixtures.models.replicas.series import Series

from ...core.setups import SERVED, USUAL, Settings, Setup

GRAPH, WEIGHTS, ATTENTION = "replica.graph", "replica.weights", "replica.attention"
SCHEDULING, MEDIA = "replica.scheduling", "replica.media"
RANGE, LENGTH, SHAPE, PLACEMENT = "replica.range", "replica.length", "replica.shape", "replica.placement"
HEADROOM = "replica.headroom"  # it is only measured, and fails nothing
REQUIREMENTS_OF_TRIALS = (GRAPH, WEIGHTS, ATTENTION, SCHEDULING, MEDIA, RANGE, LENGTH, SHAPE, PLACEMENT)

BASE, FULL, AS_SERVED = f"{WEIGHTS}.f32", f"{GRAPH}.full", f"{ATTENTION}.as-served"
LONG = (f"{GRAPH}.long-prompt", f"{ATTENTION}.long-prompt")


def plain(settings: Settings) -> Settings:
    """Nothing in attention rounds under these settings."""
    return replace(settings, flash_attention=False, cache_types=("f32", "f32"), traced=False)


PLAIN = plain(USUAL)
TRACED = replace(SERVED, traced=True)


@dataclass(frozen=True)
class Trial:
    requirement: str
    name: str
    setup: Setup
    series: Series
    subject: str = ""  # the code that it runs, by default its architecture. Families with one subject share a run.
    varies: tuple[str, ...] = ()  # the settings without which it would only repeat another trial
    simpler: tuple[str, ...] = ()  # the trials, beside the base, whose failure would account for this one's
    only_with: str = ""  # what it adds to those, in a report's words
    subject_on_a_cpu: str = ""  # where more families share it there
    for_gpus: bool = False  # it is costly, and a CPU has no kernel that only this reaches

    @property
    def id(self) -> str:
        return f"{self.requirement}.{self.name}"

    @property
    def replica(self) -> Replica:
        assert self.setup.replica
        return self.setup.replica

    @property
    def writer(self) -> Writer:
        return Writer(self.setup.family, self.replica.seed)

    @property
    def is_concurrent(self) -> bool:
        waves = [query.wave for query in self.queries() if query.wave is not None]
        return len(set(waves)) < len(waves)

    def one_at_a_time(self) -> "Trial":
        def series(writer: Writer) -> list[Query]:
            return [replace(query, wave=number) for number, query in enumerate(self.series(writer))]

        return replace(self, series=series) if self.is_concurrent else self

    def queries(self, round: int = 0) -> list[Query]:
        """In each further round, the same series has other text."""
        return [replace(each, fresh=bool(round)) for each in self.series(replace(self.writer, round=round))]


def changed(setup: Setup, **fields: object) -> Setup:
    """This is the setup with other fields in its replica."""
    assert setup.replica
    return replace(setup, replica=replace(setup.replica, **fields))  # type: ignore[arg-type]
