"""Small models of every architecture in which every tensor and bias is random, and no setting has its usual value.

The probes are mostly zeros, so they would not show a mistake in a feed-forward network or a bias. These do.
"""

from dataclasses import replace
from functools import partial

from systemone_fixtures.models.file import ModelFile, chance
from systemone_fixtures.models.probes.catalogue import PROBES, assemble

WIDTH, FFN = 48, 40
HEADS, KEY_HEADS, HEAD_SIZE = 6, 2, 20  # together the heads are wider than the model
# Large enough to change the answer, and different, so that a norm with the wrong one shows.
RMS_EPSILON, LAYER_EPSILON = 0.01, 0.03


def fill(file, name, *shape, scale=1.0, mean=0.0):
    file.put(name, mean + scale * chance(name).standard_normal(shape))


def linear(file, name, outputs, inputs, bias=False, gain=1.0):
    fill(file, f"{name}.weight", outputs, inputs, scale=gain / inputs**0.5)
    if bias:
        fill(file, f"{name}.bias", outputs, scale=0.3)


def norm(file, name, size=WIDTH, bias=False):
    fill(file, f"{name}.weight", size, scale=0.3, mean=1)
    if bias:
        fill(file, f"{name}.bias", size, scale=0.3)


def trunk(architecture, tokens, blocks, head_size=HEAD_SIZE, last_norm="output_norm", tied=False):
    file = ModelFile(architecture)
    file.set({"embedding_length": WIDTH, "feed_forward_length": FFN, "block_count": blocks})
    file.set({"attention.head_count": HEADS, "attention.head_count_kv": KEY_HEADS})
    file.set({"attention.key_length": head_size, "attention.value_length": head_size})
    file.set({"attention.layer_norm_rms_epsilon": RMS_EPSILON, "attention.layer_norm_epsilon": LAYER_EPSILON})
    file.set({"rope.freq_base": 300.0, "rope.scaling.type": "linear", "rope.scaling.factor": 1.7})
    fill(file, "token_embd.weight", tokens, WIDTH, scale=0.3)
    norm(file, last_norm)
    if not tied:
        linear(file, "output", tokens, WIDTH)
    return file


def attention(file, block, size=HEAD_SIZE, key_heads=KEY_HEADS, normed=True, gated=False, stacked=False):
    queries, keys = HEADS * size * (2 if gated else 1), key_heads * size
    norm(file, f"{block}.attn_norm")
    parts = {"qkv": queries + 2 * keys} if stacked else {"q": queries, "k": keys, "v": keys}
    for part, outputs in parts.items():
        linear(file, f"{block}.attn_{part}", outputs, WIDTH, bias=True)
    linear(file, f"{block}.attn_output", WIDTH, HEADS * size)
    if normed:
        norm(file, f"{block}.attn_q_norm", size)
        norm(file, f"{block}.attn_k_norm", size)


def gated_ffn(file, block, norm_name="ffn_norm", bias=False):
    norm(file, f"{block}.{norm_name}")
    linear(file, f"{block}.ffn_gate", FFN, WIDTH, bias)
    linear(file, f"{block}.ffn_up", FFN, WIDTH, bias)
    linear(file, f"{block}.ffn_down", WIDTH, FFN, bias)


def plain_ffn(file, block, width=WIDTH):
    norm(file, f"{block}.ffn_norm", width, bias=True)
    linear(file, f"{block}.ffn_up", FFN, width, bias=True)
    linear(file, f"{block}.ffn_down", width, FFN, bias=True)


def convolution(file, block, taps):
    file.set({"shortconv.l_cache": taps})
    norm(file, f"{block}.attn_norm")
    linear(file, f"{block}.shortconv.conv", WIDTH, taps)
    linear(file, f"{block}.shortconv.in_proj", 3 * WIDTH, WIDTH)
    linear(file, f"{block}.shortconv.out_proj", WIDTH, WIDTH)


def delta_net(file, block, size=16, key_heads=2, value_heads=6, taps=3, stacked=False):
    values, mixed = value_heads * size, (2 * key_heads + value_heads) * size
    file.set({"ssm.conv_kernel": taps, "ssm.inner_size": values, "ssm.state_size": size})
    file.set({"ssm.time_step_rank": value_heads, "ssm.group_count": key_heads})
    norm(file, f"{block}.attn_norm")
    outputs = {"attn_qkv": mixed, "attn_gate": values, "ssm_alpha": value_heads, "ssm_beta": value_heads}
    if stacked:
        outputs = {"attn_qkv_gate": mixed + values, "ssm_beta_alpha": 2 * value_heads}
    for name, count in outputs.items():
        linear(file, f"{block}.{name}", count, WIDTH)
    linear(file, f"{block}.ssm_conv1d", mixed, taps)
    fill(file, f"{block}.ssm_dt.bias", value_heads)
    file.put(f"{block}.ssm_a", -chance(block).uniform(0.02, 0.5, value_heads))
    norm(file, f"{block}.ssm_norm", size)
    linear(file, f"{block}.ssm_out", WIDTH, values)


