"""NumpyEngine and llama.cpp against Transformers, in which these architectures are defined.

Each test builds a small random model, converts it with the pinned converter, and gives all three the same tokens.
Clef's head, vllm-decision2's head, the column head and the ways of reading both ways are not in Transformers.
"""

import math
from contextlib import closing

import numpy as np
import pytest
import torch
import transformers
from converting import convert, gpt2_tokenizer, read
from random_media import data_url, on_its_side, picture
from systemone_fixtures.models.engine import NumpyEngine, decoding
from systemone_fixtures.models.engine.parts.rotation import by_sections, speeds
from systemone_fixtures.models.engine.passage import Passage
from systemone_reference import Prompt
from systemone_reference.runtime.engine.llama import LlamaEngine
from systemone_reference.values import Label, Logits, Pointer
from transformers.image_utils import load_image
from transformers.models.qwen3_5.modeling_qwen3_5 import Qwen3_5TextRotaryEmbedding

# In logits, whose spread is 1: four times the largest gap that was measured.
# Even in a float64 model, Transformers computes norms, angles and the delta rule in float32.
BOUND = 1e-4
TEXT = "It's a naïve café's 1,234 «quotes»,  東京 and 🙂\n\n\tover several lines. " * 3

SMALL = {
    **{"vocab_size": 50257, "bos_token_id": 50256, "eos_token_id": 50256, "pad_token_id": None},
    **{"hidden_size": 48, "intermediate_size": 40, "num_hidden_layers": 4, "num_attention_heads": 6},
    "max_position_embeddings": 512,
}
GROUPED = SMALL | {"num_key_value_heads": 2, "head_dim": 20}


def rope(kind="default", base=300.0, **more):
    return {"rope_type": kind, "rope_theta": base, **more}


def llama(**changes):
    settings = GROUPED | {"rms_norm_eps": 0.01, "attention_bias": True, "mlp_bias": True} | changes
    return transformers.LlamaForCausalLM(transformers.LlamaConfig(**settings))


def qwen3():
    settings = GROUPED | {"rms_norm_eps": 0.01, "rope_parameters": rope(), "tie_word_embeddings": True}
    return transformers.Qwen3ForCausalLM(transformers.Qwen3Config(**settings))


def qwen35_config(sections=(3, 3, 2), epsilon=1e-6):
    return transformers.Qwen3_5TextConfig(
        **GROUPED,
        rms_norm_eps=epsilon,
        layer_types=["linear_attention", "full_attention", "linear_attention", "full_attention"],
        rope_parameters=rope(partial_rotary_factor=0.8, mrope_section=list(sections), mrope_interleaved=True),
        linear_conv_kernel_dim=3,
        linear_key_head_dim=16,
        linear_value_head_dim=16,
        linear_num_key_heads=2,
        linear_num_value_heads=6,
    )


def qwen35(**changes):
    return transformers.Qwen3_5ForCausalLM(qwen35_config(**changes))


def modern_bert(**changes):
    bases = {"full_attention": rope(), "sliding_attention": rope(base=40.0)}
    settings = SMALL | {"cls_token_id": 50256, "sep_token_id": 50256, "norm_eps": 0.03, "local_attention": 6}
    # Transformers reads `norm_eps`, and the converter only this one. Without it, llama.cpp cannot load the file.
    settings["layer_norm_eps"] = settings["norm_eps"]
    return transformers.ModernBertModel(transformers.ModernBertConfig(**settings, rope_parameters=bases, **changes))


def lfm2():
    settings = SMALL | {"num_key_value_heads": 2, "norm_eps": 0.01, "rope_parameters": rope(), "conv_L_cache": 4}
    config = transformers.Lfm2Config(**settings, full_attn_idxs=[1, 3], block_auto_adjust_ff_dim=False)
    return transformers.Lfm2ForCausalLM(config)


def lfm3(**changes):
    bases = {"full_attention": rope("proportional", partial_rotary_factor=0.4), "sliding_attention": rope(base=40.0)}
    kinds = ["full_attention", "conv", "sliding_attention", "full_attention"]
    settings = GROUPED | {"norm_eps": 0.01, "rope_parameters": bases, "layer_types": kinds, "sliding_window": 5}
    return transformers.Lfm3ForCausalLM(transformers.Lfm3Config(**settings, **changes))


LLAMA3 = rope("llama3", factor=8.0, low_freq_factor=1.0, high_freq_factor=4.0, original_max_position_embeddings=64)
AGREED = {
    "llama-linear": lambda: llama(rope_parameters=rope("linear", factor=1.7)),
    "llama-rope-freqs-tied": lambda: llama(rope_parameters=LLAMA3, tie_word_embeddings=True),
    "qwen3": qwen3,  # the trunk of vllm-decision2
    "qwen35": qwen35,
    "modern-bert": modern_bert,
    "modern-bert-silu": lambda: modern_bert(hidden_activation="silu", global_attn_every_n_layers=2),
    "lfm2": lfm2,
    "lfm3": lfm3,
    "lfm3-no-post-norms": lambda: lfm3(use_sandwich_norm=False, tie_word_embeddings=False),
}
LLAMA_CPP_DIFFERS = {
    # It norms the delta net's queries and keys with the model's epsilon, where the architecture has 1e-6.
    "qwen35-epsilon": lambda: qwen35(epsilon=0.01),
    # It never turns the last pair, which comes after the row and the column have had their shares.
    "qwen35-uneven-sections": lambda: qwen35(sections=(4, 2, 2)),
}


