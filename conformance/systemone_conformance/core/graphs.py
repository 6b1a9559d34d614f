"""Tensors and operations of a network's graph, and what a diagnosis finds out about them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Operand:
    name: str
    type: str
    shape: tuple[int, ...]  # in ggml's order: the length of a row comes first


@dataclass(frozen=True)
class Operation:
    name: str  # as ggml has it
    result: Operand
    sources: tuple[Operand, ...] = ()
    case: str = ""  # its line for `test-backend-ops --test-file`, if the server itself was seen to run it


@dataclass(frozen=True, eq=False)
class Tensor:
    """A server or a port has computed this."""

    name: str
    values: NDArray[np.float32]  # flat
    made_by: Operation | None = None
    total: float | None = None  # with this sum of all its values, those that are not known are NaN


@dataclass(frozen=True)
class Lead:
    """A lead is what takes a maintainer from a wrong number to the faulty line."""

    suspects: tuple[Operation, ...] = ()
    tensor: str = ""  # the first that is wrong, if the server's tensors were seen
    error: float = 0  # of that tensor, as a share of its size
    switches: tuple[str, ...] = ()  # each of these flags and variables makes the server right
