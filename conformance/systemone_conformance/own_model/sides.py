"""What a command can ask many requests: a URL, a GGUF, a snapshot, or the folder of the original model.

Where it is known, each answer in a side's replies also has its "temperature". One that the reference computes has
its "scores" too, for each of its prompts, and the reply says whether the request had "media".
"""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import cycle, islice
from pathlib import Path, PurePath
from typing import Any, Literal

from systemone_reference import Model, Refusal, Reply, decide
from systemone_reference.runtime.engine import find_libraries

from ..comparison.compare import Comparison
from ..comparison.form import wrong_shape
from ..comparison.noise import FLOORS
from ..comparison.replies import error_message
from ..comparison.tolerance import Tolerance
from ..core.terminal import CannotRun, note, shorten
from ..oracle.noise import plain_floor, with_plain_ones
from ..oracle.opening import open_model, require_gguf
from ..oracle.parsing import prompts_of, temperatures_of
from ..reports.wording import words_for
from ..targets.client import Client, NoReply
from ..targets.llama.pin import COMMIT
from ..targets.llama.server import LlamaServer
from ..targets.url import connect, require_not_turned_away
from .originals import open_original
from .snapshots import Origin, Snapshot, is_snapshot, read_snapshot

SideKind = Literal["url", "gguf", "snapshot", "original"]
TIMEOUT = 600
TRIED_ON = 6  # plain requests, to tell whether a server has a file
BUSY = (429, 502, 503, 504)  # these are waited out
NOT_OF_THE_REQUEST = (404, 405, 407, 408, 429)  # any other 4xx refuses just that request
RESUME = "run the command again to resume"
VALUES = ("type", "noul", "probabilities", "choice", "score", "confidence")  # that are kept of a server's answer


@dataclass(frozen=True)
class Side:
    kind: SideKind
    identity: object  # a change of it starts a run afresh
    origin: Origin  # without the hashes, which take long
    source: Callable[[str], Reply]
    snapshot: Snapshot | None = None
    path: Path | None = None  # of the GGUF that it answers from, where that is at hand
    model: Model | None = None  # of that GGUF, or the original

    @property
    def runs_on(self) -> str:
        return self.origin.runs_on if self.snapshot else self.kind


def kind_of(name: str) -> SideKind:
    path = Path(name)
    if "://" in name or (":" in name and not path.exists() and not name.endswith(".gguf")):
        return "url"
    return "original" if path.is_dir() else "snapshot" if is_snapshot(path) else "gguf"


@contextmanager
def open_sides(names: Sequence[str], flags: Mapping[str, Any]) -> Iterator[list[Side]]:
    """--model is the file that the URLs serve, and that an original takes its family and template from."""
    gguf, mmproj = flags["model"], flags["mmproj"]
    kinds = [kind_of(name) for name in names]
    files = [Path(name) for name, kind in zip(names, kinds, strict=True) if kind == "gguf"]
    for file in files:
        require_gguf(file, "" if file.suffix == ".gguf" else ", a snapshot or a model's folder")
    if gguf and not {"url", "original"} & set(kinds):
        raise CannotRun("--model names the GGUF behind a URL or a folder, and no side is one")
    if "original" in kinds and not (files or gguf):
        raise CannotRun("a folder takes its family and template from a GGUF: make one the other side, or add --model")
    if "original" in kinds and mmproj:
        raise CannotRun("a folder is compared on text alone: leave out --mmproj")
    with ExitStack() as stack:
        model_at = cache(lambda path: stack.enter_context(open_model(path, mmproj, threads=flags["threads"])))

        def side(name: str, kind: SideKind, model_name: str | None) -> Side:
            path = Path(name)
            if kind == "snapshot":
                kept = read_snapshot(path)
                return Side(kind, _stamps(path), kept.origin, kept.reply_to, kept)
            if kind == "gguf":
                return file_side(model_at(path), path, mmproj)
            if kind == "original":
                like = files[0] if files else gguf
                model, runtime = open_original(path, model_at(like), flags["threads"])
                identity = _stamps(like, *sorted(filter(Path.is_file, path.rglob("*"))))
                return Side(kind, identity, Origin(model.name, build=runtime), partial(_computed, model), model=model)
            found = url_side(name, model_name)
            if gguf:
                return replace(found, path=gguf, model=model_at(gguf), origin=replace(found.origin, model=gguf.name))
            if found.path and not files and find_libraries():
                with suppress(CannotRun):  # a newer server may load what the reference cannot
                    if _answers_as(found, model := model_at(found.path)):
                        note(f"{name} serves {found.path}, so that file gives the noise floor (--model names another)")
                        return replace(found, model=model)
                    note(f"{name} does not answer as {found.path} does, so that file is not taken for its model")
            return replace(found, path=None)

        yield list(map(side, names, kinds, cycle(flags["model_name"] or [None])))


