"""How often a model's choice depends on the order of its options. That is the model's doing, and no server's."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace

from systemone_reference import Model, Refusal, decide
from systemone_reference.values import Json, Option

from ...oracle.parsing import prompts_of

MOST = 12  # requests; each costs two passes through the model


@dataclass(frozen=True)
class OrderFlips:
    choices: int
    flips: int
    requests: list[int]  # the numbers of those with a flip

    def __str__(self) -> str:
        rate = f"{self.flips} of {self.choices} choices ({self.flips / self.choices:.0%})"
        return f"{rate} flip when their options are reversed"


def order_flips(model: Model, requests: Iterable[str]) -> OrderFlips:
    """This tries the first requests that have a choice."""

    def backwards(kind: str, criteria: Json, options: list[Option]) -> list[Option]:
        return model.family.order(kind, criteria, options[::-1] if kind == "choice" else options)

    turned = replace(model, family=replace(model.family, order=backwards))
    changes: dict[int, list[bool]] = {}
    for number, request in enumerate(requests, start=1):
        if prompts_of(model, request) != prompts_of(turned, request):  # some families sort the options anyway
            with suppress(Refusal):
                first, second = (decide(each, request).response["answers"] for each in (model, turned))
                choices = [name for name, each in first.items() if "choice" in each and len(each["probabilities"]) > 1]
                changes[number] = [first[name]["choice"] != second[name]["choice"] for name in choices]
        if len(changes) == MOST:
            break
    flipped = [number for number, found in changes.items() if any(found)]
    return OrderFlips(sum(map(len, changes.values())), sum(map(sum, changes.values())), flipped)
