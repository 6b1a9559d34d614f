"""`mask`: the tokens that may follow a prefix of JSON, and why another may not."""

import json
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from systemone_reference import BadModel
from systemone_reference.constrained import START, NotJson, TokenMasks, advance, array_probe, is_complete

from ..core.errors import CannotRun
from ..core.terminal import say
from ..oracle.crashes import loading
from ..oracle.opening import require_gguf
from ..targets.llama.build import use_libraries

FORMAT = 1


def mask(model: Path, prefix: str, why: Sequence[str], why_id: Sequence[int], limit: int, as_json: bool) -> int:
    try:
        state = advance(START, os.fsencode(prefix))  # the bytes as they were typed, UTF-8 or not
    except NotJson as error:
        raise CannotRun(f"the prefix starts no JSON document: its {error}") from None
    require_gguf(model)
    use_libraries()
    try:
        with loading(model):
            masks = TokenMasks.from_gguf(model)
    except BadModel as error:
        raise CannotRun(f"{model} cannot be used: {error}") from None

    def shown(token: int) -> str:
        piece = masks.pieces[token]
        special = "(end of text)" if token in masks.end_tokens else "(special)"
        return special if piece is None else repr(piece.decode(errors="backslashreplace"))

    tokens = np.flatnonzero(masks.mask(state)).tolist()
    asked = [*why_id, *(token for text in why for token in _named(model, masks, text))]
    if outside := [token for token in asked if token >= len(masks.pieces)]:
        raise CannotRun(f"there is no token {outside[0]}: the ids end at {len(masks.pieces) - 1}")
    reasons = {token: masks.why_refused(state, token) for token in asked}
    if as_json:
        asked_about = [{"token": token, "admitted": not reason, "reason": reason} for token, reason in reasons.items()]
        print(
            json.dumps(
                {
                    "format": FORMAT,
                    "mode": state.mode,
                    "complete": is_complete(state),
                    "tokens": tokens,
                    "why": asked_about,
                }
            )
        )
        return 0

    say(
        f"mode {state.mode!r}, open brackets {state.stack.decode()!r}: "
        f"{len(tokens):,} of {len(masks.pieces):,} tokens are admitted"
    )
    if state.mode == "first item":
        probe = array_probe(masks)
        starts = ", ".join(f"{len(found):,} {kind}" for kind, found in probe.starts.items())
        say(f"empty-array probe: {len(probe.closers)} tokens close; items start with {starts}")
    for token, reason in reasons.items():
        say(f"{token:>7}  {shown(token)} is " + (f"refused: {reason}" if reason else "admitted"))
    if not reasons:
        for token in tokens[: limit or None]:
            say(f"{token:>7}  {shown(token)}")
        if limit and len(tokens) > limit:
            say(f"... and {len(tokens) - limit:,} more; --limit 0 shows all")
    return 0


def _named(model: Path, masks: TokenMasks, text: str) -> list[int]:
    from systemone_reference.runtime.engine.vocabulary import Vocabulary  # importing it loads llama.cpp

    if found := [token for token, piece in enumerate(masks.pieces) if piece == os.fsencode(text)]:
        return found
    vocabulary = Vocabulary(model)
    try:
        special = [
            t for t, piece in enumerate(masks.pieces) if piece is None and vocabulary.spell([t]) == os.fsencode(text)
        ]
    finally:
        vocabulary.close()
    if not special:
        raise CannotRun(f"no single token is spelt {text!r}: --why takes one token's exact text")
    return special
