"""The right tensors of one prompt as a file for a porter, and a port's own held against them."""

import zipfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from systemone_fixtures.models.engine.steps import Step
from systemone_reference.values import Tokens

from ..comparison.tolerance import IN_FLOAT32, LOW_BIT_WEIGHTS, TEN_BITS, WEIGHT_DISTANCES
from ..core.graphs import Tensor
from ..core.storage import replacing
from ..core.terminal import CannotRun
from ..targets.llama.graphs import printed_tensors, printed_tokens
from .tensors import Match, first_wrong

TOKENS = "inp_tokens"
MARK = b"written by systemone-conformance explain"  # the archive's comment


def write_tensors(path: Path, tokens: Tokens, steps: Sequence[Step]) -> None:
    if path.is_file() and path.stat().st_size and not path.read_bytes().endswith(MARK):
        raise CannotRun(f"{path} is not from `explain`, so it is not overwritten: to compare it, give it to --against")
    with replacing(path) as scratch:
        with scratch.open("wb") as file:
            np.savez(file, allow_pickle=False, **{TOKENS: np.array(tokens)}, **{s.name: s.values for s in steps})
        with zipfile.ZipFile(scratch, "a") as archive:
            archive.comment = MARK


def read_tensors(path: Path) -> tuple[Tokens, list[Tensor]]:
    """The file is a .npz, or what llama-eval-callback prints. It need not have the tokens."""
    if not zipfile.is_zipfile(path):
        text = path.read_text(errors="replace")
        return printed_tokens(text), list(printed_tensors(text))
    try:
        with np.load(path) as archive:
            arrays = {name: archive[name].astype(np.float32).ravel() for name in archive}
    except (ValueError, AttributeError, zipfile.BadZipFile) as error:
        raise CannotRun(f"{path} must hold only arrays of numbers, as numpy.savez writes them ({error})") from None
    return tuple(map(int, arrays.pop(TOKENS, ()))), [Tensor(*each) for each in arrays.items()]


def first_difference(matches: Sequence[Match], steps: Sequence[Step]) -> tuple[Match | None, bool]:
    """The second value says whether the difference is more than a right implementation's rounding."""
    limit = max(TEN_BITS, *(WEIGHT_DISTANCES.get(step.weight_type or "F32", LOW_BIT_WEIGHTS) for step in steps))
    if max(each.error for each in matches) > 2 * limit:
        return first_wrong(matches, limit) or next(each for each in matches if each.error > limit), True
    return first_wrong(matches, IN_FLOAT32), False