def column_head(file, blocks):
    file.set({"decision.block_count": len(blocks), "attention.causal": False})
    file.metadata["tokenizer.ggml.token_type_count"] = 3
    fill(file, "token_types.weight", 3, WIDTH)
    for block in blocks:
        norm(file, f"{block}.attn_norm", bias=True)
        linear(file, f"{block}.attn_qkv", 3 * WIDTH, WIDTH, bias=True)
        linear(file, f"{block}.attn_output", WIDTH, WIDTH, bias=True)
        plain_ffn(file, block)
    norm(file, "cls.norm", bias=True)
    linear(file, "cls", WIDTH, WIDTH, bias=True)
    linear(file, "cls.output", 1, WIDTH, bias=True, gain=3)


def llama(tokens, causal=True, tied=False):
    file = trunk("llama", tokens, 3, tied=tied)
    file.set({"attention.causal": causal})
    file.put("rope_freqs.weight", chance("rope").uniform(0.5, 4, HEAD_SIZE // 2))
    for index in range(3):
        attention(file, f"blk.{index}", normed=False, stacked=index == 1)
        fill(file, f"blk.{index}.attn_output.bias", WIDTH, scale=0.3)
        gated_ffn(file, f"blk.{index}", bias=True)
    return file


def qwen35(tokens, architecture="qwen35", recurrent=None, tied=False, **settings):
    """`recurrent` lists the kinds of the blocks; without it, every second block has attention."""
    file = trunk(architecture, tokens, 4, tied=tied)
    file.set({"attention.recurrent_layers": recurrent} if recurrent else {"full_attention_interval": 2})
    file.set({"rope.dimension_count": 16, "rope.dimension_sections": [3, 3, 2, 0]})
    # llama.cpp uses this epsilon in the delta net too, so the engines agree only at the one that is fixed there.
    file.set({"attention.layer_norm_rms_epsilon": 1e-6} | settings)
    for index, is_recurrent in enumerate(recurrent or [True, False, True, False]):
        if is_recurrent:
            delta_net(file, f"blk.{index}", stacked=index == 2 and architecture != "clef")  # clef cannot stack them
        else:
            attention(file, f"blk.{index}", gated=True, stacked=index == 1)
        gated_ffn(file, f"blk.{index}", "post_attention_norm")
    return file


def projected(tokens, outputs, **settings):
    file = qwen35(tokens, embedding_length_out=outputs, **settings)
    linear(file, "cls.output", outputs, WIDTH, bias=True)
    return file


def classifier(tokens):
    file = projected(tokens, 2)
    file.set({"pooling_type": 3, "classifier.output_labels": ["different", "same"]})  # by the last token
    return file


def clef(tokens, routing=2, joint=2, width=24, tied=False):
    file = qwen35(tokens, "clef", tied=tied)
    file.set({"decision.routing_block_count": routing, "decision.block_count": joint, "decision.head_count": 3})
    for index in range(routing + joint):
        block = f"dec.blk.{index}"
        if index < routing:
            norm(file, f"{block}.cross_attn_norm_kv", width, bias=True)
        for name in ["cross_attn"] if index < routing else ["attn", "cross_attn"]:
            norm(file, f"{block}.{name}_norm", width, bias=True)
            for part in "qkvo":
                linear(file, f"{block}.{name}_{part}", width, width, bias=True)
        plain_ffn(file, block, width)
    norm(file, "decision.hidden_norm", bias=True)
    for name in ("option_summary", "field", "option"):
        norm(file, f"decision.{name}_norm", width, bias=True)
    for name in ("memory", "question", "option_question", "global", "option_context", "option_lexical"):
        linear(file, f"decision.proj_{name}", width, WIDTH)
    fill(file, "token_types.weight", 3, width)
    file.put("decision.scales", [3.0, 2.0, 1.5])
    linear(file, "decision.scorer", width, 4 * width, bias=True)
    linear(file, "decision.scorer_out", 1, width, bias=True)
    return file


def vllm_decision2(tokens, width=24):
    file = trunk("vllm-decision2", tokens, 3, tied=True)
    for index in range(3):
        attention(file, f"blk.{index}")
        gated_ffn(file, f"blk.{index}")
    for name in ("option_norm", "query_norm"):
        norm(file, f"decision.{name}", bias=True)
    for name in ("key", "query", "query_mlp", "option_mlp"):
        linear(file, f"decision.{name}", width, WIDTH, bias=name == "option_mlp")
    linear(file, "decision.scorer_out", 1, width)
    return file


def modern_bert(tokens, pattern=None, activation=None, first_norm=False):
    file = trunk("modern-bert", tokens, 6, WIDTH // HEADS, tied=True)
    file.set({"attention.head_count_kv": HEADS, "hidden_activation": activation, "rope.freq_base_swa": 40.0})
    file.set({"attention.sliding_window": 7, "attention.sliding_window_pattern": pattern})
    norm(file, "token_embd_norm")
    for index in range(4):
        if index > 0 or first_norm:
            norm(file, f"blk.{index}.attn_norm")
        linear(file, f"blk.{index}.attn_qkv", 3 * WIDTH, WIDTH)
        linear(file, f"blk.{index}.attn_output", WIDTH, WIDTH)
        norm(file, f"blk.{index}.ffn_norm")
        linear(file, f"blk.{index}.ffn_up", 2 * FFN, WIDTH)
        linear(file, f"blk.{index}.ffn_down", WIDTH, FFN)
    column_head(file, ["blk.4", "blk.5"])
    return file


def lfm2(tokens, head=False, taps=3, window=None, causal=True):
    key_heads = [0, 2, 0, 3, 0]
    file = trunk("lfm2", tokens, 7 if head else 5, WIDTH // HEADS, "token_embd_norm", tied=head or bool(window))
    file.set({"attention.head_count_kv": key_heads + ([HEADS, HEADS] if head else [])})
    file.set({"attention.sliding_window": window, "attention.causal": causal})
    for index, count in enumerate(key_heads):
        if count == 0:
            convolution(file, f"blk.{index}", taps)
        else:
            attention(file, f"blk.{index}", WIDTH // HEADS, count)
        gated_ffn(file, f"blk.{index}")
    if head:
        column_head(file, ["blk.5", "blk.6"])
    return file


def lfm3(tokens, causal=False, post_norms=True):
    key_heads = [2, 0, 3, 2, 1]
    file = trunk("lfm3", tokens, 5, tied=post_norms)
    file.set({"attention.head_count_kv": key_heads, "attention.causal": causal, "rope.freq_base_swa": 40.0})
    file.set({"attention.sliding_window": 5, "attention.sliding_window_pattern": [False, False, True, False, True]})
    # The converter stops the pairs that are not to turn by dividing their speed by 1e30.
    file.put("rope_freqs.weight", [*chance("rope").uniform(0.5, 4, 4), *[1e30] * (HEAD_SIZE // 2 - 4)])
    for index, count in enumerate(key_heads):
        if count == 0:
            convolution(file, f"blk.{index}", 4)
        else:
            attention(file, f"blk.{index}", key_heads=count)
            linear(file, f"blk.{index}.attn_gate", HEADS, WIDTH)
        gated_ffn(file, f"blk.{index}")
        if post_norms:
            norm(file, f"blk.{index}.post_attention_norm")
            norm(file, f"blk.{index}.post_ffw_norm")
    return file


# By name: a family whose template and readout the model takes, and what builds its weights.
MODELS = {
    "llama": ("openjev", llama),
    "llama-both-ways-tied": ("vllm-d3", partial(llama, causal=False, tied=True)),
    "llama-pointer": ("kev", llama),
    "qwen35": ("pplx-decider", qwen35),
    "qwen35-listed-tied": ("openjev", partial(qwen35, recurrent=[False, True, False, True], tied=True)),
    "qwen35-both-ways": ("vllm-d3", partial(qwen35, **{"attention.causal": False, "rope.scaling.type": "none"})),
    "qwen35-pointer": ("kev", partial(projected, outputs=20)),
    "qwen35-classifier": ("openbmb-minicpm-ocr-jev", classifier),
    "clef": ("clef", clef),
    "clef-unrouted-tied": ("clef", partial(clef, routing=0, joint=1, tied=True)),
    "vllm-decision2": ("vllm-decision2", vllm_decision2),
    "modern-bert": ("laya", modern_bert),
    "modern-bert-period": ("laya", partial(modern_bert, pattern=2, activation="silu", first_norm=True)),
    "modern-bert-listed": ("laya", partial(modern_bert, pattern=[True, False, False, True, True, True])),
    "lfm2": ("lfm2-d1", partial(lfm2, taps=4)),
    "lfm2-window": ("lfm2-d1", partial(lfm2, window=5)),
    "lfm2-both-ways": ("lfm2-d1", partial(lfm2, taps=5, causal=False)),
    "lfm2-columns": ("lfm2-d1-omni", partial(lfm2, head=True)),
    "lfm3": ("lfm3-d1-omni", lfm3),
    "lfm3-causal": ("lfm2-d1", partial(lfm3, causal=True, post_norms=False)),
}


def random_model(name):
    return decision_model(*MODELS[name])


def decision_model(family, build):
    return assemble(replace(PROBES[family].changed(type=family), architecture=lambda tokens, gain: build(tokens)))
