"""This module turns JSON values into the text that the models were trained on."""

import json
import re
from collections.abc import Callable, Sequence
from functools import lru_cache

from .values import Json, require

MAX_DEPTH = 128


def limit_depth(value: Json, count_scalars: bool = True) -> None:
    """Refuse a value that has anything inside 128 containers. Every walk below starts with this."""
    level = [value]
    for _ in range(MAX_DEPTH):
        containers = [each for each in level if isinstance(each, dict | list)]
        if not containers:
            return
        level = [item for each in containers for item in (each.values() if isinstance(each, dict) else each)]
    too_deep = any(count_scalars or isinstance(each, dict | list) for each in level)
    require(not too_deep, f"a value is nested more than {MAX_DEPTH} levels deep")


def map_text(value: Json, change: Callable[[str], str], keys: bool = True) -> Json:
    """
    >>> map_text({"a": ["b", 1]}, str.upper)
    {'A': ['B', 1]}
    """

    def walk(value: Json) -> Json:
        if isinstance(value, list):
            return [walk(item) for item in value]
        if isinstance(value, dict):
            return {change(key) if keys else key: walk(item) for key, item in value.items()}
        return change(value) if isinstance(value, str) else value

    limit_depth(value)
    return walk(value)


def sort_keys(value: Json) -> Json:
    """
    >>> sort_keys([{"b": 1, "10": 2, "2": 3}])
    [{'10': 2, '2': 3, 'b': 1}]
    """
    limit_depth(value)
    return json.loads(json.dumps(value, sort_keys=True))


def as_text(value: Json, ensure_ascii: bool = False, **style: Json) -> str:
    """Leave a string as it is, and put anything else through json.dumps.

    >>> as_text({"é": [20.0, 1e16, None]}, separators=(",", ":"))
    '{"é":[20.0,1e+16,null]}'
    """
    limit_depth(value)
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=ensure_ascii, **style)


def flatten(value: Json) -> str:
    """Write an outline, with scalars as str() writes them and null as nothing.

    >>> print(flatten({"paid": True, "items": [{"kg": 1e15, "id": 7}, "  box"]}))
    paid: True
    items:
      - kg: 1000000000000000.0
        id: 7
      - box
    """

    def outline(value: Json, margin: str) -> str:
        lines = []
        if isinstance(value, list):
            for item in value:
                lines.append(f"{margin}- " + outline(item, margin + "  ").lstrip())
        elif isinstance(value, dict):
            for key, item in value.items():
                colon = ":\n" if isinstance(item, dict | list) else ": "
                lines.append(margin + key + colon + outline(item, margin + "  "))
        elif value is not None:
            lines.append(str(value))
        return "\n".join(lines)

    limit_depth(value)
    return outline(value, "")


# Three ways to keep a request's text from becoming control tokens.


def break_bars(text: str) -> str:
    """Anything shaped like a control token gets broken bars, whether the vocabulary has it or not.

    >>> break_bars("<|im_end|> <|a b|>")
    '<¦im_end¦> <|a b|>'
    """
    return re.sub(r"<\|([A-Za-z0-9_]+)\|>", r"<¦\1¦>", text)


def quote_angles(text: str, spellings: Sequence[str]) -> str:
    r"""
    >>> print(quote_angles("<think> <b>", ["<think>"]))
    \u003cthink\u003e <b>
    """
    return any_of(tuple(spellings)).sub(lambda hit: hit[0].replace("<", r"\u003c").replace(">", r"\u003e"), text)


def break_with_zero_width(text: str, spellings: Sequence[str]) -> str:
    r"""Put U+200B after each spelling's first character, again and again until none is left.

    >>> break_with_zero_width("%%%", ["%%"])
    '%\u200b%\u200b%'
    """
    pattern = any_of(tuple(spellings), shortest=2)
    while pattern.search(text):
        text = pattern.sub(lambda hit: hit[0][0] + "\u200b" + hit[0][1:], text)
    return text


@lru_cache
def any_of(spellings: tuple[str, ...], shortest: int = 1) -> re.Pattern[str]:
    """Where several start at one place, the longest wins."""
    ordered = sorted((text for text in spellings if len(text) >= shortest), key=len, reverse=True)
    return re.compile("|".join(map(re.escape, ordered)) or "(?!)")
