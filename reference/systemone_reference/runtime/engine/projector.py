"""This module reads images and audio through libmtmd."""

import ctypes
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...values import AUDIO, IMAGE, MEDIA_MARKER, BadModel, Refusal, Tokens
from .binding import errors, llama, mtmd

Chunk = Any  # a run of text tokens, or of one file's positions


class Projector:
    def __init__(self, path: Path, model: int, threads: int) -> None:
        params = mtmd.mtmd_context_params_default()
        params.use_gpu = params.warmup = params.print_timings = False
        params.n_threads = threads
        params.media_marker = MEDIA_MARKER.encode()
        errors.clear()
        self._context = mtmd.mtmd_init_from_file(bytes(path), model, params)
        if not self._context:
            reason = errors[0] if errors else "no reason given"
            raise BadModel(f"llama.cpp cannot load the projector {path} ({reason}): is the file cut short?")
        self._width = llama.llama_model_n_embd_inp(model)
        self.sees: bool = mtmd.mtmd_support_vision(self._context)
        self.hears: bool = mtmd.mtmd_support_audio(self._context)

    def tokenize(self, text: str, media: Sequence[bytes]) -> Tokens:
        tokens: list[int] = []
        with self._chunks(text, media) as chunks:
            for chunk in chunks:
                kind, length = mtmd.mtmd_input_chunk_get_type(chunk), length_of(chunk)
                if kind == mtmd.MTMD_INPUT_CHUNK_TYPE_TEXT:
                    tokens += mtmd.mtmd_input_chunk_get_tokens_text(chunk, ctypes.c_size_t())[:length]
                else:
                    tokens += [AUDIO if kind == mtmd.MTMD_INPUT_CHUNK_TYPE_AUDIO else IMAGE] * length
        return tuple(tokens)

    @contextmanager
    def media_chunks(self, media: Sequence[bytes]) -> Iterator[list[Chunk]]:
        with self._chunks(MEDIA_MARKER * len(media), media) as chunks:
            yield [c for c in chunks if mtmd.mtmd_input_chunk_get_type(c) != mtmd.MTMD_INPUT_CHUNK_TYPE_TEXT]

    def evaluate(self, context: int, chunk: Chunk, position: int) -> None:
        """Run one chunk through a model that has a cache."""
        batch, after = llama.llama_n_batch(context), ctypes.c_int32()
        if mtmd.mtmd_helper_eval_chunk_single(self._context, context, chunk, position, 0, batch, False, after):
            raise Refusal("llama.cpp could not evaluate a file", 500)

    def embed(self, chunk: Chunk, start: int) -> Iterator[tuple[NDArray[np.float32], tuple[int, ...]]]:
        """Yield each row of a chunk with its position, for a model that reads its prompt in one batch."""
        if mtmd.mtmd_encode_chunk(self._context, chunk):
            raise Refusal("llama.cpp could not encode a file", 500)
        shape = (length_of(chunk), self._width)
        rows = np.ctypeslib.as_array(mtmd.mtmd_get_output_embd(self._context), shape).copy()
        image = mtmd.mtmd_decode_use_mrope(self._context) and mtmd.mtmd_input_chunk_get_tokens_image(chunk)
        for i, row in enumerate(rows):
            if image:  # positions in two dimensions; consecutive ones would be wrong without any error
                at = mtmd.mtmd_image_tokens_get_decoder_pos(image, start, i)
                yield row, (at.t, at.y, at.x, at.z)
            else:
                yield row, (start + i,) * 4

    def close(self) -> None:
        mtmd.mtmd_free(self._context)

    @contextmanager
    def _chunks(self, text: str, media: Sequence[bytes]) -> Iterator[list[Chunk]]:
        with ExitStack() as cleanup:
            options = mtmd.mtmd_helper_init_opt_default()
            bitmaps = []
            for file in media:
                data = (ctypes.c_uint8 * len(file)).from_buffer_copy(file)
                read = mtmd.mtmd_helper_bitmap_init_from_buf_wrapper(self._context, data, len(file), False, options)
                if not read.bitmap:
                    raise Refusal("a file is not an image or a clip that this model can read")
                if read.video_ctx:
                    cleanup.callback(mtmd.mtmd_helper_video_free, read.video_ctx)
                cleanup.callback(mtmd.mtmd_bitmap_free, read.bitmap)
                if read.video_ctx:
                    raise Refusal("the reference does not score video", 501)
                bitmaps.append(read.bitmap)
            chunks = mtmd.mtmd_input_chunks_init()
            cleanup.callback(mtmd.mtmd_input_chunks_free, chunks)
            prompt = mtmd.mtmd_input_text(text.encode(), len(text.encode()), True, True)
            files = (ctypes.c_void_p * len(bitmaps))(*bitmaps)
            if mtmd.mtmd_tokenize(self._context, chunks, prompt, files, len(bitmaps)):
                raise Refusal("the model's template does not place one marker for each file", 500)
            yield [mtmd.mtmd_input_chunks_get(chunks, i) for i in range(mtmd.mtmd_input_chunks_size(chunks))]


def length_of(chunk: Chunk) -> int:
    return int(mtmd.mtmd_input_chunk_get_n_tokens(chunk))


def positions_of(chunk: Chunk) -> int:
    return int(mtmd.mtmd_input_chunk_get_n_pos(chunk))
