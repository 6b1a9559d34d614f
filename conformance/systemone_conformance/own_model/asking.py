"""Asking the user's requests of one side or two, and resuming where that was interrupted."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from operator import attrgetter

from systemone_reference import Reply

from ..comparison.compare import Comparison, samples_in
from ..comparison.noise import FLOORS, LEAST, Floor, scatter
from ..comparison.replies import outline_of
from ..core.spool import Spool
from ..core.terminal import note
from ..oracle.noise import measure, with_plain_ones
from ..oracle.parsing import temperatures_of
from .journal import Journal
from .sides import Side

REPEATED = 12  # kept answers that a server must give again, beside one of each kind


@dataclass(frozen=True)
class Run:
    sides: list[Side]
    spool: Spool  # of the requests, each after its line or its state
    journal: Journal

    def ask(self, place: int, index: int = 0) -> Reply:
        side, request = self.sides[index], self.spool[place][1]
        if side.snapshot:
            return side.source(request)
        if not (got := self.journal.kept[index].get(place)):
            self.journal.keep(index, place, got := side.source(request))
        if side.kind == "url" and side.model and got.status == 200:
            for name, temperature in temperatures_of(side.model, request).items():
                got.body["answers"].get(name, {})["temperature"] = temperature
        return got

    def measured(self, places: Sequence[int], padded: bool = False) -> Floor | None:
        """This is the higher floor of the sides' files."""
        files = {side.path.resolve(): side.model for side in self.sides if side.path and side.model}
        floors = []
        for model in files.values():
            requests = (self.spool[place][1] for place in places)
            floors.append(measure(model, with_plain_ones(model, requests) if padded else requests))
        return highest(floors)

    def floor_at(self, kinds: Sequence[str], places: Sequence[int]) -> float:
        return (self.measured(places) or LEAST).between(kinds)


def highest(floors: Iterable[Floor | None]) -> Floor | None:
    known = list(filter(None, floors))
    return Floor(max(each.here for each in known), max(each.elsewhere for each in known)) if known else None


def start_run(command: str, sides: list[Side], spool: Spool, fresh: bool) -> Run:
    """A file shows by its size and date that it is the same. A server has to show it by its answers."""
    journal = Journal(chain([command], (side.identity for side in sides), spool), fresh)
    servers = {index: side for index, side in enumerate(sides) if side.kind == "url"}
    if not all(_repeats(side, journal.kept[index], spool) for index, side in servers.items()):
        note("The server no longer gives the answers that an interrupted run kept, so this run starts afresh")
        journal.forget()
    if count := sum(map(len, journal.kept.values())):
        note(f"Resuming: {count:,} answers are kept from an interrupted run (--fresh drops them)")
    return Run(sides, spool, journal)


def _repeats(side: Side, kept: Mapping[int, Reply], spool: Spool) -> bool:
    """A new calibration may change only one type and size of question, so each is asked again.

    With quantized weights, what is in the server's cache moves an answer. So a second round, in the other order,
    shows its own noise and gives each answer another chance. The very first answer had an empty cache.
    """
    kinds = {(kind, len(keys)): place for place, got in kept.items() for kind, keys in outline_of(got).values()}
    places = sorted({*kinds.values(), *list(kept)[1 :: len(kept) // REPEATED + 1]})
    now = {place: side.source(spool[place][1]) for place in places}
    if all(Comparison(kept[place], now[place]).within(FLOORS * LEAST.here).agrees for place in places):
        return True
    again = {place: side.source(spool[place][1]) for place in reversed(places)}
    noise = max(LEAST.here, scatter(samples_in(Comparison(now[place], again[place]) for place in places)))
    both = ([Comparison(kept[place], got[place]).within(FLOORS * noise) for got in (now, again)] for place in places)
    nearest = [min(each, key=attrgetter("gap")) for each in both]
    return all(each.agrees for each in nearest) and scatter(samples_in(nearest)) <= 1.5 * noise
