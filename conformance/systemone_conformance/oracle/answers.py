"""The reference's answers for one run: on the probes, or on the user's file. Golden files hold the recorded ones."""

from contextlib import suppress
from dataclasses import replace
from functools import lru_cache

from systemone_fixtures.models.engine import NumpyEngine
from systemone_fixtures.records import Record, encode
from systemone_fixtures.references import reference
from systemone_reference import Model, Prompt, Refusal, Reply, respond
from systemone_reference.calibration import temperature_of
from systemone_reference.families import families_in
from systemone_reference.loading import model_from
from systemone_reference.makers import MAKERS as MAKERS_ROWS
from systemone_reference.model import Family, Revision
from systemone_reference.request import parse_request

from ..core.checks import Setup
from ..core.options import MAKERS, Options
from ..targets.probe_formats import OURS, Edition
from .opening import open_model


class Oracle:
    """Opens a model only when it is asked about it."""

    def __init__(self, options: Options, revision: Revision, edition: Edition = OURS) -> None:
        self._options, self.revision, self.edition = options, revision, edition
        self._own: Model | None = None

    def family(self, name: str, revision: Revision | None = None) -> Family:
        row = families_in(revision or self.revision)[name]
        return replace(row, **MAKERS_ROWS[name]) if self._options.rules == MAKERS else row

    def model(self, setup: Setup, revision: Revision | None = None) -> Model:
        if self._options.model:
            model = self._own = self._own or open_model(self._options.model, self._options.mmproj)
        elif self.edition == OURS and not setup.is_experiment:
            model = reference(setup.family, setup.variant, setup.projector)
        else:
            model = _generated(self.edition, setup.of_the_model)
        return replace(model, family=self.family(setup.family, revision))

    def answer(self, setup: Setup, request: str, revision: Revision | None = None) -> Reply:
        return respond(self.model(setup, revision), encode(request))

    def reply_to(self, record: Record, setup: Setup) -> Reply:
        """The recorded one, where that holds."""
        return record.reply if self.edition == OURS else self.answer(setup, record.request)

    def close(self) -> None:
        if self._own:
            self._own.close()


@lru_cache(maxsize=4)
def _generated(edition: Edition, setup: Setup) -> Model:
    return model_from(NumpyEngine(edition.model_file(setup), edition.projector_file(setup)), edition.name_of(setup))


def prompts_of(model: Model, request: str | bytes) -> list[Prompt]:
    """Without running the model. Nothing if the request is refused before that."""
    with suppress(Refusal):
        return model.family.layout(model, parse_request(model, request))
    return []


def temperatures_of(model: Model, request: str | bytes) -> dict[str, float]:
    """By question."""
    with suppress(Refusal):
        parsed = parse_request(model, request)
        return {question.id: temperature_of(model, question, bool(parsed.media)) for question in parsed.questions}
    return {}


def is_too_long(reply: Reply) -> bool:
    """Whether the reference refused because a prompt does not fit the context."""
    return reply.status == 400 and reply.body["error"]["type"] == "exceed_context_size_error"
