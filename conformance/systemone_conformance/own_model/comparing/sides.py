"""What `compare` and `snapshot` can ask: a URL, a GGUF, a snapshot, or the folder of the original model."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path, PurePath
from typing import Literal
from urllib.parse import urlsplit

from systemone_fixtures.records import encode
from systemone_reference import Model
from systemone_reference.runtime.engine import find_libraries

from ...comparison.noise import Floor
from ...core.errors import CannotRun
from ...core.terminal import note
from ...oracle.answers import temperatures_of
from ...oracle.noise import measure
from ...oracle.opening import open_model, require_gguf
from ...oracle.weights import sha256_of, weight_types
from ...targets.llama.pin import COMMIT
from ...targets.url import base_url
from ..journal import Journal
from ..originals import open_original
from ..sources import Source, from_model, is_url, reach, stamps_of
from .records import Record, key_of, record_of
from .stored import Origin, Snapshot, is_snapshot, read_snapshot

Kind = Literal["url", "gguf", "snapshot", "original"]
THIS_MACHINE = ("127.0.0.1", "localhost", "::1")


@dataclass(frozen=True)
class Side:
    kind: Kind
    identity: object  # a change of it starts a run afresh
    origin: Origin  # without what takes long to find
    source: Source | None = None
    snapshot: Snapshot | None = None
    path: Path | None = None  # of the GGUF that it answers from, where that is at hand
    model: Model | None = None  # of that GGUF, or the original
    mmproj: Path | None = None

    def asking(self, journal: Journal, place: int) -> Callable[[str], Record | None]:
        """A snapshot has no record of a request that it was not taken on."""
        if snapshot := self.snapshot:
            return lambda request: snapshot.records.get(key_of(request))
        assert self.source
        source = journal.remembering(self.source, [place, self.identity])

        def ask(request: str) -> Record:
            record = record_of(source(request))
            if self.model and record.status == 200 and not record.temperatures:
                return replace(record, temperatures=temperatures_of(self.model, encode(request)))
            return record

        return ask

    @property
    def runs_on(self) -> str:
        """For `Floor.between`. A snapshot may be from another machine."""
        return runs_on(self.origin) if self.snapshot else self.kind

    def whole_origin(self) -> Origin:
        origin = replace(self.origin, taken_from=self.kind)
        if not self.path:
            return origin
        sha256, projector = sha256_of(self.path), sha256_of(self.mmproj) if self.mmproj else None
        weights = ", ".join(weight_types(self.path)) if self.model else None
        return replace(origin, sha256=sha256, projector_sha256=projector, weights=weights)


def runs_on(recorded: Origin) -> str:
    return "recorded" if recorded.taken_from in ("gguf", "original") else "url"


def kind_of(name: str) -> Kind:
    path = Path(name)
    return "url" if is_url(name) else "original" if path.is_dir() else "snapshot" if is_snapshot(path) else "gguf"


def measured_on(sides: Iterable[Side], requests: Callable[[Model], Iterable[str]]) -> Floor | None:
    """The higher floor of the sides' files."""
    models = {side.path.resolve(): side.model for side in sides if side.path and side.model}
    return highest([measure(model, requests(model)) for model in models.values()])


def highest(floors: Iterable[Floor | None]) -> Floor | None:
    known = list(filter(None, floors))
    return Floor(max(each.here for each in known), max(each.elsewhere for each in known)) if known else None


@contextmanager
def open_sides(
    names: Sequence[str], model_names: Sequence[str | None], gguf: Path | None, mmproj: Path | None
) -> Iterator[list[Side]]:
    """`gguf` is the file that the URLs serve, and that an original takes its family and template from."""
    kinds = [kind_of(name) for name in names]
    files = [Path(name) for name, kind in zip(names, kinds, strict=True) if kind == "gguf"]
    for file in files:
        _require_side(file)
    if gguf and not {"url", "original"} & set(kinds):
        raise CannotRun("--model names the GGUF behind a URL or a folder, and no side is one")
    if "original" in kinds and not (files or gguf):
        raise CannotRun("a folder takes its family and template from a GGUF: make one the other side, or add --model")
    if "original" in kinds and mmproj:
        raise CannotRun("a folder is compared on text alone: leave out --mmproj")

    with ExitStack() as stack:
        opened: dict[Path, Model] = {}

        def model_at(path: Path) -> Model:
            if path not in opened:
                opened[path] = stack.enter_context(open_model(path, mmproj))
            return opened[path]

        def side(name: str, kind: Kind, model_name: str | None) -> Side:
            path = Path(name)
            if kind == "snapshot":
                snapshot = read_snapshot(path)
                return Side(kind, stamps_of(path), snapshot.origin, snapshot=snapshot)
            if kind == "gguf":
                model, origin = model_at(path), Origin(path.name, build=f"the reference, on llama.cpp {COMMIT[:9]}")
                return Side(kind, stamps_of(path, mmproj), origin, from_model(model), None, path, model, mmproj)
            if kind == "original":
                like = files[0] if files else gguf
                assert like
                model, runtime = open_original(path, model_at(like))
                identity = stamps_of(like, *sorted(filter(Path.is_file, path.rglob("*"))))
                return Side(kind, identity, Origin(model.name, build=runtime), from_model(model), model=model)

            source, identity, said = reach(name, model_name)
            origin = Origin(PurePath(said.model_path).name or model_name, build=said.build.version)
            found = Side(kind, identity, origin, source, mmproj=mmproj)
            if gguf:
                return replace(found, path=gguf, model=model_at(gguf), origin=replace(origin, model=gguf.name))
            if not files and (served := _served_file(name, said.model_path)):
                found = replace(found, path=served)
                with suppress(CannotRun):  # a newer server may load what the reference cannot
                    found = replace(found, model=model_at(served)) if find_libraries() else found
            return found

        yield [side(*each) for each in zip(names, kinds, model_names, strict=True)]


def _require_side(path: Path) -> None:
    try:
        require_gguf(path)
    except CannotRun:
        if not path.is_file() or path.suffix == ".gguf":
            raise
        raise CannotRun(f"{path} is not a GGUF file, a snapshot or a model's folder") from None


def _served_file(url: str, model_path: str) -> Path | None:
    """A server on this machine says which file it has."""
    if urlsplit(base_url(url)).hostname not in THIS_MACHINE or not model_path.endswith(".gguf"):
        return None
    with suppress(CannotRun, OSError, ValueError):
        if (path := Path(model_path)).is_file():
            require_gguf(path)
            note(f"{url} says that it serves {path}, so that file gives the noise floor (--model names another)")
            return path
    return None
