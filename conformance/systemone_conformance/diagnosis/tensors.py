"""Which intermediate tensor is the first that is wrong, and which operations make it.

llama.cpp names only some of its tensors, and the names change between builds. So a step of the NumPy engine is right
if any tensor of the graph has its values. A port's tensors come without a graph, and go by their names.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from systemone_fixtures.models.engine.steps import ATTENTION, Step

from ..core.graphs import Operand, Operation, Tensor
from ..targets.llama.output import MOVES

VIEWS = ("VIEW", "RESHAPE", "PERMUTE", "TRANSPOSE")
GROWTH = 3  # a right operation magnifies the error of its inputs by less than this
UNLIKE = 0.7  # with such an error, a tensor is as likely to be another one
PRINTED_TO = 5e-5
MOST_SUSPECTS = 3
MOST_PADDING = 16  # times its rows, that a head's tensor may have


@dataclass(frozen=True, eq=False)
class Match:
    step: Step
    errors: dict[Tensor, float]  # of each tensor that could be it

    @property
    def error(self) -> float:
        return min(self.errors.values(), default=1.0)

    def is_named(self, tensor: Tensor) -> bool:
        made = tensor.made_by
        sources = made.sources if made and self.step.weight and made.name in self.step.operations else ()
        return tensor.name == self.step.name or any(_uncopied(each.name) == self.step.weight for each in sources)


def matched(steps: Sequence[Step], tensors: Sequence[Tensor]) -> list[Match]:
    """This leaves out the steps that nothing stands for, as in a port that keeps only some tensors."""
    found = []
    for step in steps:
        match = Match(step, {})
        match.errors.update({each: error_of(each, step) for each in _candidates(tensors, match)})
        found += [match] if match.errors else []
    is_printed = any(each.total is not None for each in tensors)
    while is_printed and found and not any(map(found[-1].is_named, found[-1].errors)):
        found.pop()  # llama-eval-callback can exit before it has printed its last tensors
    # A build can lay a tensor out in another way, or never store it. Then it looks wrong, but what follows is right.
    return [each for number, each in enumerate(found) if each.error < UNLIKE or _spreads(each, found[number + 1 :])]


def _candidates(tensors: Sequence[Tensor], match: Match) -> list[Tensor]:
    """If all rows were computed, a later copy of the last ones must not hide that another row is wrong."""
    fitting = [each for each in tensors if _could_be(each, match)]
    whole = [each for each in fitting if each.values.size >= match.step.values.size]
    return whole if any(map(match.is_named, whole)) else fitting


def _could_be(tensor: Tensor, match: Match) -> bool:
    """Only the last rows may be computed. A head's tensor may have more rows than the step, in any order."""
    step, size = match.step, tensor.values.size
    if not (size and tensor.made_by):
        return bool(size) and match.is_named(tensor)
    if size <= step.values.size:
        return not size % step.values[0].size
    if _is_narrow(step) and size > MOST_PADDING * step.values.size:
        return False
    return step.layer == "head" and (match.is_named(tensor) or tensor.made_by.name in step.operations)


def _is_narrow(step: Step) -> bool:
    """Its rows are lone numbers, and something near those is found in any large tensor."""
    return bool(step.values[0].size == 1)


def _spreads(match: Match, later: Sequence[Match]) -> bool:
    sums = [each for each in later if "ADD" in each.step.operations and not each.step.layer]
    wide = [each for each in later if not _is_narrow(each.step)]
    return all(each.error > min(match.error, 1) / 100 for each in sums[:1] or wide[-1:])


def error_of(tensor: Tensor, step: Step) -> float:
    """This is the error of the worst row, as a share of that row's size, or of a usual row's if that is larger."""
    right = step.values.reshape(len(step.values), -1)
    if tensor.values.size % right.shape[1]:
        return math.inf
    got, sizes = tensor.values.reshape(-1, right.shape[1]), np.linalg.norm(right, axis=1)
    sizes = np.maximum(sizes, np.median(sizes) or sizes.max() or 1)
    with np.errstate(all="ignore"):
        if tensor.total is not None:
            error = _error_in_print(got, tensor.total, right[-len(got) :]) if len(got) <= len(right) else 0
        elif len(got) <= len(right):
            error = np.max(np.linalg.norm(got - right[-len(got) :], axis=1) / sizes[-len(got) :])
        else:
            error = np.max([np.nanmin(np.linalg.norm(got - row, axis=1)) for row in right] / sizes)
    return float(error) if np.isfinite(error) else math.inf


