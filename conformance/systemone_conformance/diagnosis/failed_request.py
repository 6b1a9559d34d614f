"""One wrong reply, with the means to ask the server more about it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

from systemone_fixtures.records import encode
from systemone_reference import Model, Prompt, Reply, respond

from ..comparison.conventions import shares_of
from ..comparison.replies import content_difference, counted_in, has_numbers, tokens_in, worst_question
from ..comparison.tolerance import Tolerance
from ..core.checks import Setup
from ..core.findings import Finding
from ..divergences.variations import Variation, attempt, remembering
from ..oracle.answers import Oracle, prompts_of
from ..targets.servers import Servers
from .spots import Spot, spots_in

FREE_NUMBERS = 8  # that a cause must predict
SPOTS = 4  # to try
OTHER_LETTERS = "uvwpmkhgf"  # in the probes' vocabulary, these never merge


@dataclass(frozen=True)
class Exchange:
    """A request, the reference on the model that it was put to, and what the server said."""

    model: Model
    request: str
    got: Reply

    @cached_property
    def right(self) -> Reply:
        return respond(self.model, encode(self.request))


@dataclass(frozen=True)
class Patient:
    setup: Setup
    request: str
    expected: Reply
    got: Reply
    tolerance: Tolerance
    servers: Servers
    oracle: Oracle
    takes_models: bool  # the server can be started on models that the diagnosis makes
    shown: tuple[str, ...] = ()  # the server's own prompts, if it shows them
    spot: Spot | None = None  # where its fresh requests differ from it, if that is chosen

    @cached_property
    def model(self) -> Model:
        return remembering(self.oracle.model(self.setup))

    @cached_property
    def exchange(self) -> Exchange:
        return Exchange(self.model, self.request, self.got)

    @cached_property
    def has_numbers(self) -> bool:
        return self.expected.status == self.got.status == 200 and has_numbers(self.got, self.expected)

    @cached_property
    def question(self) -> str:
        """The one that is furthest off."""
        return worst_question(self.expected, self.got, self.tolerance)[0]

    @property
    def gap(self) -> float:
        return worst_question(self.expected, self.got, self.tolerance)[1]

    @cached_property
    def allowed(self) -> float:
        """How far a prediction may be off. On a noisy server too, it must be far nearer than the right reply."""
        return max(self.tolerance.gap, min(self.tolerance.doubt, self.gap / 4))

    @property
    def right_answer(self) -> dict[str, object]:
        return dict(self.expected.body["answers"][self.question])

    @property
    def free_numbers(self) -> int:
        """In that question's answer. One option has none."""
        shares = self.expected.body["answers"][self.question].get("probabilities")
        return len(shares) - 1 if shares else 1

    @property
    def is_a_distribution(self) -> bool:
        """Whether that question's numbers could have come out of a softmax."""
        shares = shares_of(self.got.body["answers"][self.question])
        slack = 0.01 + len(shares) * self.tolerance.conventions.rounding
        return min(shares) >= 0 and abs(sum(shares) - 1) <= slack

    @property
    def count_is_right(self) -> bool:
        return counted_in(self.got) in (None, tokens_in(self.expected))

    def prompts(self, model: Model, request: str) -> list[Prompt]:
        """Those that ask that question."""
        found = prompts_of(model, encode(request))
        return [prompt for prompt in found if any(ask.question_id == self.question for ask in prompt.asks)]

    def ask(self, request: str, setup: Setup | None = None) -> Exchange | None:
        got = self.servers.send(setup or self.setup, request)
        model = self.model if setup in (None, self.setup) else remembering(self.oracle.model(setup or self.setup))
        return None if isinstance(got, Finding) else Exchange(model, request, got)

    def agree(self, reply: Reply, got: Reply) -> bool:
        """Whether `got` says what `reply` does, within the server's noise and however it is written."""
        readable = got.status != 200 or reply.status != 200 or has_numbers(got, reply)
        return readable and not content_difference(reply, got, replace(self.tolerance, gap=self.allowed), legends=False)

    def is_right(self, exchange: Exchange | None) -> bool:
        return exchange is not None and self.agree(exchange.right, exchange.got)

    def variations_of(self, spot: Spot) -> Iterator[str]:
        count = min(FREE_NUMBERS, max(2, math.ceil(FREE_NUMBERS / max(1, self.free_numbers))))
        return map(spot.holding, OTHER_LETTERS.replace(spot.letter or " ", "")[:count])

    def keeps_the_fault(self, spot: Spot) -> bool:
        """It may need the very letter that is there."""
        other = self.ask(next(self.variations_of(spot)))
        return other is not None and other.got.status == other.right.status == 200 and not self.is_right(other)

    @cached_property
    def fresh_requests(self) -> list[str]:
        """The same request with one letter changed, several times. On a probe, that changes all its numbers."""
        before = [prompt.tokens for prompt in self.prompts(self.model, self.request)]

        def change_at(spot: Spot) -> bool | None:
            after = [prompt.tokens for prompt in self.prompts(self.model, next(self.variations_of(spot)))]
            return after != before if len(after) == len(before) else None

        spots = [self.spot] if self.spot else list(spots_in(self.request))
        for spot in islice(filter(change_at, spots), SPOTS):
            if self.keeps_the_fault(spot):
                return list(self.variations_of(spot))
        # A template may print nothing of the request. Then only one with many options will do.
        unseen = (spot for spot in spots if self.free_numbers + 1 >= FREE_NUMBERS and change_at(spot) is False)
        return next((list(self.variations_of(spot)) for spot in unseen), [])

    @cached_property
    def fresh(self) -> list[Exchange]:
        """Nothing if there are none, or the server fails on one. The exact probe would give them the same numbers."""
        setup = replace(self.setup, variant="main") if self.setup.variant == "exact" else self.setup
        found = [self.ask(request, setup) for request in self.fresh_requests]
        return [] if None in found else list(filter(None, found))

    def fits(self, variation: Variation, exchange: Exchange) -> bool:
        reply = attempt(variation, exchange.model, encode(exchange.request))
        return reply is not None and self.agree(reply, exchange.got)

    def question_fits(self, variation: Variation) -> bool:
        """The same, of the failing question's numbers alone."""
        reply = attempt(variation, self.model, encode(self.request))
        if reply is None or reply.status != 200:
            return False
        own = Reply(200, {"answers": {self.question: reply.body["answers"][self.question]}})
        return worst_question(own, self.got, self.tolerance)[1] <= self.allowed

    def is_predicted_by(self, variation: Variation) -> bool:
        """One number fits many a cause by chance. So the cause must also predict replies that it has not seen."""
        return self._fresh_ones_tell and all(self.fits(variation, exchange) for exchange in self.fresh)

    @cached_property
    def _fresh_ones_tell(self) -> bool:
        """Replies that are all but the same, such as an even split every time, are one reply and not several."""
        if not (
            self.fresh and all(each.got.status == 200 and has_numbers(each.got, each.right) for each in self.fresh)
        ):
            return False
        numbers = [shares_of(each.got.body["answers"][self.question]) for each in self.fresh]
        distinct = {round(math.log(max(share, 1e-9)) / (5 * self.allowed)) for shares in numbers for share in shares}
        return len(distinct) >= 4
