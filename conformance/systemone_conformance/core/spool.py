"""The user's rows, checked once and then kept on disk, so that no file has to fit in memory."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path

from systemone_reference.values import Json


class Spool:
    def __init__(self, folder: Path) -> None:
        self._path = folder / "spool.jsonl"
        self._path.touch()

    def fill(self, rows: Iterable[Json]) -> int:
        count = 0
        with self._path.open("w") as file:
            for count, row in enumerate(rows, start=1):  # noqa: B007
                file.write(json.dumps(row) + "\n")
        return count

    def __iter__(self) -> Iterator[Json]:
        with self._path.open() as file:
            yield from map(json.loads, file)

    def places(self) -> Iterator[int]:
        with self._path.open("rb") as file:
            while True:
                place = file.tell()
                if not file.readline():
                    return
                yield place

    def read(self, place: int) -> Json:
        with self._path.open("rb") as file:
            file.seek(place)
            return json.loads(file.readline())
