"""Which probe a running server has, if any. The server may be faulty, so no single sign is relied on."""

import re
from collections.abc import Callable
from functools import cache
from typing import Literal

from systemone_fixtures.cases import case, classifier
from systemone_fixtures.records import BASELINE, encode, golden, golden_under
from systemone_fixtures.traits import traits
from systemone_reference import Reply
from systemone_reference.families import FAMILIES

from ..comparison.gaps import all_pairs, noise_in, scale_of, widest_gap
from ..comparison.replies import shape_difference, tokens_in
from ..comparison.tolerance import LOUDEST, LOUDEST_CACHE
from ..targets.client import Trouble
from ..targets.protocol import Server

Ask = Callable[[str], Reply | Trouble]
PLAIN = [f"layout.readout.plain-{i}" for i in range(3)]
# Several families share their weights, and differ only in what they do with these.
TELLING = (
    *("request.state.null", "request.instructions.missing", "answer.noul.plain-0", "render.key-order.numeric"),
    *("render.special-tokens.control", "answer.confidence.spread", "request.option-limit.eleven-levels"),
)
# Of these, the probes' vocabulary makes one token of each that has no gap beside it. No trained one is so.
MERGED, GAPS = ("AB", "AD", "BB", "DY", "JZ"), ("AC", "BA", "DZ")


def probes_served(server: Server) -> list[str]:
    """The families that fit best, which are several if they differ only in what they do with media."""
    ask: Ask = cache(lambda request: server.client.ask(encode(request)))
    first = [ask(golden(family)[BASELINE].request) for family in _one_of_each_kind()]
    names = [server.description.model_path, server.client.model_name]
    names += [got.body.get("model") for got in first if isinstance(got, Reply) and isinstance(got.body, dict)]
    for name in names:
        found = re.search(r"probe-(?P<family>[a-z0-9-]+)(?P<variant>\.(?!gguf$)[a-z-]+)?(\.gguf)?$", str(name))
        if found and found["family"] in FAMILIES:
            return [] if found["variant"] else [found["family"]]

    alike = [name for name in FAMILIES if _has_its_weights(name, ask) and _vocabulary(name, ask) != "another"]
    if not alike:
        alike = [name for name in FAMILIES if _has_its_prompt_length(name, ask) and _vocabulary(name, ask) == "its own"]
    likeness = {family: sum(_likeness(family, name, ask) for name in (*PLAIN, *TELLING)) for family in alike}
    return [family for family in alike if likeness[family] == max(likeness.values())]


def _one_of_each_kind() -> list[str]:
    return list({traits(family).fixed_question: family for family in FAMILIES}.values())


def _answer(ask: Ask, request: str, like: Reply | None = None) -> Reply | None:
    got = ask(request)
    return got if isinstance(got, Reply) and got.status == 200 and not shape_difference(got, like) else None


def _has_its_weights(family: str, ask: Ask) -> bool:
    """The scores are the probe's, whatever temperature and token count the server gives with them."""
    pairs = []
    for record in golden_under("layout.readout", family):
        if not (got := _answer(ask, record.request, record.reply)):
            return False
        pairs += all_pairs(record.reply, got)
    return scale_of(pairs) > 0.05 and noise_in(pairs) <= LOUDEST * scale_of(pairs)


def _has_its_prompt_length(family: str, ask: Ask) -> bool:
    record = golden(family)[BASELINE]
    got, right = _answer(ask, record.request), tokens_in(record.reply)
    return got is not None and abs(tokens_in(got) - right) <= right / 3


def _vocabulary(family: str, ask: Ask) -> Literal["its own", "another", "hidden"]:
    """Differences of token counts show the merges, whatever else is wrong with the prompt."""

    def count(state: str) -> int | None:
        got = _answer(ask, classifier.pair(state) if traits(family).fixed_question else case.body(state, case.noul()))
        return tokens_in(got) if got else None

    base, merged, gaps = (count("-".join(["s", *words, "s"])) for words in ((), MERGED, GAPS))
    if base is None or gaps != base + 3 * len(GAPS):
        return "hidden"
    return "its own" if merged == base + 2 * len(MERGED) else "another"


def _likeness(family: str, name: str, ask: Ask) -> int:
    """One point each for the status, the token count, the numbers and the confidence."""
    record = golden(family).get(name)
    if not record or ask(record.request).status != record.reply.status:
        return 0
    if record.reply.status != 200:
        return 4
    if not (got := _answer(ask, record.request, record.reply)):
        return 1
    confidences = [
        abs(right.get("confidence", 0) - got.body["answers"][question].get("confidence", 0))
        for question, right in record.reply.body["answers"].items()
    ]
    agreements = [
        tokens_in(got) == tokens_in(record.reply),
        widest_gap(record.reply, got) <= LOUDEST_CACHE,
        max(confidences) <= 0.05,
    ]
    return 1 + agreements.count(True)
