"""A tiny checkpoint of each family, in the layout in which it is released.

Nothing here is read from our converted models but the vocabulary, so what they lack is not lacking here too. The
tensors are those of Transformers' and the makers' own modules. Granite Switch and three small heads have no such
module that can be installed, and have the tensors that the converter takes.
"""

import json
from string import ascii_uppercase

import torch
import transformers
from clef_finetune._vendor.joint_schema_model import JointSchemaHead
from laya.common import DecisionModel
from released_tokenizers import tokenizer_files
from safetensors.torch import save_file
from systemone_fixtures.models.probes.catalogue import CONTEXT

WIDTH, INNER, HEAD_WIDTH = 128, 256, 256
SIZES = {"hidden_size": WIDTH, "intermediate_size": INNER, "max_position_embeddings": CONTEXT}
TWO_HEADS = {"num_attention_heads": 2, "num_key_value_heads": 1}
NO_TOKENS = dict.fromkeys(("bos_token_id", "eos_token_id", "pad_token_id"))  # the defaults are past our vocabulary

TEMPERATURE = 1.25
BY_TYPE = {"choice": 1.25, "score": 1.5, "noul": 1.75}
BY_BUCKET = {"choice:6-10": 1.125, "choice:11+": 2.0, "score:3-5": 0.875, "noul:2": 1.375}
GENERATION = {"generation_config.json": {"do_sample": True, "top_k": 2, "top_p": 0.5, "temperature": 0.25}}
CARD = """---
license: mit
base_model: example/trunk
language: [en]
tags: [decision]
pipeline_tag: text-classification
---
"""


def write_released(folder, family, metadata):
    """Of `metadata`, only the tokens and the merges are used."""
    for name, content in (LAYOUTS[family](metadata) | {"README.md": CARD}).items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix == ".safetensors":
            kept = torch.float32 if family == "laya" else torch.bfloat16
            save_file({key: tensor.to(kept).clone() for key, tensor in content.items()}, path)
        elif path.suffix == ".pt":
            torch.save(content, path)
        else:
            path.write_text(json.dumps(content) if path.suffix == ".json" else content)


def tokens_of(metadata):
    return metadata["tokenizer.ggml.tokens"]


def under(prefix, entries):
    return {prefix + name: entry for name, entry in entries.items()}


def zeros(shapes):
    return {name: torch.zeros(shape) for name, shape in shapes.items()}


# The families on Qwen3.5.


def qwen35(metadata, tied=True, more=None, prefix="model.language_model.", name="Qwen3_5ForConditionalGeneration"):
    """It has a block that drafts tokens, as Qwen3.5 has. `more` are further tensors."""
    rotation = {"rope_type": "default", "rope_theta": 1e7, "partial_rotary_factor": 0.25}
    text = transformers.Qwen3_5TextConfig(
        **SIZES | TWO_HEADS | NO_TOKENS,
        vocab_size=len(tokens_of(metadata)),
        num_hidden_layers=3,
        layer_types=["linear_attention", "full_attention", "linear_attention"],
        rope_parameters={**rotation, "mrope_section": [11, 11, 10], "mrope_interleaved": True},
        linear_num_key_heads=1,
        linear_num_value_heads=2,
    )
    trunk = transformers.Qwen3_5TextModel(text)
    norms = dict.fromkeys(("norm.weight", "pre_fc_norm_embedding.weight", "pre_fc_norm_hidden.weight"), WIDTH)
    drafting = under("layers.0.", trunk.layers[1].state_dict()) | zeros({"fc.weight": (WIDTH, 2 * WIDTH), **norms})
    tensors = under(prefix, trunk.state_dict()) | under("mtp.", drafting) | (more or {})
    tensors |= {} if tied else zeros({"lm_head.weight": (text.vocab_size, WIDTH)})
    config = {
        "architectures": [name],
        "model_type": "qwen3_5",
        "text_config": text.to_dict() | {"full_attention_interval": 2, "mtp_num_hidden_layers": 1},
        "tie_word_embeddings": tied,
    }
    return {"config.json": config, "model.safetensors": tensors, **tokenizer_files(metadata, "qwen35")}


