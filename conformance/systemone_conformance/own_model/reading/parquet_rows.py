"""Rows from Parquet, with the names that Hugging Face's `datasets` stores for class ids."""

import json
import math
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, BinaryIO

from systemone_reference.values import Json

from ...core.terminal import CannotRun
from ...core.text import name_of
from .row import Row

MAGIC = b"PAR1"
BATCH = 256


class Binary:
    """Stands for bytes, such as an image, which a request cannot hold."""


def parquet_rows(file: BinaryIO, source: str) -> Iterator[Row]:
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError:
        cure = "install systemone-conformance[parquet]"
        raise CannotRun(f"{name_of(source)} is Parquet, which needs the extra `parquet`: {cure}") from None
    try:
        table = pyarrow.parquet.ParquetFile(file)
        class_names, number = _class_names(table.schema_arrow.metadata), 0
        for batch in table.iter_batches(BATCH):
            for cells in batch.to_pylist(maps_as_pydicts="strict"):
                number += 1
                fields = {column.name: _as_json(cells[column.name], column.type) for column in batch.schema}
                yield Row(number, fields, in_table=True, class_names=class_names)
    except (pyarrow.ArrowException, OSError, KeyError, UnicodeError) as error:
        problem = " ".join(str(error).split())
        raise CannotRun(f"{name_of(source)} is not valid Parquet ({problem}): is the file whole?") from None


def _as_json(value: Any, kind: Any) -> Json:
    if isinstance(value, bytes):
        return Binary()
    if isinstance(value, float) and math.isnan(value):  # how pandas marks a blank
        return None
    if isinstance(value, list):
        return [_as_json(each, kind.value_type) for each in value]
    if isinstance(value, dict) and hasattr(kind, "item_type"):  # a map
        return {str(key): _as_json(each, kind.item_type) for key, each in value.items()}
    if isinstance(value, dict):
        # A struct has the keys of all rows, and null where this row had none. Only a key that is null in every row,
        # as an option without a description is, was written as null.
        kept = [member for member in kind if value[member.name] is not None or str(member.type) == "null"]
        return {member.name: _as_json(value[member.name], member.type) for member in kept}
    return value


def _class_names(metadata: Json) -> dict[str, list[str]]:
    with suppress(AttributeError, LookupError, TypeError, ValueError):
        features = json.loads(metadata[b"huggingface"])["info"]["features"]
        return {
            column: list(map(str, feature["names"]))
            for column, feature in features.items()
            if isinstance(feature, dict) and feature.get("_type") == "ClassLabel"
        }
    return {}
