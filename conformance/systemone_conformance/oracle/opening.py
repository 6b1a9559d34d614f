"""Opening a model for a command: the user's file, or a family's probe."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from systemone_fixtures.references import reference
from systemone_reference import BadModel, Model, load
from systemone_reference.families import FAMILIES, LATEST, find_revision

from ..core.errors import CannotRun
from ..targets.llama.build import use_libraries


def require_gguf(path: Path) -> None:
    """Before the libraries, which may first have to be compiled."""
    try:
        with path.open("rb") as file:
            if file.read(4) != b"GGUF":
                raise CannotRun(f"{path} is not a GGUF file: convert the model, or check the download")
    except OSError as error:
        raise CannotRun(f"cannot read {path} ({error.strerror}): check the path") from None


def open_model(path: Path, mmproj: Path | None = None, revision: str = LATEST.id) -> Model:
    for file in filter(None, (path, mmproj)):
        require_gguf(file)
    use_libraries()
    try:
        return load(path, mmproj, revision=revision)
    except BadModel as error:
        cure = ": is the file cut short?" if "cannot load" in str(error) else ""
        raise CannotRun(f"{path} cannot be used: {error}{cure}") from None


@contextmanager
def model_or_probe(path: Path | None, family: str | None, mmproj: Path | None, revision: str | None) -> Iterator[Model]:
    if (path is None) == (family is None):
        raise CannotRun("give either --model FILE or --family NAME")
    revision = revision or LATEST.id
    if path:
        with open_model(path, mmproj, revision) as model:
            yield model
        return
    assert family
    yield reference(family, "main", "both" if FAMILIES[family].takes_media else None, find_revision(revision))
