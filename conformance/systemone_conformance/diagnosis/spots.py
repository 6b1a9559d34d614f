"""The places in a request's raw text where a letter can be changed, and all else left as it is."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

STRING = re.compile(r'"((?:[^"\\]++|\\.)*+)"(\s*:)?')
ESCAPE_OR_LETTER = re.compile(r"\\u....|\\.|([A-Za-z])")
OWN_WORDS = {"state", "questions", "type", "instructions", "criteria", "choice", "score", "noul", "true", "false"}
MOST_STRINGS = 12


@dataclass(frozen=True)
class Spot:
    before: str
    letter: str  # empty where nothing is replaced
    after: str

    def holding(self, text: str) -> str:
        return self.before + text + self.after


def spots_in(request: str) -> Iterator[Spot]:
    r"""A plain word is seldom what a fault needs, so those come first. Not every spot leaves the request valid.

    >>> [spot.holding("_") for spot in spots_in(r'["a\nb","c"]')][:4]
    ['["a\\nb","_"]', '["a\\n_","c"]', '["_\\nb","c"]', '["a\\nb","_c"]']
    """
    strings = [found for found in STRING.finditer(request) if found[1] not in OWN_WORDS and "base64," not in found[1]]
    values, keys = ([found for found in strings if bool(found[2]) == is_key][:MOST_STRINGS] for is_key in (False, True))
    strings = sorted(values + keys, key=lambda found: not re.fullmatch("[a-z]+", found[1]))
    for found in strings:
        hits = ESCAPE_OR_LETTER.finditer(request, found.start(1), min(found.end(1), found.start(1) + 40))
        letters = [hit.start() for hit in hits if hit[1]]
        for at in dict.fromkeys(letters[-1:] + letters[:1]):
            yield Spot(request[:at], request[at], request[at + 1 :])
    for found in strings:
        yield Spot(request[: found.start(1)], "", request[found.start(1) :])
