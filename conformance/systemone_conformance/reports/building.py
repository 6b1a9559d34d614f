"""The report of a run that has just ended."""

from collections.abc import Sequence
from dataclasses import astuple, replace
from datetime import UTC, datetime
from functools import cache, partial
from importlib.metadata import version
from typing import get_args

from systemone_fixtures.models.probes.catalogue import CONTEXT
from systemone_fixtures.records import weakest_signal

from ..checks.check import Judged
from ..comparison.conventions import Conventions
from ..comparison.formulas import CONFIDENCES
from ..core.causes import Part
from ..core.findings import Failed, Unsupported
from ..core.options import LLAMA_CPP, MAKERS, Options
from ..targets.llama.server import IMPLEMENTATION
from ..targets.llama.settings import CHANGING_THE_MODEL, FOR_OWN_MODEL, LEFT_OUT
from ..targets.probe_formats import OURS
from ..targets.survey import MODEL_FREE, OWN_MODEL, PROBES, RUNNING_PROBE, RevisionFound, Scope, Survey
from ..targets.target import Build
from .outline import counted
from .repeating import flags_of, invocation_of
from .report import Entry, Report
from .results import clean, result_of
from .verdict import concluded
from .wording import listed

SCOPES: dict[Scope, str] = {
    PROBES: "on probe models",
    RUNNING_PROBE: "on the probe model that it serves (for a changed copy of one, give --model)",
    OWN_MODEL: "against the reference, on the given model",
    MODEL_FREE: "with the model-free checks only: it serves no probe model, and no --model was given",
}


def report_of(
    options: Options,
    survey: Survey,
    checks: Sequence[Judged],
    seconds: float,
    entries: Sequence[Entry] = (),
    left_out: Sequence[str] = (),
    about_the_model: str = "",
    warnings: Sequence[str] = (),
) -> Report:
    started, revision = cache(partial(invocation_of, options, survey)), survey.revision.determined
    failures = [each.finding for each in checks if isinstance(each.finding, Failed) and each.check.id.binding]
    shown_right = {part for failure in failures for part in failure.right_parts}
    names_conventions = options.dialect != LLAMA_CPP or survey.implementation != IMPLEMENTATION
    report = Report(
        tool=f"systemone-conformance {version('systemone-conformance')}",
        target=clean(survey.target.name),
        scope=survey.scope,
        scope_text="; ".join(filter(None, [_scope_text(options, survey, checks), about_the_model])),
        revision=revision.name if revision else None,
        revision_id=revision.id if revision else None,
        revision_note=_revision_note(survey.revision),
        implementation=survey.implementation,
        build=_cleaned(survey.deployed.build),
        settings_note=_settings_note(survey),
        machine_note=_machine_note(survey),
        changed_settings=_changed_settings(survey, checks),
        model_flags=list(filter(CHANGING_THE_MODEL.fullmatch, survey.target.given)),
        operations=_operations(survey, checks),
        dialect=options.dialect,
        rules=options.rules,
        model_format=options.format,
        parts={part: "pass" if part in shown_right else "not-judged" for part in get_args(Part)},
        conventions=_conventions(checks) if names_conventions else [],
        date=datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
        flags={flag: list(map(clean, words)) for flag, words in flags_of(options).items()},
        left_out=list(dict.fromkeys(left_out)),
        known_entries=list(entries),
        seed=options.seed,
        examples=options.examples,
        strict=options.strict,
        shard="{}/{}".format(*options.shard) if options.shard else None,
        seconds=round(seconds, 1),
        warnings=list(map(clean, warnings)),
        unchecked=list(survey.unchecked),
        results=[result_of(each, options, started(each.shown_on)) for each in checks],
    )
    on_probes = (survey.generates or survey.scope == RUNNING_PROBE) and survey.probe_format == OURS
    return concluded(report, {name: weakest_signal(name) for name in survey.families if on_probes})


def _cleaned(build: Build) -> Build:
    version, device = (text and clean(text) for text in (build.version, build.device))
    return replace(build, version=version, device=device, others=tuple(map(_cleaned, build.others)))


def _scope_text(options: Options, survey: Survey, checks: Sequence[Judged]) -> str:
    released, folders = survey.probe_format.released, survey.probe_format.folders
    more = {
        "in the makers' format": folders,
        "with the released templates, as for a server that renders in its own code": released and not folders,
        "and on its family's probes": survey.on_own_model,
        f"and on replicas {_likeness(survey)}": any(each.check.id.on_replica for each in checks),
        "by the makers' rules": options.rules == MAKERS,
    }
    return ", ".join([SCOPES[survey.scope], *(words for words, applies in more.items() if applies)])


