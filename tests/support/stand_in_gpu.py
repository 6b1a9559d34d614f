"""The pinned llama-server with the devices of stand_in_gpu.cpp. Linux only."""

import shlex
import subprocess
from pathlib import Path

from systemone_conformance.targets.llama.build import build
from systemone_conformance.targets.llama.source import pinned_source


def compile_back_end(folder):
    library, ggml = folder / "stand-in-gpu.so", pinned_source() / "ggml"
    command = ["c++", "-std=c++17", "-shared", "-fPIC", f"-I{ggml}/include", f"-I{ggml}/src", "-o", library]
    linked = [f"-L{build()}", f"-Wl,-rpath,{build()}", "-lggml", "-lggml-base", "-lggml-cpu"]
    subprocess.run([*command, Path(__file__).with_suffix(".cpp"), *linked], check=True)
    return library


def server_with(library, path, devices="CUDA0=NVIDIA H100", lacks=""):
    variables = [f"LD_PRELOAD={library}", f"STAND_IN_DEVICES={devices}", f"STAND_IN_LACKS= {lacks} "]
    path.write_text(f'#!/bin/sh\nexec {shlex.join(["env", *variables, str(build() / "llama-server")])} "$@"\n')
    path.chmod(0o755)
    return path
