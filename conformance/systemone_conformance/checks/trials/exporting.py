"""A family's trials as files, which a port in any language can replay."""

import json
from pathlib import Path

from systemone_fixtures.models.replicas.lineages import LINEAGES
from systemone_fixtures.models.replicas.weight_types import COMMON
from systemone_reference.families import LATEST
from systemone_reference.values import Json

from ...oracle.replicas import right_answer
from ...targets.probe_formats import OURS
from .catalogue import trials_of
from .runner import limit_for
from .trial import HEADROOM, PLACEMENT, SHAPE, Trial


def write_trials(root: Path, family: str, all_types: bool) -> str:
    """These are a CPU's trials, but for those that only vary one of llama.cpp's settings. All take a gigabyte."""
    trials = [each for each in trials_of(family).values() if not (each.for_gpus or each.varies)]
    trials = [
        each for each in trials if each.requirement not in (HEADROOM, PLACEMENT) and (all_types or _is_small(each))
    ]
    document = {"format": 1, "family": family, "trials": [_written(root, each) for each in trials]}
    (root / (name := f"golden/{family}.replicas.json")).write_text(json.dumps(document) + "\n")
    return name


def _is_small(trial: Trial) -> bool:
    replica = trial.replica
    return replica.weights in COMMON and trial.requirement != SHAPE and (replica.exact or not replica.stretched)


def _written(root: Path, trial: Trial) -> Json:
    model, projector = OURS.write(root / "models", trial.setup)
    queries, cache = trial.queries(), "f16" if LINEAGES[trial.setup.family].cached else "f32"
    cases = [
        {"request": query.request, "group": str(query.length or query.name), "response": right.body}
        for query in {query.name: query for query in queries}.values()
        if (right := right_answer(trial.setup, query, LATEST))
    ]
    return {
        "id": trial.id,
        "model": f"models/{model.name}",
        "projector": projector and f"models/{projector.name}",
        "limit": {
            "float32": float(f"{limit_for(trial.setup, queries, 'f32', False, True):.3g}"),
            "other": float(f"{limit_for(trial.setup, queries, cache, True, False):.3g}"),
        },
        "cases": cases,
    }
