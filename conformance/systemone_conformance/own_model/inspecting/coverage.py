"""Label coverage: how much of the next-token probability the endpoint reads, and where the rest goes."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from string import punctuation, whitespace
from typing import Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray
from systemone_reference import Decision, Model, Prompt
from systemone_reference.values import Label, Logits, Question

NOUL_WORDS = {"true": ("yes", "true"), "false": ("no", "false")}
WORTH_SHOWING = 1e-4


@runtime_checkable
class WholeVocabulary(Protocol):
    """Both engines offer this, beyond the pipeline's needs."""

    def pieces(self) -> list[bytes | None]: ...

    def logits(self, prompt: Prompt) -> Sequence[NDArray[np.floating]]: ...


@dataclass(frozen=True)
class Unread:
    spelling: str
    option: str
    probability: float


@dataclass(frozen=True)
class Coverage:
    question: str
    read: float  # the probability of the label tokens that are read
    unread: list[Unread]  # other spellings of the labels, likeliest first
    decision: str
    decision_if_counted: str

    @property
    def warning(self) -> str | None:
        if self.decision == self.decision_if_counted:
            return None
        change = f"from {self.decision!r} to {self.decision_if_counted!r}"
        return f"counting unread spellings would change {self.question!r} {change}"

    def __str__(self) -> str:
        others = ", ".join(f"{each.spelling!r} {each.probability:.2%}" for each in self.unread[:5])
        return f"{self.read:.2%} is on the labels that are read" + (f"; unread: {others}" if others else "")


def core(text: str) -> str:
    """
    >>> core(" A."), core("(b)")
    ('A', 'b')
    """
    return text.strip(whitespace + punctuation.replace("#", "").replace("-", ""))


class CoverageMeter:
    def __init__(self, model: Model) -> None:
        assert isinstance(model.engine, WholeVocabulary)
        self._model = model
        self._engine = model.engine
        self._spellings: dict[str, dict[int, str]] = defaultdict(dict)
        for token, piece in enumerate(self._engine.pieces() if model.family.labels else ()):
            text = (piece or b"").decode(errors="replace")
            self._spellings[core(text).casefold()][token] = text

    def measure(self, decision: Decision) -> list[Coverage]:
        questions = {question.id: question for question in decision.request.questions}
        found = []
        for prompt in decision.prompts:
            if isinstance(prompt.readout, Logits):
                rows = self._engine.logits(prompt)
                start = 0
                for ask in prompt.asks:
                    labels = prompt.readout.labels[start : start + ask.count]
                    in_order = labels[::-1] if ask.backwards else labels
                    found.append(self._one(questions[ask.question_id], in_order, rows[start]))
                    start += ask.count
        return found

    def _one(self, question: Question, labels: Sequence[Label], logits: NDArray[np.floating]) -> Coverage:
        p = np.exp(logits.astype(np.float64) - logits.max())
        p /= p.sum()
        rated = len(labels) != len(question.options)
        keys = [f"rating {n}" for n in range(len(labels))] if rated else [option.key for option in question.options]
        words = [core(self._model.engine.spell(label.tokens[:1]).decode(errors="replace")) for label in labels]
        read = {token for label in labels for token in label.tokens}

        unread = []
        totals = [float(p[list(label.tokens)].sum()) for label in labels]
        for i, (key, word) in enumerate(zip(keys, words, strict=True)):
            also = NOUL_WORDS.get(key, ()) if question.type == "noul" else ()
            for name in {word.casefold(), str(i) if rated else "", *also} - {""}:
                for token, text in self._spellings.get(name, {}).items():
                    # "a" is not a spelling of "A" when it is a label itself.
                    if token not in read and (core(text) == word or core(text) not in words):
                        totals[i] += p[token]
                        unread.append(Unread(text, key, float(p[token])))
        unread.sort(key=lambda each: -each.probability)
        shown = [each for each in unread if each.probability >= WORTH_SHOWING]
        best = np.argmax([p[list(label.tokens)].max() for label in labels])
        return Coverage(question.id, float(p[list(read)].sum()), shown, keys[best], keys[np.argmax(totals)])
