"""This module gives a GGUF file's metadata and tokenizer."""

import ctypes
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import count, takewhile
from pathlib import Path

from ...values import BadModel, Tokens
from .binding import decision_label, errors, llama

UNKNOWN, UNUSED, CONTROL, USER_DEFINED = 1, 2, 8, 16  # bits of llama_token_attr


class Vocabulary:
    def __init__(self, path: Path, with_weights: bool = False) -> None:
        self._turn = threading.RLock()
        if not path.is_file():
            raise BadModel("there is no such file")
        params = llama.llama_model_default_params()
        params.vocab_only = not with_weights
        params.n_gpu_layers = 0
        errors.clear()
        self.model = llama.llama_model_load_from_file(bytes(path), params)
        if not self.model:
            raise BadModel(
                f"llama.cpp cannot load it ({errors[0] if errors else 'no reason given'}): is the file cut short?"
            )
        self._vocab = llama.llama_model_get_vocab(self.model)
        self.size: int = llama.llama_vocab_n_tokens(self._vocab)

        def entry(read: Callable[..., int], i: int) -> str:
            return _read(partial(read, self.model, i)).decode(errors="replace")

        self.metadata: Mapping[str, str] = {
            entry(llama.llama_model_meta_key_by_index, i): entry(llama.llama_model_meta_val_str_by_index, i)
            for i in range(llama.llama_model_meta_count(self.model))
        }
        labels = takewhile(lambda text: text is not None, (decision_label(self.model, i) for i in count()))
        self.label_texts: Sequence[str] = [text.decode(errors="replace") for text in labels]
        self._attributes = [llama.llama_vocab_get_attr(self._vocab, token) for token in range(self.size)]
        self.control_texts: Sequence[str] = self._texts_with(CONTROL)
        self.user_defined_texts: Sequence[str] = self._texts_with(USER_DEFINED)
        self.mask = _token_or_none(llama.llama_vocab_mask(self._vocab))
        self.separator = _token_or_none(llama.llama_vocab_sep(self._vocab))

    def tokenize(self, text: str, special: bool = True) -> Tokens:
        data, room = text.encode(), len(text) + 8
        while True:
            tokens = (ctypes.c_int32 * room)()
            with self._in_use():
                found = llama.llama_tokenize(self._vocab, data, len(data), tokens, room, False, special)
            if found >= 0:
                return tuple(tokens[:found])
            room = -found

    def spell(self, tokens: Sequence[int]) -> bytes:
        """Return the bytes of the tokens. Positions of media have none."""

        def piece(token: int, buffer: object, size: int) -> int:
            return int(llama.llama_token_to_piece(self._vocab, token, buffer, size, 0, True))

        with self._in_use():
            return b"".join(_read(partial(piece, token)) for token in tokens if token >= 0)

    def pieces(self) -> list[bytes | None]:
        """Return the bytes of every token, or None for a special one."""
        special = UNKNOWN | UNUSED | CONTROL
        ends = self.end_tokens()
        return [
            None if attributes & special or token in ends else self.spell([token])
            for token, attributes in enumerate(self._attributes)
        ]

    def end_tokens(self) -> set[int]:
        with self._in_use():
            return {token for token in range(self.size) if llama.llama_vocab_is_eog(self._vocab, token)}

    def close(self) -> None:
        with self._turn:
            if self.model:
                llama.llama_model_free(self.model)
                self.model = None

    @contextmanager
    def _in_use(self) -> Iterator[None]:
        """llama.cpp crashes if two threads use one context, or if one frees what another uses."""
        with self._turn:
            if not self.model:
                raise ValueError("the model is closed")
            yield

    def _texts_with(self, attribute: int) -> list[str]:
        tokens = [token for token, attributes in enumerate(self._attributes) if attributes & attribute]
        texts = (llama.llama_vocab_get_text(self._vocab, token).decode(errors="replace") for token in tokens)
        return [text for text in texts if text]


def _token_or_none(token: int) -> int | None:
    return token if token >= 0 else None


def _read(fill: Callable[[object, int], int]) -> bytes:
    """Call a C function that fills a buffer and returns the length that it needs, perhaps negated."""
    buffer = ctypes.create_string_buffer(128)
    length = abs(fill(buffer, len(buffer)))
    if length >= len(buffer):
        buffer = ctypes.create_string_buffer(length + 1)
        fill(buffer, len(buffer))
    return buffer.raw[:length]
