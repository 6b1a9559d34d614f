"""The ways in which a conversion breaks tokens that show in the GGUF alone. `compare` with the original finds more."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import jinja2
from systemone_reference import Model, Prompt
from systemone_reference.loading import TEMPLATE_KEY
from systemone_reference.model import Inputs
from systemone_reference.template import environment

from ...oracle.parsing import prompts_of
from .coverage import WholeVocabulary

# Tags such as <state> are ordinary text in many templates, so only these shapes count.
SPECIAL = re.compile(r"<[|\uff5c][^\s<>]{1,40}[|\uff5c]>|\[(?:CLS|SEP|MASK|/?INST)\]|</?s>|<(?:bos|eos|\w+_of_turn)>")
WORDS = 200  # of the vocabulary, to try the merges on


def token_faults(model: Model, requests: list[str]) -> Iterator[str]:
    """The requests are plain, so whatever is odd in their prompts comes from the file."""
    metadata = model.engine.metadata
    prompts = [prompt for each in requests for prompt in prompts_of(model, each)]
    if metadata.get("tokenizer.ggml.model") == "gpt2":
        if metadata.get("tokenizer.ggml.pre", "default") in ("", "default"):
            yield "it names no pre-tokenizer (tokenizer.ggml.pre), so llama.cpp guesses where to cut digits and words"
        yield from _merges(model)
    for name in _undefined(model, requests):
        yield f"the template prints {name}, which the endpoint does not define, so nothing appears in its place"
    texts = dict.fromkeys(text for prompt in prompts for text in SPECIAL.findall(prompt.text))
    if split := [text for text in texts if len(model.engine.tokenize(text)) > 1]:
        yield f"the template's {', '.join(split[:5])} is cut into pieces: no special token of the file has that text"
    if prompts:
        yield from _start(model, prompts[0])
        yield from _spelling(model, prompts)


def _undefined(model: Model, requests: list[str]) -> list[str]:
    """To print a variable is a fault, but not to test whether it is defined."""
    names: dict[str, None] = {}

    class Noted(jinja2.Undefined):
        def __str__(self) -> str:
            names[str(self._undefined_name)] = None
            return ""

    jinja = environment()
    jinja.undefined = Noted
    template = jinja.from_string(model.engine.metadata[TEMPLATE_KEY])

    def render(inputs: Inputs) -> str:
        text = model.template(inputs)  # first, since it has the guards
        with suppress(Exception):
            template.render(inputs)
        return text

    for request in requests:
        prompts_of(replace(model, template=render), request)
    return list(names)


def _start(model: Model, prompt: Prompt) -> Iterator[str]:
    metadata = model.engine.metadata
    start = metadata.get("tokenizer.ggml.bos_token_id", "")
    if not start.isdecimal():
        return
    text = model.engine.spell([int(start)]).decode(errors="replace")
    first = prompt.tokens[:2]
    if metadata.get("tokenizer.ggml.add_bos_token") == "true" and first[:1] != (int(start),):
        yield f"the vocabulary asks for the start token {text}, but the template has none, and the endpoint adds none"
    elif first == (int(start),) * 2:
        yield f"the prompt starts with {text} twice"


def _spelling(model: Model, prompts: list[Prompt]) -> Iterator[str]:
    """Some tokenizers change case or spaces by design. None drops a letter or a digit."""

    def letters(text: str) -> str:
        return "".join(filter(str.isalnum, text.casefold()))

    for prompt in prompts:
        spelled = model.engine.spell(prompt.tokens).decode(errors="replace")
        if not prompt.cut and not prompt.media and letters(spelled) != letters(prompt.text):
            yield "the tokens of a plain prompt do not spell it: the vocabulary lacks tokens, or has them in disorder"
            return


def _merges(model: Model) -> Iterator[str]:
    assert isinstance(model.engine, WholeVocabulary)
    words = [piece.decode() for piece in model.engine.pieces() if piece and re.fullmatch(rb" [a-z]{3,}", piece)]
    tried = words[:: len(words) // WORDS] if len(words) >= WORDS else []
    split = [word for word in tried if len(model.engine.tokenize(word, special=False)) > 1]
    if 4 * len(split) > len(tried):
        yield f"{len(split)} of {len(tried)} words of the vocabulary never become their own token: merges are missing"
