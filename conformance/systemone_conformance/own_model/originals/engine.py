"""The reference's Engine on Transformers: the original's own tokenizer and weights."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers
from systemone_reference import BadModel, Model, Prompt, Refusal
from systemone_reference.values import Scores, Tokens

from ...core.terminal import shorten
from .conversion import Setting
from .networks import LOCAL, Network, config_in, network_in

RUNTIME = f"Transformers {transformers.__version__}"


class OriginalEngine:
    """Only the decision metadata is the GGUF's."""

    classes, sees, hears = 0, False, False

    def __init__(self, folder: Path, like: Model, threads: int | None = None) -> None:
        torch.set_num_threads(threads or torch.get_num_threads())
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        self._folder = folder
        self.metadata: Mapping[str, str] = like.engine.metadata
        self.label_texts: Sequence[str] = like.engine.label_texts
        with _loading(self._folder):
            inner = folder / "tokenizer"
            self._tokenizer: Any = transformers.AutoTokenizer.from_pretrained(
                inner if inner.is_dir() else folder, **LOCAL
            )
            self.config = config_in(folder)
            self._network: Network | None = network_in(folder, self.config)
        if not self.tokenize("a"):  # Transformers makes an empty tokenizer where the files are missing
            raise BadModel("it has no tokenizer")
        added = self._tokenizer.added_tokens_decoder
        self.added: dict[int, str] = {token: each.content for token, each in added.items()}
        # llama.cpp's converter takes <|...|> for a control token, however it is marked.
        control = {each.content for each in added.values() if each.special or each.content.startswith("<|")}
        self.control_texts: Sequence[str] = [text for text in self.added.values() if text in control]
        self.user_defined_texts: Sequence[str] = [text for text in self.added.values() if text not in control]
        self.mask: int | None = self._tokenizer.mask_token_id
        self.separator: int | None = self._tokenizer.sep_token_id

    def tokenize(self, text: str, special: bool = True) -> Tokens:
        return tuple(self._tokenizer(text, add_special_tokens=False, split_special_tokens=not special).input_ids)

    def tokenize_media(self, text: str, media: Sequence[bytes]) -> Tokens:
        raise Refusal("the original is compared on text alone", 501)

    def spell(self, tokens: Sequence[int]) -> bytes:
        return str(self._tokenizer.decode(list(tokens), clean_up_tokenization_spaces=False)).encode()

    def score(self, prompts: Sequence[Prompt]) -> list[Scores]:
        config = self.config.get_text_config()
        for prompt in prompts:
            if not prompt.tokens or max(prompt.tokens) >= config.vocab_size:
                raise Refusal("the prompt is empty, or has a token that the original lacks", 500)
            if len(prompt.tokens) > getattr(config, "max_position_embeddings", len(prompt.tokens)):
                message = f"the prompt ({len(prompt.tokens)} tokens) does not fit the model's context"
                raise Refusal(message, kind="exceed_context_size_error")
        with _loading(self._folder):
            self._network = self._network or network_in(self._folder, self.config)
        with torch.inference_mode():
            return [self._network(prompt) for prompt in prompts]

    @contextmanager
    def with_setting(self, setting: Setting) -> Iterator[None]:
        """The weights are loaded again each way, since two copies may not fit in memory."""
        own, self.config, self._network = self.config, copy.deepcopy(self.config), None
        setting.apply_to(self.config.get_text_config())
        try:
            yield
        finally:
            self.config, self._network = own, None

    def close(self) -> None:
        self._network = None


@contextmanager
def _loading(folder: Path) -> Iterator[None]:
    try:
        yield
    except BadModel:
        raise
    except Exception as error:  # Transformers raises many kinds, for a folder that it cannot read
        if any(b'"auto_map"' in path.read_bytes() for path in folder.rglob("*config.json")):
            raise BadModel("it needs code of its own, which is never run") from None
        raise BadModel(f"Transformers cannot load it ({shorten(' '.join(str(error).split()), 200)})") from None
