"""What a GGUF's tensors say of it. `general.file_type` may be missing, wrong or new, so it is not read."""

import ctypes
import hashlib
import re
from collections import Counter
from pathlib import Path
from typing import Any

FINE_TYPES = {"F32", "F16"}  # the CPU multiplies by these without rounding the other factor to fewer than 11 bits
FLOAT_TYPES = {*FINE_TYPES, "BF16"}


class _Reading(ctypes.Structure):
    _fields_ = (("no_alloc", ctypes.c_bool), ("context", ctypes.c_void_p))


def parts_of(path: Path) -> list[Path]:
    """A split model is named by its first part."""
    named = re.fullmatch(r"(.*)-00001-of-(\d{5})\.gguf", path.name)
    count = int(named[2]) if named else 0
    parts = [path.with_name(f"{named[1]}-{n:05}-of-{count:05}.gguf") for n in range(2, count + 1)] if named else []
    return [path, *filter(Path.is_file, parts)]


def sha256_of(path: Path) -> str:
    """Of its parts, one after the other."""
    digest = hashlib.sha256()
    for part in parts_of(path):
        with part.open("rb") as file:
            while block := file.read(2**20):
                digest.update(block)
    return digest.hexdigest()


def weight_types(path: Path) -> list[str]:
    """The types of the tensors, by their share of the bytes. Norms are always F32, so that counts only if it leads.

    It is read by ggml, which knows every type that llama.cpp does, and takes no time over a large vocabulary.
    """
    from systemone_reference.runtime.engine.binding import llama

    def function(name: str, result: Any, *arguments: Any) -> Any:
        return ctypes.CFUNCTYPE(result, *arguments)((name, llama._lib))

    type_at = function("gguf_get_tensor_type", ctypes.c_int, ctypes.c_void_p, ctypes.c_int64)
    size_at = function("gguf_get_tensor_size", ctypes.c_size_t, ctypes.c_void_p, ctypes.c_int64)
    name_of = function("ggml_type_name", ctypes.c_char_p, ctypes.c_int)
    sizes: Counter[str] = Counter()
    for part in parts_of(path):
        file = function("gguf_init_from_file", ctypes.c_void_p, ctypes.c_char_p, _Reading)(bytes(part), _Reading(True))
        if file:
            for i in range(function("gguf_get_n_tensors", ctypes.c_int64, ctypes.c_void_p)(file)):
                sizes[name_of(type_at(file, i)).decode().upper()] += size_at(file, i)
            function("gguf_free", None, ctypes.c_void_p)(file)
    return [name for rank, (name, _) in enumerate(sizes.most_common()) if name != "F32" or rank == 0]
