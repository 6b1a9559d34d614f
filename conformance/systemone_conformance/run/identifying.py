"""Which probe a running server has, if any. The server may be faulty, so no single sign is relied on."""

import re
from collections.abc import Callable
from functools import cache
from typing import Literal

from systemone_fixtures.cases import case, classifier
from systemone_fixtures.records import BASELINE, golden, golden_under
from systemone_fixtures.traits import traits
from systemone_reference import Reply
from systemone_reference.families import FAMILIES

from ..comparison.compare import Comparison, noise_in, samples_in, scale_of
from ..comparison.form import wrong_shape
from ..comparison.replies import tokens_in
from ..comparison.tolerance import MOST_CACHE_NOISE, MOST_NOISE

Ask = Callable[[str], Reply]
PLAIN = [f"layout.readout.plain-{i}" for i in range(3)]
# Several families share their weights, and differ only in what they do with these.
TELLING = (
    *("request.state.null", "request.instructions.missing", "answer.noul.plain-0", "render.key-order.numeric"),
    *("render.special-tokens.control", "answer.confidence.spread", "request.option-limit.eleven-levels"),
)
# Of these, the probes' vocabulary makes one token of each that has no gap beside it. No trained one is so.
MERGED, GAPS = ("AB", "AD", "BB", "DY", "JZ"), ("AC", "BA", "DZ")


def probes_served(ask: Ask, *names: str | None) -> list[str]:
    """These families fit best. They are several if they differ only in media. `names` are the model's, if any."""
    ask = cache(ask)
    one_of_each_kind = {traits(family).fixed_question: family for family in FAMILIES}.values()
    bodies = [ask(golden(family)[BASELINE].request).body for family in one_of_each_kind]
    for name in [*names, *(body.get("model") for body in bodies if isinstance(body, dict))]:
        found = re.search(r"probe-(?P<family>[a-z0-9-]+)(?P<variant>\.(?!gguf$)[a-z-]+)?(\.gguf)?$", str(name))
        if found and found["family"] in FAMILIES:
            return [] if found["variant"] else [found["family"]]

    alike = [name for name in FAMILIES if _has_its_weights(name, ask) and _vocabulary(name, ask) != "another"]
    if not alike:
        alike = [name for name in FAMILIES if _has_its_prompt_length(name, ask) and _vocabulary(name, ask) == "its own"]
    likeness = {family: sum(_likeness(family, name, ask) for name in (*PLAIN, *TELLING)) for family in alike}
    return [family for family in alike if likeness[family] == max(likeness.values())]


def _has_its_weights(family: str, ask: Ask) -> bool:
    """The scores are the probe's, whatever temperature and token count the server gives with them."""
    seen = [Comparison(record.reply, ask(record.request)) for record in golden_under("layout.readout", family)]
    scale = scale_of(samples_in(seen))
    return all(each.samples for each in seen) and scale > 0.05 and noise_in(samples_in(seen)) <= MOST_NOISE * scale


def _has_its_prompt_length(family: str, ask: Ask) -> bool:
    record = golden(family)[BASELINE]
    got, right = tokens_in(ask(record.request)), tokens_in(record.reply) or 0
    return got is not None and abs(got - right) <= right / 3


def _vocabulary(family: str, ask: Ask) -> Literal["its own", "another", "hidden"]:
    """Differences of token counts show the merges, whatever else is wrong with the prompt."""

    def count(state: str) -> int | None:
        return tokens_in(
            ask(classifier.pair(state) if traits(family).fixed_question else case.body(state, case.noul()))
        )

    base, merged, gaps = (count("-".join(["s", *words, "s"])) for words in ((), MERGED, GAPS))
    if base is None or gaps != base + 3 * len(GAPS):
        return "hidden"
    return "its own" if merged == base + 2 * len(MERGED) else "another"


def _likeness(family: str, name: str, ask: Ask) -> int:
    """There is one point each for the status, the token count, the numbers and the confidence."""
    record = golden(family).get(name)
    if not record or ask(record.request).status != record.reply.status:
        return 0
    if record.reply.status != 200:
        return 4
    seen = Comparison(record.reply, ask(record.request))
    if wrong_shape(seen.got, seen.right):
        return 1
    confidences = [
        abs(right.get("confidence", 0) - seen.got.body["answers"][question].get("confidence", 0))
        for question, right in record.reply.body["answers"].items()
    ]
    return 1 + [seen.same_count, seen.gap <= MOST_CACHE_NOISE, max(confidences) <= 0.05].count(True)
