"""One wrong reply, with the means to ask the server more about it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

from systemone_fixtures.records import encode
from systemone_reference import Model, Prompt, Reply, respond
from systemone_reference.values import Json

from ..checks.context import CheckContext
from ..comparison.compare import Comparison
from ..comparison.replies import shares_of
from ..core.setups import Setup
from ..divergences.catalogue import bearing_on
from ..divergences.variations import Variation, attempt, both, remembering
from ..oracle.parsing import prompts_of
from .mistakes import UNCHANGED
from .spots import Spot, spots_in

FREE_NUMBERS = 8  # probabilities that a cause must predict. An answer with n options has n - 1 that are free
SPOTS = 4  # to try
OTHER_LETTERS = "uvwpmkhgf"  # in the probes' vocabulary, these never merge


@dataclass(frozen=True)
class AskedRequest:
    """This is a request, the reference on the model that it was put to, and both replies."""

    model: Model
    request: str
    seen: Comparison


@dataclass(frozen=True)
class FailedRequest(AskedRequest):
    context: CheckContext
    shown: tuple[str, ...] = ()  # the server's own prompts, if it shows them
    spot: Spot | None = None  # where its fresh requests differ from it, if that is chosen

    @property
    def setup(self) -> Setup:
        return self.context.setup

    @property
    def takes_models(self) -> bool:
        """The server can be started on models that the diagnosis makes."""
        return self.context.survey.generates and not self.setup.is_own

    @property
    def question(self) -> str:
        return self.seen.question or ""

    @property
    def right_answer(self) -> Json:
        return self.seen.right.body["answers"][self.question]

    @property
    def allowed(self) -> float:
        """A prediction may be this far off. On a noisy server too, it must be far nearer than the right reply."""
        return max(self.seen.tolerance.gap, min(self.seen.tolerance.doubt, self.seen.gap / 4))

    @property
    def free_numbers(self) -> int:
        """These are in the failing question's answer. One option has none."""
        return len(shares_of(self.right_answer)) - 1

    @property
    def is_a_distribution(self) -> bool:
        """The failing question's numbers could have come out of a softmax."""
        shares = shares_of(self.seen.got.body["answers"][self.question]).values()
        return (
            min(shares) >= 0 and abs(sum(shares) - 1) <= 0.01 + len(shares) * self.seen.tolerance.conventions.rounding
        )

    @cached_property
    def known(self) -> Variation | None:
        """This is all that llama.cpp's known divergences change in the reply. A server can have them beside a fault."""
        found = bearing_on(self.model, self.request, self.context.oracle.revision).values()
        return both(*found) if found else None

    @property
    def besides(self) -> list[Variation]:
        """A fault is tried by itself first, and then beside the known divergences."""
        return [UNCHANGED, self.known] if self.known else [UNCHANGED]

    def prompts(self, model: Model, request: str) -> list[Prompt]:
        """These are the prompts that ask the failing question."""
        return [
            each for each in prompts_of(model, request) if any(ask.question_id == self.question for ask in each.asks)
        ]

    def ask(self, request: str, setup: Setup | None = None) -> AskedRequest:
        setup = setup or self.setup
        model = self.model if setup == self.setup else remembering(self.context.oracle.model(setup))
        got = self.context.servers.try_send(setup, request)
        return AskedRequest(model, request, replace(self.seen, right=respond(model, encode(request)), got=got))

    def is_right(self, request: str, setup: Setup | None = None) -> bool:
        return self.ask(request, setup).seen.within(self.allowed).agrees

    def with_other_letters(self, spot: Spot) -> Iterator[str]:
        count = min(FREE_NUMBERS, max(2, math.ceil(FREE_NUMBERS / max(1, self.free_numbers))))
        return map(spot.holding, OTHER_LETTERS.replace(spot.letter or " ", "")[:count])

    def keeps_the_fault(self, spot: Spot) -> bool:
        """The fault may need the very letter that is there."""
        other = self.ask(next(self.with_other_letters(spot))).seen
        return other.got.status == other.right.status == 200 and not other.within(self.allowed).agrees

    @cached_property
    def fresh_requests(self) -> list[str]:
        """These are the same request with one letter changed. On a probe, that changes all its numbers."""
        before = [prompt.tokens for prompt in self.prompts(self.model, self.request)]

        def change_at(spot: Spot) -> bool | None:
            after = [prompt.tokens for prompt in self.prompts(self.model, next(self.with_other_letters(spot)))]
            return after != before if len(after) == len(before) else None

        spots = [self.spot] if self.spot else list(spots_in(self.request))
        for spot in islice(filter(change_at, spots), SPOTS):
            if self.keeps_the_fault(spot):
                return list(self.with_other_letters(spot))
        # A template may print nothing of the request. Then only one with many options will do.
        unseen = (spot for spot in spots if self.free_numbers + 1 >= FREE_NUMBERS and change_at(spot) is False)
        return next((list(self.with_other_letters(spot)) for spot in unseen), [])

    @cached_property
    def fresh(self) -> list[AskedRequest]:
        """These are the fresh requests with both replies. There are none unless the server answers them all."""
        # The exact probe would give them all the same numbers.
        setup = replace(self.setup, variant="main") if self.setup.variant == "exact" else self.setup
        found = [self.ask(request, setup) for request in self.fresh_requests]
        return found if all(self.question in each.seen.samples for each in found) else []

    def under(self, variation: Variation, exchange: AskedRequest | None = None) -> Comparison:
        """This holds the server's reply against what the reference says with a variation."""
        exchange = exchange or self
        predicted = attempt(variation, exchange.model, exchange.request) or Reply(0, None)
        return replace(exchange.seen, right=predicted).within(self.allowed)

    def is_predicted_by(self, variation: Variation) -> bool:
        """One number fits many a cause by chance. So the cause must also predict replies that it has not seen.

        Replies that are all but the same, such as an even split every time, are one reply and not several.
        """
        shares = [p for each in self.fresh for p in shares_of(each.seen.got.body["answers"][self.question]).values()]
        distinct = {round(math.log(max(share, 1e-9)) / (5 * self.allowed)) for share in shares}
        return len(distinct) >= 4 and all(self.under(variation, exchange).agrees for exchange in self.fresh)
