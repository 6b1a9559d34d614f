"""From a check's finding to its result in the report: words, and what it takes to see it again."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import Any

from msgspec.structs import replace
from systemone_fixtures.records import encode

from ..checks.check import Judged
from ..core.findings import Failed, Fault, Known, NotJudged, Passed, Unsupported
from ..core.graphs import Lead
from ..core.options import Options, without_key
from ..core.storage import private_folder, replacing
from ..core.terminal import CannotRun, shorten
from ..core.text import is_private
from .repeating import command_for
from .report import Invocation, Result, Stated
from .wording import operations_in_words, tensor_in_words, words_for

WITHHELD = "(withheld, since it is one of your own)"


def result_of(judged: Judged, options: Options, server: Invocation | None) -> Result:
    """Reports get shared, so they have nothing of a request from a file that only some may read."""
    found = _result(judged, options, server)
    return withheld(found) if judged.check.sends_users_rows and is_private(options.requests or "") else found


def withheld(result: Result) -> Result:
    """A reply or a log may repeat the request."""
    blank = {"request": result.request and WITHHELD, "diff": "", "log": "", "expected": "", "got": ""}
    return replace(result, **blank, also=tuple(replace(each, **blank) for each in result.also))


def _result(judged: Judged, options: Options, server: Invocation | None) -> Result:
    check, finding = judged.check, judged.finding
    result: Callable[..., Result] = partial(
        Result,
        id=str(check.id),
        family=check.id.family,
        requirement=check.requirement,
        level=check.id.level,
        gap=finding.gap,
        tolerance=finding.tolerance,
        unchecked=finding.unchecked,
        limit=finding.limit,
        shared_from=judged.shared_from,
        model=server.model if server else "",
        server=server,
    )
    if isinstance(finding, Passed):
        return result(outcome="pass")
    if isinstance(finding, Unsupported):
        return result(outcome="unsupported", cause=clean(finding.why), optional=finding.optional)
    request = shorten(encode(finding.request).decode(errors="backslashreplace"), 4000)
    result = partial(result, request=request, repeat=clean(command_for(options, check.id)))
    if isinstance(finding, NotJudged):
        return result(
            outcome="not-judged", cause=clean(finding.why), detail=clean(finding.detail), log=clean(finding.log)
        )
    failure = finding.failure if isinstance(finding, Known) else finding
    assert isinstance(failure, Failed)
    varies = check.name == "generated" or bool(check.circumstance) or bool(check.trial and options.seed)
    first, *others = (_stated(fault, varies) for fault in failure.faults)
    found = result(**first, also=tuple(Stated(**each, request=request) for each in others), fatal=failure.fatal)
    found = replace(found, borrowed=failure.simplest is not None)
    if isinstance(finding, Known):
        found = replace(found, divergence=", ".join(finding.divergences), tolerance=failure.tolerance)
        if not (options.strict and check.id.binding):
            return replace(found, outcome="known", cause="", cause_ids=(), reply="", part=None)
    return replace(found, request_file=_saved(encode(failure.request), Path(found.model).stem))


def _stated(fault: Fault, varies: bool) -> dict[str, Any]:
    """With `varies`, another run may meet the same fault in another reply."""
    cause = fault.root or fault.cause
    lead = Lead() if fault.root else fault.lead or Lead()  # the root cause has its own, from a clearer model
    return {
        "outcome": "fail",
        "stage": cause.stage,
        "part": cause.part,
        "cause": clean(words_for(cause)),
        "cause_ids": tuple(dict.fromkeys(clean(each.id) for each in (cause, fault.cause))),
        "reply": "" if varies else fault.reply,
        "blames": cause.blames,
        "follows": fault.root is not None,
        "diff": clean(fault.diff) if not fault.root or cause.stage in ("rendering", "tokens") else "",
        **{name: clean(getattr(fault, name)) for name in ("flag", "detail", "expected", "got", "log")},
        "tensor": tensor_in_words(lead),
        "suspects": tuple(operations_in_words(lead.suspects)),
        "switches": lead.switches,
    }


def _saved(request: bytes, model: str) -> str:
    """By the model in its name, `explain` knows whose answer to give."""
    if request:
        with suppress(CannotRun, OSError):  # a read-only cache loses only the copy
            path = private_folder("failures") / ".".join(
                filter(None, [sha256(request).hexdigest()[:12], model, "json"])
            )
            with replacing(path) as scratch:
                scratch.touch(0o600)
                scratch.write_bytes(request)
            return str(path)
    return ""


def clean(text: str) -> str:
    """This takes out the API key, and the lone surrogates that a server's JSON can have."""
    return without_key(text.encode(errors="backslashreplace").decode())
