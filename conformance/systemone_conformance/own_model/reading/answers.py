"""Reading one label as the right answer to a question.

A name has one reading. A number can have three: 2 may be the option named "2", the third option, or the second.
Which one holds is for the whole column to say, in numbering.py.
"""

import json
import math
import re
from collections import defaultdict
from dataclasses import dataclass, field
from enum import Enum
from functools import lru_cache

from systemone_reference.values import Json

from .row import plain, quoted, unpacked

TRUTH = {
    **dict.fromkeys(("true", "yes", "y", "t", "1"), "true"),
    **dict.fromkeys(("false", "no", "n", "f", "0"), "false"),
}
BLANKS = ("", "na", "n/a", "#n/a", "nan", "null", "-")  # unless an option has such a name
TOP_FIELDS = ("label", "choice", "answer", "expected", "value", "level")
SHARE_FIELDS = ("probabilities", "probs", "distribution", "votes", "counts")
NUMBER_FIELDS = ("noul", "score")  # as in a reply


class Way(Enum):
    NAME = "by name"
    FROM_0 = "from 0"
    FROM_1 = "from 1"


@dataclass(frozen=True, slots=True)
class Label:
    key: str  # of the right option
    shares: dict[str, float] | None = None  # of a soft label, by key; they add up to 1

    @property
    def spread(self) -> dict[str, float]:
        return self.shares or {self.key: 1.0}


Readings = dict[Way, Label]


@dataclass(frozen=True)
class Options:
    type: str
    keys: tuple[str, ...]
    names: dict[str, list[str]]  # the keys that each plain spelling could mean

    @property
    def wanted(self) -> str:
        if self.type == "score":
            return f"a level from 0 to {len(self.keys) - 1}, or its description"
        return "yes or no" if self.type == "noul" else f"one of {quoted(self.keys[:10])}"


@dataclass(frozen=True)
class Named:
    """A class id that comes with its name, which is tried first."""

    id: int
    names: tuple[str, ...]


def options_of(question: Json) -> Options:
    """Raises ValueError."""
    if not isinstance(question, dict):
        raise ValueError("there is no such question")
    kind, criteria = question.get("type") or "choice", question.get("criteria")
    if kind == "noul":
        criteria = {key: criteria.get(key) if isinstance(criteria, dict) else None for key in ("false", "true")}
    elif kind == "score" and isinstance(criteria, list):
        criteria = {str(level): str(description) for level, description in enumerate(criteria)}
    elif kind != "choice" or not isinstance(criteria, dict):
        needs = "a choice with an object of criteria, a score with an array of them, or a noul"
        raise ValueError(f"the question's type is {str(kind)[:40]!r}, and it must be {needs}")
    return _options(kind, tuple(criteria), tuple(each if isinstance(each, str) else "" for each in criteria.values()))


@lru_cache(256)
def _options(kind: str, keys: tuple[str, ...], descriptions: tuple[str, ...]) -> Options:
    described, own = defaultdict(list), defaultdict(list)
    for key, description in zip(keys, descriptions, strict=True):
        if plain(description):
            described[plain(description)].append(key)
        if kind != "score":
            own[plain(key)].append(key)
    truths = {TRUTH.get(plain(key)): key for key in keys if kind != "score"}
    is_yes_or_no = len(keys) == 2 and truths.keys() == {"true", "false"}
    spellings = {word: [truths[truth]] for word, truth in TRUTH.items()} if is_yes_or_no else {}
    return Options(kind, keys, {**described, **spellings, **own})


def readings_of(label: Json, options: Options) -> Readings | None:
    """What the label means, in each way that it can be read; None for a blank. Raises ValueError."""
    if isinstance(label, Named):
        matching = any(plain(name) in options.names for name in label.names)
        return _same(_key(label.names[label.id], options)[Way.NAME]) if matching else _by_position(label, options)
    if not (isinstance(label, str) and label in options.keys):
        label = unpacked(label)
    if isinstance(label, dict):
        return _object(label, options)
    if isinstance(label, list):
        return _list(label, options)
    if is_blank(label, options):
        return None
    if options.type == "noul" and 0 < (share := _number(label)) < 1:
        return _soft([("false", 1 - share), ("true", share)], options)
    return {way: Label(key) for way, key in _key(label, options).items()}


