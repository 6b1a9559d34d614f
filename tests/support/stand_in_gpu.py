"""The pinned llama-server with the devices of stand_in_gpu.cpp. Linux only."""

import shlex
import subprocess
from pathlib import Path

from systemone_conformance.targets.llama.build import build
from systemone_conformance.targets.llama.source import pinned_source

DEVICE_BY_ROUNDING = {"cuda": "CUDA0=imitation of an H100", "metal": "MTL0=imitation of Apple silicon"}
# These take a few seconds more. Never add -ffast-math: it would simplify the rounding away.
WITH_ROUNDING = ["-DWITH_ROUNDING", "-O3", "-march=native"]


def compile_back_end(folder, with_rounding=False):
    library, ggml = folder / "stand-in-gpu.so", pinned_source() / "ggml"
    command = ["c++", "-std=c++17", "-shared", "-fPIC", f"-I{ggml}/include", f"-I{ggml}/src", "-o", library]
    command += WITH_ROUNDING if with_rounding else []
    linked = [f"-L{build()}", f"-Wl,-rpath,{build()}", "-lggml", "-lggml-base", "-lggml-cpu"]
    subprocess.run([*command, Path(__file__).with_suffix(".cpp"), *linked], check=True)
    return library


def server_with(library, path, devices="CUDA0=NVIDIA H100", lacks="", rounding="", server=None):
    variables = [f"STAND_IN_DEVICES={devices}", f"STAND_IN_LACKS= {lacks} "]
    variables.append(f"STAND_IN_ROUNDING={rounding}")
    command = shlex.join([*variables, str(server or build() / "llama-server")])
    path.write_text(f'#!/bin/sh\nexec env LD_PRELOAD={shlex.quote(str(library))}" $LD_PRELOAD" {command} "$@"\n')
    path.chmod(0o755)
    return path


def rounding_server(folder, rounding, library=None):
    """A llama-server in `folder` that rounds as "cuda" or "metal" does. Both can share one compiled library."""
    library = library or compile_back_end(folder, with_rounding=True)
    return server_with(library, folder / f"llama-server-{rounding}", DEVICE_BY_ROUNDING[rounding], rounding=rounding)
