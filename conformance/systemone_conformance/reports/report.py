"""The report as JSON. Every other form is drawn from this one."""

import hashlib
import shlex
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from importlib.metadata import version

from systemone_fixtures.records import encode, weakest_signals
from systemone_fixtures.requirements import REQUIREMENTS
from systemone_reference.text import map_text
from systemone_reference.values import Json

from ..checks.check import Check
from ..core.errors import CannotRun
from ..core.findings import FAIL, KNOWN, NOT_JUDGED, OUTCOMES, PASS, UNSUPPORTED, Finding
from ..core.options import EXAMPLES, Settings, without_key
from ..core.storage import cache_folder, replacing
from ..core.terminal import shorten
from ..run.survey import MODEL_FREE, OWN_MODEL, PROBES, RUNNING_PROBE, Survey

FORMAT = 1
EXIT_STATUS = {"pass": 0, "fail": 1, "incomplete": 3}
SCOPES = {
    PROBES: "in full, on probe models",
    RUNNING_PROBE: "in full, on the probe model that it serves, less the checks that need another file or a restart",
    OWN_MODEL: "in full, against the reference on the given model",
    MODEL_FREE: "with the model-free checks only: it serves no probe model, and no --model was given",
}


def document(
    settings: Settings,
    survey: Survey,
    checks: Sequence[Check],
    findings: Mapping[str, Finding],
    problems: list[str],
    seconds: float,
) -> dict[str, Json]:
    results = [_result(settings, check, findings[check.id]) for check in checks]
    names = dict.fromkeys(result["family"] for result in results)
    on_probes = survey.scope in (PROBES, RUNNING_PROBE)
    families = [_family(name, [r for r in results if r["family"] == name], on_probes) for name in names]
    verdict = FAIL if problems else _verdict(results)
    report = {
        "format": FORMAT,
        "tool": f"systemone-conformance {version('systemone-conformance')}",
        "verdict": verdict,
        "reasons": problems if results else [*problems, "no check was run"],
        "target": settings.url or settings.launch or shlex.join([str(survey.settings.server), *settings.flags]),
        "scope": survey.scope,
        "scope_text": "; ".join(
            filter(
                None,
                [
                    SCOPES[survey.scope],
                    "only the chosen checks" * bool(settings.cases or settings.golden_only),
                    survey.note,
                ],
            )
        ),
        "revision": survey.revision,
        "build": asdict(survey.build),
        "seed": settings.seed,
        "examples": settings.examples,
        "strict": settings.strict,
        "shard": "{}/{}".format(*settings.shard) if settings.shard else None,
        "seconds": round(seconds, 1),
        "warnings": list(survey.warnings),
        "families": families,
        "results": results,
    }
    return _cleaned(report)


def _verdict(results: Sequence[Json]) -> str:
    binding = [result for result in results if result["level"] == "MUST" and not result.get("optional")]
    outcomes = {result["outcome"] for result in binding}
    if FAIL in outcomes:
        return FAIL
    return "incomplete" if outcomes & {NOT_JUDGED, UNSUPPORTED} or not outcomes else PASS


def _family(name: str, results: Sequence[Json], on_probes: bool) -> dict[str, Json]:
    binding = [result for result in results if result["level"] == "MUST"]
    counts = Counter(result["outcome"] for result in binding)
    passed = [result for result in results if result["outcome"] == PASS and "gap" in result]
    return {
        "name": name,
        "verdict": UNSUPPORTED if set(counts) == {UNSUPPORTED} else _verdict(results),
        "counts": {outcome: counts[outcome] for outcome in OUTCOMES},
        "signal": weakest_signals().get(name) if on_probes else None,
        "noise": max((result["gap"] for result in passed), default=None),
        "tolerance": max((result["tolerance"] for result in passed), default=None),
    }


def _result(settings: Settings, check: Check, finding: Finding) -> dict[str, Json]:
    result = {"id": check.id, "family": check.setup.family, "requirement": check.requirement}
    result["level"] = REQUIREMENTS[check.requirement].level
    result |= {
        key: value for key, value in vars(finding).items() if value is not None and value is not False and value != ""
    }
    if finding.outcome in (FAIL, KNOWN, NOT_JUDGED):
        result["repeat"] = _repeat(settings, check)
    if finding.request:
        result["request"] = shorten(encode(finding.request).decode(errors="backslashreplace"), 4000)
        if finding.outcome == FAIL:
            with suppress(CannotRun, OSError):  # a read-only cache loses only the copy
                result["request_file"] = _save(encode(finding.request))
    return result


def _save(request: bytes) -> str:
    path = cache_folder("failures") / f"{hashlib.sha256(request).hexdigest()[:12]}.json"
    with replacing(path) as scratch:
        scratch.write_bytes(request)
    return str(path)


def _repeat(settings: Settings, check: Check) -> str:
    words = ["systemone-conformance", "check"]
    usual = Settings()
    for name in (
        "server",
        "launch",
        "url",
        "backend",
        "source",
        "model",
        "mmproj",
        "requests",
        "revision",
        "timeout",
        "seed",
    ):
        if (value := getattr(settings, name)) != getattr(usual, name):
            words += [f"--{name}", str(value)]
    words += ["--examples", str(settings.examples)] if settings.examples != EXAMPLES else []
    words += ["--strict"] * settings.strict
    words += ["--family", check.setup.family] if check.setup.family != "unknown" else []
    return shlex.join([*words, "--case", check.case, *(["--", *settings.flags] if settings.flags else [])])


def _cleaned(report: dict[str, Json]) -> dict[str, Json]:
    """Without the API key, and without the lone surrogates that a server's JSON can have."""

    def clean(text: str) -> str:
        return without_key(text.encode(errors="backslashreplace").decode())

    ours = ("id", "family", "requirement", "level", "outcome", "stage", "blames")
    results = [
        {k: clean(v) if isinstance(v, str) and k not in ours else v for k, v in r.items()} for r in report["results"]
    ]
    theirs = {name: map_text(report[name], clean, keys=False) for name in ("target", "build", "warnings", "reasons")}
    return {**report, **theirs, "results": results}
