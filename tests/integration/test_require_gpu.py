"""--require-gpu on the real server, whose own scheduler divides its graphs among stand-in devices."""

import sys

import pytest
from real_server import check_here
from stand_in_gpu import compile_back_end, server_with
from systemone_conformance.core.terminal import CannotRun
from systemone_conformance.reports.outline import verdict_line
from systemone_fixtures.models.probes.catalogue import write_probe

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the stand-in is added by LD_PRELOAD")
H100 = "CUDA0=NVIDIA H100"


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return compile_back_end(tmp_path_factory.mktemp("back-end"))


@pytest.fixture
def check(library, tmp_path):
    def run(*flags, **devices):
        server = server_with(library, tmp_path / "llama-server", **devices)
        return check_here("--server", server, "--require-gpu", "--revision=pinned", *flags)

    return run


def test_real_gpus_pass_and_each_is_named(check):
    devices = f"{H100};Vulkan1=AMD Ryzen 9 7950X 16-Core Processor (RADV RAPHAEL_MENDOCINO)"
    report = check("--family=kev", "--case=*.as-served", devices=devices)
    assert report.verdict == "pass" and "H100 and AMD Ryzen 9" in str(report.build)
    assert report.operations["CPU"] == ["GET_ROWS"] and "MUL_MAT" in report.operations["Vulkan1"]
    report = check("--case=openjev/state.batching.as-served", "--", "-sm", "tensor", devices=f"{H100};CUDA1=NVIDIA L4")
    assert report.verdict == "pass" and "backend cuda, NVIDIA H100 and NVIDIA L4" in str(report.build)


@pytest.mark.parametrize(
    ("devices", "words"),
    [
        ("OPENVINO0=GGML_OPENVINO_DEVICE=CPU (selected) - Intel(R) Xeon(R) Gold 6338", "software device"),
        ("OPENVINO0=GGML_OPENVINO_DEVICE=NPU (selected) - Intel(R) AI Boost", "no GPU"),
        ("SYCL0=13th Gen Intel(R) Core(TM) i7-13700K", "software device"),
        (f"{H100};RPC0=far:50052", "RPC server at far:50052"),
        (f"{H100};Vulkan0=llvmpipe (LLVM 15.0.6, 256 bits)", "llvmpipe"),
    ],
)
def test_a_device_that_is_no_gpu_is_refused_wherever_it_is_listed(devices, words, check):
    for flags in ((), ("--", "-sm", "tensor")):
        with pytest.raises(CannotRun, match=words):
            check("--family=openjev", *flags, devices=devices)


@pytest.mark.parametrize(
    ("lacks", "case"),
    [
        ("CONV_2D_DW", "lfm2-d1-omni/replica.media.as-served"),
        ("SIGMOID", "kev/replica.graph.full"),
        ("SSM_CONV", "clef/state.batching.as-served"),
    ],
)
def test_any_arithmetic_on_the_cpu_is_named(lacks, case, check):
    report = check("--case", case, lacks=lacks)
    assert report.verdict == "incomplete" and f"{lacks} ran on the CPU" in report.results[0].cause
    assert "what fell back to the CPU" in verdict_line(report)


def test_the_users_own_file_must_be_on_the_gpu_whole(check, tmp_path):
    model = write_probe(tmp_path, "clef")
    assert check("--model", model, "--case=answer.noul.plain-0").verdict == "pass"
    with pytest.raises(CannotRun, match="ran on the CPU"):
        check("--model", model, "--", "-ngl", "2")
