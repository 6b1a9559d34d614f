"""Labelled questions as arrays, grouped by everything that their calibration depends on."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from systemone_reference import Reply
from systemone_reference.model import Family

from ...comparison.compare import SMALLEST
from ...comparison.conventions import decimals_of
from ...comparison.replies import shares_of
from ..reading.labelled import Example

Floats = NDArray[np.float64]
Ints = NDArray[np.intp]
Bools = NDArray[np.bool_]
_log_sum = np.logaddexp.reduce
LOWEST_SCORE = -1e6  # stands for minus infinity


@dataclass(frozen=True)
class QuestionKind:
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
class QuestionGroup:
    kind: QuestionKind
    scores: Floats  # question, prompt, output
    right: Ints
    shares: Floats  # question, option: how much of the label it has
    known: Bools  # question, option: false where a server's probability is 0, which does not say how small it was
    request: Ints
    held_out: Bools

    def __len__(self) -> int:
        return len(self.right)

    def only(self, chosen: Bools) -> "QuestionGroup":
        arrays = (self.scores, self.right, self.shares, self.known, self.request, self.held_out)
        return QuestionGroup(self.kind, *(array[chosen] for array in arrays))  # type: ignore[arg-type]

    def log_probabilities(self, temperature: float, bias: Floats) -> Floats:
        """This is the reference's calibrate, for many questions at once. A rating scale gives [false, true]."""
        logits = (self.scores + bias) / temperature
        logs: Floats = _log_sum(logits - _log_sum(logits, 2)[:, :, None], 1) - np.log(self.kind.prompts)
        if self.kind.outputs == self.kind.options:
            return logs
        truth = np.log(np.linspace(0, 1, self.kind.outputs)[1:])  # the lowest rating adds nothing to it
        return np.stack([_log_sum(logs[:, :-1] + truth[::-1], 1), _log_sum(logs[:, 1:] + truth, 1)], axis=1)

    def probabilities(self, temperature: float, bias: Floats) -> Floats:
        return np.exp(self.log_probabilities(temperature, bias))

    def losses(self, temperature: float, bias: Floats) -> Floats:
        """This is the log loss among the options whose probability is known.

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
        """These questions have a loss that depends on the temperature, or only one option."""
        has_rival = self.known.sum(axis=1) >= min(2, self.kind.options)
        telling: Bools = has_rival & ((self.shares * self.known).sum(axis=1) > 0)
        return telling


Rows = dict[QuestionKind, list[tuple[Floats, int, Floats, int, bool]]]


def add_rows(rows: Rows, number: int, example: Example, reply: Reply, family: Family) -> None:
    """This raises LookupError or ValueError if a server's reply lacks a labelled question or option."""
    for name, label in example.labels.items():
        given = reply.body["answers"][name]
        if "scores" in given:
            keys = given["options"]
            numbers = np.maximum(given["scores"], LOWEST_SCORE)
        else:  # a server's probabilities, with its own calibration already in them
            p = shares_of(given)
            keys = sorted(p, key=int) if given["type"] == "score" else list(p)
            numbers = np.array([[p[key] for key in keys]], dtype=float)
        shares = np.zeros(len(keys))
        for key, share in label.spread.items():
            shares[keys.index(key)] = share
        bucket = f"{given['type']}.{family.bucket(len(keys))}"
        kind = QuestionKind(bucket, bool(reply.body.get("media")), given["type"], len(keys), *numbers.shape)
        rows.setdefault(kind, []).append((numbers, keys.index(label.key), shares, number, example.held_out))


def grouped(rows: Rows, from_server: bool) -> tuple[list[QuestionGroup], int | None]:
    """This also gives the decimals that a server rounds to, if that turned any probability into 0."""
    seen = {p for own in rows.values() for numbers, *_ in own if from_server for p in numbers.flat}
    groups = []
    decimals = decimals_of(seen) if 0 in seen else None
    for kind, own in rows.items():
        numbers, right, shares, request, held_out = map(np.array, zip(*own, strict=True))
        known = numbers[:, 0] > SMALLEST if from_server else np.ones(shares.shape, dtype=bool)
        scores = np.log(_without_zeros(numbers, decimals)) if from_server else numbers
        groups.append(QuestionGroup(kind, scores, right, shares, known, request, held_out))
    return groups, decimals


def _without_zeros(p: Floats, decimals: int | None) -> Floats:
    """Only the figures use these, and not the fit. The zeros of an answer share what its other options leave.

    >>> _without_zeros(np.array([[[0.99, 0, 0, 0, 0, 0]]]), 2).round(4).tolist()
    [[[0.99, 0.002, 0.002, 0.002, 0.002, 0.002]]]
    """
    if decimals is None:
        return np.maximum(p, SMALLEST)
    largest = 10.0**-decimals / 2  # that rounds to 0
    left = np.maximum(1 - p.sum(axis=2, keepdims=True), largest)
    return np.where(p > 0, p, np.minimum(left / np.maximum((p <= 0).sum(axis=2, keepdims=True), 1), largest / 2))
