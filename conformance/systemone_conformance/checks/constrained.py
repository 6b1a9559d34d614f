"""The json group: the server's mask for constrained completion, read through the scripted probe."""

import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from systemone_fixtures.models.probes.scripted import PIECES, VOCABULARY
from systemone_fixtures.models.probes.vocabulary import END
from systemone_fixtures.records import JSON_GROUP, MaskRecord, golden_masks
from systemone_reference import Reply

from ..comparison.replies import summary
from ..comparison.tolerance import WIDEST
from ..core.checks import Setup
from ..core.findings import FAIL, KNOWN, NOT_JUDGED, PASS, Finding, Outcome
from ..divergences.observations import WrongToken
from .check import Check
from .context import Bench
from .judging import known_or

ROUTE = "/completion"
TEXTS = [*PIECES, *(text.encode() for text in VOCABULARY.control)]
Mask = dict[int, float]  # the probability of each token that is admitted


def json_checks() -> Iterator[Check]:
    for record in golden_masks().values():
        yield Check(record.requirement, record.name, Setup(JSON_GROUP), partial(_run, record))


def shows_probabilities(got: Reply | Finding) -> bool:
    """Whether this is llama.cpp's /completion, and not another route of that name."""
    return isinstance(got, Reply) and isinstance(got.body, dict) and "completion_probabilities" in got.body


def _run(record: MaskRecord, bench: Bench) -> Finding:
    if record.request not in bench.notes:  # several requirements are judged on one mask
        bench.notes[record.request] = _read_mask(record.request, bench)
    mask: Mask | Finding = bench.notes[record.request]
    if isinstance(mask, Finding):
        return mask
    failed = Finding(FAIL, "tokens", request=record.request, detail=f"after {record.prefix}")
    if record.closing is not None:
        return _closing(record, record.closing, mask, failed, bench)

    admitted = record.admitted is not None  # whether the fault that is sought is to admit, or to refuse
    wrong = (
        sorted(mask.keys() - (record.admitted or ())) if admitted else sorted({*(record.required or ())} - mask.keys())
    )
    if not wrong:
        return Finding(PASS)
    seen = {token: _sighting(record.prefix, token, admitted) for token in wrong}
    unexcused = [token for token in wrong if known_or(failed, bench, seen[token]).outcome != KNOWN]
    if admitted:
        cause, got = "tokens that break JSON are admitted", f"admitted: {_listed(unexcused or wrong)}"
    else:
        merged = all(256 <= token < len(PIECES) for token in unexcused or wrong)
        cause, got = (
            f"valid {'merged tokens' if merged else 'tokens'} are refused",
            f"refused: {_listed(unexcused or wrong)}",
        )
    return known_or(replace(failed, cause=cause, got=got), bench, *seen.values())


def _sighting(prefix: str, token: int, admitted: bool) -> WrongToken:
    return WrongToken(prefix, TEXTS[token], token >= len(PIECES), token == VOCABULARY.token(END), admitted)


def _closing(record: MaskRecord, right: float, mask: Mask, failed: Finding, bench: Bench) -> Finding:
    closing, filling = (sum(mask.get(token, 0) for token in each or ()) for each in (record.closers, record.required))
    gap = abs(math.log(closing / filling * (1 - right) / right)) if closing and filling else math.inf
    if gap <= WIDEST:
        return Finding(PASS)
    if gap <= bench.tolerance.doubt and closing and filling:
        return Finding(NOT_JUDGED, cause=bench.tolerance.why_in_doubt, unchecked="small faults, under the noise")
    single = all(token < 256 for token in mask)
    cause = "only one-character tokens are offered" if single else "an empty array closes with another probability"
    got = closing / (closing + filling or 1)
    return replace(failed, stage="answer", cause=cause, expected=f"{right:.4f}", got=f"{got:.4f}")


def _read_mask(request: str, bench: Bench) -> Mask | Finding:
    got = bench.servers.send(bench.setup, request, ROUTE)
    if isinstance(got, Finding):
        return got
    asked = json.loads(request)
    script = asked["prompt"][: asked["n_predict"] - 1]
    try:
        written, last = got.body["tokens"], got.body["completion_probabilities"][-1]
        mask = {entry["id"]: float(entry["prob"]) for entry in last["top_probs"] if entry["prob"] > 0}
        if written[:-1] != script:
            found = Finding(FAIL, "tokens", "the start of a valid document is refused", "json.narrowing")
            return replace(found, expected=_listed(script), got=_listed(written), request=request)
        if last["id"] == written[-1] and mask.keys() <= set(range(len(TEXTS))):
            return mask
    except (LookupError, TypeError, ValueError):
        pass
    outcome: Outcome = NOT_JUDGED if shows_probabilities(got) else FAIL
    return Finding(outcome, "server", "the reply does not show the mask", got=summary(got), request=request)


def _listed(tokens: Sequence[int]) -> str:
    return " ".join(repr(TEXTS[token])[1:] for token in tokens[:12]) + (" ..." if len(tokens) > 12 else "")