def is_blank(label: Json, options: Options) -> bool:
    if isinstance(label, str):
        return plain(label) in BLANKS and plain(label) not in options.names and label not in options.keys
    return label is None or (isinstance(label, float) and math.isnan(label))


def is_whole_number(label: Json) -> bool:
    return not isinstance(label, bool | dict | list) and bool(re.fullmatch(r"-?\d{1,9}", plain(str(label))))


def _same(key: str) -> Readings:
    return dict.fromkeys(Way, Label(key))


def _by_position(label: Named, options: Options) -> Readings:
    if len(label.names) != len(options.keys):
        raise ValueError(f"the file's classes are {quoted(label.names[:10])}: give the options these names")
    return {Way.FROM_0: Label(options.keys[label.id])}


def _key(label: Json, options: Options) -> dict[Way, str]:
    text = label if isinstance(label, str) else json.dumps(label, default=str)
    exact = options.type == "choice" and text in options.keys
    keys = [text] if exact else options.names.get(plain(text), [])
    if len(keys) > 1:
        raise ValueError(f"{text[:80]!r} could be {' or '.join(map(repr, sorted(keys)))}: write the key exactly")
    found = {Way.NAME: keys[0]} if keys else {}
    if not is_whole_number(text) or options.type == "noul":
        found = dict.fromkeys(Way, keys[0]) if keys else {}
    else:
        for way, index in ((Way.FROM_0, int(plain(text))), (Way.FROM_1, int(plain(text)) - 1)):
            if 0 <= index < len(options.keys):
                found[way] = options.keys[index]
    if not found:
        cure = ": if it marks a row without a label, add --first-id 0" if plain(text) == "-1" else ""
        raise ValueError(f"{text[:80]!r} is not {options.wanted}{cure}")
    return found


def _object(label: dict[str, Json], options: Options) -> Readings | None:
    """Shares by option, or an object such as {"label": "a", "probabilities": {"a": 0.7, "b": 0.3}}."""
    label = {key: value for key, value in label.items() if value is not None}
    is_shares = all(key in options.keys and _number(value) >= 0 for key, value in label.items())
    if is_shares or not label.keys() & {*TOP_FIELDS, *SHARE_FIELDS, *NUMBER_FIELDS}:
        return _soft(list(label.items()), options) if label else None

    shares = next((unpacked(label[name]) for name in SHARE_FIELDS if name in label), None)
    if isinstance(shares, list) and len(shares) != len(options.keys):
        raise ValueError(f"it has {len(shares)} shares, for {len(options.keys)} options")
    soft = _in_order(shares, options) if isinstance(shares, list) else None
    soft = _soft(list(shares.items()), options) if isinstance(shares, dict) and shares else soft
    names = TOP_FIELDS if soft else TOP_FIELDS + NUMBER_FIELDS
    top = readings_of(next((label[name] for name in names if name in label), None), options)
    if not (top and soft):
        return top or soft
    if not (both := {way: Label(top[way].key, soft[way].shares) for way in top if way in soft}):
        raise ValueError("its label and its shares number the options differently")
    return both


def _list(label: list[Json], options: Options) -> Readings | None:
    if len(label) == len(options.keys) > 1 and abs(sum(map(_number, label)) - 1) < 0.05:
        return _in_order(label, options)
    if len(label) > 1:
        raise ValueError("a list must be one label, or a share for each option: write votes as {option: count}")
    return readings_of(label[0], options) if label else None


def _in_order(shares: list[Json], options: Options) -> Readings:
    return dict.fromkeys(Way, _normalised(list(zip(options.keys, shares, strict=True))))


