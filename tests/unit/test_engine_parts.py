"""The NumPy engine's parts against values that were worked out apart from them, and what the engine refuses."""

import math
import subprocess
import sys
import tracemalloc
import warnings
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from random_media import clip, picture
from random_models import FFN, MODELS, random_model
from systemone_fixtures.models.engine import NumpyEngine, decoding, trunk
from systemone_fixtures.models.engine.architectures import ARCHITECTURES
from systemone_fixtures.models.engine.heads import clef, columns, ends, projection, vocabulary
from systemone_fixtures.models.engine.layers.attention import QUERIES_AT_ONCE, attend
from systemone_fixtures.models.engine.layers.convolution import convolve
from systemone_fixtures.models.engine.layers.delta_net import delta_rule
from systemone_fixtures.models.engine.parts import activations, norms, rotation, sight
from systemone_fixtures.models.engine.passage import passage_of
from systemone_fixtures.models.engine.tensors import shapes_in_file
from systemone_fixtures.models.engine.weights import Weights
from systemone_fixtures.models.probes.catalogue import PROBES, assemble, unservable, variants
from systemone_fixtures.models.probes.projector import projector
from systemone_reference import BadModel, Prompt, Refusal
from systemone_reference.loading import model_from
from systemone_reference.values import AUDIO, IMAGE, MEDIA_MARKER, Ask, Column, Label, Logits, Spans


def probe(family="openjev", variant="main"):
    return assemble(variants(family)[variant])


def reading_last(tokens):
    return Prompt("", tuple(tokens), Logits((Label(None, (65,)),), (len(tokens) - 1,)), ())


@pytest.mark.parametrize(
    ("function", "x", "expected"),
    [
        (activations.sigmoid, [math.log(3), -1000, 1000], [0.75, 0, 1]),
        (activations.silu, [math.log(3)], [0.75 * math.log(3)]),
        (activations.softplus, [0, 1000], [math.log(2), 1000]),
        (activations.gelu, [1, -2], [0.8413447461, -2 * 0.0227501319]),  # from a table of the normal distribution
        (activations.gelu_tanh, [1], [0.8411919906]),
        (activations.softmax, [1000, 1000 + math.log(3), -math.inf], [0.25, 0.75, 0]),
        (lambda x: norms.unit_rms(x, 11), [1, 7], [1 / 6, 7 / 6]),
        (lambda x: norms.unit_length(x, 11), [3, 4], [3 / 6, 4 / 6]),
        (lambda x: norms.standardised(x, 16), [1, 7], [-3 / 5, 3 / 5]),
    ],
)
def test_function_of_a_vector(function, x, expected):
    assert_allclose(function(np.array(x, float)), expected, atol=1e-9)


@pytest.mark.parametrize(("adjacent", "expected"), [(True, [-2, 1, -3, -4, 5]), (False, [-3, -2, 1, -4, 5])])
def test_rotation_turns_pairs_and_leaves_the_rest(adjacent, expected):
    quarter_and_half = rotation.Rotation(np.array([[0, 0], [math.pi / 2, math.pi]]), adjacent)
    assert_allclose(quarter_and_half.turn(np.array([[[1.0, 2, 3, 4, 5]]]), np.array([1]))[0, 0], expected)


def test_an_image_has_one_time_and_sees_all_of_itself():
    model = Weights(probe())
    passage = passage_of(model, reading_last([65, IMAGE, IMAGE, 66, AUDIO, AUDIO]), [np.zeros((4, 128))])
    angles = rotation.by_sections(passage, np.ones(3), [1, 1, 1]).angles
    assert angles.T.tolist() == [[0, 1, 1, 3, 4, 5], [0, 1, 1, 3, 4, 5], [0, 1, 2, 3, 4, 5]]
    visible = sight.usual_sight(model, passage)(passage.places[:, None], passage.places)
    assert visible.sum(axis=1).tolist() == [1, 3, 3, 4, 5, 6]


@pytest.mark.parametrize(
    ("sees", "first", "last"),
    [(sight.everything, -99, 99), (sight.recent(sight.the_past, 3), -2, 0), (sight.nearby(2), -2, 2)],
)
def test_attention_is_a_weighted_mean_of_what_is_in_sight(sees, first, last):
    length, chance = QUERIES_AT_ONCE + 5, np.random.RandomState(0)
    queries, keys, values = (chance.standard_normal((length, heads, 9)) for heads in (4, 2, 2))
    found = attend(queries, keys, values, np.arange(length), sees)
    for place in range(length):
        seen = [other for other in range(length) if first <= other - place <= last]
        for head, key_head in enumerate([0, 0, 1, 1]):
            shares = [math.exp(queries[place, head] @ keys[other, key_head] / 3) for other in seen]
            assert_allclose(found[place, head], np.average(values[seen, key_head], axis=0, weights=shares))