def _likeness(survey: Survey) -> str:
    if not (like := survey.like):
        return "of the released models"
    shape = like.shape and "of {}, with {} heads on {} key heads of {}, ".format(*astuple(like.shape))
    return f"{shape or ''}in {listed(like.weight_types)}"


def _conventions(checks: Sequence[Judged]) -> list[str]:
    """Each has its families, unless all have it."""
    families: dict[str, list[str]] = {}
    for family, seen in {each.setup.family: each.tolerance.conventions for each in checks if each.tolerance}.items():
        for words in filter(None, _in_words(seen)):
            families.setdefault(words, []).append(family)
    everyone = {name for names in families.values() for name in names}
    return [words if set(names) == everyone else f"{words} ({', '.join(names)})" for words, names in families.items()]


def _in_words(seen: Conventions) -> list[str]:
    choice, score = (formula and CONFIDENCES[formula] for formula in (seen.choice_confidence, seen.score_confidence))
    formulas = {"confidence": choice} if choice == score else {"a choice's confidence": choice, "a score's": score}
    rounding = f"numbers are rounded to {seen.decimals} decimals" if seen.decimals else ""
    return [rounding, ", and ".join(f"{what} is {name}" for what, name in formulas.items() if name)]


def _operations(survey: Survey, checks: Sequence[Judged]) -> dict[str, list[str]]:
    """This leaves out those of a setting that the suite chose and the device has no kernel for."""
    seen = {pair for each in checks if not isinstance(each.finding, Unsupported) for pair in each.finding.operations}
    by_device: dict[str, list[str]] = {}
    for device, name in sorted({*seen, *survey.operations}):
        by_device.setdefault(clean(device), []).append(clean(name))
    return by_device


def _revision_note(found: RevisionFound) -> str:
    if found.age:
        return f"{found.age} than any known, so it is judged by {found.judged_by.id}, the nearest"
    return f"not determined, so it is judged by {found.judged_by.id}" if found.rivals else ""


def _settings_note(survey: Survey) -> str:
    said = survey.deployed.settings
    parts = {
        f"{survey.coarse_cache} KV cache": survey.coarse_cache,
        f"flash attention {'on' if said.flash_attention else 'off'}": said.flash_attention is not None,
        counted(said.slots or 0, "slot"): said.slots,
        f"a micro-batch of {said.batch or 0:,}": said.batch,
    }
    return ", ".join(words for words, applies in parts.items() if applies)


def _machine_note(survey: Survey) -> str:
    """By default these settings follow from the machine's cores and memory."""
    said = survey.deployed.settings
    parts = {
        counted(said.threads or 0, "thread"): said.threads,
        f"a context of {said.context or 0:,}": said.context and (survey.scope != PROBES or said.context != CONTEXT),
    }
    return ", ".join(words for words, applies in parts.items() if applies)


def _changed_settings(survey: Survey, checks: Sequence[Judged]) -> str:
    """This says where the suite's servers differ from the user's."""
    usual, served, given = survey.usual, survey.description.settings, survey.target.given
    quick = {
        counted(usual.threads or 0, "thread"): usual.threads != served.threads,
        f"a micro-batch of {usual.batch or 0:,}": usual.batch != served.batch,
        f"a context of {usual.context or 0:,}": usual.context != served.context,
        "no warm-up or --fit": True,
    }
    changes = listed([words for words, applies in quick.items() if applies])
    is_llama = bool(survey.description.implementation)
    left_out = [flag for flag in given if LEFT_OUT.fullmatch(flag) or FOR_OWN_MODEL.fullmatch(flag)]
    parts = {
        f"for speed and room, most checks have {changes}": is_llama and survey.generates,
        "the as-served checks have your own": is_llama and survey.generates,
        "a check that is about a setting has its own": any(each.check.varies for each in checks),
        "most replicas have an f32 KV cache and no flash attention": any(each.check.trial for each in checks),
        "the logic is judged on the same build with an f16 KV cache": survey.has_control_server,
        f"generated models do not get {', '.join(left_out)}": survey.target.is_binary and left_out,
    }
    return "; ".join(words for words, applies in parts.items() if applies)
