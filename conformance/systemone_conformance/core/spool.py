"""The user's rows, checked once and then kept on disk, so that no file has to fit in memory."""

import json
import os
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from itertools import accumulate

from systemone_reference.values import Json


class Spool:
    """Its file has no name, so nobody else can read it, and it is gone however the run ends."""

    def __init__(self, rows: Iterable[Json] = ()) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._starts = [0, *accumulate(self._file.write(json.dumps(row).encode()) for row in rows)]
        self._file.flush()

    def __len__(self) -> int:
        return len(self._starts) - 1

    def __getitem__(self, index: int) -> Json:
        start, end = self._starts[index : index + 2]
        return json.loads(os.pread(self._file.fileno(), end - start, start))

    def __iter__(self) -> Iterator[Json]:
        return map(self.__getitem__, range(len(self)))
