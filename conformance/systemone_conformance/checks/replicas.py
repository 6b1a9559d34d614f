"""A check for each trial on a replica."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from ..core.findings import FAIL, NOT_JUDGED, PASS, Finding, not_applicable
from ..core.options import Options
from ..targets.operations import FELL_BACK, fallen_back
from ..targets.protocol import Build
from .check import Check
from .context import Bench
from .trials.catalogue import ATTENTION, Trial, trials_of
from .trials.measurement import Measurement, distance_of

SHOWN = 6  # values of a wrong answer, with the furthest off among them


def replica_checks(family: str, options: Options, build: Build) -> Iterator[Check]:
    for trial in trials_of(family, options.seed, options.all_types).values():
        is_for_gpus = trial.for_gpus and not options.all_types
        if not (build.on_device and "threads" in trial.varies) and not (build.backend == "cpu" and is_for_gpus):
            run = partial(_run, trial)
            subject = (build.backend == "cpu" and trial.subject_on_a_cpu) or trial.subject
            yield Check(trial.requirement, trial.name, trial.setup, run, trial.varies, trial=trial, subject=subject)


def _run(trial: Trial, bench: Bench) -> Finding:
    seen = bench.meter.measure_trial(trial)
    if seen.is_wrong:
        return _failure(seen)
    build = bench.survey.description.build
    if build.on_device and (on_cpu := fallen_back(seen.operations)):
        why = f"{', '.join(on_cpu)} ran on the CPU, not on {build.device}"
        if trial.requirement == ATTENTION and trial.varies:  # the suite chose this setting, not the user
            found = not_applicable("attention settings that the device has no kernel for", why)
        elif bench.options.require_gpu:
            found = Finding(NOT_JUDGED, "server", f"--require-gpu: {why}", unchecked=FELL_BACK)
        else:
            found = Finding(PASS, gap=seen.distance, tolerance=seen.limit, unchecked=FELL_BACK)
        return replace(found, operations=seen.operations)
    return Finding(PASS, gap=seen.distance, tolerance=seen.limit, operations=seen.operations)


def _failure(seen: Measurement) -> Finding:
    if seen.trouble:
        return seen.trouble
    worst = max((seen.wrong_groups or [list(seen.answers)])[0], key=lambda answer: distance_of([answer]))
    pairs = [pair for question in worst.pairs for pair in question]
    furthest = max(pairs, key=lambda pair: abs(pair[0] - pair[1]))
    shown = pairs[max(0, pairs.index(furthest) + 1 - SHOWN) :][:SHOWN]
    right, got = ([round(value, 4) for value in side] for side in zip(*shown, strict=True))
    return Finding(
        FAIL,
        "unexplained",
        "unexplained: a replica's probabilities are wrong",
        detail=f"the answers are {seen.distance:.2g} from the right ones; the limit is {seen.limit:.2g}",
        expected=f"{worst.right.tokens} tokens, centred log-probabilities {right}",
        got=f"{worst.got.tokens} tokens, centred log-probabilities {got}",
        request=worst.query.request,
        gap=seen.distance,
        tolerance=seen.limit,
        operations=seen.operations,
    )
