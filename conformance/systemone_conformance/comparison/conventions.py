"""How a server writes its replies, where that can differ between right ones. docs/servers.md specifies it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from systemone_reference import Reply
from systemone_reference.model import Formula
from systemone_reference.values import Json

from ..core.options import LLAMA_CPP, TYPESAFE

DECIMALS = range(2, 9)
FLOAT32 = 2e-7  # how far a probability can be from its rounded value once it has passed through a float32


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
        """The most by which a number in a reply is off for how it is written."""
        return (0.5 * 10.0**-self.decimals if self.decimals else 0) + (FLOAT32 if self.is_typesafe else 0)


def shares_of(answer: Json) -> list[float]:
    """Its probabilities, in an order that does not depend on the server."""
    if answer["type"] == "noul":
        return [answer["noul"], 1 - answer["noul"]]
    return [share for _, share in sorted(answer["probabilities"].items())]


def decimals_in(replies: Iterable[Reply]) -> int | None:
    """A few values can be round by chance, as halves and thirds are, so it takes several."""
    shares = {share for reply in replies for answer in reply.body["answers"].values() for share in shares_of(answer)}
    return _decimals(list(shares)) if len({round(share, 6) for share in shares}) >= 5 else None


def _decimals(shares: Sequence[float]) -> int | None:
    """
    >>> _decimals([0.1234, 0.5]), _decimals([0.8999999761581421]), _decimals([1 / 3, 1 / 7])
    (4, 2, None)
    """
    for decimals in DECIMALS:
        slack = min(FLOAT32 / 2, 1e-3 * 10.0**-decimals)
        if all(abs(share - round(share, decimals)) <= slack for share in shares):
            return decimals
    return None


def unrounded(got: Reply, expected: Reply, rounding: float) -> Reply:
    """Of all the replies that round to `got`, the one that is nearest to `expected`."""

    def nearest(share: float, right: float) -> float:
        return min(max(right, share - rounding), share + rounding)

    def answer(own: Json, right: Json) -> Json:
        if right["type"] == "noul":
            return {**own, "noul": nearest(own["noul"], right["noul"])}
        shares = {key: nearest(own["probabilities"][key], share) for key, share in right["probabilities"].items()}
        return {**own, "probabilities": shares}

    if not rounding:
        return got
    answers = {name: answer(got.body["answers"][name], right) for name, right in expected.body["answers"].items()}
    return Reply(got.status, {**got.body, "answers": answers})