def test_attention_never_holds_the_square_of_a_long_prompt():
    length = 2000
    x = np.ones((length, 1, 2))
    tracemalloc.start()
    attend(x, x, x, np.arange(length), sight.everything)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < length * length  # an eighth of the square, in float64


@pytest.mark.parametrize(("ahead", "expected"), [(0, [1, 12, 123, 234]), (1, [12, 123, 234, 340])])
def test_convolution(ahead, expected):
    assert convolve(np.array([[1.0], [2], [3], [4]]), np.array([[100.0, 10, 1]]), ahead).ravel().tolist() == expected


def test_delta_rule_stores_replaces_and_fades():
    a, b = [1, 0], [0, 1]
    steps = [  # kept, key, value, strength, query, what comes out
        (1, a, 8, 1, a, 8),
        (1, b, 6, 1, a, 8),  # another key leaves it alone
        (1, a, 4, 0.5, a, 6),  # half way from 8 to 4
        (0.5, a, 20, 1, b, 3),  # 6 has faded
        (0.5, a, 0, 0.5, a, 5),  # 20 fades first, and then moves
    ]
    kept, keys, values, strengths, queries, expected = (np.array(c, float)[:, None] for c in zip(*steps, strict=True))
    assert_allclose(delta_rule(queries, keys, values[..., None], kept, strengths)[..., 0], expected)


@pytest.mark.parametrize(
    ("digits", "expected"),
    [([[0], [128], [192]], [-1, 0, 0.5]), ([[0, 0x80], [0, 0x40], [0xFF, 0xFF]], [-1, 0.5, -1 / 32768])],
)
def test_levels_of_samples(digits, expected):
    assert decoding.levels(np.array(digits, np.uint8)).tolist() == expected


def test_a_picture_is_stretched_and_not_padded():
    red_and_blue = b"P6 2 1 255\n" + bytes([255, 0, 0, 0, 0, 255])
    assert decoding.pixels(red_and_blue, 2).tolist() == [[[1, 0, 0], [0, 0, 1]]] * 2


@pytest.mark.parametrize("name", MODELS)
def test_the_listed_tensors_are_those_of_a_model_that_was_written_apart_from_the_list(name):
    """llama.cpp loads each of these models in test_engines.py."""
    file = random_model(name)
    tokens, head = len(file.values("token_embd.weight")), ARCHITECTURES[file.architecture].head
    listed = trunk.tensors(file, tokens)
    if "output.weight" in file.tensors:
        listed |= vocabulary.tensors(file, tokens)
    if file.get("embedding_length_out"):
        listed |= projection.tensors(file)
    if head == "columns" and file.get("decision.block_count"):
        listed |= columns.tensors(file)
    elif head in ("clef", "ends"):
        listed |= clef.tensors(file, 24, FFN) if head == "clef" else ends.tensors(file, 24)
    assert shapes_in_file(listed, wanted=file.tensors) == {own: tensor.shape for own, tensor in file.tensors.items()}


def test_metadata_is_text():
    file = probe()
    file.metadata |= {"third": 1 / 3, "large": 16777217.0, "flag": False, "count": 7, "list": [1], "removed": None}
    found = [NumpyEngine(file).metadata.get(key) for key in ("third", "large", "flag", "count", "list", "removed")]
    assert found == ["0.333333", "16777216.000000", "false", "7", None, None]


def test_control_tokens_are_parsed_only_when_asked_for():
    engine = NumpyEngine(probe())
    pieces = {special: engine.tokenize("<t>x>%%%#0\x06 AA", special) for special in (True, False)}
    assert [engine.spell([token]) for token in pieces[True]] == [b"<t>x>", b"%%", b"%", b"#0", b"\x06", b" AA"]
    assert pieces[False] == (*b"<t>x>%%%", *engine.tokenize("#0"), 6, *engine.tokenize(" AA"))


FLOAT_WAV = clip(700, width=4)[:20] + b"\x03\x00" + clip(700, width=4)[22:]


