"""What the replicas' golden files record."""

from dataclasses import replace

from real_server import started
from scoring import scored
from systemone_conformance.checks.trials.catalogue import trials_of
from systemone_conformance.checks.trials.trial import MEDIA, PLAIN
from systemone_conformance.targets.probe_formats import OURS
from systemone_fixtures.models.replicas.files import replica_reference
from systemone_fixtures.models.replicas.projector_files import BLIND, UNIFORM, altered, in_f32
from systemone_fixtures.models.replicas.recorded import record_id
from systemone_fixtures.records import encode
from systemone_reference import respond
from systemone_reference.families import FAMILIES, LATEST


def leading_trials(family):
    """Those that it runs for every family in a whole check of a CPU. The engine answers any other when it is asked."""
    leaders = {}
    for name in FAMILIES:
        for trial in trials_of(name).values():
            leaders.setdefault((trial.id, trial.subject), trial)
    own = [trial for trial in leaders.values() if trial.setup.family == family]
    return [trial for trial in own if trial.requirement != MEDIA and not trial.for_gpus]


def as_record(name, answer, digits):
    return {"id": name, "tokens": answer.tokens, "values": [[round(v, digits) for v in row] for row in answer.values]}


def computed_records(family):
    records = {}
    for trial in sorted(leading_trials(family), key=lambda trial: trial.replica.name):
        digits = 6 if trial.replica.weights == "F32" else 4  # far finer than its limit
        for query in trial.queries():
            if (name := record_id(trial.replica, trial.setup.projector, query.name)) not in records:
                model = replica_reference(family, trial.replica, trial.setup.projector, LATEST)
                records[name] = as_record(name, scored(respond(model, encode(query.request))), digits)
    return list(records.values())


def served_records(family, folder):
    """The NumPy engine has no projector of a released kind, so these come from the pinned CPU build, in float32."""
    trials = [trial for trial in trials_of(family).values() if trial.requirement == MEDIA]
    by_projector = {}
    for trial in trials:
        which, asked = in_f32(trial.setup.projector), {query.name: query for query in trial.queries()}
        for projector in (which, altered(which, BLIND), altered(which, UNIFORM)):
            by_projector.setdefault(projector, {}).update(asked)
    for projector, queries in by_projector.items():
        setup = replace(trials[0].setup, projector=projector)
        with started(*OURS.write(folder, setup), settings=PLAIN) as server:
            for query in queries.values():
                reply = server.client.ask(query.request.encode())
                assert reply.status == 200, (query.name, reply)
                yield as_record(record_id(setup.replica, projector, query.name), scored(reply), 4)
