"""Opening a model for a command: the user's file, or a family's probe."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from systemone_fixtures.cases import case
from systemone_fixtures.models.engine import NumpyEngine
from systemone_fixtures.models.header import is_gguf
from systemone_fixtures.models.probes.catalogue import assemble
from systemone_fixtures.models.probes.projector import projector
from systemone_fixtures.models.probes.released import released_probes
from systemone_fixtures.references import reference
from systemone_reference import BadModel, Model, Refusal, load
from systemone_reference.families import FAMILIES, LATEST, find_revision
from systemone_reference.loading import model_from
from systemone_reference.makers import under_makers_rules
from systemone_reference.request import parse_request
from systemone_reference.runtime.limits import TOO_LARGE

from ..core.errors import CannotRun
from ..core.terminal import note
from ..targets.llama.build import use_libraries
from ..targets.llama.templates import released_templates
from .crashes import loading


def require_gguf(path: Path) -> None:
    """It comes before the libraries, which may first have to be compiled."""
    try:
        if not is_gguf(path):
            raise CannotRun(f"{path} is not a GGUF file: convert the model, or check the download")
    except OSError as error:
        raise CannotRun(f"cannot read {path} ({error.strerror}): check the path") from None


def open_model(path: Path, mmproj: Path | None = None, revision: str = LATEST.id) -> Model:
    for file in filter(None, (path, mmproj)):
        require_gguf(file)
    use_libraries()
    try:
        with loading(path):
            model = load(path, mmproj, revision=revision)
        try:
            _try_template(model)
        except BadModel:
            model.close()
            raise
        return model
    except BadModel as error:
        raise CannotRun(f"{path} cannot be used: {error}") from None


def _try_template(model: Model) -> None:
    """One that never ends is found before the work, unless it takes a special request."""
    with suppress(Refusal):
        model.family.layout(model, parse_request(model, case.body()))


def require_within_limits(model: Model, requests: Iterable[str]) -> None:
    """A server may well answer what is too large for the reference, so its reply could not be judged."""
    for number, request in enumerate(requests, start=1):
        try:
            parse_request(model, request)
        except Refusal as refusal:
            if refusal.status == TOO_LARGE:
                raise CannotRun(f"request {number} is too large ({refusal}): split it, or leave it out") from None


@contextmanager
def model_or_probe(
    path: Path | None, family: str | None, mmproj: Path | None, revision: str | None, rules: str = "llama.cpp"
) -> Iterator[Model]:
    """Under llama.cpp's rules, but fit for `under_rules`: the makers' rules need the released template."""
    if (path is None) == (family is None):
        raise CannotRun("give either --model FILE or --family NAME")
    revision = revision or LATEST.id
    if path:
        with open_model(path, mmproj, revision) as model:
            yield model
        return
    assert family
    senses = "both" if FAMILIES[family].takes_media else None
    model = reference(family, "main", senses, find_revision(revision))
    if rules == "makers":
        under_rules(model, rules)  # a family without them is refused before anything is downloaded
        note(f"The makers' rules need {family}'s released template, so the probe has that one, from the pinned source.")
        file = assemble(released_probes(family, released_templates()[family])["main"])
        model = model_from(
            NumpyEngine(file, projector(senses) if senses else None), model.name, find_revision(revision)
        )
    yield model


def under_rules(model: Model, rules: str) -> Model:
    """`rules` is "llama.cpp", which the model already follows, or "makers"."""
    try:
        return under_makers_rules(model) if rules == "makers" else model
    except BadModel as error:
        raise CannotRun(f"{error}: leave out --rules") from None
