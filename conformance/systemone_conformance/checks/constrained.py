"""The json group: the server's mask for constrained completion, read through the scripted probe."""

import json
import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial

from systemone_fixtures.models.probes.scripted import PIECES, VOCABULARY
from systemone_fixtures.models.probes.vocabulary import END
from systemone_fixtures.records import JSON_GROUP, MaskRecord, golden_masks
from systemone_reference import Reply

from ..comparison.replies import summary
from ..comparison.tolerance import WIDEST
from ..core import causes
from ..core.findings import CheckEnded, Finding, Known, NotJudged, Passed, failed
from ..core.setups import Setup
from ..divergences.observations import WrongToken
from .check import Check
from .context import CheckContext
from .judging import known_or

ROUTE = "/completion"
TEXTS = [*PIECES, *(text.encode() for text in VOCABULARY.control)]
# A server's flags can give these other defaults, which would change the mask.
NO_DEFAULTS = {"ignore_eos": False, "logit_bias": [], "stop": [], "backend_sampling": False}
Mask = dict[int, float]  # the probability of each token that is admitted


def json_checks() -> Iterator[Check]:
    for record in golden_masks().values():
        yield Check(record.requirement, record.name, Setup(JSON_GROUP), partial(_run, record))


def shows_probabilities(got: Reply) -> bool:
    """This is llama.cpp's /completion, and not another route of that name."""
    return isinstance(got.body, dict) and "completion_probabilities" in got.body


def _run(record: MaskRecord, context: CheckContext) -> Finding:
    if record.request not in context.notes:  # several requirements are judged on one mask
        context.notes[record.request] = _read_mask(record.request, context)
    mask: Mask = context.notes[record.request]
    if record.closing is not None:
        return _closing(record, record.closing, mask, context)
    admitted = record.admitted is not None  # whether the fault that is sought is to admit, or to refuse
    wrong = sorted(mask.keys() - (record.admitted or ()) if admitted else {*(record.required or ())} - mask.keys())
    if not wrong:
        return Passed()
    observed = {token: _observed(record.prefix, token, admitted) for token in wrong}
    failure = failed(causes.BAD_TOKENS, record.request, detail=f"after {record.prefix}")
    shown = [token for token in wrong if not isinstance(known_or(failure, context, observed[token]), Known)] or wrong
    if not admitted:
        are_merged = all(256 <= token < len(PIECES) for token in shown)
        failure = failure.with_fault(cause=causes.MERGED_REFUSED if are_merged else causes.TOKENS_REFUSED)
    got = f"{'admitted' if admitted else 'refused'}: {_listed(shown)}"
    return known_or(failure.with_fault(got=got), context, *observed.values())


def _observed(prefix: str, token: int, admitted: bool) -> WrongToken:
    return WrongToken(prefix, TEXTS[token], token >= len(PIECES), token == VOCABULARY.token(END), admitted)


def _closing(record: MaskRecord, right: float, mask: Mask, context: CheckContext) -> Finding:
    closing, filling = (sum(mask.get(token, 0) for token in each or ()) for each in (record.closers, record.required))
    gap = abs(math.log(closing / filling * (1 - right) / right)) if closing and filling else math.inf
    if gap <= WIDEST:
        return Passed()
    cause = causes.SINGLE_CHARACTERS if all(token < 256 for token in mask) else causes.EMPTY_ARRAY
    got = closing / (closing + filling or 1)
    return failed(cause, record.request, detail=f"after {record.prefix}", expected=f"{right:.4f}", got=f"{got:.4f}")


def _read_mask(request: str, context: CheckContext) -> Mask:
    asked = json.loads(request)
    got = context.servers.send(context.setup, json.dumps(NO_DEFAULTS | asked), ROUTE)
    script = asked["prompt"][: asked["n_predict"] - 1]
    with suppress(LookupError, TypeError, ValueError):
        written, last = got.body["tokens"], got.body["completion_probabilities"][-1]
        mask = {entry["id"]: float(entry["prob"]) for entry in last["top_probs"] if entry["prob"] > 0}
        if written[:-1] != script:
            raise CheckEnded(failed(causes.START_REFUSED, request, expected=_listed(script), got=_listed(written)))
        if last["id"] == written[-1] and mask.keys() <= set(range(len(TEXTS))):
            return mask
    if shows_probabilities(got):
        raise CheckEnded(NotJudged("the reply does not show the mask", summary(got), request=request))
    raise CheckEnded(failed(causes.NO_MASK, request, got=summary(got)))


def _listed(tokens: Sequence[int]) -> str:
    return " ".join(repr(TEXTS[token])[1:] for token in tokens[:12]) + (" ..." if len(tokens) > 12 else "")
