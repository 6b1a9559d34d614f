"""The right answers on replicas: recorded if there is a record, and otherwise computed now."""

from systemone_fixtures.models.replicas.files import BLANK, replica_reference
from systemone_fixtures.models.replicas.recorded import Scored, record_id, recorded
from systemone_fixtures.models.replicas.requests import Query
from systemone_fixtures.records import encode
from systemone_reference import Reply, respond
from systemone_reference.calibration import softmax
from systemone_reference.families import FAMILIES, families_in
from systemone_reference.model import Revision

from ..comparison.gaps import centred_logs
from ..comparison.replies import tokens_in
from ..core.checks import Setup


def scored(reply: Reply) -> Scored:
    answers = [answer for _, answer in sorted(reply.body["answers"].items())]
    values = (centred_logs(answer, sorted(answer.get("probabilities", ()))) for answer in answers)
    return Scored(tokens_in(reply), tuple(map(tuple, values)))


def as_reply(right: Scored, like: Reply) -> Reply:
    """The probabilities that `scored` would make these values of, under the ids and keys of `like`."""
    answers = {}
    for (name, own), values in zip(sorted(like.body["answers"].items()), right.values, strict=True):
        shares = softmax(values, 1)
        keys = sorted(own.get("probabilities", ()))
        answers[name] = {"type": own["type"], "noul": shares[0], "probabilities": dict(zip(keys, shares, strict=False))}
    return Reply(200, {"answers": answers})


def right_answer(setup: Setup, query: Query, revision: Revision) -> Scored | None:
    """None if only a record could say, and there is none for this revision."""
    assert setup.replica
    record = recorded(setup.family).get(record_id(setup.replica, setup.projector, query.name))
    same_prompts = families_in(revision)[setup.family].layout == FAMILIES[setup.family].layout
    if (
        record and not query.fresh and (same_prompts or len(record.values) == 1)
    ):  # revisions lay out only several questions differently
        return record
    return computed(setup, query, revision) if setup.projector in (None, BLANK) else None


def computed(setup: Setup, query: Query, revision: Revision) -> Scored:
    assert setup.replica
    model = replica_reference(setup.family, setup.replica, setup.projector, revision)
    reply = respond(model, encode(query.request))
    assert reply.status == 200, reply
    return scored(reply)
