"""JSON that is written again as it was read. Key order and the spelling of a number both reach the prompt."""

import json
from typing import Self

import msgspec
from systemone_reference.values import Json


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
