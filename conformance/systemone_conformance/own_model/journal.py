"""The answers of a long run, kept in the cache as they come, so that an interrupted run resumes."""

import hashlib
import json
import shutil
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import BinaryIO

import filelock
from systemone_reference import Reply

from ..core.storage import private_folder
from ..core.terminal import CannotRun, note


class Journal:
    """A journal only saves time, so no trouble with it ends a run. It is deleted when the run has ended well."""

    def __init__(self, run: Iterable[object], fresh: bool) -> None:
        """Only a run with the same `run` finds these answers again."""
        self.kept: dict[int, dict[int, Reply]] = defaultdict(dict)  # by side, and by the place of the request
        self._file: BinaryIO | None = None
        self._cleanup = ExitStack()
        digest = hashlib.sha256()
        for part in run:
            digest.update(ascii(part).encode())
        with self._giving_up_on_trouble():
            folder = private_folder("resume") / digest.hexdigest()[:32]
            self._cleanup.enter_context(filelock.FileLock(folder / "lock", blocking=False))
            self._cleanup.callback(shutil.rmtree, folder, ignore_errors=True)
            self._file = self._cleanup.enter_context((folder / "answers.jsonl").open("w+b" if fresh else "a+b"))
            self._file.seek(0)
            for line in self._file:
                with suppress(ValueError, TypeError):  # a damaged answer is asked again
                    side, place, body = json.loads(line)
                    self.kept[side][place] = Reply(200, body)

    def keep(self, side: int, place: int, reply: Reply) -> None:
        with self._giving_up_on_trouble():
            if self._file and reply.status == 200:
                self._file.write(b"\n" + json.dumps([side, place, reply.body]).encode())
                self._file.flush()

    def forget(self) -> None:
        self.kept.clear()
        with self._giving_up_on_trouble():
            if self._file:
                self._file.truncate(0)

    def finish(self) -> None:
        with suppress(OSError):
            self._cleanup.close()

    @contextmanager
    def _giving_up_on_trouble(self) -> Iterator[None]:
        try:
            yield
        except (OSError, CannotRun) as error:
            self._file = None
            why = "the same command is running elsewhere" if isinstance(error, filelock.Timeout) else error
            note(f"Answers cannot be kept in the cache ({why}), so this run cannot be resumed if it is interrupted")
