"""Opening a model for a command: the user's file, or a family's probe."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from systemone_fixtures.cases import case
from systemone_fixtures.models.header import is_gguf
from systemone_reference import BadModel, Model, load
from systemone_reference.families import FAMILIES, LATEST, find_revision
from systemone_reference.makers import under_makers_rules
from systemone_reference.runtime.limits import TOO_LARGE

from ..core.checks import Setup
from ..core.options import LLAMA_CPP, MAKERS, Options
from ..core.terminal import CannotRun, note
from ..targets.llama.build import use_libraries
from ..targets.probe_formats import OURS, RELEASED
from .answers import Oracle, prompts_of, refusal_of
from .crashes import catching_crashes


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


@contextmanager
def model_or_probe(
    path: Path | None, family: str | None, mmproj: Path | None, revision: str | None, rules: str = LLAMA_CPP
) -> Iterator[Model]:
    """The model is under llama.cpp's rules, but fit for `under_rules`: the makers' need the released template."""
    if path and not family:
        with open_model(path, mmproj, revision or LATEST.id) as model:
            yield model
        return
    if path or not family:
        raise CannotRun("give either --model FILE or --family NAME")
    setup = Setup(family, projector="both" if FAMILIES[family].takes_media else None)
    judged_by = find_revision(revision or LATEST.id)
    under_rules(Oracle(Options(), judged_by).model(setup), rules)  # which refuses before anything is downloaded
    if rules == MAKERS:
        note(f"The makers' rules need {family}'s released template, so the probe has that one, from the pinned source.")
    yield Oracle(Options(), judged_by, RELEASED if rules == MAKERS else OURS).model(setup)


def under_rules(model: Model, rules: str) -> Model:
    try:
        return under_makers_rules(model) if rules == MAKERS else model
    except BadModel as error:
        raise CannotRun(f"{error}: leave out --rules") from None
