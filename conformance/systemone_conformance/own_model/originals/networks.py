"""A folder's weights as a function from a prompt to its scores, in float32. No code from the folder is run."""

import inspect
import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors.torch import load_file
from systemone_reference import BadModel, Prompt
from systemone_reference.values import Column, Logits, Scores

Network = Callable[[Prompt], Scores]
LogitsAt = Callable[[Prompt, list[int]], Any]  # a row of the whole vocabulary for each position
LOCAL: dict[str, Any] = {"local_files_only": True, "trust_remote_code": False}
HEAD_SIZE = 64  # of the attention in laya's own blocks


def config_in(folder: Path) -> Any:
    return transformers.AutoConfig.from_pretrained(folder / "encoder" if _is_laya(folder) else folder, **LOCAL)


def network_in(folder: Path, config: Any) -> Network:
    if _is_laya(folder):
        return _laya(folder, config)
    logits = _readout(folder, config) if (folder / "readout.safetensors").is_file() else _language_model(folder, config)

    def scores(prompt: Prompt) -> Scores:
        readout = prompt.readout
        assert isinstance(readout, Logits)
        read = sorted(set(readout.positions))
        rows = dict(zip(read, logits(prompt, read), strict=True))
        places = zip(readout.labels, readout.positions, strict=True)
        return tuple(float(rows[at][list(label.tokens)].max()) for label, at in places)

    return scores


def _is_laya(folder: Path) -> bool:
    return (folder / "encoder/config.json").is_file()


def _packed_masks(groups: tuple[int, ...], window: int) -> dict[str, Any]:
    """In lfm3's full layers, a question sees itself and the state, which is group 0, and the state sees them all."""
    own = torch.tensor(groups)
    places = torch.arange(len(groups))
    behind = places[:, None] - places
    sights = {
        "full_attention": (own[:, None] == own) | (own[:, None] == 0) | (own == 0),
        "sliding_attention": (behind >= 0) & (behind < window),
    }
    return {"conv": None} | {kind: torch.where(sight, 0.0, -torch.inf)[None, None] for kind, sight in sights.items()}


def _loaded(kind: Any, folder: Path, config: Any) -> Any:
    """Transformers fills what is missing with random numbers, and the GGUF would get the blame."""
    model, found = kind.from_pretrained(folder, config=config, dtype=torch.float32, output_loading_info=True, **LOCAL)
    if missing := sorted(found["missing_keys"]):
        raise BadModel(f"it lacks {len(missing)} tensors, such as {missing[0]}")
    return model.eval()


def _language_model(folder: Path, config: Any) -> LogitsAt:
    sees = type(config) in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING
    model = _loaded(
        transformers.AutoModelForImageTextToText if sees else transformers.AutoModelForCausalLM, folder, config
    )
    can_choose = "logits_to_keep" in inspect.signature(model.forward).parameters

    def logits(prompt: Prompt, read: list[int]) -> Any:
        assert isinstance(prompt.readout, Logits)
        groups = prompt.readout.groups
        masks = _packed_masks(groups, config.get_text_config().sliding_window or len(groups)) if groups else None
        run = partial(model, input_ids=torch.tensor([prompt.tokens]), attention_mask=masks, use_cache=False)
        return run(logits_to_keep=torch.tensor(read)).logits[0] if can_choose else run().logits[0, read]

    return logits


def _readout(folder: Path, config: Any) -> LogitsAt:
    """pplx-decider and vllm-d3 have a row for each label in place of an output matrix."""
    model = _loaded(transformers.AutoModel, folder, config)
    trunk = getattr(model, "language_model", model)
    settings = json.loads((folder / "decision_config.json").read_bytes())
    rows = load_file(folder / "readout.safetensors")["weight"].float()

    def logits(prompt: Prompt, read: list[int]) -> Any:
        tokens = torch.tensor([prompt.tokens])
        both_ways = {"full_attention": torch.zeros(1, 1, tokens.shape[1], tokens.shape[1]), "linear_attention": None}
        mask = both_ways if settings.get("attention_mode") == "noncausal_full_attention" else None
        found = torch.zeros(len(read), config.get_text_config().vocab_size)
        states = trunk(input_ids=tokens, attention_mask=mask, use_cache=False).last_hidden_state[0, read]
        found[:, settings["token_ids"]] = states @ rows.T
        return found

    return logits


def _laya(folder: Path, config: Any) -> Network:
    """After the encoder come a vector for the question's type, blocks without positions, and a scorer."""
    tensors = load_file(folder / "model.safetensors")
    nn = torch.nn
    width = config.hidden_size

    def filled(module: Any, prefix: str) -> Any:
        module.load_state_dict({key.removeprefix(prefix): t for key, t in tensors.items() if key.startswith(prefix)})
        return module.float().eval()

    def block(index: int) -> Any:
        heads = max(1, width // HEAD_SIZE)
        layer = nn.TransformerEncoderLayer(width, heads, 4 * width, batch_first=True, norm_first=True)
        return filled(layer, f"head.layers.{index}.")

    encoder = filled(
        transformers.AutoModel.from_config(config, dtype=torch.float32, trust_remote_code=False), "encoder."
    )
    count = len({key.split(".")[2] for key in tensors if key.startswith("head.layers.")})
    head = nn.Sequential(*map(block, range(count)))
    types = tensors["type_emb.weight"].float()
    scorer = filled(
        nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width), nn.GELU(), nn.Linear(width, 1)), "scorer."
    )

    def scores(prompt: Prompt) -> Scores:
        assert isinstance(prompt.readout, Column)
        states = encoder(input_ids=torch.tensor([prompt.tokens])).last_hidden_state + types[prompt.readout.column]
        return tuple(scorer(head(states)[0, list(prompt.readout.markers)])[:, 0].tolist())

    return scores
