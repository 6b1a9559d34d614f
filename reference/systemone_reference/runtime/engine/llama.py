"""This module adds the weights to a vocabulary, and does each readout with llama.cpp's calls."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ...values import BadModel, Column, Logits, Pointer, Pooled, Prompt, Refusal, Scores, Spans, Tokens
from .binding import llama
from .context import Context, first_read
from .projector import Projector
from .vocabulary import Vocabulary

BATCH = 512
CACHE_TYPES = {"f32": 0, "f16": 1, "q4_0": 2, "q4_1": 3, "q5_0": 6, "q5_1": 7, "q8_0": 8, "iq4_nl": 20, "bf16": 30}


@dataclass(frozen=True)
class Arithmetic:
    """This says how scores are computed, which changes only how they are rounded. The default is llama-server's."""

    flash_attention: bool = True  # where the model allows it
    cache: str = "f16"  # the type of the keys and values


class LlamaEngine(Vocabulary):
    """This engine computes as llama-server does by default. `exact` keeps attention in float32, which is slower."""

    def __init__(self, path: Path, mmproj: Path | None = None, exact: bool = False, threads: int = 0) -> None:
        super().__init__(path, with_weights=True)
        self.path = path
        self._arithmetic = Arithmetic(flash_attention=False, cache="f32") if exact else Arithmetic()
        usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        self._threads = threads or min(usable, 16)
        self._context: Context | None = None
        self._projector: Projector | None = None
        try:
            self._projector = Projector(mmproj, self.model, self._threads) if mmproj else None
        except BadModel:
            self.close()
            raise
        self.sees = bool(self._projector and self._projector.sees)
        self.hears = bool(self._projector and self._projector.hears)
        self._width: int = llama.llama_model_n_embd_out(self.model)
        self.classes = self._width if self._width == llama.llama_model_n_cls_out(self.model) else 0
        self.context_length: int = llama.llama_model_n_ctx_train(self.model)
        self.evaluated = 0  # positions so far

    def tokenize_media(self, text: str, media: Sequence[bytes]) -> Tokens:
        with self._in_use():
            assert self._projector
            return self._projector.tokenize(text, media)

    def score(self, prompts: Sequence[Prompt]) -> list[Scores]:
        with self._in_use():
            context = self._context_for(prompts)
            before = context.evaluated
            context.share(prompts)
            scores = [self._read(context, prompt, context.run(prompt)) for prompt in prompts]
            self.evaluated += context.evaluated - before
            return scores

    def logits(self, prompt: Prompt) -> list[NDArray[np.float32]]:
        """Return the logits of the whole vocabulary, at the position of each label."""
        with self._in_use():
            assert isinstance(prompt.readout, Logits)
            context = self._context_for([prompt])
            start = context.run(prompt)
            rows = {at: self._logits_at(context, at - start).copy() for at in set(prompt.readout.positions)}
            return [rows[at] for at in prompt.readout.positions]

    def compute_with(self, arithmetic: Arithmetic) -> Arithmetic:
        """Use this arithmetic from now on, and return the one that was in use."""
        with self._in_use():
            if self._context:
                self._context.close()
            self._context, before, self._arithmetic = None, self._arithmetic, arithmetic
            return before

    def close(self) -> None:
        with self._turn:
            for part in (self._context, self._projector):
                if part:
                    part.close()
            self._context = self._projector = None
            super().close()

    def _read(self, context: Context, prompt: Prompt, start: int) -> Scores:
        def embedding(index: int) -> NDArray[np.float32]:
            return np.ctypeslib.as_array(llama.llama_get_embeddings_ith(context.pointer, index), (self._width,))

        match prompt.readout:
            case Logits(labels, positions):
                rows = {at: self._logits_at(context, at - start) for at in set(positions)}
                scores = [rows[at][list(label.tokens)].max() for label, at in zip(labels, positions, strict=True)]
            case Column(markers, column):
                scores = [embedding(marker - start)[column] for marker in markers]
            case Pointer(markers):
                half = self._width // 2
                query = embedding(len(prompt.tokens) - 1 - start)[:half]
                scores = [query @ embedding(at - start)[half : 2 * half] / math.sqrt(half) for at in markers]
            case Spans():
                scores = [embedding(row)[0] for row in range(sum(ask.count for ask in prompt.asks))]
            case Pooled():
                scores = llama.llama_get_embeddings_seq(context.pointer, 0)[: self._width]
        return tuple(map(float, scores))

    def _logits_at(self, context: Context, index: int) -> NDArray[np.float32]:
        return np.ctypeslib.as_array(llama.llama_get_logits_ith(context.pointer, index), (self.size,))

    def _context_for(self, prompts: Sequence[Prompt]) -> Context:
        """Return a context that these prompts fit. It starts small and is replaced when they outgrow it."""
        context = self._context or self._replace_context(prompts[0], BATCH, BATCH)
        for prompt in prompts:
            if not prompt.tokens:
                raise Refusal("the model's template rendered nothing", 500)
            # A cache keeps one position free.
            if len(prompt.tokens) + context.splits > self.context_length:
                message = f"the prompt ({len(prompt.tokens)} tokens) does not fit the model's context"
                raise Refusal(message, kind="exceed_context_size_error")
        size = max(len(prompt.tokens) for prompt in prompts)
        batch = max(len(p.tokens) - first_read(p) for p in prompts) if context.splits else size
        if size > context.size or batch > context.batch_size:
            size, batch = (max(2 * size if context.splits else size, context.size), max(batch, context.batch_size))
            context = self._replace_context(prompts[0], *(math.ceil(n / BATCH) * BATCH for n in (size, batch)))
        return context

    def _replace_context(self, prompt: Prompt, size: int, batch: int) -> Context:
        if self._context:
            self._context.close()
            self._context = None
        params = llama.llama_context_default_params()
        params.n_ctx, params.n_batch, params.n_ubatch = size, batch, batch
        params.n_threads = params.n_threads_batch = self._threads
        params.op_offload = params.offload_kqv = False
        params.embeddings = not isinstance(prompt.readout, Logits)
        if not isinstance(prompt.readout, Pooled):
            params.pooling_type = llama.LLAMA_POOLING_TYPE_NONE
        if not self._arithmetic.flash_attention:
            params.flash_attn_type = llama.LLAMA_FLASH_ATTN_TYPE_DISABLED
        params.type_k = params.type_v = CACHE_TYPES[self._arithmetic.cache]
        self._context = Context(self.model, params, self._projector)
        return self._context
