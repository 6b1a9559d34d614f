"""How a server writes its replies, where that can differ between right ones. docs/servers.md specifies it."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

from systemone_reference import Reply
from systemone_reference.model import Family, Formula

from ..core.options import LLAMA_CPP, TYPESAFE
from .formulas import CONFIDENCES, fitting
from .replies import shares_of

FLOAT32_ERROR = 2e-7  # how far a probability can be from its rounded value once it has passed through a float32


@dataclass(frozen=True)
class Conventions:
    """`dialect` is what the user asked for. The rest is what the server was seen to do on plain requests."""

    dialect: str = LLAMA_CPP
    decimals: int | None = None  # to which it rounds
    choice_confidence: Formula | None = None
    score_confidence: Formula | None = None
    may_choose_confidence: bool = True  # under the makers' rules, their formula is part of what is checked

    @property
    def is_typesafe(self) -> bool:
        return self.dialect == TYPESAFE

    @property
    def rounding(self) -> float:
        """This is the most by which a number in a reply is off for how it is written."""
        return (0.5 * 10.0**-self.decimals if self.decimals else 0) + (FLOAT32_ERROR if self.is_typesafe else 0)

    def applied_to(self, family: Family) -> Family:
        """TypeSafe's contract only recommends its confidence, so there a server is held to the one that it uses."""
        if not (self.is_typesafe and self.may_choose_confidence):
            return family
        choice = self.choice_confidence or family.choice_confidence
        return replace(
            family, choice_confidence=choice, score_confidence=self.score_confidence or family.score_confidence
        )


def conventions_in(replies: Sequence[Reply], dialect: str) -> Conventions:
    """The replies are well-formed answers to plain requests."""
    seen = Conventions(dialect, decimals_in(replies))

    def confidence_of(kind: str) -> Formula | None:
        answers = [answer for got in replies for answer in got.body["answers"].values() if answer["type"] == kind]
        found = fitting(CONFIDENCES, "confidence", answers, replace(seen, dialect=TYPESAFE).rounding)
        return found[0] if len(found) == 1 else None

    return replace(seen, choice_confidence=confidence_of("choice"), score_confidence=confidence_of("score"))


def decimals_in(replies: Iterable[Reply]) -> int | None:
    """A few values can be round by chance, as halves and thirds are, so it takes several."""
    shares = {p for got in replies for answer in got.body["answers"].values() for p in shares_of(answer).values()}
    return decimals_of(shares) if len({round(share, 6) for share in shares}) >= 5 else None


def decimals_of(shares: Collection[float]) -> int | None:
    """
    >>> decimals_of([0.1234, 0.5]), decimals_of([0.8999999761581421]), decimals_of([1 / 3, 1 / 7])
    (4, 2, None)
    """
    for decimals in range(2, 9):
        slack = min(FLOAT32_ERROR / 2, 1e-3 * 10.0**-decimals)
        if all(abs(share - round(share, decimals)) <= slack for share in shares):
            return decimals
    return None
