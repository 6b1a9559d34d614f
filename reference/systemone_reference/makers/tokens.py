"""The makers' tokenizer composes text to Unicode's NFC where its tokenizer.json says so. llama.cpp's BPE does not."""

import unicodedata
from dataclasses import dataclass, replace
from typing import Any, cast

from ..model import Engine, Model
from ..values import Prompt, Request, Tokens
from .change import Layout

NFC_KEY = "tokenizer.ggml.normalizer.nfc"  # where the converter records it


@dataclass(frozen=True)
class Composing:
    """This engine's tokenizer takes "e" and a combining accent for "é"."""

    engine: Engine

    def tokenize(self, text: str, special: bool = True) -> Tokens:
        return self.engine.tokenize(unicodedata.normalize("NFC", text), special)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.engine, name)


def composing(layout: Layout, model: Model, request: Request) -> list[Prompt]:
    if model.engine.metadata.get(NFC_KEY) == "true":
        model = replace(model, engine=cast(Engine, Composing(model.engine)))
    return layout(model, request)
