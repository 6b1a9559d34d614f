"""What a golden file records of a case, in every revision."""

from itertools import groupby

from snapshots import close
from systemone_fixtures.recording import heading, stages
from systemone_fixtures.records import encode
from systemone_fixtures.references import reference
from systemone_reference import respond
from systemone_reference.families import LATEST, REVISIONS, families_in


def reply_record(family, case):
    model = reference(family, case.variant, case.projector)
    reply = respond(model, encode(case.text(model)))
    return {"id": case.id, "status": reply.status, "response": reply.body}


def is_specified(found, family, revision):
    """The oldest revision has a rule for a spoken question that it cannot hear in one family only."""
    unheard = found["status"] == 400 and "cannot hear" in found["response"]["error"]["message"]
    return not (unheard and revision.id == "sixteen-families" and family != "lfm3-d1")


def records_of(family, case):
    """One for each run of revisions that answer alike, the newest first."""
    request = case.text(reference(family, case.variant, case.projector))
    having = [revision for revision in reversed(REVISIONS) if family in families_in(revision)]
    answers, row = [], None
    for revision in having:
        if families_in(revision)[family] != row:
            row = families_in(revision)[family]
            found = stages(reference(family, case.variant, case.projector, revision), request)
            found = answers[-1][1] if answers and close(found, answers[-1][1]) else found
        if is_specified(found, family, revision):
            answers.append((revision, found))

    for found, run in groupby(answers, lambda pair: pair[1]):
        revisions = [revision for revision, _ in run]
        span = {"since": revisions[-1].id} if revisions[-1] != having[-1] else {}
        span |= {"until": revisions[0].id} if revisions[0] != LATEST else {}
        yield {**heading(case), **span, "request": request, **found}
