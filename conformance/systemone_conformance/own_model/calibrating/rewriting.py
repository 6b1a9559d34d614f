"""A copy of a GGUF with other calibration metadata. Every other byte is carried over as it is."""

import shutil
import struct
from pathlib import Path

import gguf

from ...core.storage import replacing
from ...core.terminal import CannotRun
from .fitting import Calibration

HEADER = struct.Struct("<4sIQQ")  # magic, version, tensors, keys


def write_calibrated(source: Path, target: Path, changes: Calibration) -> None:
    reader = gguf.GGUFReader(source)
    if "split.count" in reader.fields and reader.fields["split.count"].contents() > 1:
        raise CannotRun(f"{source} is one part of a split model: merge it with llama-gguf-split first")
    prefix = f"{reader.fields['general.architecture'].contents()}.decision"
    new = {f"{prefix}.temperature.{key}": value for key, value in changes.temperatures.items()}
    new |= {f"{prefix}.score_bias.{levels}.{level}": value for (levels, level), value in changes.biases.items()}

    def raw(field: gguf.ReaderField) -> bytes:
        return b"".join(part.tobytes() for part in field.parts)

    # The reader lists the header's own three numbers as fields.
    keys = [raw(field) for name, field in reader.fields.items() if field.offset >= HEADER.size and name not in new]
    for name, value in new.items():
        keys.append(struct.pack(f"<Q{len(name)}sIf", len(name), name.encode(), gguf.GGUFValueType.FLOAT32, value))
    with source.open("rb") as old, replacing(target) as scratch, scratch.open("wb") as copy:
        magic, version, tensors, _ = HEADER.unpack(old.read(HEADER.size))
        copy.write(HEADER.pack(magic, version, tensors, len(keys)))
        copy.writelines([*keys, *(raw(tensor.field) for tensor in reader.tensors)])
        copy.write(bytes(-copy.tell() % int(reader.alignment)))
        old.seek(reader.data_offset)
        shutil.copyfileobj(old, copy, 2**20)
