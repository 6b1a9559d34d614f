"""The user's rows, checked once and then kept on disk, so that no file has to fit in memory."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from systemone_reference.values import Json


class Spool:
    def __init__(self, folder: Path) -> None:
        self._path, self._starts = folder / "spool.jsonl", list[int]()

    def fill(self, rows: Iterable[Json]) -> None:
        with self._path.open("wb") as file:
            for row in rows:
                self._starts.append(file.tell())
                file.write(json.dumps(row).encode() + b"\n")

    def __len__(self) -> int:
        return len(self._starts)

    def __getitem__(self, index: int) -> Json:
        with self._path.open("rb") as file:
            file.seek(self._starts[index])
            return json.loads(file.readline())

    def __iter__(self) -> Iterator[Json]:
        return map(self.__getitem__, range(len(self)))


@contextmanager
def spooled(rows: Iterable[Json] = ()) -> Iterator[Spool]:
    with TemporaryDirectory(prefix="systemone-") as folder:
        spool = Spool(Path(folder))
        spool.fill(rows)
        yield spool
