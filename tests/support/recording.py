"""What a golden file records of a case, in every revision."""

import json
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


def has_a_spoken_question(request):
    try:
        instructions = [question.get("instructions") for question in json.loads(request)["questions"].values()]
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return False
    return any(isinstance(each, dict) and each.get("type") == "input_audio" for each in instructions)


def is_specified(model, request, revision):
    """The oldest revision has a rule for a spoken question that it cannot hear in one family only."""
    if revision.id != "sixteen-families" or model.family.name == "lfm3-d1":
        return True
    return (model.family.takes_speech and model.engine.hears) or not has_a_spoken_question(request)


def records_of(family, case):
    """One for each run of revisions that answer alike, the newest first."""
    request = case.text(reference(family, case.variant, case.projector))
    having = [revision for revision in reversed(REVISIONS) if family in families_in(revision)]
    answers, row = [], None
    for revision in having:
        if families_in(revision)[family] != row:
            row = families_in(revision)[family]
            model = reference(family, case.variant, case.projector, revision)
            found = stages(model, request)
            found = answers[-1][1] if answers and close(found, answers[-1][1]) else found
        if is_specified(model, request, revision):
            answers.append((revision, found))

    for found, run in groupby(answers, lambda pair: pair[1]):
        revisions = [revision for revision, _ in run]
        span = {"since": revisions[-1].id} if revisions[-1] != having[-1] else {}
        span |= {"until": revisions[0].id} if revisions[0] != LATEST else {}
        yield {**heading(case), **span, "request": request, **found}
