"""Opening the user's model file in the reference."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from systemone_fixtures.cases import case
from systemone_fixtures.models.header import is_gguf
from systemone_reference import BadModel, Model, load
from systemone_reference.families import LATEST
from systemone_reference.runtime.limits import TOO_LARGE

from ..core.terminal import CannotRun
from ..targets.llama.build import use_libraries
from .crashes import catching_crashes
from .parsing import prompts_of, refusal_of


def require_gguf(path: Path, alternatives: str = "") -> Path:
    try:
        if not is_gguf(path):
            raise CannotRun(f"{path} is not a GGUF file{alternatives}: convert the model, or check the download")
    except OSError as error:
        raise CannotRun(f"cannot read {path} ({error.strerror}): check the path") from None
    return path


@contextmanager
def loading(path: Path) -> Iterator[None]:
    """The file is looked at before the libraries, which may first have to be compiled."""
    require_gguf(path)
    use_libraries()
    try:
        with catching_crashes(path):
            yield
    except BadModel as error:
        raise CannotRun(f"{path} cannot be used: {error}") from None


def open_model(path: Path, mmproj: Path | None = None, revision: str = LATEST.id) -> Model:
    projector = mmproj and require_gguf(mmproj)
    with loading(path):
        model = load(path, projector, revision=revision)
        prompts_of(model, case.body())  # a template that never ends is found before the work
    return model


def require_within_limits(model: Model, requests: Iterable[str]) -> None:
    """A server may well answer what is too large for the reference, so its reply could not be judged."""
    for number, request in enumerate(requests, start=1):
        if (refusal := refusal_of(model, request)) and refusal.status == TOO_LARGE:
            raise CannotRun(f"request {number} is too large ({refusal}): split it, or leave it out")