def _soft(shares: list[tuple[str, Json]], options: Options) -> Readings:
    keys = [(_key(name, options), share) for name, share in shares]
    ways = [way for way in Way if all(way in key for key, _ in keys)]
    if not ways:
        raise ValueError(f"the keys of its shares must each be {options.wanted}")
    return {way: _normalised([(key[way], share) for key, share in keys]) for way in ways}


def _normalised(pairs: list[tuple[str, Json]]) -> Label:
    shares: dict[str, float] = defaultdict(float)
    for key, share in pairs:
        if not 0 <= _number(share) < math.inf:
            raise ValueError(f"the share of {key!r} is not a number from 0")
        shares[key] += _number(share)
    total = sum(shares.values())
    are_votes = all(share.is_integer() for share in shares.values())
    if not total or not (are_votes or abs(total - 1) < 0.05 or abs(total - 100) < 5):
        raise ValueError(f"its shares add up to {total:g}: they must be votes, or add up to 1 or 100")
    kept = {key: share / total for key, share in shares.items() if share}
    return Label(max(sorted(kept), key=kept.__getitem__), kept if len(kept) > 1 else None)


def _number(value: Json) -> float:
    """NaN for what is no number."""
    try:
        return float(value.replace(",", ".") if isinstance(value, str) else value)
    except (TypeError, ValueError, OverflowError):
        return math.nan


FIRST_IDS = {0: Way.FROM_0, 1: Way.FROM_1}


@dataclass
class Numbering:
    type: str
    given: Way | None  # by --first-id
    ruled_out: dict[Way, str] = field(default_factory=dict)  # with the label that did so
    example: tuple[Json, Readings] | None = None  # the first label whose meaning depends on the way
    has_names: bool = False

    def see(self, label: Json, readings: Readings, options: Options, where: str) -> None:
        """Raises ValueError when no way is left."""
        if len(readings) == len(Way) and readings[Way.NAME] == readings[Way.FROM_0] == readings[Way.FROM_1]:
            self.has_names = True
            return
        shown = label.id if isinstance(label, Named) else label
        self.example = self.example or (shown, readings)
        if self.given and self.given not in readings:
            raise ValueError(f"{_short(shown)} is not one of {len(options.keys)} options, counted {self.given.value}")
        for way in Way:
            if way not in readings:
                self.ruled_out.setdefault(way, f"{_short(shown)} ({where})")
        if len(self.ruled_out) == len(Way):
            causes = "; ".join(f"{self.ruled_out[way]} cannot be {way.value}" for way in FIRST_IDS.values())
            raise ValueError(f"its numbers count neither from 0 nor from 1: {causes}")

    def decide(self) -> tuple[Way, str | None]:
        """The way, and what to tell the user of it. Raises ValueError."""
        if self.example is None:
            return Way.NAME, None
        label, readings = self.example
        way = self.given or self._likeliest([way for way in Way if way not in self.ruled_out], label)
        if self.type == "choice":
            counting = f"class ids {way.value}, in the order of the criteria"
            said = None if way == Way.NAME else f"{counting}, so {_short(label)} is {readings[way].key!r}"
        elif way == Way.NAME:
            said = f"matched by description, so {_short(label)} is level {readings[way].key}"
        elif way == Way.FROM_1:
            said = f"levels from 1, so {_short(label)} is level {readings[way].key}"
        else:
            said = None if self.given or Way.FROM_1 in self.ruled_out else "levels from 0 (or give --first-id 1)"
        return way, said

    def _likeliest(self, left: list[Way], label: Json) -> Way:
        if self.type == "score":
            # In JSON, a number is a level and text is a description, wherever both could be meant.
            is_text = isinstance(label, str) and is_whole_number(label)
            return left[0] if is_text or Way.FROM_0 not in left else Way.FROM_0
        if Way.NAME in left:
            return Way.NAME
        if self.has_names:
            raise ValueError(f"{self.ruled_out[Way.NAME]} is a number among names: correct it, or add --first-id N")
        if len(left) > 1:
            raise ValueError("its class ids could count from 0 or from 1: add --first-id 0 or --first-id 1")
        return left[0]


def _short(label: Json) -> str:
    return repr(label)[:60]