@pytest.mark.parametrize(
    ("file", "status", "message"),
    [
        (b"", 400, "not an image or a clip"),
        (picture(9, 9)[:60], 400, "not an image or a clip"),
        (clip(700)[:30], 400, "not an image or a clip"),
        (clip(0), 400, "not an image or a clip"),
        (clip(700, rate=44_100), 501, "44100 Hz"),
        (FLOAT_WAV, 501, "not plain PCM"),
        (FLOAT_WAV[:12] + b"JUNK\x05\0\0\0fmt .\0" + FLOAT_WAV[12:], 501, "not plain PCM"),
        (b"fLaC" + bytes(40), 501, "compressed"),
    ],
    ids=["empty", "cut-picture", "cut-header", "no-samples", "other-rate", "float-samples", "after-junk", "flac"],
)
def test_file_is_refused(file, status, message):
    with pytest.raises(Refusal, match=message) as caught:
        NumpyEngine(probe(), projector()).tokenize_media(MEDIA_MARKER, [file])
    assert caught.value.status == status


@pytest.mark.parametrize(("family", "longest"), [("openjev", 255), ("vllm-d3", 256), ("clef", 256)])
def test_only_a_model_with_a_cache_keeps_a_position_free(family, longest):
    engine = NumpyEngine(probe(family, "exact"))
    assert len(engine.score([reading_last([65] * longest)])) == 1
    with pytest.raises(Refusal) as caught:
        engine.score([reading_last([65] * (longest + 1))])
    assert (caught.value.status, caught.value.kind) == (400, "exceed_context_size_error")


@pytest.mark.parametrize(
    ("family", "kinds"), [("clef", (4, 2, 4)), ("clef", (2, 4, 4)), ("vllm-decision2", (4, 2, 4, 3))]
)
def test_spans_that_the_head_cannot_read_are_refused(family, kinds):
    with pytest.raises(Refusal, match="layout"):
        NumpyEngine(probe(family)).score([Prompt("", (65,) * len(kinds), Spans(kinds), (Ask("q", 2),))])


@pytest.mark.parametrize("weight", [math.nan, math.inf])
def test_weights_that_are_no_numbers_give_no_warning(weight):
    file = probe()
    file.tensors["token_embd.weight"][65] = weight
    with warnings.catch_warnings(action="error"):
        assert math.isnan(NumpyEngine(file).score([reading_last([65])])[0][0])


@pytest.mark.parametrize("family", PROBES)
def test_unservable_probes_do_not_load(family):
    for fault in unservable(family).values():
        with pytest.raises(BadModel):
            model_from(NumpyEngine(assemble(fault)), family)


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("llama.rope.scaling.type", "yarn", "yarn"),
        ("llama.expert_count", 8, "expert_count"),
        ("llama.context_length", None, "no llama.context_length"),
        ("tokenizer.ggml.model", "llama", "byte-level"),
        ("tokenizer.ggml.pre", "unheard-of", "unheard-of"),
        ("tokenizer.ggml.normalizer.lowercase", True, "lowercase"),
        ("tokenizer.ggml.merges", ["no such"], "cannot be built"),
        ("clip.vision.projector_type", "mlp", "gemma3"),
        ("clip.vision.block_count", 1, "blocks"),
        ("clip.audio.projection_dim", 64, "width"),
    ],
)
def test_what_is_not_implemented_is_refused(key, value, message):
    file, media = probe(), projector()
    (media if key.startswith("clip.") else file).metadata[key] = value
    with pytest.raises(BadModel, match=message):
        NumpyEngine(file, media).tokenize("a")


def test_a_missing_head_tensor_or_architecture_is_named():
    file = probe()
    with pytest.raises(BadModel, match="head"):
        NumpyEngine(file).score([replace(reading_last([65]), readout=Column((0,), 0))])
    del file.tensors["blk.0.attn_v.weight"]
    with pytest.raises(BadModel, match=r"blk\.0\.attn_v\.weight"):
        NumpyEngine(file).score([reading_last([65])])
    file.architecture = "mamba"
    with pytest.raises(BadModel, match="mamba"):
        NumpyEngine(file)


def test_importing_the_engine_loads_neither_llama_cpp_nor_pillow():
    script = "import sys, systemone_fixtures.models.engine; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert not {"llama_cpp", "systemone_reference.runtime.engine", "PIL"} & set(loaded)
