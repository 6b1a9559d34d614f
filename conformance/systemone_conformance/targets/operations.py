"""Which operations of a model ran on which device. Their names are ggml's."""

from collections.abc import Iterable
from typing import TypeAlias

Operations: TypeAlias = tuple[tuple[str, str], ...]  # a device, and an operation that it ran

FELL_BACK = "what fell back to the CPU"
FLASH_ATTENTION = "FLASH_ATTN_EXT"
# A GPU build leaves a few steps to the CPU by design, such as looking up embeddings. These it should not.
ARITHMETIC = (
    *("MUL_MAT", "MUL_MAT_ID", "RMS_NORM", "NORM", "L2_NORM", "SOFT_MAX", "ROPE", FLASH_ATTENTION),
    *("SWIGLU", "GEGLU", "GEGLU_ERF", "GATED_DELTA_NET", "SSM_CONV", "SOLVE_TRI", "IM2COL", "CONV_2D"),
)


def fallen_back(operations: Iterable[tuple[str, str]]) -> list[str]:
    """The arithmetic that the CPU did. BLAS and AMX are on the CPU too.

    >>> fallen_back([("CPU", "GET_ROWS"), ("CUDA0", "MUL_MAT"), ("CPU", "RMS_NORM")])
    ['RMS_NORM']
    """
    return sorted({name for device, name in operations if device in ("CPU", "BLAS", "AMX") and name in ARITHMETIC})
