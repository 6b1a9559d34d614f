"""A label is read as the right answer to a question.

A name has one reading. A number can have three: 2 may be the option named "2", the third option, or the second.
Which one holds is for the whole column to say.
"""

import json
import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from systemone_reference.values import Json

from .row import quoted, tidied, unpacked

TRUTH = {
    **dict.fromkeys(("true", "yes", "y", "t", "1"), "true"),
    **dict.fromkeys(("false", "no", "n", "f", "0"), "false"),
}
BLANKS = ("", "na", "n/a", "#n/a", "nan", "null", "-")  # unless an option has such a name
TOP_FIELDS = ("label", "choice", "answer", "expected", "value", "level", "noul")
SHARE_FIELDS = ("probabilities", "probs", "distribution", "votes", "counts")

Way = int | None  # the number of the first option, or None where numbers are names
WAYS = (None, 0, 1)


@dataclass(frozen=True, slots=True)
class Label:
    key: str  # of the right option
    shares: dict[str, float] | None = None  # of a soft label, by key; they add up to 1

    @property
    def spread(self) -> dict[str, float]:
        return self.shares or {self.key: 1.0}


@dataclass(frozen=True, slots=True)
class Cell:
    """A label as it was written has a meaning in one way or more."""

    value: Json
    where: str
    type: str  # of its question
    readings: dict[Way, Label]

    @property
    def is_number(self) -> bool:
        return any(self.readings.get(way) != self.readings.get(None) for way in WAYS)


@dataclass(frozen=True)
class OptionNames:
    type: str
    keys: tuple[str, ...]
    names: dict[str, list[str]]  # the keys that each plain spelling could mean

    @property
    def wanted(self) -> str:
        if self.type == "score":
            return f"a level from 0 to {len(self.keys) - 1}, or its description"
        return "yes or no" if self.type == "noul" else f"one of {quoted(self.keys)}"


def options_of(question: Json) -> OptionNames:
    """Raises ValueError."""
    if not isinstance(question, dict):
        raise ValueError("there is no such question")
    kind, criteria = question.get("type") or "choice", question.get("criteria")
    if kind == "noul":
        criteria = {key: criteria.get(key) if isinstance(criteria, dict) else None for key in ("false", "true")}
    elif kind == "score" and isinstance(criteria, list):
        criteria = {str(level): str(description) for level, description in enumerate(criteria)}
    elif kind != "choice" or not isinstance(criteria, dict):
        raise ValueError("the question is not a noul, or a choice or score with its criteria")
    keys = tuple(criteria)
    described, own = defaultdict(list), defaultdict(list)
    for key, description in criteria.items():
        if isinstance(description, str) and tidied(description):
            described[tidied(description)].append(key)
        if kind != "score":
            own[tidied(key)].append(key)
    truths = {TRUTH.get(tidied(key)): key for key in keys if kind != "score"}
    is_yes_or_no = len(keys) == 2 and truths.keys() == {"true", "false"}
    spellings = {word: [truths[truth]] for word, truth in TRUTH.items()} if is_yes_or_no else {}
    return OptionNames(kind, keys, {**described, **spellings, **own})


def read_cell(value: Json, options: OptionNames, where: str) -> Cell | None:
    """Returns None for a blank. Raises ValueError if the label has no meaning."""
    readings, errors = {}, []
    for way in WAYS:
        try:
            if not (label := _read(value, options, way)):
                return None
            readings[way] = label
        except ValueError as error:
            errors.append(error)
    if not readings:
        raise errors[0]
    return Cell(value, where, options.type, readings)


def _read(value: Json, options: OptionNames, way: Way) -> Label | None:
    if isinstance(value, str) and (value in options.keys or tidied(value) in options.names):
        return Label(_key(value, options, way))
    value = unpacked(value)
    if isinstance(value, dict):
        return _object(value, options, way)
    if isinstance(value, list):
        if len(value) < 2:
            return _read(value[0], options, way) if value else None
        if not abs(sum(map(_number, value)) - 1) < 0.05:
            raise ValueError("a list must be one label, or a share for each option: write votes as {option: count}")
        return _shares(value, options, way)
    if value is None or tidied(str(value)) in BLANKS:
        return None

    number = _number(value)
    if options.type == "noul" and 0 < number < 1:
        return _shares([1 - number, number], options, way)
    is_mean = options.type == "score" and number % 1 > 0
    if is_mean and tidied(str(value)) not in options.names:
        low = math.floor(number)
        return _shares({str(low): low + 1 - number, str(low + 1): number - low}, options, way)
    return Label(_key(value, options, way))


