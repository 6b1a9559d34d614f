"""The reference's answers for one run: on the probes, or on the user's file. Golden files hold the recorded ones."""

from contextlib import suppress
from dataclasses import replace

from systemone_fixtures.records import encode
from systemone_fixtures.references import reference
from systemone_reference import Model, Prompt, Refusal, Reply, respond
from systemone_reference.calibration import temperature_of
from systemone_reference.families import families_in
from systemone_reference.model import Revision
from systemone_reference.request import parse_request

from ..core.checks import Setup
from ..core.options import Options
from .opening import open_model


class Oracle:
    """Opens a model only when it is asked about it."""

    def __init__(self, options: Options, revision: Revision) -> None:
        self._options, self._revision = options, revision
        self._own: Model | None = None

    def model(self, setup: Setup, revision: Revision | None = None) -> Model:
        revision = revision or self._revision
        if not self._options.model:
            return reference(setup.family, setup.variant, setup.projector, revision)
        self._own = self._own or open_model(self._options.model, self._options.mmproj)
        return replace(self._own, family=families_in(revision)[setup.family])

    def answer(self, setup: Setup, request: str, revision: Revision | None = None) -> Reply:
        return respond(self.model(setup, revision), encode(request))

    def close(self) -> None:
        if self._own:
            self._own.close()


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