@pytest.fixture(scope="module")
def tokenizer():
    return gpt2_tokenizer()


def randomised(model):
    """Transformers starts norms at 1, biases at 0 and matrices near 0, which would hide most mistakes."""
    torch.manual_seed(0)
    for name, parameter in model.named_parameters():
        noise = torch.randn(parameter.shape)
        if parameter.dim() > 1:
            parameter.data = noise / math.sqrt(parameter.shape[-1])
        elif name.endswith("A_log"):
            parameter.data = noise - 2  # a memory that lasts for several tokens
        else:
            parameter.data = parameter.data + 0.3 * noise
    return model.eval()


def gaps(model, tokenizer, folder):
    """How far NumpyEngine and llama.cpp each are from Transformers, at the worst place of the prompt."""
    path = convert(randomised(model), tokenizer, folder)
    tokens = tuple(tokenizer(TEXT).input_ids)
    places = tuple(range(len(tokens)))
    with torch.no_grad():
        output = model.double()(torch.tensor([tokens]))

    ours = NumpyEngine(read(path))
    with closing(LlamaEngine(path, exact=True, threads=1)) as theirs:
        assert ours.tokenize(TEXT) == theirs.tokenize(TEXT) == tokens
        if "logits" in output:
            expected = output.logits[0].numpy()
            prompt = Prompt("", tokens, Logits((Label(None, ()),) * len(places), places), ())
            found = [engine.logits(prompt) for engine in (ours, theirs)]
        else:  # an encoder has no logits, but a pointer reads its states
            queries, keys = np.split(output.last_hidden_state[0].numpy(), 2, axis=1)
            expected = keys @ queries[-1] / math.sqrt(keys.shape[1])
            found = [engine.score([Prompt("", tokens, Pointer(places), ())])[0] for engine in (ours, theirs)]
    assert expected.std() > 1000 * BOUND
    our_gap, their_gap = (np.abs(np.array(scores) - expected).max() for scores in found)
    print(f"NumpyEngine {our_gap:.1e}, llama.cpp {their_gap:.1e}, spread {expected.std():.1f}")  # shown by -rP
    return our_gap, their_gap


@pytest.mark.parametrize("name", AGREED)
def test_all_three_agree(name, tokenizer, tmp_path):
    our_gap, their_gap = gaps(AGREED[name](), tokenizer, tmp_path)
    assert our_gap < BOUND
    assert their_gap < BOUND


@pytest.mark.parametrize("name", LLAMA_CPP_DIFFERS)
def test_only_llama_cpp_differs(name, tokenizer, tmp_path):
    our_gap, their_gap = gaps(LLAMA_CPP_DIFFERS[name](), tokenizer, tmp_path)
    assert our_gap < BOUND
    assert their_gap > 100 * BOUND


def test_the_converter_drops_a_list_of_local_blocks(tokenizer, tmp_path):
    """It reads only the older `global_attn_every_n_layers`, so both engines fall back on every third block."""
    model = modern_bert(layer_types=["full_attention", "sliding_attention"] * 2)
    our_gap, their_gap = gaps(model, tokenizer, tmp_path)
    assert our_gap > 100 * BOUND
    assert abs(our_gap - their_gap) < BOUND


@pytest.mark.parametrize("sections", [(3, 3, 2), (4, 2, 2), (5, 1, 2)])
def test_each_pair_follows_the_same_coordinate(sections):
    """In text the three coordinates are equal, so only an image can tell them apart."""
    starts = np.array([0, 1, 1, 1, 4])
    positions = torch.tensor(np.array([starts, starts, range(5)]))[:, None]
    _, sines = Qwen3_5TextRotaryEmbedding(qwen35_config(sections))(torch.zeros(1), positions)
    passage = Passage(tokens=np.zeros(5, int), vectors=np.zeros((5, 1)), starts=starts, groups=np.zeros(5, int))
    angles = by_sections(passage, speeds(300, 16), sections).angles
    np.testing.assert_allclose(np.sin(angles), sines[0, :, :8], atol=1e-6)


PICTURES = {
    "square": picture(40, 40),
    "wide": picture(36, 10),
    "transparent": picture(5, 9, "RGBA"),
    "on-its-side": on_its_side(picture(30, 20)),
}


@pytest.mark.parametrize("name", PICTURES)
def test_a_picture_is_prepared_as_for_gemma3(name):
    processor = transformers.Gemma3ImageProcessorPil(size={"height": 18, "width": 18}, do_normalize=False)
    expected = processor(load_image(data_url(PICTURES[name])), return_tensors="np").pixel_values[0]
    np.testing.assert_allclose(decoding.pixels(PICTURES[name], 18), expected.transpose(1, 2, 0), atol=1e-6)
