"""llama.cpp's own tools, each compiled from one file against the pinned build's libraries."""

import subprocess

from systemone_conformance.core.storage import cache_folder, exclusive, renaming_to
from systemone_conformance.targets.llama.build import build
from systemone_conformance.targets.llama.source import pinned_source

SOURCES = {
    "llama-eval-callback": "examples/eval-callback/eval-callback.cpp",
    "test-backend-ops": "tests/test-backend-ops.cpp",
    "test-export-graph-ops": "tests/test-export-graph-ops.cpp",
}


def tool(name):
    """With LD_LIBRARY_PATH, it takes the libraries of a server with planted mistakes instead."""
    binaries, tree = build(), pinned_source()
    path = cache_folder("tools", binaries.parent.name) / name
    with exclusive(path):
        if not path.exists():
            folders = [f"-I{tree / each}" for each in ("include", "common", "ggml/include", "ggml/src", "vendor")]
            libraries = [f"-l{each}" for each in ("llama-common", "llama", "ggml", "ggml-base", "pthread")]
            linking = [f"-L{binaries}", f"-Wl,--enable-new-dtags,-rpath,{binaries}", *libraries]
            with renaming_to(path) as scratch:
                command = ["c++", "-std=c++17", "-w", *folders, tree / SOURCES[name], "-o", scratch, *linking]
                subprocess.run(command, check=True)
    return path
