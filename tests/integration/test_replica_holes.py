"""Every tensor and every setting of a replica moves its answer. One that did not would be a hole in the check."""

import copy
import re

import numpy as np
import pytest
from real_server import started
from systemone_conformance.comparison.limits import ROUNDING, distance
from systemone_conformance.oracle.replicas import scored
from systemone_conformance.replicas.trials import PLAIN
from systemone_fixtures.engine import NumpyEngine
from systemone_fixtures.replicas import series
from systemone_fixtures.replicas.files import BLANK, RELEASED, projector_file, replica_file, write_replica
from systemone_fixtures.replicas.lineages import LINEAGES
from systemone_fixtures.replicas.projectors import KIND_OF
from systemone_fixtures.replicas.replica import Replica
from systemone_fixtures.replicas.requests import Writer
from systemone_fixtures.traits import traits
from systemone_reference import respond
from systemone_reference.loading import model_from

ONE_OF_EACH_LINEAGE = sorted({lineage.name: family for family, lineage in reversed(LINEAGES.items())}.values())
ONE_OF_EACH_PROJECTOR = sorted(
    {kind: family for family, kind in reversed(KIND_OF.items()) if "bounded" not in kind}.values()
)
# These add the same to every score, or to every match of one query, so they move no released model's answer either.
CANCELLED = re.compile(r"attn_k\.bias|scorer_out\.bias|cross_attn_norm_kv\.never|norm_k\.never")


def moved(before, after):
    rows = [pair for a, b in zip(before, after, strict=True) for pair in zip(a.values, b.values, strict=True)]
    return distance([np.subtract(*pair) for pair in rows])


def with_tensor(file, name):
    """As if the graph left it out: a norm's weights are all alike, and any other tensor is 0."""
    values, changed = file.values(name), copy.copy(file)
    is_gain = values.ndim == 1 and (values > 0).all()
    changed.tensors = {**file.tensors, name: np.full_like(values, np.median(values) if is_gain else 0)}
    return changed


def with_setting(file, key):
    value, changed = file.metadata[key], copy.copy(file)
    if isinstance(value, list):
        other = value[1:] + value[:1]
    elif isinstance(value, bool):
        other = not value
    else:
        other = value * 10 if "epsilon" in key else value * 2 if isinstance(value, float) else value // 2
    changed.metadata = {**file.metadata, key: other}
    return changed if other != value else None


class Asked:
    def __init__(self, family, replica, queries):
        self.file, self.queries = replica_file(family, replica), queries
        self.projector = projector_file(family, replica, BLANK) if traits(family).fixed_question else None
        self.right = self.answers(self.file)

    def answers(self, file):
        model = model_from(NumpyEngine(file, self.projector), "replica")
        return [scored(respond(model, query.request)) for query in self.queries]

    def effect(self, file):
        try:
            return moved(self.right, self.answers(file))
        except Exception:  # it no longer fits its tensors
            return np.inf


@pytest.mark.parametrize("family", ONE_OF_EACH_LINEAGE)
def test_every_tensor_moves_the_answer(family):
    write = Writer(family)
    asked = Asked(family, Replica(), [*write.lengths(39), series.shared_prefixes(write)[0]])
    effects = {name: asked.effect(with_tensor(asked.file, name)) for name in asked.file.tensors}
    holes = {name: effect for name, effect in effects.items() if effect <= ROUNDING}
    assert not holes, holes


@pytest.mark.parametrize("family", ONE_OF_EACH_LINEAGE)
def test_every_setting_moves_the_answer(family):
    write = Writer(family)
    usual = Asked(family, Replica(), write.lengths(277))
    faint = Asked(family, Replica(faint=True), write.lengths(21))
    effects = {}
    for key in usual.file.metadata:
        asked = faint if "epsilon" in key else usual
        is_structure = key.startswith(f"{usual.file.architecture}.") and not re.search(
            "decision.(type|labels|max)|context_length|output_labels", key
        )
        if is_structure and not isinstance(usual.file.metadata[key], str) and (file := with_setting(asked.file, key)):
            effects[key] = asked.effect(file)
    holes = {name: effect for name, effect in effects.items() if effect <= ROUNDING}
    assert not holes, holes


@pytest.mark.parametrize("family", ONE_OF_EACH_PROJECTOR)
def test_every_tensor_of_a_projector_moves_the_answer(family, tmp_path):
    model, file = write_replica(tmp_path, family, Replica()), projector_file(family, Replica(), RELEASED)
    image, *clip, _ = series.plainest_media(Writer(family))

    def answer(projector, query):
        with started(model, projector.write(tmp_path / "projector.gguf"), "--no-warmup", settings=PLAIN) as server:
            reply = server.client.ask(query.request.encode())
        return [scored(reply)] if reply.status == 200 else None

    right, effects = {query: answer(file, query) for query in [image, *clip]}, {}
    for name in file.tensors:
        query = clip[0] if re.match(r"(mm\.)?a\.", name) else image
        got = answer(with_tensor(file, name), query)
        effects[name] = moved(right[query], got) if got else np.inf
    holes = {name: effect for name, effect in effects.items() if effect <= ROUNDING}
    assert not holes, holes
