"""The command `mask`: the tokens that may follow a prefix of JSON, and why another may not."""

import json
import os
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import click
import numpy as np
from systemone_reference.constrained import START, NotJson, TokenMasks, advance, array_probe, is_complete

from ..core.terminal import CannotRun, say
from ..oracle.opening import loading
from .flags import count_option, file_option

FORMAT = 1


@click.command()
@file_option("--model", "Any GGUF with a vocabulary.", required=True)
@click.option("--why", metavar="TEXT", multiple=True, help="Say why the token with this text is refused.")
@click.option("--why-id", type=click.IntRange(0), metavar="ID", multiple=True, help="The same, by its id.")
@count_option("--limit", "Tokens to list; 0 for all.", 0, default=40)
@click.option("--json", "as_json", is_flag=True, help="Print JSON, with every admitted id.")
@click.argument("prefix")
def mask(model: Path, prefix: str, why: Sequence[str], why_id: Sequence[int], limit: int, as_json: bool) -> None:
    try:
        state = advance(START, os.fsencode(prefix))  # the bytes as they were typed, UTF-8 or not
    except NotJson as error:
        raise CannotRun(f"the prefix starts no JSON document: its {error}") from None
    with loading(model):
        masks = TokenMasks.from_gguf(model)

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
        found = {"format": FORMAT, "mode": state.mode, "complete": is_complete(state), "tokens": tokens}
        return print(json.dumps({**found, "why": asked_about}))
    where = f"mode {state.mode!r}, open brackets {state.stack.decode()!r}"
    say(f"{where}: {len(tokens):,} of {len(masks.pieces):,} tokens are admitted")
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


def _named(model: Path, masks: TokenMasks, text: str) -> list[int]:
    from systemone_reference.runtime.engine.vocabulary import Vocabulary  # importing it loads llama.cpp

    if found := [token for token, piece in enumerate(masks.pieces) if piece == os.fsencode(text)]:
        return found
    with closing(Vocabulary(model)) as vocabulary:
        unspelt = (token for token, piece in enumerate(masks.pieces) if piece is None)
        special = [token for token in unspelt if vocabulary.spell([token]) == os.fsencode(text)]
    if not special:
        raise CannotRun(f"no single token is spelt {text!r}: --why takes one token's exact text")
    return special
