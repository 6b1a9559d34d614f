"""One row of a user's file, whatever its format, and finding a field in it."""

import json
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from functools import lru_cache
from typing import Self

import msgspec
from systemone_reference.values import Json

from ...core.text import name_of, place

MOST_LISTED = 30


class Gap(Enum):
    MISSING = "the row has no such field"
    REPEATED = "several columns have this name"


MISSING = Gap.MISSING


@dataclass(frozen=True)
class Row:
    line: int  # in Parquet and inside a document's list, the number of the row
    fields: dict[str, Json]
    text: str | None = None  # as it was written, if the file is JSON
    in_table: bool = False
    part: str | None = None  # "train" in a document such as {"train": [...], "test": [...]}
    item: str = ""  # "train[7]" in such a document
    class_names: Mapping[str, Sequence[str]] = field(default_factory=dict)  # by column, if the file lists them

    def where(self, source: str) -> str:
        return f"{name_of(source)}, {self.item}" if self.item else place(source, self.line)


@lru_cache(4096)
def plain(text: str) -> str:
    """A name or a label, without the differences that typing and spreadsheets make.

    >>> plain(" Yes. "), plain("2.0"), plain("2,00"), plain("2.000e+00"), plain("Card_arrival")
    ('yes', '2', '2', '2', 'card arrival')
    """
    words = unicodedata.normalize("NFKC", text).replace("_", " ").casefold().split()
    return re.sub(r"^(-?\d+)(?:[.,]0{1,2}|(?:[.,]0+)?e\+0+)$", r"\1", " ".join(words)).removesuffix(".")


def pick(value: Json, path: str) -> Json:
    """The field at a dotted path, or MISSING. Raises ValueError if the path could mean two fields.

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
    found = [value[name]] if name in value else [each for key, each in value.items() if plain(key) == plain(name)]
    if len(found) > 1 or (found and found[0] is Gap.REPEATED):
        raise ValueError(f"several fields are named {name!r}: rename all but one")
    return found[0] if found else MISSING


def paths_in(rows: Iterable[Row], depth: int) -> list[str]:
    """The fields of these rows, and those inside them down to `depth`."""

    def walk(value: Json, levels: int) -> Iterator[str]:
        for key, inner in value.items() if isinstance(value, dict) else ():
            yield key
            if levels > 1:
                yield from (f"{key}.{path}" for path in walk(unpacked(inner), levels - 1))

    return sorted(dict.fromkeys(path for row in rows for path in walk(row.fields, depth)), key=lambda p: p.count("."))


def named(rows: Iterable[Row], usual: Sequence[str]) -> list[str]:
    """The rows' own spellings of the usual names that they have."""
    own = {plain(path): path for path in reversed(paths_in(rows, 1))}
    return [own[plain(name)] for name in usual if plain(name) in own]


def fields_found(rows: Iterable[Row]) -> str:
    paths = paths_in(rows, 2)
    more = f" and {len(paths) - MOST_LISTED} more" if len(paths) > MOST_LISTED else ""
    return f"its fields are {quoted(paths[:MOST_LISTED])}{more}" if paths else "it has no fields"


def quoted(names: Iterable[str]) -> str:
    return ", ".join(repr(name[:60]) for name in names)


class Number(float):
    """A number with a point or an exponent, which remembers how it was spelt."""

    spelling: str

    def __new__(cls, spelling: str) -> Self:
        number = super().__new__(cls, spelling)
        number.spelling = spelling
        return number


DECODER = json.JSONDecoder(parse_float=Number, parse_constant=Number)


def _as_spelt(value: object) -> msgspec.Raw:
    if not isinstance(value, Number):
        raise ValueError("it holds binary data")
    return msgspec.Raw(value.spelling.encode())


def as_json(value: Json) -> str:
    """Raises ValueError for what JSON in UTF-8 cannot hold.

    >>> as_json(DECODER.decode('{"z": 20.0, "a": [20, 1.50, 1E2]}'))
    '{"z":20.0,"a":[20,1.50,1E2]}'
    """
    return msgspec.json.encode(value, enc_hook=_as_spelt).decode()


def unpacked(value: Json, starts: tuple[str, ...] = ("{", "[")) -> Json:
    """The object or array that a field holds as JSON text, or else the field as it is.

    >>> unpacked('{"a": 1}'), unpacked("[urgent] help"), unpacked("12")
    ({'a': 1}, '[urgent] help', '12')
    """
    if isinstance(value, str) and value.lstrip().startswith(starts):
        try:
            return DECODER.decode(value)
        except (ValueError, RecursionError):
            pass
    return value
