"""This copies a GGUF with other calibration metadata. Every other byte is carried over as it is."""

import shutil
from pathlib import Path

from systemone_fixtures.models.header import read_header

from ...core.storage import replacing
from ...core.terminal import CannotRun
from .fitting import Calibration


def write_calibrated(source: Path, target: Path, changes: Calibration) -> None:
    header = read_header(source)
    if header.metadata.get("split.count", 1) > 1:
        raise CannotRun(f"{source} is one part of a split model: merge it with llama-gguf-split first")
    prefix = f"{header.metadata['general.architecture']}.decision"
    new = {f"{prefix}.temperature.{key}": value for key, value in changes.temperatures.items()}
    new |= {f"{prefix}.score_bias.{levels}.{level}": value for (levels, level), value in changes.biases.items()}
    with source.open("rb") as old, replacing(target) as scratch, scratch.open("wb") as copy:
        copy.write(header.with_floats(new))
        old.seek(header.data_offset)
        shutil.copyfileobj(old, copy, 2**20)
