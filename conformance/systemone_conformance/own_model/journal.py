"""The answers of a long run, kept in the cache as they come, so that an interrupted run resumes."""

import hashlib
import json
import shutil
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

import diskcache
import filelock
from systemone_reference import Reply

from ..core.storage import cache_folder
from ..core.terminal import CannotRun, note

Source = Callable[[str], Reply]


class Journal:
    """A journal only saves time, so no trouble with it ends a run. It is deleted when the run has ended well."""

    def __init__(self, run: object, fresh: bool) -> None:
        self._store: diskcache.Cache | None = None
        self._cleanup = ExitStack()
        with self._giving_up_on_trouble():
            self._folder = cache_folder("resume", _digest(run))
            self._cleanup.enter_context(filelock.FileLock(self._folder / "lock", blocking=False))
            self._cleanup.callback(shutil.rmtree, self._folder, ignore_errors=True)
            self._open(fresh)

    def remembering(self, source: Source, request: str, side: int) -> Reply:
        key = _digest(("reply", side, request))
        damaged = suppress(KeyError, ValueError, TypeError)  # then it is asked again
        with self._giving_up_on_trouble(), damaged:
            if self._store is not None:
                return Reply(200, json.loads(self._store[key]))
        got = source(request)
        with self._giving_up_on_trouble():
            if got.status == 200 and self._store is not None:
                self._store[key] = json.dumps(got.body)
        return got

    def finish(self) -> None:
        with suppress(OSError):
            self._cleanup.close()

    def _open(self, fresh: bool) -> None:
        if fresh:
            shutil.rmtree(self._folder / "answers", ignore_errors=True)
        try:
            store = diskcache.Cache(self._folder / "answers", timeout=1, eviction_policy="none", sqlite_synchronous=0)
            if count := len(store):
                note(f"Resuming: {count:,} answers are kept from an interrupted run (--fresh drops them)")
            self._store = self._cleanup.enter_context(store)
        except sqlite3.DatabaseError as error:
            if fresh or isinstance(error, sqlite3.OperationalError):  # which is trouble with the disk
                raise
            note("The answers that an interrupted run kept are damaged, so this run starts afresh")
            self._open(fresh=True)

    @contextmanager
    def _giving_up_on_trouble(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error, diskcache.Timeout, CannotRun) as error:
            self._store = None
            why = "the same command is running elsewhere" if isinstance(error, filelock.Timeout) else error
            note(f"Answers cannot be kept in the cache ({why}), so this run cannot be resumed if it is interrupted")


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:32]