def adapter(metadata, tied=True):
    """The model that it adapts is in base/, which stands in for the hub."""
    config = {"peft_type": "LORA", "base_model_name_or_path": "example/trunk", "r": 4, "lora_alpha": 8}
    matrices = zeros({"lora_A.weight": (4, WIDTH), "lora_B.weight": (INNER, 4)})
    return under("base/", qwen35(metadata, tied)) | {
        "adapter_config.json": config,
        "adapter_model.safetensors": under("base_model.model.model.layers.0.mlp.up_proj.", matrices),
    }


def openjev(metadata):
    return qwen35(metadata, tied=False) | GENERATION | {"helper/shim.py": ""}


def lev(metadata):
    temperatures = {f"{kind}:A": value for kind, value in BY_TYPE.items()}
    temperatures |= {"choice:A:small": 1.125, "choice:A:mid": 0.875, "choice:A:large": 2.0, "choice:B": 3.0}
    return adapter(metadata) | {"lev_release.json": {}, "calibration.json": {"temperatures": temperatures}}


def kev(metadata):
    projection = torch.nn.Linear(WIDTH, HEAD_WIDTH).state_dict()
    head = under("q.", projection) | under("k.", projection)
    return adapter(metadata) | {
        "head.pt": {"head": head, "head_dim": HEAD_WIDTH, "temperature": TEMPERATURE},
        "training_config.json": {"args": {"head_dim": HEAD_WIDTH}},
    }


def nimble(metadata):
    return adapter(metadata, tied=False) | {"schema_config.json": {"task": "schema_candidate_classification_v2"}}


def clef(metadata):
    config = {"hidden_size": WIDTH, "width": HEAD_WIDTH, "feedforward": 2 * HEAD_WIDTH}
    config |= {"routing_layers": 1, "layers": 1, "heads": 4}
    head = JointSchemaHead(**config).state_dict()
    return qwen35(metadata, tied=False) | {"joint_head_config.json": config, "joint_head.safetensors": head}


def pplx_decider(metadata, **settings):
    labels = [tokens_of(metadata).index(letter) for letter in ascii_uppercase]
    return qwen35(metadata, prefix="language_model.", name="Qwen3_5Model") | {
        "readout.safetensors": zeros({"weight": (len(labels), WIDTH)}),
        "decision_config.json": {"temperature": TEMPERATURE, "token_ids": labels, **settings},
    }


def vllm_d3(metadata):
    settings = {"prompt": "d3", "attention_mode": "noncausal_full_attention", "pooling": "last"}
    return pplx_decider(metadata, format_id="d3-code-readout-v1", **settings)


def h2o_lightning(metadata):
    config = {
        "prompt": {"system": "Decide.", "prefill": "Answer:", "max_state_tokens": 32000},
        "labels": list(ascii_uppercase),
        "temperature": BY_TYPE,
        "image": {"temperature": 1.125},
    }
    return qwen35(metadata) | GENERATION | {"serve_config.json": config, "h2o_lightning_shim.py": ""}


def classifier(metadata):
    return qwen35(metadata, more=zeros({"score.weight": (2, WIDTH)}), name="MiniCPMOCRForSequenceClassification")


# The other families.


