"""Where two tokenizers first part on a request, and which mistake of a conversion that shows."""

from dataclasses import dataclass
from os.path import commonprefix
from typing import TYPE_CHECKING, cast

from systemone_reference import Model
from systemone_reference.model import Engine
from systemone_reference.values import Logits, Tokens

from ...oracle.parsing import prompts_of, refusal_of

if TYPE_CHECKING:
    from .engine import OriginalEngine

AROUND = 4  # tokens that are shown on either side
ROLES = {"mask": "mask_token_id", "separator": "seperator_token_id"}  # sic


@dataclass(frozen=True)
class Split:
    cause: str
    evidence: list[str]


def on_request(original: Model, converted: Model, request: str) -> Split | None:
    ours, theirs = (prompts_of(model, request) for model in (original, converted))
    engines = original.engine, converted.engine
    if ours and not theirs and not refusal_of(converted, request):  # its layout lacks a token that it looks for
        return _of_roles(*engines) or on_text(*engines, ours[0].text)
    for first, second in zip(ours, theirs, strict=False):
        if first.tokens != second.tokens:
            return on_text(*engines, first.text) or _between(*engines, first.tokens, second.tokens)
        if isinstance(first.readout, Logits) and isinstance(second.readout, Logits):
            for a, b in zip(first.readout.labels, second.readout.labels, strict=False):
                if a.tokens != b.tokens:
                    return Split("the GGUF reads other tokens as its labels", _shown(*engines, a.tokens, b.tokens))
    return None


def on_text(original: Engine, converted: Engine, text: str) -> Split | None:
    ours = original.tokenize(text)
    theirs = converted.tokenize(text)
    return None if ours == theirs else _between(original, converted, ours, theirs)


def _of_roles(original: Engine, converted: Engine) -> Split | None:
    for role, key in ROLES.items():
        if (ours := getattr(original, role)) != (theirs := getattr(converted, role)):
            evidence = f"it is {ours} in the original, and {theirs} in the GGUF"
            return Split(f"the GGUF has another {role} token (tokenizer.ggml.{key})", [evidence])
    return None


def _between(original: Engine, converted: Engine, ours: Tokens, theirs: Tokens) -> Split:
    at = len(commonprefix([ours, theirs]))
    before = _text(original, ours[max(0, at - AROUND) : at])
    ours, theirs = ours[at:], theirs[at:]
    shown = _shown(original, converted, ours[:AROUND], theirs[:AROUND])
    return Split(_cause(original, converted, ours, theirs), [f"at token {at}, after {before!r}", *shown])


def _cause(original: Engine, converted: Engine, ours: Tokens, theirs: Tokens) -> str:
    """`ours` and `theirs` start where they part. A special token that is not found changes the text before it too."""
    size = getattr(converted, "size", 0)
    added = cast("OriginalEngine", original).added

    def in_gguf(token: int) -> str | None:
        return _text(converted, [token]) if token < size else None

    for token in ours[:2]:
        if token in added and converted.tokenize(added[token]) != (token,):
            name = f"the special token {added[token]!r}"
            spelled = in_gguf(token)
            if spelled == added[token]:
                return f"{name} is typed as ordinary text in the GGUF (tokenizer.ggml.token_type)"
            return f"{name} is {'missing' if spelled is None else repr(spelled)} in the GGUF"
    for token in theirs[:2]:
        if token not in added and (text := in_gguf(token)) in (*converted.control_texts, *converted.user_defined_texts):
            return f"{text!r} is a special token only in the GGUF (tokenizer.ggml.token_type)"
    # A token is compared with its neighbour before it, since a decoder may drop the space that starts a text.
    filler = original.tokenize("a")[:1]
    for token in (*ours[:AROUND], *theirs[:AROUND]):
        if token >= size or _text(original, (*filler, token)) != _text(converted, (*filler, token)):
            return "the vocabularies differ: the same id stands for other text (tokenizer.ggml.tokens)"
    first = _text(original, (*filler, *ours[:8]))
    second = _text(converted, (*filler, *theirs[:8]))
    if not (first.startswith(second.rstrip("\ufffd")) or second.startswith(first.rstrip("\ufffd"))):
        return "the text is normalized or stripped in another way before it is cut into tokens"
    pre = converted.metadata.get("tokenizer.ggml.pre", "default")
    if converted.metadata.get("tokenizer.ggml.model") != "gpt2":
        return "the same text is cut into other tokens"
    if pre in ("", "default"):
        return "the GGUF has lost its pre-tokenizer (tokenizer.ggml.pre), so text is cut at other places"
    return f"text is cut at other places: the pre-tokenizer {pre!r} is not the original's, or the merges are not"


def _text(engine: Engine, tokens: Tokens | list[int]) -> str:
    return engine.spell(tokens).decode(errors="replace")


def _shown(original: Engine, converted: Engine, ours: Tokens, theirs: Tokens) -> list[str]:
    def listed(engine: Engine, tokens: Tokens) -> str:
        return " ".join(f"{_text(engine, [token])!r}={token}" for token in tokens) or "(the end)"

    return [f"original {listed(original, ours)}", f"GGUF     {listed(converted, theirs)}"]
