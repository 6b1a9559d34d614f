"""Compiling llama.cpp into the cache: llama-server, and the libraries that the reference loads."""

import hashlib
import math
import os
import platform
import re
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from systemone_reference.runtime.engine import find_libraries

from ...core.processes import Child, cores
from ...core.storage import cache_folder, exclusive, renaming_to
from ...core.terminal import CannotRun, note, progress, shorten
from .pin import COMMIT
from .source import fits_binding, pinned_source

BACKENDS = {
    "cpu": ["-DGGML_METAL=OFF"],
    "cuda": ["-DGGML_CUDA=ON"],
    "vulkan": ["-DGGML_VULKAN=ON", "-DGGML_METAL=OFF"],
    "metal": ["-DGGML_METAL=ON"],
}
UNUSED = ("BUILD_TESTS", "BUILD_EXAMPLES", "BUILD_APP", "USE_PREBUILT_UI", "OPENSSL")
SERVER, LIBRARIES = "llama-server", "mtmd"  # CMake targets; mtmd pulls in llama and ggml
CORE_MINUTES = {SERVER: 24, LIBRARIES: 10}  # to compile each for the CPU
STEP = re.compile(rb"\[ *(\d+)(?:/(\d+)|%)\]")  # ninja counts files, make gives a percentage
USUAL_NVCC = "/usr/local/cuda/bin/nvcc"  # where the toolkit puts it; CMake does not look there
ANY_RECENT_GPU = "80-virtual"  # compiled further by the driver, for Ampere and whatever came after

# Only ggml does arithmetic, so it alone is worth the time of a full optimisation.
# GCC 12.2 takes most of AMX's tile configuration for dead stores, and a quantized product then dies of SIGILL.
OPTIMISE_GGML = """\
add_compile_options($<$<COMPILE_LANGUAGE:C,CXX>:-O3>)
if(SYSTEMONE_AMX)
    add_compile_options("$<$<COMPILE_LANG_AND_ID:CXX,GNU>:-fno-tree-dse;-fno-dse>")
endif()
"""


def build(target: str = SERVER, backend: str = "cpu", source: Path | None = None) -> Path:
    """Build `target` unless that is done, and return the folder of the binaries."""
    if source is not None:
        source = source.resolve()
        if not (source / "tools/server/CMakeLists.txt").is_file():
            raise CannotRun(f"{source} is not a llama.cpp tree: --source takes the folder above tools/server")
    defines = [*BACKENDS[backend], *shlex.split(os.environ.get("SYSTEMONE_CMAKE_ARGS", ""))]
    defines += _cuda_defines(defines) if backend == "cuda" else []
    defines += ["-DSYSTEMONE_AMX=ON"] if any("amx_tile" in line for line in _processor_features()) else []
    folder = _folder(backend, source, defines)
    stamp = folder / f"{target}.built"
    # The user's own tree can change, so its build tool decides what is left to do.
    if source is not None or not stamp.exists():
        _require_tools(backend)
        with exclusive(folder):
            if source is not None or not stamp.exists():
                stamp.unlink(missing_ok=True)
                _compile(folder, source, target, defines)
                for built in {target, LIBRARIES}:
                    (folder / f"{built}.built").touch()
    usual = source is None and backend == "cpu"
    if usual or (find_libraries() is None and (source is None or fits_binding(source))):
        _offer_libraries(folder / "bin")
    return folder / "bin"


def find_server(server: Path | None, backend: str, source: Path | None) -> Path:
    """This is the given binary, or one that is built on first use."""
    if server is None:
        return build(backend=backend, source=source) / SERVER
    found = next((p for p in (server, server / SERVER, server / "bin" / SERVER) if p.is_file()), None)
    found = found or Path(shutil.which(str(server)) or server)
    if not found.is_file():
        raise CannotRun(f"there is no server at {server}: --server takes the path of llama-server")
    return found.absolute()


def use_libraries() -> None:
    """Build the libraries that the reference loads, unless it can find some."""
    if find_libraries() is None:
        note("Reading a GGUF needs llama.cpp's libraries, which are not compiled yet.")
        build(LIBRARIES)


def _offer_libraries(binaries: Path) -> None:
    link = cache_folder() / "libraries"
    if link.resolve() != binaries.resolve():
        with renaming_to(link) as scratch:
            scratch.symlink_to(binaries)


def _cuda_defines(given: Sequence[str]) -> list[str]:
    """Those that the user's own leave open. They also keep a build for one GPU from being reused on another."""
    defines = []
    if not any("CMAKE_CUDA_COMPILER=" in define for define in given) and not os.environ.get("CUDACXX"):
        defines.append(f"-DCMAKE_CUDA_COMPILER={_nvcc()}")
    if not any("CMAKE_CUDA_ARCHITECTURES" in define for define in given):
        architectures = os.environ.get("CUDAARCHS") or _gpu_architectures() or ANY_RECENT_GPU
        defines.append(f"-DCMAKE_CUDA_ARCHITECTURES={architectures}")
    return defines


