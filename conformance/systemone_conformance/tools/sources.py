"""Answers from a URL or a GGUF for a long run, kept as they come so that an interrupted run resumes."""

import hashlib
import json
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from systemone_fixtures.stages import describe
from systemone_reference import Refusal, Reply, decide
from systemone_reference.values import Json

from ..comparison.replies import error_message, shape_difference
from ..core.errors import CannotRun
from ..core.options import without_key
from ..core.storage import cache_folder
from ..core.terminal import note, shorten
from ..oracle.opening import open_model
from ..targets.client import Trouble
from ..targets.llama.server import MaybeLlamaServer
from ..targets.url import Running, connect, require_access

TIMEOUT = 600
RESUME = "run the command again to resume"

# Gives {"status", "response"}, and from a file also "scores": by question id, those of each prompt.
Source = Callable[[str], dict[str, Json]]


def is_url(name: str) -> bool:
    return "://" in name or (":" in name and not Path(name).exists() and not name.endswith(".gguf"))


@contextmanager
def open_source(name: str, mmproj: Path | None, model_name: str | None) -> Iterator[tuple[Source, object]]:
    """The source, and what identifies it: a change of that starts the run afresh."""
    if not is_url(name):
        with open_model(Path(name), mmproj) as model:

            def from_file(request: str) -> dict[str, Json]:
                try:
                    decision = decide(model, request)
                except Refusal as refusal:
                    return {"status": refusal.status, "response": refusal.reply.body}
                scores = {reading.question.id: reading.scores for reading in decision.readings}
                asked = describe(decision)["questions"]
                media = bool(decision.request.media)
                return {
                    "status": 200,
                    "response": decision.response,
                    "scores": scores,
                    "questions": asked,
                    "media": media,
                }

            files = [file.resolve() for file in (Path(name), mmproj) if file]
            yield from_file, [(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files]
        return

    client = connect(name, TIMEOUT, model_name)

    def from_server(request: str) -> dict[str, Json]:
        got = client.ask(request.encode())
        if isinstance(got, Trouble):
            raise CannotRun(f"{client.url}: {got}: {RESUME}")
        if got.status == 200 and (wrong := shape_difference(got)):
            raise CannotRun(f"{client.url}: {wrong.cause} ({wrong.text}): run `check --url` on it")
        if got.status != 200:
            require_access(client, request.encode(), got)
            message = shorten(without_key(error_message(got)))
            if got.status not in (400, 500, 501):  # such as 429 and 503, which say nothing of the request
                raise CannotRun(f"{client.url} answered {got.status} ({message}): {RESUME}")
            got = Refusal(message, got.status).reply
        return {"status": got.status, "response": got.body}

    said = MaybeLlamaServer(Running(client), None, []).description
    yield from_server, [client.url, model_name, said.model_path, said.build.version]


def refusal_in(answer: Json) -> str:
    return f"{answer['status']}: {error_message(Reply(answer['status'], answer['response']))}"


class Journal:
    """The answers of one run so far. It is deleted when the run has ended well."""

    def __init__(self, run: object, fresh: bool) -> None:
        self._path = cache_folder("resume") / f"{_digest(repr(run))}.sqlite"
        if fresh:
            self._path.unlink(missing_ok=True)
        self._db = sqlite3.connect(self._path, timeout=60, isolation_level=None)
        self._db.execute("PRAGMA synchronous = OFF")
        self._db.execute("CREATE TABLE IF NOT EXISTS answers (key TEXT PRIMARY KEY, answer TEXT)")
        if count := self._db.execute("SELECT COUNT(*) FROM answers").fetchone()[0]:
            note(f"Resuming: {count:,} answers are kept from an interrupted run (--fresh drops them)")

    def remembering(self, source: Source, identity: object) -> Source:
        def answer(request: str) -> dict[str, Json]:
            key = _digest(repr((identity, request)))
            if kept := self._db.execute("SELECT answer FROM answers WHERE key = ?", (key,)).fetchone():
                return dict(json.loads(kept[0]))
            found = source(request)
            if found["status"] == 200:
                self._db.execute("INSERT OR REPLACE INTO answers VALUES (?, ?)", (key, json.dumps(found)))
            return found

        return answer

    def finish(self) -> None:
        self._db.close()
        self._path.unlink(missing_ok=True)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]