def _answers_as(side: Side, model: Model) -> bool:
    """The path that a server names may be one in a container, or in its own folder, where ours has another file."""
    limit = FLOORS * plain_floor(model).elsewhere
    for request in islice((each for each in with_plain_ones(model, []) if prompts_of(model, each)), TRIED_ON):
        tolerance = Tolerance(temperatures=temperatures_of(model, request))
        seen = Comparison(_computed(model, request), side.source(request), tolerance)
        if seen.gap > limit or not seen.same_count:
            return False
    return True


def file_side(model: Model, path: Path, mmproj: Path | None) -> Side:
    origin = Origin(path.name, build=f"the reference, on llama.cpp {COMMIT[:9]}")
    return Side("gguf", _stamps(path, mmproj), origin, partial(_computed, model), path=path, model=model)


def url_side(url: str, model_name: str | None) -> Side:
    """A server on this machine also says which file it has."""
    client = connect(url, TIMEOUT, model_name, BUSY)
    said = LlamaServer(client).describe()
    served = None
    if client.is_local and said.model_path.endswith(".gguf"):
        with suppress(CannotRun, OSError, ValueError):
            served = require_gguf(Path(said.model_path)) if Path(said.model_path).is_file() else None
    origin = Origin(PurePath(said.model_path).name or model_name, build=said.build.version)
    identity = [client.url, model_name, said.model_path, said.build.version]
    return Side("url", identity, origin, partial(_served, client), path=served)


def _stamps(*files: Path | None) -> object:
    return [(str(file.resolve()), file.stat().st_size, file.stat().st_mtime_ns) for file in files if file]


def _computed(model: Model, request: str) -> Reply:
    try:
        decision = decide(model, request)
    except Refusal as refusal:
        return refusal.reply
    for reading in decision.readings:
        answer = decision.response["answers"][reading.question.id]
        options = [option.key for option in reading.question.options]
        answer.update(temperature=reading.temperature, scores=reading.scores, options=options)
    return Reply(200, {**decision.response, "media": bool(decision.request.media)})


def _served(client: Client, request: str) -> Reply:
    try:
        got = client.ask(request.encode())
    except NoReply as error:
        if not error.status or error.status < 400:
            raise CannotRun(f"{client.url}: {words_for(error.cause)} ({error.detail}): {RESUME}") from None
        got = Reply(error.status, {"error": " ".join(error.detail.split())})  # a gateway's page
    if got.status == 200:
        if wrong := wrong_shape(got):
            raise CannotRun(f"{client.url}: {words_for(wrong.cause)} ({wrong.detail}): run `check --url` on it")
        with suppress(ValueError, LookupError, TypeError):  # it has answered what is no valid request
            if set(json.loads(request)["questions"]) != set(got.body["answers"]):
                raise CannotRun(f"{client.url} answers other questions than it is asked: run `check --url` on it")
        for name, answer in got.body["answers"].items():
            got.body["answers"][name] = {key: answer[key] for key in VALUES if key in answer}
        return Reply(200, {key: got.body.get(key) for key in ("model", "answers", "usage")})
    message = shorten(error_message(got))
    require_not_turned_away(client, got.status, message)
    if got.status in NOT_OF_THE_REQUEST or not 400 <= got.status <= 501:
        raise CannotRun(f"{client.url} answered {got.status} ({message}): {RESUME}")
    return Reply(got.status, {"error": message})