def _key(value: Json, options: OptionNames, way: Way) -> str:
    text = value if isinstance(value, str) else json.dumps(value, default=str)
    if way is not None and options.type != "noul" and re.fullmatch(r"-?\d{1,9}", tidied(text)):
        index = int(tidied(text)) - way
        keys = [options.keys[index]] if 0 <= index < len(options.keys) else []
    elif options.type == "choice" and text in options.keys:
        keys = [text]
    else:
        keys = options.names.get(tidied(text), [])
    if len(keys) > 1:
        raise ValueError(f"{text[:80]!r} could be {' or '.join(map(repr, sorted(keys)))}: write the key exactly")
    if not keys:
        cure = ": if it marks a row without a label, add --first-id 0" if tidied(text) == "-1" else ""
        raise ValueError(f"{text[:80]!r} is not {options.wanted}{cure}")
    return keys[0]


def _object(value: dict[str, Json], options: OptionNames, way: Way) -> Label | None:
    """Reads shares by option, or an object such as {"label": "a", "probabilities": {"a": 0.7, "b": 0.3}}."""
    value = {key: each for key, each in value.items() if each is not None}
    is_shares = all(key in options.keys and _number(each) >= 0 for key, each in value.items())
    if is_shares or value.keys().isdisjoint(TOP_FIELDS + SHARE_FIELDS):
        return _shares(value, options, way) if value else None
    shares = next((unpacked(value[name]) for name in SHARE_FIELDS if name in value), None)
    soft = _shares(shares, options, way) if shares else None
    top = _read(next((value[name] for name in TOP_FIELDS if name in value), None), options, way)
    return Label(top.key, soft.shares) if top and soft else top or soft


def _shares(value: Json, options: OptionNames, way: Way) -> Label:
    if isinstance(value, dict):
        pairs = [(_key(name, options, way), share) for name, share in value.items()]
    elif isinstance(value, list) and len(value) == len(options.keys):
        pairs = list(zip(options.keys, value, strict=True))
    else:
        raise ValueError(f"it needs a share for each of {len(options.keys)} options")

    weights = [(key, _number(share)) for key, share in pairs]
    if not all(0 <= weight < math.inf for _, weight in weights):
        raise ValueError("one of its shares is not a number from 0")
    total = sum(weight for _, weight in weights)
    are_votes = all(weight.is_integer() for _, weight in weights)
    if not total or not (are_votes or abs(total - 1) < 0.05 or abs(total - 100) < 5):
        raise ValueError(f"its shares add up to {total:g}: they must be votes, or add up to 1 or 100")
    return soft_label(weights)


def soft_label(weights: list[tuple[str, float]]) -> Label:
    total = sum(weight for _, weight in weights)
    shares: dict[str, float] = {}
    for key, weight in weights:
        if weight:
            shares[key] = shares.get(key, 0) + weight / total
    return Label(max(sorted(shares), key=shares.__getitem__), shares if len(shares) > 1 else None)


def _number(value: Json) -> float:
    """Returns NaN for what is no number."""
    if isinstance(value, str) and re.fullmatch(r"[1-9]\d{0,2},\d{3}", value.strip()):
        raise ValueError(f"the comma in {value!r} could mark thousands or decimals: remove it, or write a point")
    try:
        return float(value.replace(",", ".") if isinstance(value, str) else value)
    except (TypeError, ValueError, OverflowError):
        return math.nan


def way_of(column: Sequence[Cell], first_id: int | None) -> Way:
    """Says how the numbers among one question's labels count. Raises ValueError."""
    numbers = [cell for cell in column if cell.is_number]
    if not numbers:
        return None
    misfits: dict[Way, str] = {}
    for cell in numbers:
        for way in WAYS - cell.readings.keys():
            misfits.setdefault(way, f"{cell.value!r:.60} ({cell.where}) cannot be from {way}")
    left = [way for way in WAYS if way not in misfits]

    if first_id is not None:
        if first_id in misfits:
            raise ValueError(misfits[first_id])
        return first_id
    if not left:
        raise ValueError(f"its numbers count neither from 0 nor from 1: {misfits[0]}; {misfits[1]}")
    if column[0].type == "score":
        # In JSON, a number is a level and text is a description, wherever both could be meant.
        is_text = isinstance(unpacked(numbers[0].value), str)
        return 0 if 0 in left and not is_text else left[0]
    if None in left:
        return None
    if len(numbers) < len(column):
        raise ValueError(f"{numbers[0].where} has a number among names: correct it, or add --first-id N")
    if len(left) > 1:
        raise ValueError("its class ids could count from 0 or from 1: add --first-id 0 or --first-id 1")
    return left[0]
