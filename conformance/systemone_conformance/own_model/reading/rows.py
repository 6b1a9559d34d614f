"""The one reader of rows. A file's format is told by its content, so a pipe is read as a file is."""

from collections.abc import Collection, Iterator
from pathlib import PurePath

from ...core.text import as_text, open_bytes
from .csv_rows import csv_rows
from .json_rows import BLANK, json_rows
from .parquet_rows import MAGIC, parquet_rows
from .row import Row


def read_rows(source: str, columns: Collection[str] = (), numbered: bool = False) -> Iterator[Row]:
    """`columns` are names that a row's fields may have. If `numbered`, a CSV has no header."""
    suffix = PurePath(source.lower().removesuffix(".gz")).suffix
    with open_bytes(source) as file:
        if file.read(len(MAGIC)) == MAGIC or suffix == ".parquet":
            yield from parquet_rows(file, source)
            return
        with as_text(file, source) as text:
            looks_like_json = text.read(4096).lstrip(BLANK).startswith(("{", "["))
            if suffix in (".json", ".jsonl", ".ndjson") or (looks_like_json and suffix not in (".csv", ".tsv")):
                yield from json_rows(text, source, columns)
            else:
                yield from csv_rows(text, source, columns, numbered)
