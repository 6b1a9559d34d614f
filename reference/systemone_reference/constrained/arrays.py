"""The empty-array probe asks whether, after "[", the model wants to close the array or to start an item.

Most of the probability of an item sits on merged tokens, such as a quote fused with a word. Offering
only the one-character tokens compares noise, and closes arrays that the model meant to fill.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import ArrayLike

from .automaton import SPACE
from .masks import TokenMasks

# Whether a token's text, less its leading whitespace, starts an item of each kind.
STARTS: dict[str, Callable[[bytes], bool]] = {
    "string": lambda text: text.startswith(b'"'),
    "object": lambda text: text.startswith(b"{"),
    "array": lambda text: text.startswith(b"["),
    "number": lambda text: text[0] in b"-0123456789",
    "boolean": lambda text: b"true".startswith(text) or b"false".startswith(text),
}
ITEM_KINDS = tuple(STARTS)


@dataclass(frozen=True)
class ArrayProbe:
    closers: Sequence[int]
    starts: Mapping[str, Sequence[int]]  # by kind of item

    def closing_probability(self, logits: ArrayLike, kind: str) -> float:
        """Return the chance that one draw from the closers and the item starts is a closer. With none, it is 0."""
        if not self.closers:
            return 0.0
        offered = np.asarray(logits, dtype=np.float64)[[*self.closers, *self.starts[kind]]]
        weights = np.exp(offered - offered.max())
        return float(weights[: len(self.closers)].sum() / weights.sum())


_probes: WeakKeyDictionary[TokenMasks, ArrayProbe] = WeakKeyDictionary()


def array_probe(vocabulary: TokenMasks) -> ArrayProbe:
    """Scan a vocabulary once, and keep the result for as long as the vocabulary lives."""
    if vocabulary not in _probes:
        stripped = ((token, (piece or b"").lstrip(SPACE)) for token, piece in enumerate(vocabulary.pieces))
        texts = {token: text for token, text in stripped if text}
        _probes[vocabulary] = ArrayProbe(
            closers=tuple(token for token, text in texts.items() if text.rstrip(SPACE) == b"]"),
            starts={kind: tuple(t for t, text in texts.items() if starts(text)) for kind, starts in STARTS.items()},
        )
    return _probes[vocabulary]
