"""Labelled questions as arrays, grouped by everything that their calibration depends on."""

import zlib
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from systemone_reference.model import Family
from systemone_reference.values import Json

from ...comparison.gaps import FLOOR

Floats = NDArray[np.float64]
Ints = NDArray[np.intp]
HELD_OUT = 0.3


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
    row: Ints
    held_out: NDArray[np.bool_]

    def only(self, chosen: NDArray[np.bool_]) -> "Group":
        return Group(self.kind, self.scores[chosen], self.right[chosen], self.row[chosen], self.held_out[chosen])

    def probabilities(self, temperature: float, bias: Floats | float = 0.0) -> Floats:
        """As the reference's calibrate does, for many questions at once. A rating scale gives [false, true]."""
        logits = (self.scores + bias) / temperature
        weights = np.exp(logits - logits.max(axis=2, keepdims=True))
        p: Floats = (weights / weights.sum(axis=2, keepdims=True)).mean(axis=1)
        if self.kind.outputs == self.kind.options:
            return p
        truth = p @ np.linspace(0, 1, self.kind.outputs)
        return np.stack([1 - truth, truth], axis=1)

    def losses(self, temperature: float, bias: Floats | float = 0.0) -> Floats:
        p = self.probabilities(temperature, bias)[np.arange(len(self.right)), self.right]
        return -np.log(np.maximum(p, FLOOR))


class Samples:
    def __init__(self, family: Family) -> None:
        self._family = family
        self._found: dict[Kind, list[tuple[Floats, int, int, bool]]] = defaultdict(list)

    def add(self, row: int, request: str, labels: Mapping[str, str], answer: Json) -> None:
        """Raises LookupError if a server's reply lacks a labelled question or option."""
        # By content, so that the split ignores the order of rows and copies of a row stay on one side.
        held_out = zlib.crc32(request.encode()) % 1000 < 1000 * HELD_OUT
        for name, label in labels.items():
            given = answer["response"]["answers"][name]
            if "scores" in answer:
                keys = next(question["options"] for question in answer["questions"] if question["id"] == name)
                scores = np.array(answer["scores"][name])
            else:  # a server's probabilities, with its own calibration already in them
                p = given.get("probabilities") or {"false": 1 - given["noul"], "true": given["noul"]}
                keys = sorted(p, key=int) if given["type"] == "score" else list(p)
                scores = np.log(np.maximum([[p[key] for key in keys]], FLOOR))
            bucket = f"{given['type']}.{self._family.bucket(len(keys))}"
            kind = Kind(bucket, bool(answer.get("media")), given["type"], len(keys), *scores.shape)
            self._found[kind].append((scores, {key: i for i, key in enumerate(keys)}[label], row, held_out))

    def groups(self) -> Iterator[Group]:
        for kind, found in self._found.items():
            yield Group(kind, *map(np.array, zip(*found, strict=True)))
