"""A server's prompt beside the right one, as a report prints them."""

import re
from collections.abc import Sequence
from itertools import groupby
from os.path import commonprefix

from systemone_fixtures.models.readback.reader import BLANK
from systemone_reference import Model, Prompt
from systemone_reference.values import Tokens

from ..divergences.variations import Variation
from ..oracle.parsing import prompts_of
from .failed_request import FailedRequest
from .readback.asking import Reading

BEFORE, AFTER = 240, 360  # bytes to print around the first difference
UNSEEN = "\u25af"  # for a run of media, or of tokens that the question cannot see


def side_by_side(
    right: bytes,
    got: bytes,
    heading: str = "prompts differ from byte {}",
    names: tuple[str, str] = ("reference", "server"),
) -> str:
    at = len(commonprefix([right, got]))
    return f"{heading.format(at)}\n{names[0]:<9} {_window(right, at)}\n{names[1]:<9} {_window(got, at)}"


def only_the_reference(model: Model, prompt: Prompt) -> str:
    return f"the server's prompt was not read\nreference {_window(model.engine.spell(prompt.tokens), 0)}"


def predicted_diff(wrong: FailedRequest, mistake: Variation) -> str:
    both = (wrong.prompts(model, wrong.request) for model in (wrong.model, mistake(wrong.model)))
    texts = ([wrong.model.engine.spell(each.tokens) for each in pair] for pair in zip(*both, strict=False))
    heading = "with that mistake, prompts differ from byte {}"
    return next((side_by_side(right, got, heading) for right, got in texts if right != got), "")


def prompt_text(model: Model, reading: Reading, tokens: Tokens) -> bytes:
    """One blank is the selector, and so the letter that it stood for."""
    pieces = []
    for is_blank, run in groupby(tokens, lambda token: token == BLANK):
        own = list(run)
        pieces.append(
            (UNSEEN if own[1:] else reading.aim.spot.letter).encode() if is_blank else model.engine.spell(own)
        )
    readable = reading.aim.readable()
    opening, closing = (
        reading.is_whole and reading.aim.prompt.tokens[at] == reading.aim.selector for at in (0, len(readable) - 1)
    )
    letter = reading.aim.spot.letter.encode()
    return (letter if opening else b"") + b"".join(pieces) + (letter if closing else b"")


def read_texts(model: Model, reading: Reading) -> str:
    right, got = (prompt_text(model, reading, tokens) for tokens in (reading.right, reading.got))
    return side_by_side(right, got) if reading.is_whole else side_by_side(right, got, "prompts differ in this part")


def read_tokens(model: Model, reading: Reading) -> str:
    """This is for prompts that have the same text."""
    at = len(commonprefix([reading.right, reading.got]))

    def pieces(tokens: Tokens) -> str:
        spelt = [model.engine.spell([token]) if token >= 0 else reading.aim.spot.letter.encode() for token in tokens]
        return " ".join(repr(piece.decode(errors="backslashreplace")) for piece in spelt[max(0, at - 8) : at + 16])

    return (
        f"the text is the same, but not its tokens\nreference {pieces(reading.right)}\nserver    {pieces(reading.got)}"
    )


def shown_diff(model: Model, request: str, shown: Sequence[str]) -> str:
    """This shows where one of the prompts that llama-server shows leaves the nearest of the reference's."""
    prompts = prompts_of(model, request) if shown else []
    ours = [model.engine.spell(prompt.tokens).decode(errors="replace").encode() for prompt in prompts]
    for text in shown if ours else ():
        theirs = text.encode(errors="replace")
        if _as_shown(theirs) not in map(_as_shown, ours):
            return side_by_side(max(ours, key=lambda prompt: len(commonprefix([prompt, theirs]))), theirs)
    return ""


def _as_shown(prompt: bytes) -> bytes:
    """llama-server shows a prompt by detokenizing it, which can drop the spaces beside punctuation."""
    return re.sub(rb" +(?=[?!.,'])|(?<=') +", b"", prompt)


def _window(text: bytes, at: int) -> str:
    start, stop = max(0, at - BEFORE), at + AFTER
    part = repr(text[start:stop].decode(errors="backslashreplace"))
    return f"{'...' if start else ''}{part}{'...' if stop < len(text) else ''}"
