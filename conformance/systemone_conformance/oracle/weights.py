"""A GGUF's tensors say what its weights are. `general.file_type` may be missing, wrong or new, so it is not read."""

import hashlib
import re
from collections import Counter
from contextlib import suppress
from pathlib import Path

from systemone_fixtures.models.header import BadHeader, read_header

FINE_TYPES = {"F32", "F16"}  # the CPU multiplies by these without rounding the other factor to fewer than 11 bits
FLOAT_TYPES = {*FINE_TYPES, "BF16"}


def parts_of(path: Path) -> list[Path]:
    """A split model is named by its first part."""
    named = re.fullmatch(r"(.*)-00001-of-(\d{5})\.gguf", path.name)
    count = int(named[2]) if named else 0
    parts = [path.with_name(f"{named[1]}-{n:05}-of-{count:05}.gguf") for n in range(2, count + 1)] if named else []
    return [path, *filter(Path.is_file, parts)]


def sha256_of(path: Path) -> str:
    """A split model's parts are hashed one after the other."""
    digest = hashlib.sha256()
    for part in parts_of(path):
        with part.open("rb") as file:
            while block := file.read(2**20):
                digest.update(block)
    return digest.hexdigest()


def weight_types(path: Path) -> list[str]:
    """They are ordered by their share of the bytes. Norms are always F32, so that counts only if it leads."""
    sizes: Counter[str] = Counter()
    for part in parts_of(path):
        with suppress(BadHeader, OSError):  # loading the model reports that
            for tensor in read_header(part).tensors.values():
                sizes[tensor.weight_type] += tensor.size
    return [name for rank, (name, _) in enumerate(sizes.most_common()) if name != "F32" or rank == 0]
