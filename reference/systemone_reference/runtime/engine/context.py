"""This module feeds prompts to one llama.cpp context, and reuses the start that they share."""

import ctypes
from collections.abc import Sequence
from contextlib import nullcontext
from os.path import commonprefix
from typing import Any

from ...values import Column, Logits, Pointer, Prompt, Refusal, Spans, Tokens
from .binding import errors, llama, set_decision_group, set_decision_order
from .projector import Projector, length_of, positions_of


def first_read(prompt: Prompt) -> int:
    """Return the first position that the readout needs. From there on, the prompt goes in one batch."""
    match prompt.readout:
        case Logits(positions=places) | Column(markers=places) | Pointer(markers=places):
            return min(places)
        case Spans(kinds):
            return next(i for i, kind in enumerate(kinds) if kind)
    return len(prompt.tokens) - 1


def shared_length(*sequences: Tokens) -> int:
    return len(commonprefix(sequences))


class Context:
    def __init__(self, model: int, params: Any, projector: Projector | None) -> None:
        errors.clear()
        self.pointer = llama.llama_init_from_model(model, params)
        if not self.pointer:
            raise Refusal(f"llama.cpp could not make a context ({errors[0] if errors else ''})", 500)
        self.size: int = params.n_ctx
        self.batch_size: int = params.n_ubatch
        self._projector = projector
        self._batch = llama.llama_batch_ext_init(self.pointer)
        self._memory = llama.llama_get_memory(self.pointer)
        # Without a cache, or without causal attention, a prompt must be read in one batch.
        self.splits = bool(self._memory and llama.llama_get_causal_attn(self.pointer))
        self._recurrent = llama.llama_model_is_recurrent(model) or llama.llama_model_is_hybrid(model)
        self._held: Tokens = ()  # what the cache holds
        self._saved: tuple[Tokens, Any] = ((), None)
        self.evaluated = 0  # positions so far

    def share(self, prompts: Sequence[Prompt]) -> None:
        """A recurrent state cannot be wound back, so keep a copy of it from where the prompts part."""
        if not (self.splits and self._recurrent and len(prompts) > 1 and not any(p.media for p in prompts)):
            return
        length = min(shared_length(*(prompt.tokens for prompt in prompts)), *map(first_read, prompts))
        start = prompts[0].tokens[:length]
        if start and start != self._saved[0]:
            self._clear()
            for i in range(0, length, self.batch_size):
                self._process(prompts[0], range(i, min(length, i + self.batch_size)), i, [])
            state = (ctypes.c_uint8 * llama.llama_state_seq_get_size(self.pointer, 0))()
            llama.llama_state_seq_get_data(self.pointer, state, len(state), 0)
            self._saved = (start, state)

    def run(self, prompt: Prompt) -> int:
        """Evaluate the prompt, and return the index of the token that starts the last batch."""
        done = position = self._rewind(prompt)
        tokens, last_batch = prompt.tokens, first_read(prompt) if self.splits else 0
        media = self._projector.media_chunks(prompt.media) if self._projector and prompt.media else None
        with media or nullcontext([]) as chunks:
            while done < last_batch:
                if tokens[done] < 0:
                    assert self._projector
                    chunk = chunks.pop(0)
                    self._projector.evaluate(self.pointer, chunk, position)
                    done, position = done + length_of(chunk), position + positions_of(chunk)
                    continue
                stop = next((i for i in range(done, last_batch) if tokens[i] < 0), len(tokens))
                if stop == len(tokens) and stop - done <= self.batch_size:
                    break
                stop = min(stop, last_batch, done + self.batch_size)
                position = self._process(prompt, range(done, stop), position, [])
                done = stop
            self._process(prompt, range(done, len(tokens)), position, chunks)
        self._held = () if prompt.media else tokens
        return done

    def close(self) -> None:
        llama.llama_batch_ext_free(self._batch)
        llama.llama_free(self.pointer)

    def _clear(self) -> None:
        self._held = ()
        if self._memory:
            llama.llama_memory_seq_rm(self._memory, 0, -1, -1)

    def _rewind(self, prompt: Prompt) -> int:
        """Keep what the cache has of this prompt's start, and return how much that is."""
        usable = prompt.tokens[: first_read(prompt)] if self.splits and not prompt.media else ()
        keep = 0 if self._recurrent else shared_length(self._held, usable)
        if keep and llama.llama_memory_seq_rm(self._memory, 0, keep, -1):
            self._held = usable[:keep]
            return keep
        self._clear()
        start, state = self._saved
        if start and usable[: len(start)] == start:
            llama.llama_state_seq_set_data(self.pointer, state, len(state), 0)
            return len(start)
        return 0

    def _process(self, prompt: Prompt, span: range, position: int, chunks: list[Any]) -> int:
        """Evaluate prompt.tokens[span] as one batch, and return the next position."""
        batch, readout = self._batch, prompt.readout
        llama.llama_batch_ext_clear(batch)
        at = (ctypes.c_int32 * 4)()
        i = span.start
        while i < span.stop:
            if prompt.tokens[i] >= 0:
                at[0] = position
                llama.llama_batch_ext_set_pos(batch, llama.llama_batch_ext_add_token(batch, 0, prompt.tokens[i]), at)
                i, position = i + 1, position + 1
                continue
            assert self._projector
            chunk = chunks.pop(0)
            for row, place in self._projector.embed(chunk, position):
                at[:] = list(place)
                data = llama.llama_embd(row.ctypes.data_as(ctypes.POINTER(ctypes.c_float)), 1, len(row))
                llama.llama_batch_ext_set_pos(batch, llama.llama_batch_ext_add_embd(batch, 0, data), at)
            i, position = i + length_of(chunk), position + positions_of(chunk)

        outputs = set(readout.positions) if isinstance(readout, Logits) else span
        for index, i in enumerate(span):
            if i in outputs:
                llama.llama_batch_ext_set_output_logits(batch, index, True)
            if isinstance(readout, Spans) and readout.kinds[i]:
                set_decision_order(batch, index, readout.kinds[i])
            if isinstance(readout, Logits) and readout.groups and readout.groups[i]:
                set_decision_group(batch, index, readout.groups[i])
        errors.clear()
        if llama.llama_process(self.pointer, llama.LLAMA_PROCESS_TYPE_DECODE, batch):
            raise Refusal(f"llama.cpp could not evaluate the prompt ({errors[0] if errors else ''})", 500)
        self.evaluated += len(span)
        return position
