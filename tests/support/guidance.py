"""llguidance on the same token bytes as our masks."""

import llguidance
import numpy as np
from systemone_conformance.targets.llama.source import pinned_source


def vocabulary_files():
    """Some of each kind that can spell every byte, which llguidance needs. A WordPiece or Unigram one cannot."""
    names = ("llama-spm", "baichuan", "gpt-2", "gpt-neox", "starcoder", "deepseek-coder", "qwen35")
    return [pinned_source() / f"models/ggml-vocab-{name}.gguf" for name in names]


class Guidance:
    def __init__(self, masks):
        self._bytes = {piece[0]: token for token, piece in enumerate(masks.pieces) if piece and len(piece) == 1}
        self.eos_token_id, self.bos_token_id = masks.end_tokens[0], None
        self.special_token_ids = [token for token, piece in enumerate(masks.pieces) if piece is None]
        self.tokens = [b"<special %d>" % token if piece is None else piece for token, piece in enumerate(masks.pieces)]
        self._tokenizer = llguidance.LLTokenizer(llguidance.TokenizerWrapper(self), eos_token=masks.end_tokens)
        # With forcing, it would admit only one tokenization of the bytes that must come next.
        self._grammar = llguidance.LLMatcher.grammar_from_lark('%llguidance {"no_forcing": true}\nstart: %json {}')

    def __call__(self, text):
        return [self._bytes[byte] for byte in (text.encode() if isinstance(text, str) else text) if byte in self._bytes]

    def after(self, prefix):
        matcher = llguidance.LLMatcher(self._tokenizer, self._grammar)
        assert matcher.consume_tokens(self(prefix)), matcher.get_error()
        return matcher

    def mask(self, prefix):
        bits = np.frombuffer(self.after(prefix).compute_bitmask(), np.uint8)
        return np.unpackbits(bits, bitorder="little")[: len(self.tokens)].astype(bool)
