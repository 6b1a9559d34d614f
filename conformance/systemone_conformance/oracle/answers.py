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
from ..targets.probe_formats import OURS, ProbeFormat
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
        if self._options.model:
            model = self._own = self._own or open_model(self._options.model, self._options.mmproj)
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


def prompts_of(model: Model, request: str) -> list[Prompt]:
    """This does not run the model. There are no prompts if the request is refused before that."""
    with suppress(Refusal):
        return model.family.layout(model, parse_request(model, encode(request)))
    return []


def refusal_of(model: Model, request: str) -> Refusal | None:
    """This only parses the request."""
    try:
        parse_request(model, encode(request))
    except Refusal as refusal:
        return refusal
    return None


def temperatures_of(model: Model, request: str) -> dict[str, float]:
    """These are by question."""
    with suppress(Refusal):
        parsed = parse_request(model, encode(request))
        return {question.id: temperature_of(model, question, bool(parsed.media)) for question in parsed.questions}
    return {}


def is_too_long(reply: Reply) -> bool:
    """The reference refused because a prompt does not fit the context."""
    return reply.status == 400 and reply.body["error"]["type"] == "exceed_context_size_error"
