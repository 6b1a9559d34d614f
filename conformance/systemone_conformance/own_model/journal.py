"""The answers of a long run, kept in the cache as they come, so that an interrupted run resumes."""

import hashlib
import json
import shutil
import sqlite3
from collections.abc import Callable
from contextlib import suppress

import diskcache
import filelock
from systemone_reference.values import Json

from ..core.errors import CannotRun
from ..core.storage import cache_folder
from ..core.terminal import note

Answers = Callable[[str], dict[str, Json]]
TROUBLE = (OSError, sqlite3.Error, diskcache.Timeout, CannotRun)


class Journal:
    """It only saves time, so no trouble with it ends a run. It is deleted when the run has ended well."""

    def __init__(self, run: object, fresh: bool) -> None:
        self._store: diskcache.Cache | None = None
        self._lock: filelock.BaseFileLock | None = None
        try:
            self._folder = cache_folder("resume", _digest(run))
            lock = filelock.FileLock(self._folder / "lock")
            lock.acquire(blocking=False)
            self._lock = lock
            self._open(fresh)
        except filelock.Timeout:
            note("The same command is running elsewhere, so this run cannot be resumed if it is interrupted")
        except TROUBLE as error:
            self._give_up(error)

    def remembering(self, source: Answers, identity: object) -> Answers:
        def answer(request: str) -> dict[str, Json]:
            key = _digest((identity, request))
            if kept := self._read(key):
                return kept
            found = source(request)
            if found["status"] == 200 and self._store is not None:
                try:
                    self._store.set(key, json.dumps(found))
                except TROUBLE as error:
                    self._give_up(error)
            return found

        return answer

    def finish(self) -> None:
        if self._store is not None:
            self._store.close()
        if self._lock:
            shutil.rmtree(self._folder, ignore_errors=True)
            with suppress(OSError):
                self._lock.release()

    def _open(self, fresh: bool) -> None:
        if fresh:
            shutil.rmtree(self._folder / "answers", ignore_errors=True)
        try:
            store = diskcache.Cache(self._folder / "answers", timeout=1, eviction_policy="none", sqlite_synchronous=0)
            count = len(store)
        except sqlite3.DatabaseError as error:
            if fresh or isinstance(error, sqlite3.OperationalError):  # which is trouble with the disk
                raise
            note("The answers that an interrupted run kept are damaged, so this run starts afresh")
            return self._open(fresh=True)
        self._store = store
        if count:
            note(f"Resuming: {count:,} answers are kept from an interrupted run (--fresh drops them)")

    def _read(self, key: str) -> dict[str, Json] | None:
        try:
            return dict(json.loads(self._store.get(key, "{}"))) if self._store is not None else None
        except (ValueError, TypeError):  # one damaged answer is asked for again
            return None
        except TROUBLE as error:
            self._give_up(error)
            return None

    def _give_up(self, error: Exception) -> None:
        self._store = None
        note(f"Answers cannot be kept in the cache ({error}), so this run cannot be resumed if it is interrupted")


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:32]
