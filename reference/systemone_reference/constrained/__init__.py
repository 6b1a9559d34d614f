"""This package lets a model write only JSON, the other way to a typed answer. Start reading at automaton.py."""

from .arrays import ITEM_KINDS, ArrayProbe, array_probe
from .automaton import MAX_DEPTH, START, NotJson, State, advance, is_complete
from .masks import TokenMasks

__all__ = [
    "ITEM_KINDS",
    "MAX_DEPTH",
    "START",
    "ArrayProbe",
    "NotJson",
    "State",
    "TokenMasks",
    "advance",
    "array_probe",
    "is_complete",
]
