"""These are the steps from scores to an answer that only the makers' code has."""

from ..text import as_text
from ..values import Json


def clamped(temperature: float) -> float:
    """
    >>> clamped(0.1006), clamped(2.0), clamped(7.0)
    (0.5, 2.0, 5.0)
    """
    return min(5.0, max(0.5, temperature))


def plain_text(description: Json) -> Json:
    """
    >>> plain_text({"b": 1, "a": None})
    '{"b": 1, "a": null}'
    """
    return as_text(description)