def _nvcc() -> str:
    in_toolkit = [f"{os.environ['CUDA_PATH']}/bin/nvcc"] if os.environ.get("CUDA_PATH") else []
    for path in filter(None, map(shutil.which, ["nvcc", *in_toolkit, USUAL_NVCC])):
        return path
    raise CannotRun("building llama.cpp needs nvcc: install the CUDA toolkit, or set CUDACXX")


def _gpu_architectures() -> str:
    """The architectures of this machine's GPUs, such as "90-real". Nothing if it has none."""
    with suppress(OSError):
        query = ["nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader"]
        said = subprocess.run(query, capture_output=True, text=True).stdout
        return ";".join(sorted({f"{major}{minor}-real" for major, minor in re.findall(r"^(\d+)\.(\d)$", said, re.M)}))
    return ""


def _processor_features() -> list[str]:
    info = Path("/proc/cpuinfo")
    return re.findall(r"^(?:flags|Features).*", info.read_text(), re.M)[:1] if info.exists() else []


def _folder(backend: str, source: Path | None, defines: Sequence[str]) -> Path:
    # ggml is compiled for this processor, so a cache that moves to another one must not be reused.
    key = hashlib.sha256(repr((str(source), defines, platform.machine(), _processor_features())).encode()).hexdigest()
    return cache_folder("build") / f"{'own' if source else COMMIT}-{backend}-{key[:8]}"


def _require_tools(backend: str) -> None:
    compilers = [*shlex.split(os.environ.get("CXX", ""))[:1]] or ["c++", "g++", "clang++"]
    needs = [
        (compilers, "a C++ compiler", "apt install build-essential, or xcode-select --install"),
        (["cmake"], "CMake", "apt install cmake, or brew install cmake"),
        (["ninja", "make"], "ninja or make", "apt install ninja-build"),
    ]
    if backend == "vulkan":
        needs.append((["glslc"], "glslc", "apt install glslc libvulkan-dev spirv-headers"))
    if backend == "metal":
        needs.append((["xcrun"], "macOS with Xcode", "xcode-select --install"))
    for programs, name, cure in needs:
        if not any(map(shutil.which, programs)):
            raise CannotRun(f"building llama.cpp needs {name}: {cure}")


def _compile(folder: Path, source: Path | None, target: str, defines: Sequence[str]) -> None:
    tree = source or pinned_source()
    configured = folder / "configured"
    if not (folder / f"{LIBRARIES}.built").exists() or source is None:
        usable = min(cores(), 12)  # past this, the longest files set the pace
        estimate = f"about {math.ceil(CORE_MINUTES[target] / usable)} minutes on {cores()} cores, more for a GPU"
        note(f"Compiling {target} into {folder}. This happens once, and takes {estimate}.")
    if not configured.exists():
        shutil.rmtree(folder, ignore_errors=True)  # CMake does not recover from a cut configuration
        folder.mkdir()
        (folder / "ggml.cmake").write_text(OPTIMISE_GGML)
        command = ["cmake", "-S", str(tree), "-B", str(folder), "-DCMAKE_BUILD_TYPE=Release"]
        command += ["-G", "Ninja"] if shutil.which("ninja") else []
        command += ["-DBUILD_SHARED_LIBS=ON", *(f"-DLLAMA_{name}=OFF" for name in UNUSED)]
        command += ["-DCMAKE_CXX_FLAGS_RELEASE=-O1 -DNDEBUG"]
        command += [f"-DCMAKE_PROJECT_ggml_INCLUDE={folder / 'ggml.cmake'}"]
        command += [] if source else [f"-DLLAMA_BUILD_COMMIT={COMMIT}", "-DLLAMA_BUILD_NUMBER=0"]
        _run([*command, *defines], folder / "configure.log")
        configured.touch()
    _run(["cmake", "--build", str(folder), "--target", target, "-j", str(cores())], folder / "build.log")


def _run(command: Sequence[str], log: Path) -> None:
    with log.open("wb") as file, Child(command, subprocess.PIPE) as child, progress("Compiling") as update:
        assert child.process.stdout
        for line in child.process.stdout:
            file.write(line)
            if step := STEP.match(line):
                update(int(step[1]), int(step[2] or 100))
        failed = child.process.wait()
    if failed:
        cause = first_error(log.read_text(errors="replace"))
        raise CannotRun(f"llama.cpp did not compile{f' ({cause})' if cause else ''}: see {log}")


def first_error(log: str) -> str:
    """CMake indents the text of an error below its heading. What it merely "could NOT find" may be optional.

    >>> first_error("-- Could NOT find NCCL\\nCMake Error at a.txt:1 (f):\\n  It links to:\\n\\n    cublas\\n-- Done")
    'It links to: cublas'
    """
    found = re.search(r"^CMake Error.*:\n((?: .*\n|\n)+)|^(.*error:.*)", log, re.M)
    return shorten(" ".join((found[1] or found[2]).split()), 200) if found else ""
