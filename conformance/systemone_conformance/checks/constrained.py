"""The json group: the server's mask for constrained completion, read through the scripted probe."""

import json
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from weakref import WeakKeyDictionary

from systemone_fixtures.probes.scripted import PIECES, VOCABULARY
from systemone_fixtures.probes.vocabulary import END
from systemone_fixtures.records import golden
from systemone_reference.values import Json

from ..comparison.replies import summary
from ..comparison.tolerance import WIDEST
from ..core.findings import FAIL, KNOWN, NOT_JUDGED, PASS, UNSUPPORTED, Finding, Settled
from ..core.options import JSON_GROUP
from ..targets.process import NotStarted
from ..targets.servers import Setup
from .bench import Judge
from .check import Check

TEXTS = [*PIECES, *(text.encode() for text in VOCABULARY.control)]
_masks: WeakKeyDictionary[Judge, dict[str, dict[int, float]]] = WeakKeyDictionary()


def json_checks() -> Iterator[Check]:
    for record in golden(JSON_GROUP).values():
        name = record["id"].removeprefix(record["requirement"] + ".")
        yield Check(record["requirement"], name, Setup(JSON_GROUP), partial(_run, record))


def _run(record: Json, judge: Judge, setup: Setup) -> Finding:
    seen = _masks.setdefault(judge, {})  # several requirements are judged on one mask
    if record["request"] not in seen:
        seen[record["request"]] = _read_mask(record, judge, setup)
    mask = seen[record["request"]]
    failed = Finding(FAIL, "tokens", request=record["request"], detail=f"after {record['prefix']}")
    if "admitted" in record:
        return _too_wide(record, sorted(mask.keys() - record["admitted"]), failed)
    if "closing" in record:
        return _closing(record, mask, failed)
    missing = [token for token in record["required"] if token not in mask]
    unexcused = [token for token in missing if not _escapes_slash(record["prefix"], token)]
    if unexcused:
        merged = all(256 <= token < len(PIECES) for token in unexcused)
        cause = "valid merged tokens are refused" if merged else "valid tokens are refused"
        return replace(failed, cause=cause, expected=f"admitted: {_listed(unexcused)}", got="refused")
    return (
        replace(failed, outcome=KNOWN, divergence="json-escaped-slash", got=f"refused: {_listed(missing)}")
        if missing
        else Finding(PASS)
    )


def _too_wide(record: Json, extra: Sequence[int], failed: Finding) -> Finding:
    if not extra:
        return Finding(PASS)
    excuses = {token: _known_excess(record["prefix"], token) for token in extra}
    unexcused = [token for token, excuse in excuses.items() if not excuse]
    found = replace(failed, expected="refused", got=f"admitted: {_listed(unexcused or extra)}")
    if unexcused:
        return replace(found, cause="tokens that break JSON are admitted")
    return replace(found, outcome=KNOWN, divergence=", ".join(sorted(set(excuses.values()))))


def _closing(record: Json, mask: dict[int, float], failed: Finding) -> Finding:
    closing, filling = (sum(mask.get(token, 0) for token in record[name]) for name in ("closers", "required"))
    right = record["closing"]
    if closing and filling and abs(math.log(closing / filling * (1 - right) / right)) <= WIDEST:
        return Finding(PASS)
    single = all(token < 256 for token in mask)
    cause = "only one-character tokens are offered" if single else "an empty array closes with another probability"
    return replace(
        failed, stage="answer", cause=cause, expected=f"{right:.4f}", got=f"{closing / (closing + filling or 1):.4f}"
    )


def _read_mask(record: Json, judge: Judge, setup: Setup) -> dict[int, float]:
    """The probability of each token that the server admits after the prefix."""
    absent = Finding(UNSUPPORTED, cause="the server does not offer llama.cpp's constrained /completion", optional=True)
    request = record["request"]
    try:
        got = judge.bench.send(setup, request, "/completion")
    except NotStarted:
        raise Settled(absent) from None
    except Settled as settled:
        raise Settled(absent if settled.finding.got.startswith(("404", "405", "501")) else settled.finding) from None
    if got.status in (404, 405, 501):
        raise Settled(absent)
    asked = json.loads(request)
    script = asked["prompt"][: asked["n_predict"] - 1]
    try:
        written, last = got.body["tokens"], got.body["completion_probabilities"][-1]
        mask = {entry["id"]: float(entry["prob"]) for entry in last["top_probs"] if entry["prob"] > 0}
        if written[:-1] != script:
            cause = "the start of a valid document is refused"
            raise Settled(
                Finding(
                    FAIL,
                    "tokens",
                    cause,
                    "json.narrowing",
                    expected=_listed(script),
                    got=_listed(written),
                    request=request,
                )
            )
        if last["id"] == written[-1] and mask.keys() <= set(range(len(TEXTS))):
            return mask
    except (LookupError, TypeError, ValueError):
        pass
    outcome = NOT_JUDGED if got.status == 200 else FAIL
    raise Settled(Finding(outcome, "server", "the reply does not show the mask", got=summary(got), request=request))


def _known_excess(prefix: str, token: int) -> str:
    """The divergence by which the pinned server admits this token, if there is one."""
    in_plain_string = prefix.count('"') % 2 and "\\" not in prefix
    if TEXTS[token] == b"\xe0\x80\x80":  # an overlong NUL, which it takes for the end of the token
        return "json-bad-utf8"
    if in_plain_string and re.match(rb"[\xf5-\xff]|\xed\xa0|\xf4\x90", TEXTS[token]):
        return "json-bad-utf8"
    ends_text = token == VOCABULARY.token(END)
    return "json-control-tokens" if in_plain_string and token >= len(PIECES) and not ends_text else ""


def _escapes_slash(prefix: str, token: int) -> bool:
    return b"\\/" in prefix[-1:].encode() + TEXTS[token]


def _listed(tokens: Sequence[int]) -> str:
    return " ".join(repr(TEXTS[token])[1:] for token in tokens[:12]) + (" ..." if len(tokens) > 12 else "")
