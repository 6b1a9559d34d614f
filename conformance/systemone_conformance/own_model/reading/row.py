"""A row of a user's file is the same whatever the format. This module finds its fields."""

import json
import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import islice

from systemone_reference.values import Json

MOST_LISTED = 30
MISSING = object()  # stands for a field that the row lacks
REPEATED = object()  # stands for the cells of columns that have one name


@dataclass(frozen=True)
class Row:
    line: int  # in Parquet and inside a document's list, the number of the row
    where: str
    fields: dict[str, Json]
    text: str | None = None  # as it was written, if the file is JSON
    in_table: bool = False
    part: str | None = None  # "train" in a document such as {"train": [...], "test": [...]}
    class_names: Mapping[str, Sequence[str]] = field(default_factory=dict)  # by column


class Number(float):
    """A number remembers how it was spelt, since that reaches the prompt."""

    def __init__(self, spelling: str) -> None:
        self.spelling = spelling


DECODER = json.JSONDecoder(parse_float=Number, parse_constant=Number)


def unpacked(value: Json, starts: tuple[str, ...] = ("{", "[")) -> Json:
    """Returns the object or array that a field holds as JSON text, or else the field.

    >>> unpacked('{"a": 1}'), unpacked("[urgent] help"), unpacked("12")
    ({'a': 1}, '[urgent] help', '12')
    """
    if isinstance(value, str) and value.lstrip().startswith(starts):
        with suppress(ValueError, RecursionError):
            return DECODER.decode(value)
    return value


@lru_cache(2**16)
def tidied(text: str) -> str:
    """Removes the differences that typing and spreadsheets make to a name or a label.

    >>> tidied(" Yes. "), tidied("2.0"), tidied("2,00"), tidied("2.000e+00"), tidied("Card_arrival")
    ('yes', '2', '2', '2', 'card arrival')
    """
    words = unicodedata.normalize("NFKC", text).replace("_", " ").casefold().split()
    return re.sub(r"^(-?\d+)(?:[.,]0{1,2}|(?:[.,]0+)?e\+0+)$", r"\1", " ".join(words)).removesuffix(".")


def pick(value: Json, path: str) -> Json:
    """Returns the field at a dotted path, or MISSING. Raises ValueError if two fields fit.

    >>> row = {"Meta": '{"tags": ["a", "b"]}', "v1.2": 3}
    >>> pick(row, "meta.tags.1"), pick(row, "v1.2")
    ('b', 3)
    """
    value = unpacked(value)
    if (whole := _member(value, path)) is not MISSING:
        return whole
    for dot in re.finditer(r"\.", path):
        inner = _member(value, path[: dot.start()])
        if inner is not MISSING and (found := pick(inner, path[dot.end() :])) is not MISSING:
            return found
    return MISSING


def _member(value: Json, name: str) -> Json:
    if isinstance(value, list):
        return value[int(name)] if name.isdecimal() and int(name) < len(value) else MISSING
    if not isinstance(value, dict):
        return MISSING
    wanted = tidied(name)
    keys = [name] if name in value else [key for key in value if tidied(key) == wanted]
    if len(keys) > 1 or (keys and value[keys[0]] is REPEATED):
        raise ValueError(f"several fields are named {name!r}: rename all but one")
    return value[keys[0]] if keys else MISSING


def has(rows: Iterable[Row], path: str) -> bool:
    return any(pick(row.fields, path) is not MISSING for row in rows)


def require(rows: Sequence[Row], flag: str, path: str) -> str:
    if not has(rows, path):
        raise ValueError(f"{flag} {path!r} is not in it: {fields_found(rows)}")
    return path


def named(rows: Iterable[Row], usual: Iterable[str]) -> dict[str, str]:
    """Returns the usual names that the rows have, each with the rows' own spelling."""
    own = {tidied(key): key for row in rows for key in row.fields}
    return {name: own[tidied(name)] for name in usual if tidied(name) in own}


def by_path(row: Row) -> dict[str, Json]:
    """Returns the row's fields, and then those directly inside them."""
    found = {key: unpacked(value) for key, value in row.fields.items()}
    for key, value in list(found.items()):
        if isinstance(value, dict):
            found |= {f"{key}.{name}": unpacked(inner) for name, inner in value.items()}
    return found


def fields_found(rows: Sequence[Row]) -> str:
    return f"its fields are {quoted(by_path(rows[0]))}"


def quoted(names: Collection[str]) -> str:
    more = " and more" if len(names) > MOST_LISTED else ""
    return ", ".join(repr(name[:60]) for name in islice(names, MOST_LISTED)) + more
