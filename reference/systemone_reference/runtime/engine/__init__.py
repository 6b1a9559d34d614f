"""This is the Engine of model.py, on llama-cpp-python."""

import importlib.util
import os
from pathlib import Path

import platformdirs


def cache_root() -> Path:
    return Path(os.environ.get("SYSTEMONE_CACHE") or platformdirs.user_cache_dir("systemone-conformance"))


def find_libraries() -> Path | None:
    """Find the folder of libllama and libmtmd: the user's choice, the binding's own, or the one `build` made."""
    if chosen := os.environ.get("LLAMA_CPP_LIB_PATH"):
        return Path(chosen)
    binding = importlib.util.find_spec("llama_cpp")
    folders = [Path(binding.origin).parent / "lib"] if binding and binding.origin else []
    return next((f.resolve() for f in [*folders, cache_root() / "libraries"] if any(f.glob("*mtmd*"))), None)
