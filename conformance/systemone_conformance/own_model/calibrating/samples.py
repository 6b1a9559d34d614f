"""Labelled questions as arrays, grouped by everything that their calibration depends on."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from systemone_reference.model import Family
from systemone_reference.values import Json

from ...comparison.gaps import FLOOR
from ..reading.labelled import Example

Floats = NDArray[np.float64]
Ints = NDArray[np.intp]
Bools = NDArray[np.bool_]
LOWEST_SCORE = -1e6  # stands for minus infinity
MOST_DECIMALS = 6


@dataclass(frozen=True)
class Kind:
    usual_key: str  # of the temperature, as in the GGUF
    media: bool
    type: str
    options: int
    prompts: int
    outputs: int  # more than the options, for a rating scale

    @property
    def key(self) -> str:
        return "image" if self.media else self.usual_key


@dataclass(frozen=True)
class Group:
    kind: Kind
    scores: Floats  # question, prompt, output
    right: Ints
    shares: Floats  # question, option: how much of the label it has
    known: Bools  # question, option: false where a server's probability is 0, which does not say how small it was
    request: Ints
    held_out: Bools

    def __len__(self) -> int:
        return len(self.right)

    def only(self, chosen: Bools) -> "Group":
        arrays = (self.scores, self.right, self.shares, self.known, self.request, self.held_out)
        return Group(self.kind, *(array[chosen] for array in arrays))  # type: ignore[arg-type]

    def log_probabilities(self, temperature: float, bias: Floats | float = 0.0) -> Floats:
        """As the reference's calibrate does, for many questions at once. A rating scale gives [false, true]."""
        logits = (self.scores + bias) / temperature
        logs: Floats = _log_sum(logits - _log_sum(logits, 2)[:, :, None], 1) - np.log(self.kind.prompts)
        if self.kind.outputs == self.kind.options:
            return logs
        truth = np.log(np.linspace(0, 1, self.kind.outputs)[1:])  # the lowest rating adds nothing to it
        return np.stack([_log_sum(logs[:, :-1] + truth[::-1], 1), _log_sum(logs[:, 1:] + truth, 1)], axis=1)

    def probabilities(self, temperature: float, bias: Floats | float = 0.0) -> Floats:
        return np.exp(self.log_probabilities(temperature, bias))

    def losses(self, temperature: float, bias: Floats | float = 0.0) -> Floats:
        """The log loss among the options whose probability is known.

        A temperature changes the ratio of two probabilities in the same way whatever the others are. So leaving out
        those that were rounded to 0 keeps a fit unbiased, where any number put in their place would pull it.
        """
        logs = self.log_probabilities(temperature, bias)
        if not self.known.all():
            logs -= _log_sum(np.where(self.known, logs, LOWEST_SCORE), 1)[:, None]
        losses: Floats = -(self.shares * self.known * logs).sum(axis=1)
        return losses

    @property
    def telling(self) -> Bools:
        """The questions whose loss depends on the temperature, and those that have only one option."""
        has_rival = self.known.sum(axis=1) >= min(2, self.kind.options)
        telling: Bools = has_rival & ((self.shares * self.known).sum(axis=1) > 0)
        return telling


def _log_sum(logs: Floats, axis: int) -> Floats:
    """log(sum(exp(logs))), without overflow."""
    top = logs.max(axis=axis, keepdims=True)
    total: Floats = (top + np.log(np.exp(logs - top).sum(axis=axis, keepdims=True))).squeeze(axis)
    return total


class Samples:
    def __init__(self, family: Family, from_server: bool) -> None:
        self._family, self._from_server = family, from_server
        self._found: dict[Kind, list[tuple[Floats, int, Floats, int, bool]]] = defaultdict(list)

    def add(self, number: int, example: Example, answer: Json) -> None:
        """Raises LookupError or ValueError if a server's reply lacks a labelled question or option."""
        for name, label in example.labels.items():
            given = answer["response"]["answers"][name]
            if self._from_server:  # probabilities, with its own calibration already in them
                p = given.get("probabilities") or {"false": 1 - given["noul"], "true": given["noul"]}
                keys = sorted(p, key=int) if given["type"] == "score" else list(p)
                numbers = np.array([[p[key] for key in keys]], dtype=float)
            else:
                keys = next(question["options"] for question in answer["questions"] if question["id"] == name)
                numbers = np.maximum(answer["scores"][name], LOWEST_SCORE)
            shares = np.zeros(len(keys))
            for key, share in label.spread.items():
                shares[keys.index(key)] = share
            bucket = f"{given['type']}.{self._family.bucket(len(keys))}"
            kind = Kind(bucket, bool(answer.get("media")), given["type"], len(keys), *numbers.shape)
            self._found[kind].append((numbers, keys.index(label.key), shares, number, example.held_out))

    def groups(self) -> tuple[list[Group], int | None]:
        """The groups, and the decimals that a server rounds to, if that turned any probability into 0."""
        columns = {kind: list(map(np.array, zip(*found, strict=True))) for kind, found in self._found.items()}
        decimals = _decimals([numbers for numbers, *_ in columns.values()]) if self._from_server else None
        return list(self._groups(columns, decimals)), decimals

    def _groups(self, columns: dict[Kind, list[Json]], decimals: int | None) -> Iterator[Group]:
        for kind, (numbers, right, shares, request, held_out) in columns.items():
            known = numbers[:, 0] > FLOOR if self._from_server else np.ones(shares.shape, dtype=bool)
            scores = np.log(_without_zeros(numbers, decimals)) if self._from_server else numbers
            yield Group(kind, scores, right, shares, known, request, held_out)


def _without_zeros(p: Floats, decimals: int | None) -> Floats:
    """For the figures; the fit does not use these. The zeros of an answer share what its other options leave.

    >>> _without_zeros(np.array([[[0.99, 0, 0, 0, 0, 0]]]), 2).round(4).tolist()
    [[[0.99, 0.002, 0.002, 0.002, 0.002, 0.002]]]
    """
    if decimals is None:
        return np.maximum(p, FLOOR)
    largest = 10.0**-decimals / 2  # that rounds to 0
    left = np.maximum(1 - p.sum(axis=2, keepdims=True), largest)
    return np.where(p > 0, p, np.minimum(left / np.maximum((p <= 0).sum(axis=2, keepdims=True), 1), largest / 2))


def _decimals(probabilities: Sequence[Floats]) -> int | None:
    p = np.concatenate([each.ravel() for each in probabilities])
    if p.min() > 0:
        return None
    # A server may round in single precision, and then print 0.13 as 0.12999999523.
    return next((n for n in range(1, MOST_DECIMALS + 1) if np.allclose(p, p.round(n), rtol=1e-7, atol=1e-15)), None)
