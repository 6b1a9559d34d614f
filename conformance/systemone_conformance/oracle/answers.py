"""The reference's answers for one run: on the probes, or on the user's file. Golden files hold the recorded ones."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from systemone_fixtures.models.engine import NumpyEngine
from systemone_fixtures.models.replicas.files import replica_reference
from systemone_fixtures.records import Record, encode
from systemone_fixtures.references import reference
from systemone_reference import BadModel, Model, Reply, respond
from systemone_reference.families import FAMILIES, LATEST, families_in, find_revision
from systemone_reference.loading import model_from
from systemone_reference.makers import MAKERS as MAKERS_ROWS
from systemone_reference.makers import under_makers_rules
from systemone_reference.model import Family, Revision

from ..core.options import LLAMA_CPP, MAKERS, Options
from ..core.setups import Setup
from ..core.terminal import CannotRun, note
from ..targets.probe_formats import OURS, RELEASED, ProbeFormat
from .opening import open_model


class Oracle:
    """The oracle gives the reference's answers. It opens a model only when it is asked about it."""

    def __init__(self, options: Options, revision: Revision, probe_format: ProbeFormat = OURS) -> None:
        self._options, self.revision, self.probe_format = options, revision, probe_format
        self._own: Model | None = None

    def family(self, name: str, revision: Revision | None = None) -> Family:
        row = families_in(revision or self.revision)[name]
        return replace(row, **MAKERS_ROWS[name]) if self._options.rules == MAKERS else row

    def model(self, setup: Setup, revision: Revision | None = None) -> Model:
        if self._options.model and setup.is_own:
            model = self._own = self._own or open_model(self._options.model, self._options.mmproj)
        elif setup.replica:
            model = replica_reference(setup.family, setup.replica, setup.projector)
        elif self.probe_format == OURS and not setup.is_experiment:
            model = reference(setup.family, setup.variant, setup.projector)
        else:
            model = _generated(self.probe_format, setup.of_the_model)
        return replace(model, family=self.family(setup.family, revision))

    def answer(self, setup: Setup, request: str, revision: Revision | None = None) -> Reply:
        return respond(self.model(setup, revision), encode(request))

    def reply_to(self, record: Record, setup: Setup) -> Reply:
        """This is the recorded reply, where that holds."""
        return record.reply if self.probe_format == OURS else self.answer(setup, record.request)

    def close(self) -> None:
        if self._own:
            self._own.close()


@lru_cache(maxsize=4)
def _generated(probe_format: ProbeFormat, setup: Setup) -> Model:
    return model_from(
        NumpyEngine(probe_format.model_file(setup), probe_format.projector_file(setup)), probe_format.name_of(setup)
    )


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