def vllm_decision2(metadata):
    config = transformers.Qwen3Config(
        **SIZES | TWO_HEADS,
        vocab_size=len(tokens_of(metadata)),
        num_hidden_layers=2,
        rope_parameters={"rope_type": "default", "rope_theta": 1e6},
        architectures=["Qwen3Model"],
    )
    head = {f"{name}_norm.{part}": WIDTH for name in ("candidate", "query") for part in ("weight", "bias")}
    head |= {f"{name}.weight": (HEAD_WIDTH, WIDTH) for name in ("key", "query", "candidate_mlp", "query_mlp")}
    head |= {"candidate_mlp.bias": HEAD_WIDTH, "scalar.weight": (1, HEAD_WIDTH)}
    package = {"backbone": {"config": "backbone/config.json"}, "model_config": "decision_config.json"}
    design = "qwen3-text-endpoints-global-query-shared-bilinear-mlp"
    return tokenizer_files(metadata, "qwen2") | {
        "config.json": {"decision_format": "vllm-sr-decision", **package},
        "decision_config.json": {"architecture": design, "head_variant": "shared"},
        "score_bias.json": {"offsets": {"2": [0.0, 0.25], "3": [-0.5, 0.25, 0.0]}},
        "backbone/config.json": config.to_dict(),
        "backbone/model.safetensors": transformers.Qwen3Model(config).state_dict(),
        "decision_head.safetensors": zeros(head),
    }


def laya_network(vocabulary, **settings):
    """The settings are those of ModernBERT-large's config.json, but for its sizes."""
    config = {
        **SIZES,
        **dict.fromkeys((*NO_TOKENS, "cls_token_id", "sep_token_id")),
        **{"model_type": "modernbert", "vocab_size": vocabulary, "num_hidden_layers": 2, "num_attention_heads": 2},
        **{"global_attn_every_n_layers": 3, "local_attention": 128, "hidden_activation": "gelu"},
        **{"global_rope_theta": 160000.0, "local_rope_theta": 10000.0, "layer_norm_eps": 1e-5, "norm_eps": 1e-5},
        **{"classifier_activation": "gelu", "classifier_pooling": "mean", "position_embedding_type": "absolute"},
        **settings,
    }
    encoder = transformers.ModernBertModel(transformers.ModernBertConfig.from_dict(config))
    return config, DecisionModel(encoder, head_layers=1).state_dict()


def laya(metadata):
    kind = metadata["tokenizer.ggml.pre"]
    settings = {"local_rope_theta": 160000.0} if kind == "mmbert" else {}
    config, tensors = laya_network(len(tokens_of(metadata)), **settings)
    calibration = {"temperature": list(BY_TYPE.values()), "temperature_by_options": BY_BUCKET}
    return under("tokenizer/", tokenizer_files(metadata, kind)) | {
        "encoder/config.json": config,
        "rl_agent_config.json": {"head_layers": 1, "head_max_len": 192, **calibration},
        "model.safetensors": tensors,
    }


