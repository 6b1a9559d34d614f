"""Every tensor and every setting of a replica moves its answer. One that did not would be a hole in the check."""

import copy
import math
import re

import numpy as np
import pytest
from scoring import scored
from systemone_conformance.checks.trials.trial import PLAIN
from systemone_conformance.comparison.compare import distance
from systemone_conformance.comparison.tolerance import TEN_BITS
from systemone_conformance.core.options import Options
from systemone_conformance.targets.choosing import choose_target
from systemone_conformance.targets.client import NoReply
from systemone_conformance.targets.target import Launch, NotStarted
from systemone_fixtures.models.engine import NumpyEngine
from systemone_fixtures.models.replicas import series, showing
from systemone_fixtures.models.replicas.files import replica_file
from systemone_fixtures.models.replicas.lineages import LINEAGES
from systemone_fixtures.models.replicas.projector_files import BLANK, RELEASED, projector_file
from systemone_fixtures.models.replicas.projectors import KIND_OF
from systemone_fixtures.models.replicas.replica import Replica
from systemone_fixtures.models.replicas.requests import Writer
from systemone_fixtures.traits import traits
from systemone_reference import respond
from systemone_reference.loading import model_from
from thorough import of_which_in_ci

ONE_OF_EACH_LINEAGE = sorted({lineage.name: family for family, lineage in reversed(LINEAGES.items())}.values())
ONE_OF_EACH_PROJECTOR = ["openjev", "lfm2-d1", "lfm2-d1-omni", "lfm3-d1-omni"]  # the other kinds are parts of these
# These add the same to every score, or to every match of one query, so a softmax cancels them in any model.
CANCELLED = re.compile(r"attn_k\.bias$|^decision\.scorer_out\.bias$")
NOT_STRUCTURE = re.compile(r"decision\.(type|labels|max_head_tokens)|context_length|output_labels")
IGNORED = "modern-bert.attention.causal"  # the converter writes it, but that graph never looks


def effect(before, after):
    """It is taken on the request that moves most. A refusal or a crash counts, if the unchanged model worked."""
    assert before is not None, "the server did not answer on the unchanged model"
    if after is None:
        return math.inf
    pairs = zip(before, after, strict=True)
    return max(distance([np.subtract(*rows) for rows in zip(a.values, b.values, strict=True)]) for a, b in pairs)


def holes_in(effects):
    """They must show through a GPU's rounding too."""
    assert len(effects) > 5
    return {name: size for name, size in effects.items() if size <= TEN_BITS}


def without_tensor(file, name):
    """As if the graph left it out: a norm's weights are all alike, and any other tensor is 0."""
    values, changed = file.values(name), copy.copy(file)
    is_gain = values.ndim == 1 and (values > 0).all()
    changed.tensors = {**file.tensors, name: np.full_like(values, np.median(values) if is_gain else 0)}
    return changed


def other_value(key, value):
    if isinstance(value, list):
        return value[1:] + value[:1]
    if isinstance(value, bool):
        return not value
    if isinstance(value, float):
        return value * 10 if "epsilon" in key else value / 10
    return value // 2 or 2 if isinstance(value, int) else "relu"


def served(folder, model, projector, queries):
    files = model.write(folder / "model.gguf"), projector and projector.write(folder / "projector.gguf")
    server = choose_target(Options(flags=("--no-warmup",))).start(Launch(*files, PLAIN))
    if isinstance(server, NotStarted):
        return None
    try:
        replies = [server.client.ask(query.request.encode()) for query in queries]
    except NoReply:
        return None
    finally:
        server.stop(at_once=True)
    return [scored(reply) for reply in replies] if all(reply.status == 200 for reply in replies) else None


def blank_if_needed(family):
    return projector_file(family, Replica(), BLANK) if traits(family).fixed_question else None


@pytest.mark.parametrize("family", of_which_in_ci(ONE_OF_EACH_LINEAGE, "openjev", "laya", "lfm2-d1", "lfm3-d1"))
def test_every_tensor_moves_the_answer(family):
    file, write = replica_file(family, Replica()), Writer(family)

    def effects(names, queries):
        def answers(weights):
            model = model_from(NumpyEngine(weights, blank_if_needed(family)), "replica")
            return [scored(respond(model, query.request)) for query in queries]

        right = answers(file)
        return {name: effect(right, answers(without_tensor(file, name))) for name in names}

    one_column = {"cls.output.bias"} if file.metadata.get("tokenizer.ggml.token_type_count") else set()
    found = effects([n for n in file.tensors if not CANCELLED.search(n) and n not in one_column], write.lengths(21))
    # One short prompt shows most of them. The rest get more of what the trials ask.
    found |= effects(holes_in(found), [*series.every_kernel(write), *series.shared_prefixes(write)])
    assert not (holes := holes_in(found)), str(holes)


@pytest.mark.parametrize("family", of_which_in_ci(ONE_OF_EACH_LINEAGE, "openjev", "laya", "lfm2-d1", "lfm3-d1"))
def test_every_setting_moves_the_answer(family, tmp_path):
    write, effects, rights = Writer(family), {}, {}
    usual, faint = replica_file(family, Replica()), replica_file(family, Replica(faint=True))
    for key, value in usual.metadata.items():
        other = other_value(key, value) if key.startswith(f"{usual.architecture}.") else value
        # The sections of the rotation tell an image's rows from its columns, and mean nothing to text.
        needs_images = "sections" in key
        if other == value or NOT_STRUCTURE.search(key) or key == IGNORED or (needs_images and family not in KIND_OF):
            continue
        file = faint if "epsilon" in key else usual
        projector = projector_file(family, Replica(), RELEASED) if needs_images else blank_if_needed(family)
        queries = showing.plainest_media(write) if needs_images else write.lengths(21, 277 if "window" in key else 70)
        if (asked := (file, tuple(queries))) not in rights:
            rights[asked] = served(tmp_path, file, projector, queries)
        changed = copy.copy(file)
        changed.metadata = {**file.metadata, key: other}
        effects[key] = effect(rights[asked], served(tmp_path, changed, projector, queries))
    assert not (holes := holes_in(effects)), str(holes)


@pytest.mark.parametrize("family", of_which_in_ci(ONE_OF_EACH_PROJECTOR, "lfm2-d1"))
def test_every_tensor_of_a_projector_moves_the_answer(family, tmp_path):
    """Of a tensor that both blocks have, the last is tried: the graph builds them in one loop."""
    model, file = replica_file(family, Replica()), projector_file(family, Replica(), RELEASED)
    image, *clip, _ = showing.plainest_media(Writer(family))
    rights, effects = {query: served(tmp_path, model, file, [query]) for query in [image, *clip]}, {}
    for name in file.tensors:
        if not CANCELLED.search(name) and not (".blk.0." in name and name.replace(".0.", ".1.") in file.tensors):
            query = clip[0] if re.match(r"(mm\.)?a\.", name) else image
            effects[name] = effect(rights[query], served(tmp_path, model, without_tensor(file, name), [query]))
    assert not (holes := holes_in(effects)), str(holes)
