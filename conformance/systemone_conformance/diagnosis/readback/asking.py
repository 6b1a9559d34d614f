"""Asking a read-back model for one digit after another."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from itertools import groupby, islice

from systemone_fixtures.models.readback.reader import BLANK, Reader
from systemone_reference import Reply
from systemone_reference.values import Tokens

from ...comparison.conventions import shares_of
from ...comparison.replies import counted_in, tokens_in
from ..failed_request import SPOTS, Exchange, Patient
from .aiming import COARSE, Aim, aims_for, readers_for

SECONDS = 4  # to spend on asking. Of a prompt that would take longer, only a part is read
DOUBTFUL = 0.35  # of the way from the nearest level to the next
AROUND = 24  # tokens to read on each side of a difference in a long prompt
SHORT = 64  # tokens, which take no longer to read than to find such a part and read it


class Illegible(Exception):
    """A reply is not that of any digit."""


class Flat(Illegible):
    """All digits give the same reply."""


@dataclass(frozen=True)
class Reading:
    """The server's prompt beside the reference's, without the blanks at their starts."""

    aim: Aim
    right: Tokens
    got: Tokens
    is_whole: bool
    constants: tuple[Exchange, ...]  # the replies to selectors that only show a digit


def read_back(patient: Patient) -> list[Reading]:
    """One for each prompt of the failing question, up to the first that differs. Nothing if they cannot be read."""
    if not (patient.takes_models and patient.has_numbers and patient.free_numbers):
        return []
    for aims in islice(aims_for(patient), SPOTS):
        if not patient.keeps_the_fault(aims[0].spot):
            continue
        readings = []
        for aim in aims:
            if not (reading := _read(patient, aim)):
                return []
            readings.append(reading)
            if reading.got != reading.right:
                break
        return readings
    return []


def _read(patient: Patient, aim: Aim) -> Reading | None:
    longer_by = (counted_in(patient.got) or 0) - tokens_in(patient.expected)
    for fine in readers_for(aim, min(longer_by, 4096)):
        for reader in (fine, replace(fine, most_levels=COARSE)):
            try:
                return _Session(patient, aim, reader).read()
            except Flat:
                break
            except Illegible:
                continue
    return None


class _Session:
    """With one read-back model. It first learns what each digit looks like, so nothing that follows the prompt need
    be right: not the labels, nor the temperature, nor the formula of the answer.
    """

    def __init__(self, patient: Patient, aim: Aim, reader: Reader) -> None:
        self._patient, self._aim, self._reader = patient, aim, reader
        self._setup = replace(patient.setup, reader=reader)
        self._token_at = cache(self._ask_token)
        top = self._reply(reader.showing(reader.levels - 1))  # which starts the server
        started, bottom = time.monotonic(), self._reply(reader.showing(0))
        if math.dist(self._looks(top), self._looks(bottom)) < 0.02:
            raise Flat
        replies = [bottom, *(self._reply(reader.showing(level)) for level in range(1, reader.levels - 1)), top]
        seconds_a_token = (time.monotonic() - started) / (reader.levels - 1) * reader.digits
        self._affordable = max(SHORT, SECONDS / seconds_a_token)
        self._levels = list(map(self._looks, replies))
        model, ends = patient.oracle.model(self._setup), (0, reader.levels - 1)
        self._constants = tuple(Exchange(model, aim.spot.holding(reader.showing(n)), replies[n]) for n in ends)

    def read(self) -> Reading:
        """The prompt is read outwards from the origin: backwards, and from a selector also forwards."""
        aim, whole = self._aim, self._aim.readable()
        arms = {1: whole[: aim.origin + 1][::-1], -1: whole[aim.origin :] if aim.looks_ahead else ()}
        if len(whole) <= self._affordable:
            behind, ahead = (self._arm(step, right) if right else () for step, right in arms.items())
            got = _trimmed(behind[::-1] + ahead[1:])
            return Reading(aim, _trimmed(whole), got, True, self._constants)
        for step, right in arms.items():
            if right and (window := self._around_difference(step, right)):
                parts = (
                    _trimmed(right[window.start : window.stop]),
                    _trimmed(tuple(self._token_at(step * n) for n in window)),
                )
                return Reading(aim, parts[0][::-step], parts[1][::-step], False, self._constants)
        return Reading(aim, (), (), False, self._constants)

    def _arm(self, step: int, right: Tokens) -> Tokens:
        """It has ended once there are more blanks in a row than a right prompt has."""
        patience = 3 + max((len(list(run)) for token, run in groupby(right) if token == BLANK), default=0)
        tokens: list[int] = []
        while tokens[-patience:] != [BLANK] * patience and len(tokens) < len(right) + 2 * self._affordable:
            tokens.append(self._token_at(step * len(tokens)))
        return tuple(tokens)

    def _around_difference(self, step: int, right: Tokens) -> range | None:
        """A token too many or too few shifts all that lie beyond it, so halving finds the place."""

        def agrees(start: int) -> bool:
            wanted = (*right[start : start + 3], BLANK, BLANK, BLANK)
            return all(self._token_at(step * (start + n)) == wanted[n] for n in range(3))

        first = _first_failing(agrees, len(right) - 2)
        return None if first is None else range(max(0, first - AROUND), first + AROUND)

    def _ask_token(self, distance: int) -> int:
        reader = self._reader
        if distance not in reader.distances:
            return BLANK
        token = reader.token_of([self._digit(reader.asking(distance, place)) for place in range(reader.digits)])
        if token >= reader.tokens:
            raise Illegible
        return token

    def _digit(self, selector: str) -> int:
        looks = self._looks(self._reply(selector))
        (nearest, level), (next_nearest, _), *_ = sorted(
            (math.dist(looks, own), n) for n, own in enumerate(self._levels)
        )
        if nearest >= DOUBTFUL * (nearest + next_nearest):
            raise Illegible
        return level

    def _reply(self, selector: str) -> Reply:
        got = self._patient.servers.send(self._setup, self._aim.spot.holding(selector))
        if not (isinstance(got, Reply) and got.status == 200):
            raise Illegible
        return got

    def _looks(self, reply: Reply) -> list[float]:
        """Square roots weigh small and large probabilities alike."""
        try:
            return [math.sqrt(max(0, share)) for share in shares_of(reply.body["answers"][self._aim.question])]
        except (LookupError, TypeError, AttributeError):
            raise Illegible from None


def _first_failing(holds: Callable[[int], bool], last: int) -> int | None:
    """
    >>> _first_failing(lambda n: n < 7, 100), _first_failing(lambda n: True, 100)
    (7, None)
    """
    low, high = -1, last
    if holds(high):
        return None
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if holds(middle) else (low, middle)
    return high


def _trimmed(tokens: Tokens) -> Tokens:
    """A blank at an end cannot be told from the nothing beyond it."""
    kept = [at for at, token in enumerate(tokens) if token != BLANK]
    return tokens[kept[0] : kept[-1] + 1] if kept else ()