def lfm2_trunk(metadata):
    """LFM2 gives its feed-forward networks two thirds of the width that it is told."""
    config = transformers.Lfm2Config(
        **SIZES | TWO_HEADS | NO_TOKENS | {"intermediate_size": INNER * 3 // 2},
        vocab_size=len(tokens_of(metadata)),
        num_hidden_layers=3,
        layer_types=["conv", "full_attention", "conv"],
    )
    return config.to_dict(), transformers.Lfm2Model(config).state_dict()


def lfm2_d1(metadata):
    text, tensors = lfm2_trunk(metadata)
    config = {"model_type": "lfm2_vl", "auto_map": {"AutoModel": "modeling_d1.D1Model"}, "text_config": text}
    return tokenizer_files(metadata, "lfm2") | {
        "config.json": {"architectures": ["Lfm2VlForConditionalGeneration"], **config},
        "model.safetensors": under("model.language_model.", tensors),
    }


def lfm2_d1_omni(metadata):
    """Its head is laya's."""
    (text, trunk), (_, of_laya) = lfm2_trunk(metadata), laya_network(vocabulary=1)
    head = {name: tensor for name, tensor in of_laya.items() if name.startswith(("head.", "type_emb.", "scorer."))}
    config = {"architectures": ["D1OmniModel"], "model_type": "d1_omni", "text_config": text, "head_layers": 1}
    config |= {"max_length": 16384, "image_text_length": 896, "audio_text_length": 15360}
    return tokenizer_files(metadata, "lfm2", mask_token="<|mask|>") | {
        "config.json": config | {"temperatures": BY_TYPE | BY_BUCKET},
        "model.safetensors": under("encoder.", trunk) | under("head.", head),
    }


def lfm3_d1(metadata, model_type="lfm3_vl"):
    text = transformers.Lfm3Config(
        **SIZES | TWO_HEADS | NO_TOKENS,
        vocab_size=len(tokens_of(metadata)),
        num_hidden_layers=3,
        layer_types=["conv", "full_attention", "sliding_attention"],
    )
    config = {"architectures": ["D1Model"], "model_type": model_type, "d1_codes": 2, "d1_attention": "set"}
    return tokenizer_files(metadata, "lfm2") | {
        "config.json": config | {"text_config": text.to_dict()},
        "calibration.json": {"default": TEMPERATURE},
        "model.safetensors": under("model.language_model.", transformers.Lfm3Model(text).state_dict()),
    }


def granite_switch(metadata):
    """Its settings are those of granite-4.0-350m's config.json that a dense model has, with our sizes and scales."""
    tokens, width, inner, key_width, rank = tokens_of(metadata), 256, 512, 128, 32

    def adapted(inputs, *outputs):
        shapes = {"base_layer.weight": (sum(outputs), inputs)}
        for index, size in enumerate(outputs):
            ending = f"_slices.{index}" if len(outputs) > 1 else ""
            shapes |= {f"lora_A{ending}": (2, 1, rank, inputs), f"lora_B{ending}": (2, 1, size, rank)}
        return shapes

    block = {"input_layernorm.weight": width, "post_attention_layernorm.weight": width}
    block |= under("self_attn.qkv_proj.", adapted(width, width, key_width, key_width))
    block |= under("self_attn.o_proj.", adapted(width, width))
    block |= under("shared_mlp.input_linear.", adapted(width, inner, inner))
    block |= under("shared_mlp.output_linear.", adapted(inner, width))
    shapes = {"embed_tokens.weight": (len(tokens), width), "norm.weight": width}
    shapes |= under("layers.0.", block) | under("layers.1.", block)
    config = {
        **{"architectures": ["GraniteSwitchForCausalLM"], "model_type": "granite_switch", "vocab_size": len(tokens)},
        **{"hidden_size": width, "intermediate_size": inner, "shared_intermediate_size": inner},
        **{"num_hidden_layers": 3, "num_attention_heads": 2, "num_key_value_heads": 1},  # one layer is the switch
        **{"max_position_embeddings": CONTEXT, "rms_norm_eps": 1e-5, "rope_theta": 10_000_000, "rope_scaling": None},
        **{"attention_multiplier": 1 / 128, "embedding_multiplier": 12, "residual_multiplier": 0.22},
        **{"logits_scaling": 10, "num_local_experts": 0, "num_experts_per_tok": 0},
        **{"num_adapters": 2, "max_lora_rank": rank, "adapter_names": ["other", "decision"]},
        "adapter_token_ids": [tokens.index("<|other|>"), tokens.index("<|decision|>")],
        "adapter_substitute_token_ids": [tokens.index("~"), tokens.index("^")],
    }
    tensors = zeros(under("model.", shapes))
    return tokenizer_files(metadata, "dbrx") | {"config.json": config, "model.safetensors": tensors}


LAYOUTS = {
    "openjev": openjev,
    "lev": lev,
    "kev": kev,
    "nimble": nimble,
    "laya": laya,
    "clef": clef,
    "pplx-decider": pplx_decider,
    "vllm-decision2": vllm_decision2,
    "vllm-d3": vllm_d3,
    "lfm2-d1": lfm2_d1,
    "lfm2-d1-omni": lfm2_d1_omni,
    "granite-switch": granite_switch,
    "h2o-lightning": h2o_lightning,
    "openbmb-minicpm-ocr-jev": classifier,
    "lfm3-d1": lfm3_d1,
    "lfm3-d1-omni": lambda metadata: lfm3_d1(metadata, "lfm3_omni"),
}
