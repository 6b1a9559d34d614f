"""What the replicas' golden files record."""

from contextlib import nullcontext
from dataclasses import replace
from itertools import groupby
from unittest.mock import patch

import numpy as np
from real_server import started
from scoring import scored
from systemone_conformance.checks.trials.catalogue import trials_of
from systemone_conformance.checks.trials.life_size import LOUDER
from systemone_conformance.checks.trials.trial import HEADROOM, MEDIA, PLAIN, changed
from systemone_conformance.targets.probe_formats import OURS
from systemone_fixtures.models.engine import trunk
from systemone_fixtures.models.engine.layers import feed_forward
from systemone_fixtures.models.engine.parts.linear import biased
from systemone_fixtures.models.replicas.files import replica_reference
from systemone_fixtures.models.replicas.projector_files import BLIND, UNIFORM, altered, in_f32
from systemone_fixtures.models.replicas.recorded import record_id
from systemone_fixtures.models.replicas.weight_types import BLOCKS
from systemone_fixtures.records import encode
from systemone_reference import respond
from systemone_reference.families import LATEST


def computed_trials(family):
    """These are all the trials of the default seed whose answers the NumPy engine gives."""
    trials = [trial for trial in trials_of(family, all_types=True).values() if trial.requirement != MEDIA]
    steps = [(trial, level) for trial in trials if trial.requirement == HEADROOM for level in LOUDER[1:]]
    return trials + [replace(trial, setup=changed(trial.setup, loud=level)) for trial, level in steps]


def as_record(name, answer, digits):
    return {"id": name, "tokens": answer.tokens, "values": [[round(v, digits) for v in row] for row in answer.values]}


def computed_records(families, is_wanted=lambda trial: True):
    """This gives each family's records. They are of one lineage, so most of their prompts and states are the same."""
    records, states = {family: {} for family in families}, {}

    def remembered(model, passage, read, usual=trunk.states):
        if (key := (passage.tokens.tobytes(), read.tobytes())) not in states:
            states[key] = usual(model, passage, read)
        return states[key]

    def in_float32(block, name, x):
        if (key := block.prefix + name) not in states:
            states[key] = block.file.values(f"{key}.weight")
        return biased(block, name, x.astype(np.float32) @ states[key].T)

    quickly = patch.object(feed_forward, "linear", in_float32)  # which is most of the time that all this takes
    work = [(trial, family) for family in families for trial in computed_trials(family) if is_wanted(trial)]
    with patch.object(trunk, "states", remembered):
        for _, alike in groupby(sorted(work, key=lambda each: each[0].replica.name), lambda each: each[0].replica.name):
            states.clear()
            for trial, family in alike:
                for query in trial.queries():
                    if (name := record_id(trial.replica, trial.setup.projector, query.name)) not in records[family]:
                        model = replica_reference(family, trial.replica, trial.setup.projector, LATEST)
                        with quickly if is_loose(trial.replica) else nullcontext():
                            answer = scored(respond(model, encode(query.request)))
                        records[family][name] = as_record(name, answer, digits_for(trial.replica))
    return {family: list(own.values()) for family, own in records.items()}


def is_loose(replica):
    """Most of the records are of such large, quantized replicas, whose limits are 0.2 or more."""
    return replica.stretched and replica.weights in BLOCKS and not (replica.is_made_to_measure or replica.lookup_only)


def digits_for(replica):
    return 6 if replica.weights == "F32" or replica.lookup_only else 2 if is_loose(replica) else 4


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
