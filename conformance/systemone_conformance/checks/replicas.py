"""A check for each trial on a replica."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from systemone_fixtures.models.replicas.lineages import LINEAGES

from ..core.findings import Finding, Passed
from ..core.options import Options
from ..targets.survey import Survey
from .check import Check
from .context import CheckContext
from .placement import with_placement
from .trials.catalogue import trials_of
from .trials.life_size import LOUDER
from .trials.trial import HEADROOM, PLACEMENT, Trial, changed


def replica_checks(family: str, options: Options, survey: Survey) -> Iterator[Check]:
    for trial in trials_of(family, options.seed, options.all_types, survey.like).values():
        if _is_wanted(trial, options, survey):
            subject = (survey.description.build.backend == "cpu" and trial.subject_on_a_cpu) or trial.subject
            subject = subject or LINEAGES[family].architecture
            run = partial(_headroom if trial.requirement == HEADROOM else _run, trial)
            yield Check(trial.requirement, trial.name, trial.setup, run, trial.varies, trial=trial, subject=subject)


def _is_wanted(trial: Trial, options: Options, survey: Survey) -> bool:
    build = survey.description.build
    if trial.requirement != PLACEMENT:
        is_spared = build.backend == "cpu" and trial.for_gpus and not options.all_types
        return not is_spared and not (build.on_device and "threads" in trial.varies)
    if "-sm" in trial.setup.settings.placement:  # with the user's own file, only the user's way of splitting counts
        return survey.target.is_binary and bool(build.others) and not survey.like
    return survey.target.is_binary and (build.on_device or trial.name == "cache-on-cpu")


def _run(trial: Trial, context: CheckContext) -> Finding:
    measured = context.trials.measure_trial(trial)
    if ending := measured.trouble or (None if measured.answers else measured.too_long):
        return ending
    found: Finding = measured.failure if measured.is_wrong else Passed()
    if measured.too_long:
        found = replace(found, unchecked=measured.too_long.unchecked, limit=measured.too_long.limit)
    found = with_placement(context, found, measured.operations, by_choice="flash_attention" in trial.varies)
    return replace(found, gap=measured.distance, tolerance=measured.limit)


def _headroom(trial: Trial, context: CheckContext) -> Finding:
    """A right GPU holds some products in float16 by design, so it has a range too."""
    steps = (replace(trial, setup=changed(trial.setup, loud=level)) for level in LOUDER)
    right = next((step.replica.loud for step in steps if not context.trials.measure_trial(step).is_wrong), None)
    words = f"right up to {right:,}" if right else f"wrong at {LOUDER[-1]:,}"
    return Passed(limit=f"{trial.replica.weights} is {words}")
