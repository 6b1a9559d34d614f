"""A mask says which tokens of a vocabulary may come next. A token is admitted when all its bytes are."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from os import PathLike
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from .automaton import MAX_DEPTH, MOVES, NotJson, State, advance, is_complete, uses_stack

MODES = list(MOVES)
REFUSED, NEEDS_STACK = len(MODES), len(MODES) + 1

# A token's demand on the stack: how the stack must end, and how much deeper the token makes it.
Demand = tuple[bytes, int]


class TokenMasks:
    """`pieces` has the bytes of each token, or None for a special one. `end_tokens` end the text."""

    def __init__(self, pieces: Sequence[bytes | None], end_tokens: Collection[int] = ()) -> None:
        self.pieces = tuple(pieces)
        self.end_tokens = sorted(end_tokens)
        self._always: dict[str, NDArray[np.bool_]] = {}
        self._depending: dict[str, dict[Demand, NDArray[np.intp]]] = {}
        for mode, outcome in zip(MODES, _run_without_stack(self.pieces), strict=True):
            self._always[mode] = outcome < REFUSED
            groups = defaultdict(list)
            for token in np.flatnonzero(outcome == NEEDS_STACK):
                for demand in _demands(mode, self.pieces[token] or b""):
                    groups[demand].append(token)
            self._depending[mode] = {demand: np.array(tokens) for demand, tokens in groups.items()}

    @classmethod
    def from_gguf(cls, path: str | PathLike[str]) -> Self:
        from ..runtime.engine.vocabulary import Vocabulary  # importing it loads llama.cpp

        vocabulary = Vocabulary(Path(path))
        try:
            return cls(vocabulary.pieces(), vocabulary.end_tokens())
        finally:
            vocabulary.close()

    def mask(self, state: State) -> NDArray[np.bool_]:
        """Return True for each admitted token."""
        mask = self._always[state.mode].copy()
        for (ending, growth), tokens in self._depending[state.mode].items():
            if state.stack.endswith(ending) and len(state.stack) + growth <= MAX_DEPTH:
                mask[tokens] = True
        mask[self.end_tokens] = is_complete(state)
        return mask

    def why_refused(self, state: State, token: int) -> str | None:
        """Give the same answer as `mask`, the slow way and with its reason."""
        if token in self.end_tokens:
            return None if is_complete(state) else "it ends the text, and the document is not complete"
        if not (piece := self.pieces[token]):
            return "it is a special token" if piece is None else "it has no bytes"
        try:
            advance(state, piece)
        except NotJson as error:
            return f"its {error}"
        return None


def _run_without_stack(pieces: Sequence[bytes | None]) -> Iterator[NDArray[np.intp]]:
    """Yield for each mode where every token ends: in a mode, REFUSED, or NEEDS_STACK. All tokens step together."""
    table = np.full((len(MODES), 256), REFUSED)
    for row, mode in enumerate(MODES):
        for byte, following in MOVES[mode].items():
            table[row, byte] = NEEDS_STACK if uses_stack(mode, byte) else MODES.index(following)
    data = np.frombuffer(b"".join(piece or b"" for piece in pieces), np.uint8)
    lengths = np.array([len(piece or b"") for piece in pieces])
    starts = np.cumsum(lengths) - lengths

    for row in range(len(MODES)):
        outcome = np.where(lengths > 0, row, REFUSED)
        going, offset = np.flatnonzero(lengths), 0
        while going.size:
            outcome[going] = table[outcome[going], data[starts[going] + offset]]
            offset += 1
            going = going[(outcome[going] < REFUSED) & (lengths[going] > offset)]
        yield outcome


def _demands(mode: str, piece: bytes, ending: bytes = b"") -> Iterator[Demand]:
    """Yield each end of a stack on which the token is admitted. Where it runs out of stack, try both brackets."""
    state, deepest = State(mode, ending), len(ending)
    try:
        for byte in piece:
            state = advance(state, bytes([byte]))
            deepest = max(deepest, len(state.stack))
    except NotJson as error:
        if not error.state.stack and uses_stack(error.state.mode, error.byte):
            yield from _demands(mode, piece, b"[" + ending)
            yield from _demands(mode, piece, b"{" + ending)
    else:
        yield ending, deepest - len(ending)
