"""The right answers on replicas: recorded if there is a record, and otherwise computed now."""

from systemone_fixtures.models.replicas.files import replica_reference
from systemone_fixtures.models.replicas.projector_files import BLANK
from systemone_fixtures.models.replicas.recorded import Scored, record_id, recorded
from systemone_fixtures.models.replicas.requests import Query
from systemone_fixtures.records import encode
from systemone_reference import Reply, respond
from systemone_reference.calibration import softmax
from systemone_reference.families import FAMILIES, families_in
from systemone_reference.model import Revision

from ..comparison.replies import blank_reply
from ..core.setups import Setup


def right_answer(setup: Setup, query: Query, revision: Revision) -> Reply | None:
    """It is None if only a record could say, and there is none for this revision."""
    assert setup.replica
    record = recorded(setup.family).get(record_id(setup.replica, setup.projector, query.name))
    # Revisions lay out only several questions differently.
    same_prompts = families_in(revision)[setup.family].layout == FAMILIES[setup.family].layout
    if record and not query.fresh and (same_prompts or len(record.values) == 1):
        return _as_reply(record, query.request)
    if setup.projector not in (None, BLANK):
        return None
    return respond(replica_reference(setup.family, setup.replica, setup.projector, revision), encode(query.request))


def _as_reply(record: Scored, request: str) -> Reply:
    answers = blank_reply(request).body["answers"]
    for name, values in zip(sorted(answers), record.values, strict=True):
        answer, shares = answers[name], softmax(values, 1)
        answer["probabilities"] |= zip(sorted(answer["probabilities"]), shares, strict=False)
        if answer["type"] == "noul":
            answers[name] = {"type": "noul", "noul": shares[0]}
    return Reply(200, {"answers": answers, "usage": {"input_tokens": record.tokens}})
