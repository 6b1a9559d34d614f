"""What CMake must be told to compile for CUDA."""

import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from contextlib import suppress

from ...core.terminal import CannotRun

USUAL_NVCC = "/usr/local/cuda/bin/nvcc"  # where the toolkit puts it; CMake does not look there
ANY_RECENT_GPU = "80-virtual"  # compiled further by the driver, for Ampere and whatever came after


def cuda_defines(given: Sequence[str]) -> list[str]:
    """Those that the user's own leave open. They also keep a build for one GPU from being reused on another."""
    defines = []
    if not any("CMAKE_CUDA_COMPILER=" in define for define in given) and not os.environ.get("CUDACXX"):
        defines.append(f"-DCMAKE_CUDA_COMPILER={_nvcc()}")
    if not any("CMAKE_CUDA_ARCHITECTURES" in define for define in given):
        defines.append(f"-DCMAKE_CUDA_ARCHITECTURES={os.environ.get('CUDAARCHS') or _present() or ANY_RECENT_GPU}")
    return defines


def _nvcc() -> str:
    in_toolkit = [f"{os.environ['CUDA_PATH']}/bin/nvcc"] if os.environ.get("CUDA_PATH") else []
    for path in filter(None, map(shutil.which, ["nvcc", *in_toolkit, USUAL_NVCC])):
        return path
    raise CannotRun("building llama.cpp needs nvcc: install the CUDA toolkit, or set CUDACXX")


def _present() -> str:
    """The architectures of this machine's GPUs, such as "90-real". Nothing if it has none."""
    with suppress(OSError):
        query = ["nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader"]
        said = subprocess.run(query, capture_output=True, text=True).stdout
        return ";".join(sorted({f"{major}{minor}-real" for major, minor in re.findall(r"^(\d+)\.(\d)$", said, re.M)}))
    return ""
