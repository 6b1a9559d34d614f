"""Answers from a URL or a GGUF, for the commands that ask many questions."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from systemone_fixtures.stages import describe
from systemone_reference import Model, Refusal, Reply, decide
from systemone_reference.values import Json

from ..comparison.replies import error_message, shape_difference
from ..core.errors import CannotRun
from ..core.options import without_key
from ..core.terminal import shorten
from ..oracle.opening import open_model
from ..targets.client import Client, Trouble
from ..targets.llama.server import MaybeLlamaServer
from ..targets.protocol import Description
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
    if is_url(name):
        source, identity, _ = reach(name, model_name)
        yield source, identity
    else:
        with open_model(Path(name), mmproj) as model:
            yield from_model(model), stamps_of(Path(name), mmproj)


def reach(url: str, model_name: str | None) -> tuple[Source, object, Description]:
    client = connect(url, TIMEOUT, model_name)
    said = MaybeLlamaServer(Running(client), None, []).description
    return _from_server(client), [client.url, model_name, said.model_path, said.build.version], said


def stamps_of(*files: Path | None) -> object:
    return [(str(file.resolve()), file.stat().st_size, file.stat().st_mtime_ns) for file in files if file]


def from_model(model: Model) -> Source:
    def answer(request: str) -> dict[str, Json]:
        try:
            decision = decide(model, request)
        except Refusal as refusal:
            return {"status": refusal.status, "response": refusal.reply.body}
        return {
            "status": 200,
            "response": decision.response,
            "scores": {reading.question.id: reading.scores for reading in decision.readings},
            "questions": describe(decision)["questions"],
            "media": bool(decision.request.media),
        }

    return answer


def _from_server(client: Client) -> Source:
    def answer(request: str) -> dict[str, Json]:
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

    return answer


def refusal_in(answer: Json) -> str:
    return f"{answer['status']}: {error_message(Reply(answer['status'], answer['response']))}"