def _error_in_print(got: np.ndarray, total: float, right: np.ndarray) -> float:
    """Errors that are independent add up in a sum as the values do."""
    known, whole = ~np.isnan(got), float(np.linalg.norm(right)) or 1
    usual = max(whole / math.sqrt(right.size), math.sqrt(np.mean(right[known] ** 2)))
    in_values = math.sqrt(np.mean(np.maximum(np.abs(got - right)[known] - PRINTED_TO, 0) ** 2)) / usual
    return float(np.max([in_values, abs(total - right.sum(dtype=float)) / max(whole, abs(right.sum())) / 3]))


def first_wrong(matches: Sequence[Match], limit: float) -> Match | None:
    """Rounding makes the errors grow from step to step, and a fault makes them jump. `limit` is that of the answer."""
    jumps, so_far = [], limit / 10
    for match in matches:
        jumps.append(min(match.error, 10) / so_far)
        so_far = max(so_far, min(match.error, 10))
    enough = max(GROWTH, max(jumps, default=0) / 4)
    return next((match for match, jump in zip(matches, jumps, strict=True) if jump > enough), None)


def suspects(wrong: Match, matches: Sequence[Match], tensors: Sequence[Tensor]) -> tuple[Operation, ...]:
    """These lie between the wrong tensor and the right ones that it is made of. The nearest comes first."""
    before = matches[: matches.index(wrong)]
    right = {tensor for each in before for tensor, error in each.errors.items() if error <= each.error * 1.001}
    expected = wrong.step.operations

    def unlikeness(tensor: Tensor) -> tuple[bool, float, bool]:
        assert tensor.made_by
        return not wrong.is_named(tensor), min(wrong.errors[tensor], UNLIKE), tensor.made_by.name not in expected

    # A head's tensors have no names, and one of the trunk may be as near to a wrong one as its own is.
    trunk = [min(each.errors, key=each.errors.__getitem__) for each in before if each.step.layer != "head"]
    earlier = tensors[: tensors.index(trunk[-1])] if trunk and wrong.step.layer == "head" else ()
    candidates = (each for each in wrong.errors if each.made_by and each not in right and each not in earlier)
    own = min(candidates, key=unlikeness, default=None)
    # There may be no graph, or it may lack the step.
    if own is None or ((wrong.step.weight or _is_narrow(wrong.step)) and not wrong.is_named(own)):
        return operations_of(wrong.step)
    found, waiting = list[Operation](), [own]
    for tensor in waiting:
        assert tensor.made_by
        if (name := tensor.made_by.name) in expected or name not in (*VIEWS, *MOVES):
            found.append(tensor.made_by)
        if name != "GET_ROWS":
            waiting += [each for each in _sources(tensor, tensors) if each not in right and each not in waiting]
    is_few = len({each.name for each in found}) <= MOST_SUSPECTS
    return tuple(each for each in found if is_few or each.name in expected) or operations_of(wrong.step)


def operations_of(step: Step, tokens: int = 0, flash_attention: bool | None = None) -> tuple[Operation, ...]:
    """This is how the pinned llama.cpp computes the step, perhaps for a prompt of another length."""
    result = Operand(step.name, "f32", (*step.values.shape[:0:-1], tokens or len(step.values)))
    weight = Operand(step.weight, step.weight_type.lower().replace("_k", "_K"), step.weight_shape[::-1])
    unused = {None: (), True: ATTENTION[1:3], False: ATTENTION[:1]}[flash_attention]
    names = (name for name in step.operations if step.operations != ATTENTION or name not in unused)
    return tuple(Operation(name, result, (weight,) if step.weight else ()) for name in names)


def _sources(tensor: Tensor, tensors: Sequence[Tensor]) -> list[Tensor]:
    """Each is the latest of its name. What is read from a KV cache comes from the latest write to it."""
    assert tensor.made_by
    earlier = [each for each in tensors[: tensors.index(tensor)][::-1] if each.made_by]
    writes = [each for each in earlier if each.made_by and each.made_by.name == "SET_ROWS"]
    found = []
    for name in (_uncopied(source.name) for source in tensor.made_by.sources):
        found += [each for each in earlier if each.name == name][:1]
        found += [each for each in writes if each.name.startswith(f"{name} (")][:1]
    return found


def _uncopied(name: str) -> str:
    """
    >>> _uncopied("CUDA0#blk.0.ffn_up.weight#0")
    'blk.0.ffn_up.weight'
    """
    return re.sub(r"^\S+?#(.*)#\d+$", r"\1", name)
