"""The imitation of CUDA's and Metal's rounding loses as much as those kernels do by design, and no more."""

import sys

import gguf
import numpy as np
import pytest
from real_server import check_here
from stand_in_gpu import compile_back_end, rounding_server
from stand_in_gpu_operations import attention, on_stand_in, product, rotation
from systemone_fixtures.models.replicas.weight_types import BLOCKS, natural_spread, random_blocks

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the stand-in is added by LD_PRELOAD")
TYPES, ROWS, LENGTH = gguf.GGMLQuantizationType, 64, 1024
NONE, TEN_BITS, COARSER, EIGHT_BITS = (0, 2e-6), (1e-4, 5e-4), (5e-4, 3e-3), (4e-3, 8e-3)


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return compile_back_end(tmp_path_factory.mktemp("back-end"), with_rounding=True)


@pytest.fixture(scope="module")
def run(library):
    with on_stand_in(library) as device:
        yield lambda *call: device.submit(*call).result()


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def weights_in(kind):
    if kind not in BLOCKS:
        return gguf.quantize(normal(ROWS, LENGTH) / 32, TYPES[kind])
    blocks = random_blocks("rounding", kind, ROWS * LENGTH // BLOCKS[kind].weights, 1 / 32 / natural_spread(kind))
    return blocks.reshape(ROWS, -1)


def error(got, right):
    return np.linalg.norm(got - right) / np.linalg.norm(right)


@pytest.mark.parametrize(("rounding", "device"), [("cuda", "CUDA0"), ("metal", "MTL0")])
def test_trials_pass_with_a_gpus_noise(rounding, device, library, tmp_path):
    cases = [f"--case=granite-switch/replica.{name}" for name in ("weights.f32", "attention.f16-flash")]
    report = check_here("--server", rounding_server(tmp_path, rounding, library), "--revision=pinned", *cases)
    assert report.verdict == "pass" and "MUL_MAT" in report.operations[device]
    assert [2e-4 < result.gap < 0.015 for result in report.results] == [True, True]  # a CPU has 1e-5 in F32


@pytest.mark.parametrize(
    ("rounding", "kind", "tokens", "expected"),
    [
        ("cuda", "F32", 3, NONE),
        ("cuda", "F32", 16, COARSER),
        ("cuda", "F32", 17, TEN_BITS),
        ("cuda", "F16", 16, TEN_BITS),
        ("cuda", "F16", 17, COARSER),
        ("cuda", "BF16", 1, NONE),
        ("cuda", "BF16", 17, COARSER),
        *(("cuda", kind, tokens, EIGHT_BITS) for kind in ("Q2_K", "Q4_K", "Q5_0", "Q5_1") for tokens in (8, 9)),
        ("metal", "F32", 16, NONE),
        ("metal", "F32", 17, TEN_BITS),
        ("metal", "Q8_0", 16, NONE),
        ("metal", "Q8_0", 17, TEN_BITS),
        ("metal", "Q4_K", 17, COARSER),
    ],
)
def test_a_products_error_follows_its_kernel(rounding, kind, tokens, expected, run):
    weights, inputs = weights_in(kind), normal(tokens, LENGTH)
    right = inputs.astype(float) @ gguf.dequantize(weights, TYPES[kind]).T
    assert expected[0] <= error(run(product, rounding, weights, inputs, TYPES[kind]), right) < expected[1]


@pytest.mark.parametrize(
    ("rounding", "kind", "tokens", "size", "overflows"),
    [
        ("cuda", "Q4_K", 9, 2040, False),  # 32 of them are a block's sum
        ("cuda", "Q4_K", 9, 2050, True),
        ("cuda", "Q4_K", 8, 2050, False),
        ("cuda", "Q4_0", 8, 2050, True),
        ("cuda", "Q4_0", 9, 2050, False),
        ("cuda", "F16", 17, 50_000, True),  # some results are too large
        ("cuda", "F16", 16, 50_000, False),
        ("metal", "F16", 17, 50_000, False),
        ("metal", "F32", 17, 66_000, True),
        ("metal", "F32", 16, 66_000, False),
    ],
)
def test_half_precision_overflows(rounding, kind, tokens, size, overflows, run):
    got = run(product, rounding, weights_in(kind), np.full((tokens, LENGTH), size), TYPES[kind])
    assert np.isfinite(got).all() != overflows


def test_only_cuda_sums_values_in_half_precision(run):
    queries, keys, values = np.zeros((20, 64)), np.zeros((16384, 64), np.half), np.full((16384, 64), 40, np.half)
    assert np.isinf(run(attention, "cuda", queries, keys, values)).all()
    assert np.allclose(run(attention, "metal", queries, keys, values), 40)


@pytest.mark.parametrize("rounding", ["cuda", "metal"])
@pytest.mark.parametrize("end", [128, 16384])
def test_an_angles_error_grows_with_the_position(rounding, end, run):
    positions = np.arange(end - 64, end)
    angles = np.outer(positions, 1e4 ** -np.linspace(0, 1, 64, endpoint=False))
    got = run(rotation, rounding, np.tile(np.repeat([1, 0], 64), (64, 1)), positions)
    assert 5e-8 < abs(got - np.hstack([np.cos(angles), np.sin(angles)])).max() / end < 5e-7
