"""Tokenizer files with the features of each released kind. Only their tokens, merges and cuts are ours.

Those of modern-bert and dbrx follow answerdotai/ModernBERT-large and ibm-granite/granite-4.0-350m. The others were
not held against a released file.
"""

from dataclasses import dataclass, field

from systemone_fixtures.models.converted.vocabularies import CHAT_TEMPLATE
from systemone_fixtures.models.engine.tokenizer import METASPACE, description
from systemone_fixtures.models.engine.vocabulary import PREFIX, Vocabulary

NFC = {"type": "NFC"}
BYTES = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": False}


def replacing(old, new):
    return {"type": "Replace", "pattern": {"String": old}, "content": new}


@dataclass(frozen=True)
class Kind:
    config: dict  # of tokenizer_config.json
    normalizer: dict | None = None
    byte_level: bool = False  # its post-processor is, or starts with, the one that only mends offsets
    # What its post-processor makes of one text, and of two.
    single: str = ""
    pair: str = ""
    decoder: dict = field(default_factory=lambda: BYTES)


CHAT = {"chat_template": CHAT_TEMPLATE, "clean_up_tokenization_spaces": False}
QWEN = Kind(
    {
        **CHAT,
        "eos_token": "<|im_end|>",
        "pad_token": "<|endoftext|>",
        "add_bos_token": False,
        "add_prefix_space": False,
    },
    NFC,
    byte_level=True,
)
KINDS = {
    "qwen35": QWEN,
    "qwen2": QWEN,
    "lfm2": Kind(
        {**CHAT, "bos_token": "<|startoftext|>", "eos_token": "<|im_end|>", "pad_token": "<|pad|>"},
        byte_level=True,
        single="<|startoftext|> A",
        pair="<|startoftext|> A <|startoftext|> B",
    ),
    "dbrx": Kind(
        {
            **CHAT,
            **{"bos_token": "<|end_of_text|>", "eos_token": "<|end_of_text|>"},
            **{"pad_token": "<|pad|>", "unk_token": "<|unk|>", "add_bos_token": False, "add_prefix_space": False},
        }
    ),
    "modern-bert": Kind(
        {
            **{f"{role}_token": f"[{role.upper()}]" for role in ("cls", "sep", "mask", "pad", "unk")},
            "clean_up_tokenization_spaces": True,
        },
        NFC,
        single="[CLS] A [SEP]",
        pair="[CLS] A [SEP] B [SEP]",
    ),
    "mmbert": Kind(
        {
            **{f"{role}_token": f"<{role}>" for role in ("bos", "eos", "mask", "pad", "unk")},
            **{"cls_token": "<bos>", "sep_token": "<eos>", "clean_up_tokenization_spaces": False},
        },
        replacing(" ", METASPACE),
        single="<bos> A <eos>",
        pair="<bos> A <eos> B <eos>",
        decoder={
            "type": "Sequence",
            "decoders": [replacing(METASPACE, " "), {"type": "ByteFallback"}, {"type": "Fuse"}],
        },
    ),
}


def tokenizer_files(metadata, name, **more_config):
    """By name, the content of each. No special token or setting is taken from `metadata`."""
    kind, recipe = KINDS[name], Vocabulary(metadata).recipe()
    tokenizer = description(recipe)
    numbers = {text: token for token, text in enumerate(metadata[f"{PREFIX}tokens"])}
    control = dict(recipe.control)
    added = [
        {**each, "id": numbers[each["content"]], "special": each["content"] in control}
        for each in tokenizer["added_tokens"]
    ]
    tokenizer |= {
        "added_tokens": sorted(added, key=lambda each: each["id"]),
        "normalizer": kind.normalizer,
        "post_processor": post_processor(kind, numbers),
        "decoder": kind.decoder,
    }
    config = {"tokenizer_class": "PreTrainedTokenizerFast", **kind.config, **more_config}
    return {"tokenizer.json": tokenizer, "tokenizer_config.json": config}


def post_processor(kind, numbers):
    def pieces(pattern):
        return [
            {"Sequence" if word in ("A", "B") else "SpecialToken": {"id": word, "type_id": 0}}
            for word in pattern.split()
        ]

    if not kind.single:
        return BYTES if kind.byte_level else None
    special = sorted(set(kind.pair.split()) - {"A", "B"})
    template = {
        "type": "TemplateProcessing",
        "single": pieces(kind.single),
        "pair": pieces(kind.pair),
        "special_tokens": {text: {"id": text, "ids": [numbers[text]], "tokens": [text]} for text in special},
    }
    return {"type": "Sequence", "processors": [BYTES, template]} if kind.byte_level else template
