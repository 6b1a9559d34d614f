"""Getting at the tensors that llama.cpp computes, and at the switches that choose its kernels."""

import hashlib
import math
import re
import shlex
import shutil
import subprocess
import sys
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import IO

import numpy as np

from ...core.graphs import Operand, Operation, Tensor
from ...core.storage import cache_folder, renaming_to
from ...core.terminal import CannotRun

EVERYWHERE = ("-fa off", "-fa on", "LLAMA_GRAPH_REUSE_DISABLE=1")
ON_A_DEVICE = ("-nkvo", *(f"-ot {kind}=CPU --no-op-offload" for kind in ("ffn_", "attn_", "ssm_", "conv", "^output")))
CUDA = ("GGML_CUDA_DISABLE_FUSION=1", "GGML_CUDA_DISABLE_GRAPHS=1", "GGML_CUDA_PDL=0")
VULKAN = ("FUSION", "GRAPH_OPTIMIZE", "COOPMAT", "COOPMAT2", "F16", "INTEGER_DOT_PRODUCT", "MMVQ")
SWITCHES = {
    "cpu": ("--no-repack", "GGML_CPU_TILED_MM=0", "GGML_CPU_DISABLE_FUSION=1", "-t 1"),
    **dict.fromkeys(("cuda", "rocm", "musa"), CUDA),
    "vulkan": tuple(f"GGML_VK_DISABLE_{name}=1" for name in VULKAN),
    "metal": tuple(f"GGML_METAL_{name}_DISABLE=1" for name in ("FUSION", "GRAPH_OPTIMIZE", "CONCURRENCY", "TENSOR")),
    "sycl": tuple(f"GGML_SYCL_ENABLE_{name}=0" for name in ("FUSION", "GRAPH", "OPT")),
    "opencl": ("GGML_OPENCL_DISABLE_FUSION=1",),
}

PRINTED = re.compile(r"^.*: +(\S.*?) = \((\w+)\) +(\w+)\((.*)\) = \{([\d, ]+)\}$", re.M)
SHOWN = 3  # llama-eval-callback prints so many values at each end of an axis


def backend_ops_command(device: str | None) -> str:
    """That tool leaves some memory unset, and fails if it finds a NaN there. glibc clears it with this variable."""
    return f"MALLOC_PERTURB_=255 test-backend-ops -b {shlex.quote(device or 'CPU')} --test-file operations.txt"


def switches_of(backend: str) -> tuple[str, ...]:
    return (*SWITCHES.get(backend, ()), *EVERYWHERE, *(ON_A_DEVICE if backend != "cpu" else ()))


def watcher() -> Path | None:
    """This is watcher.c as a library, if this system can compile and preload one."""
    source = Path(__file__).with_name("watcher.c")
    with suppress(CannotRun, OSError, subprocess.CalledProcessError):
        library = cache_folder("watcher") / f"{hashlib.sha256(source.read_bytes()).hexdigest()[:12]}.so"
        if sys.platform == "linux" and not library.exists() and shutil.which("cc"):
            with renaming_to(library) as scratch:
                subprocess.run(
                    ["cc", "-shared", "-fPIC", source, "-o", scratch, "-ldl"], check=True, capture_output=True
                )
        return library if library.exists() else None
    return None


def watched_tensors(file: IO[bytes]) -> list[Tensor]:
    """A prompt can take several graphs, and then each tensor is joined from its pieces."""
    pieces: dict[tuple[str, int], list[Tensor]] = {}
    seen = Counter[str]()
    for line in file:
        if line.isspace():  # another graph starts
            seen.clear()
            continue
        tensor = _tensor_after(line.decode(), file)
        seen[tensor.name] += 1
        pieces.setdefault((tensor.name, seen[tensor.name]), []).append(tensor)
    return [
        Tensor(first.name, np.concatenate([each.values for each in (first, *rest)]), first.made_by) if rest else first
        for first, *rest in pieces.values()
    ]


def _tensor_after(line: str, file: IO[bytes]) -> Tensor:
    name, size, operation, *fields = line.rstrip("\n").split("\t")
    numbers = [each.split() for each in fields[2::3]]  # each has a type, four sizes and four strides
    result, *sources = map(Operand, fields[::3], fields[1::3], [tuple(map(int, n[1:5])) for n in numbers])
    code, *parameters = operation.split()
    parameters = parameters[:1] if name == "MUL_MAT" else parameters  # the next is a hint that random values belie
    case = [code, *numbers[0][:5], len(parameters), *parameters, len(sources), *fields[5::3], "-"]
    shape, strides = result.shape[::-1], [int(stride) for stride in numbers[0][:4:-1]]
    data = file.read(int(size))
    values = np.ndarray(shape, np.float32, data, strides=strides).ravel() if data else np.empty(0, np.float32)
    return Tensor(result.name, values, Operation(name, result, tuple(sources), " ".join(map(str, case))))


def printed_tokens(text: str) -> tuple[int, ...]:
    listed = re.search(r"number of input tokens = \d+\n((?:.* \d+\n)*)", text)
    return tuple(int(line.split()[-1]) for line in listed[1].splitlines()) if listed else ()


def printed_tensors(text: str) -> Iterable[Tensor]:
    """`text` is what llama-eval-callback prints."""
    parts = PRINTED.split(text)[1:]
    for name, kind, operation, operands, shape, body in zip(*[iter(parts)] * 6, strict=True):
        result = Operand(name, kind, _sizes(shape))
        sources = (Operand(n, "", _sizes(s)) for n, s in re.findall(r"(?:^|, )(.*?)\{([\d, ]+)\}", operands))
        shown = [[i for i in range(n) if min(i, n - 1 - i) < SHOWN] for n in result.shape[2::-1]]
        numbers = re.findall(r"-?\d+\.\d{4}\b|-?nan|-?inf", re.sub(r"(?s)sum = .*", "", body))
        total, values = re.search(r"sum = (\S+)", body), np.empty(0, np.float32)
        if total and result.shape[3] == 1 and len(numbers) == math.prod(map(len, shown)):
            values = np.full(result.shape[2::-1], np.nan, np.float32)
            values[np.ix_(*shown)] = np.array(numbers, np.float32).reshape(list(map(len, shown)))
        yield Tensor(name, values.ravel(), Operation(operation, result, tuple(sources)), total and float(total[1]))


def _sizes(text: str) -> tuple[int, ...]:
    return tuple(map(int, text.split(",")))
