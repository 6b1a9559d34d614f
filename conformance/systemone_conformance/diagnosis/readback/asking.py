"""Asking a read-back model for one digit after another."""

import math
from bisect import bisect_left
from dataclasses import dataclass, replace
from functools import cache
from itertools import groupby, islice

from systemone_fixtures.models.readback.reader import BLANK, Reader
from systemone_reference import Reply
from systemone_reference.values import Tokens

from ...comparison.compare import Comparison
from ...comparison.replies import shares_of, tokens_in
from ..failed_request import SPOTS, FailedRequest
from .aiming import COARSE, Aim, aims_for, readers_for

MOST_REQUESTS = 800  # for one reading. Of a prompt that would take more, only a part is read
DOUBTFUL = 0.35  # of the way from the nearest level to the next
AROUND = 24  # tokens to read on each side of a difference in a long prompt
SHORT = 64  # tokens, which take no longer to read than to find such a part and read it


class Illegible(Exception):
    """A reply is not that of any digit."""


class Flat(Illegible):
    """All digits give the same reply."""


@dataclass(frozen=True)
class Reading:
    """This is the server's prompt beside the reference's, without the blanks at their starts."""

    aim: Aim
    right: Tokens
    got: Tokens
    is_whole: bool
    constants: tuple[Comparison, ...]  # the replies to selectors that only show a digit


def read_back(wrong: FailedRequest) -> list[Reading]:
    """This reads each prompt of the failing question, up to the first that differs, or none if one is illegible."""
    if not (wrong.takes_models and wrong.free_numbers):
        return []
    for aims in islice(aims_for(wrong), SPOTS):
        if not wrong.keeps_the_fault(aims[0].spot):
            continue
        readings = []
        for aim in aims:
            if not (reading := _read(wrong, aim)):
                return []
            readings.append(reading)
            if reading.got != reading.right:
                break
        return readings
    return []


def _read(wrong: FailedRequest, aim: Aim) -> Reading | None:
    longer_by = (tokens_in(wrong.seen.got) or 0) - (tokens_in(wrong.seen.right) or 0)
    for fine in readers_for(aim, min(longer_by, 4096)):
        for reader in (fine, replace(fine, most_levels=COARSE)):
            try:
                return _Asker(wrong, aim, reader).read()
            except Flat:
                break
            except Illegible:
                continue
    return None


class _Asker:
    """This reads with one model. It first learns what each digit looks like, so nothing that follows the prompt need
    be right: not the labels, nor the temperature, nor the formula of the answer.
    """

    def __init__(self, wrong: FailedRequest, aim: Aim, reader: Reader) -> None:
        self._wrong, self._aim, self._reader = wrong, aim, reader
        self._setup = replace(wrong.setup, reader=reader)
        self._token_at = cache(self._ask_token)
        self._affordable = max(SHORT, MOST_REQUESTS // reader.digits)
        ends = (aim.spot.holding(reader.showing(level)) for level in (0, reader.levels - 1))
        self._constants = tuple(wrong.ask(request, self._setup).seen for request in ends)
        bottom, top = (self._looks_of(each.got) for each in self._constants)
        if math.dist(top, bottom) < 0.02:
            raise Flat
        self._levels = [bottom, *(self._looks(reader.showing(level)) for level in range(1, reader.levels - 1)), top]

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
                wanted = _trimmed(right[window.start : window.stop])
                got = _trimmed(tuple(self._token_at(step * n) for n in window))
                return Reading(aim, wanted[::-step], got[::-step], False, self._constants)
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

        if agrees(last := len(right) - 2):
            return None
        first = last - bisect_left(range(last)[::-1], True, key=agrees)
        return range(max(0, first - AROUND), first + AROUND)

    def _ask_token(self, distance: int) -> int:
        reader = self._reader
        if distance not in reader.distances:
            return BLANK
        token = reader.token_of([self._digit(reader.asking(distance, place)) for place in range(reader.digits)])
        if token >= reader.tokens:
            raise Illegible
        return token

    def _digit(self, selector: str) -> int:
        looks = self._looks(selector)
        (nearest, level), (next_nearest, _), *_ = sorted(
            (math.dist(looks, own), n) for n, own in enumerate(self._levels)
        )
        if nearest >= DOUBTFUL * (nearest + next_nearest):
            raise Illegible
        return level

    def _looks(self, selector: str) -> list[float]:
        return self._looks_of(self._wrong.context.servers.try_send(self._setup, self._aim.spot.holding(selector)))

    def _looks_of(self, reply: Reply) -> list[float]:
        """Square roots weigh small and large probabilities alike."""
        try:
            shares = shares_of(reply.body["answers"][self._aim.question])
            return [math.sqrt(max(0, share)) for _, share in sorted(shares.items())]
        except (LookupError, TypeError, ValueError):
            raise Illegible from None


def _trimmed(tokens: Tokens) -> Tokens:
    """A blank at an end cannot be told from the nothing beyond it."""
    kept = [at for at, token in enumerate(tokens) if token != BLANK]
    return tokens[kept[0] : kept[-1] + 1] if kept else ()
