"""A file's format is told by its content, so a pipe is read as a file is."""

import json
import math
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import PurePath
from typing import Any, BinaryIO

from systemone_reference.values import Json

from ...core.errors import CannotRun
from ...core.text import as_text, name_of, open_bytes
from .csv_rows import csv_rows
from .json_rows import BLANK, json_rows
from .row import Row, plain


def read_rows(source: str, encoding: str | None, columns: Collection[str], numbered: bool) -> Iterator[Row]:
    """`columns` are names that a row's fields may have. If `numbered`, a CSV has no header."""
    suffix = PurePath(source.lower().removesuffix(".gz")).suffix
    with open_bytes(source) as file:
        if file.read(4) == b"PAR1":
            yield from _parquet_rows(file, source)
            return
        with as_text(file, source, encoding) as text:
            looks_like_json = text.read(4096).lstrip(BLANK).startswith(("{", "["))
            if suffix in (".json", ".jsonl") or (looks_like_json and suffix not in (".csv", ".tsv")):
                yield from json_rows(text, source, columns)
            else:
                yield from csv_rows(text, source, columns, numbered)


def _parquet_rows(file: BinaryIO, source: str) -> Iterator[Row]:
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError:
        cure = "install systemone-conformance[parquet]"
        raise CannotRun(f"{name_of(source)} is Parquet, which needs the extra `parquet`: {cure}") from None
    try:
        table = pyarrow.parquet.ParquetFile(file)
        class_names, number = _class_names(table.schema_arrow.metadata), 0
        for batch in table.iter_batches(batch_size=256):
            for cells in batch.to_pylist(maps_as_pydicts="strict"):
                number += 1
                fields = {column.name: _as_json(cells[column.name], column.type) for column in batch.schema}
                yield Row(number, f"{name_of(source)}, row {number}", fields, in_table=True, class_names=class_names)
    except (pyarrow.ArrowException, OSError, KeyError, UnicodeError) as error:
        raise CannotRun(f"{name_of(source)} is not valid Parquet ({error}): is the file whole?") from None


def _as_json(value: Any, kind: Any) -> Json:
    if isinstance(value, bytes):
        return object()  # msgspec would send bytes as base64 text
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
    """Hugging Face's `datasets` stores the names of class ids."""
    with suppress(AttributeError, LookupError, TypeError, ValueError):
        features = json.loads(metadata[b"huggingface"])["info"]["features"]
        return {plain(column): list(map(str, each["names"])) for column, each in features.items() if "names" in each}
    return {}
