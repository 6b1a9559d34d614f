"""The report of one run. Every form of it is drawn from this one."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import cache, partial
from importlib.metadata import version

from systemone_fixtures.records import weakest_signal

from ..checks.trials.catalogue import REQUIREMENTS_OF_TRIALS
from ..core.findings import OUTCOMES, PASS, UNSUPPORTED, Finding, Outcome, Result
from ..core.options import LLAMA_CPP, MAKERS, Options, without_key
from ..core.parts import Part, verdicts_by_part
from ..targets.probe_formats import OURS
from ..targets.protocol import Build
from ..targets.survey import MODEL_FREE, OWN_MODEL, PROBES, RUNNING_PROBE, RevisionFound, Scope, Survey
from .invocations import invocation_of
from .known import Entry
from .repeating import with_repeat
from .verdict import Verdict, unchecked_in, verdict_of

SCOPES: dict[Scope, str] = {
    PROBES: "on probe models",
    RUNNING_PROBE: "on the probe model that it serves (for a changed copy of one, give --model)",
    OWN_MODEL: "against the reference, on the given model",
    MODEL_FREE: "with the model-free checks only: it serves no probe model, and no --model was given",
}


@dataclass(frozen=True)
class FamilySummary:
    name: str
    verdict: str  # or "unsupported"
    counts: dict[Outcome, int]  # of the checks that count for the verdict
    signal: float | None
    noise: float | None
    tolerance: float | None
    replicas: float | None = None  # the largest share of its limit that a passing trial used


@dataclass(frozen=True)
class Report:
    tool: str
    verdict: Verdict
    reasons: list[str]  # for the verdict, other than the results
    target: str
    scope: Scope
    scope_text: str
    revision: str | None  # its name
    build: Build
    seed: int
    examples: int
    strict: bool
    shard: str | None
    seconds: float
    warnings: list[str]
    families: list[FamilySummary]
    results: list[Result]
    # Reports of the first release do not have these.
    revision_id: str | None = None
    revision_note: str = ""
    implementation: str = ""
    settings_note: str = ""
    unchecked: list[str] | None = None
    operations: dict[str, list[str]] = field(default_factory=dict)  # by the device that was seen to run them
    dialect: str = LLAMA_CPP
    rules: str = LLAMA_CPP
    model_format: str = "gguf"
    parts: dict[Part, Outcome] = field(default_factory=dict)
    conventions: list[str] = field(default_factory=list)  # how the server was seen to write its replies
    fitting_flags: list[str] = field(default_factory=list)  # with these, nothing that failed would have
    date: str = ""  # when the run ended, in UTC
    left_out: list[str] = field(default_factory=list)  # what the user's choice of checks leaves unchecked
    known_entries: list[Entry] = field(default_factory=list)
    changes: dict[str, list[str]] = field(default_factory=dict)  # from an older report: lines by their heading


@dataclass(frozen=True)
class Remarks:
    """What a report says besides its results."""

    stale_entries: Sequence[str] = ()
    left_out: Sequence[str] = ()
    about_the_model: str = ""
    warnings: Sequence[str] = ()
    known_entries: Sequence[Entry] = ()


def report_of(options: Options, survey: Survey, results: Sequence[Result], remarks: Remarks, seconds: float) -> Report:
    started = cache(partial(invocation_of, options, survey))
    on_probes, revision = survey.scope in (PROBES, RUNNING_PROBE) and survey.edition == OURS, survey.revision.determined
    build = survey.description.build
    return Report(
        tool=f"systemone-conformance {version('systemone-conformance')}",
        verdict=verdict_of(results, remarks.stale_entries),
        reasons=[*map(_clean, remarks.stale_entries), *([] if results else ["no check was run"])],
        target=_clean(survey.target.name),
        scope=survey.scope,
        scope_text="; ".join(filter(None, [_scope_text(options, survey, results), remarks.about_the_model])),
        revision=revision.name if revision else None,
        revision_id=revision.id if revision else None,
        revision_note=_revision_note(survey.revision),
        implementation=survey.implementation,
        build=replace(
            build, version=build.version and _clean(build.version), device=build.device and _clean(build.device)
        ),
        settings_note=_settings_note(survey),
        operations=_operations(survey, results),
        dialect=options.dialect,
        rules=options.rules,
        model_format=options.format,
        parts=verdicts_by_part(results, has_reference=survey.scope != MODEL_FREE),
        conventions=_conventions(results),
        fitting_flags=fitting_flags(results),
        date=datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
        left_out=list(dict.fromkeys(remarks.left_out)),
        known_entries=list(remarks.known_entries),
        seed=options.seed,
        examples=options.examples,
        strict=options.strict,
        shard="{}/{}".format(*options.shard) if options.shard else None,
        seconds=round(seconds, 1),
        warnings=list(map(_clean, remarks.warnings)),
        unchecked=list(dict.fromkeys([*unchecked_in(results), *survey.unchecked, *remarks.left_out])),
        families=summaries(results, weakest_signal if on_probes else lambda family: None),
        results=[
            replace(_cleaned(with_repeat(options, result)), server=started(result.finding.setup)) for result in results
        ],
    )


def _scope_text(options: Options, survey: Survey, results: Sequence[Result]) -> str:
    more = {
        "in the makers' format": survey.edition.folders,
        "with the released templates, as for a server that renders in its own code": survey.edition.released
        and not survey.edition.folders,
        "and on replicas of the released models": any(result.id.on_replica for result in results),
        "by the makers' rules": options.rules == MAKERS,
    }
    return ", ".join([SCOPES[survey.scope], *(words for words, applies in more.items() if applies)])


def _conventions(results: Sequence[Result]) -> list[str]:
    """Each with its families, unless all have it."""
    families: dict[str, dict[str, None]] = {}
    for result in results:
        for words in result.finding.conventions:
            families.setdefault(words, {})[result.id.family] = None
    everyone = {name for names in families.values() for name in names}
    return [words if names.keys() == everyone else f"{words} ({', '.join(names)})" for words, names in families.items()]


def fitting_flags(results: Sequence[Result]) -> list[str]:
    flags = {fault.flag for result in results if result.id.binding for fault in result.finding.faults}
    return [] if "" in flags else sorted(flags)


def summaries(results: Sequence[Result], signal_of: Callable[[str], float | None]) -> list[FamilySummary]:
    by_family: dict[str, list[Result]] = {}
    for result in results:
        by_family.setdefault(result.id.family, []).append(result)
    return [_summary(name, own, signal_of(name)) for name, own in by_family.items()]


def _summary(name: str, results: Sequence[Result], signal: float | None) -> FamilySummary:
    counts = Counter(result.finding.outcome for result in results if result.id.binding)
    measured = [r for r in results if r.finding.outcome == PASS and r.finding.gap is not None]
    trials = [r.finding for r in measured if r.id.requirement in REQUIREMENTS_OF_TRIALS]
    passed = [r.finding for r in measured if r.id.requirement not in REQUIREMENTS_OF_TRIALS]
    return FamilySummary(
        name=name,
        verdict=UNSUPPORTED if set(counts) == {UNSUPPORTED} else verdict_of(results),
        counts={outcome: counts[outcome] for outcome in OUTCOMES},
        signal=signal,
        noise=max((finding.gap or 0 for finding in passed), default=None),
        tolerance=max((finding.tolerance or 0 for finding in passed), default=None),
        replicas=max((round((finding.gap or 0) / (finding.tolerance or 1), 3) for finding in trials), default=None),
    )


def _operations(survey: Survey, results: Sequence[Result]) -> dict[str, list[str]]:
    """Not those of a setting that the suite chose and the device has no kernel for."""
    seen = {pair for result in results if not result.finding.optional for pair in result.finding.operations}
    by_device: dict[str, list[str]] = {}
    for device, name in sorted({*seen, *survey.operations}):
        by_device.setdefault(_clean(device), []).append(_clean(name))
    return by_device


def _revision_note(found: RevisionFound) -> str:
    if found.age:
        return f"{found.age} than any known, so it is judged by {found.judged_by.id}, the nearest"
    return f"not determined, so it is judged by {found.judged_by.id}" if found.rivals else ""


def _settings_note(survey: Survey) -> str:
    said, parts = survey.description, []
    if survey.coarse_cache:
        twin = " (the logic is judged on the same build with f16)" if survey.has_fine_twin else ""
        parts.append(f"{survey.coarse_cache} KV cache{twin}")
    if said.settings.flash_attention is not None:
        parts.append(f"flash attention {'on' if said.settings.flash_attention else 'off'}")
    if said.settings.slots:
        parts.append("1 slot" if said.settings.slots == 1 else f"{said.settings.slots} slots")
    return ", ".join(parts)


def _clean(text: str) -> str:
    """Without the API key, and without the lone surrogates that a server's JSON can have."""
    return without_key(text.encode(errors="backslashreplace").decode())


def _cleaned(result: Result) -> Result:
    if result.finding.outcome == PASS:
        return result
    return replace(result, finding=_clean_finding(result.finding), repeat=_clean(result.repeat))


def _clean_finding(finding: Finding) -> Finding:
    theirs = ("cause", "detail", "expected", "got", "diff", "log", "request", "listed")
    words = {name: _clean(getattr(finding, name)) for name in theirs}
    return replace(finding, **words, also=tuple(map(_clean_finding, finding.also)))  # type: ignore[arg-type]
