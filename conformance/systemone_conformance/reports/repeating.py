"""What it takes to see a result again: the command, and the request as a file."""

import hashlib
import shlex
from contextlib import suppress
from dataclasses import asdict, replace

from systemone_fixtures.records import encode

from ..core.checks import UNKNOWN_FAMILY, CheckId
from ..core.errors import CannotRun
from ..core.findings import FAIL, PASS, UNSUPPORTED, Result
from ..core.options import KEY_VARIABLE, Options, given_key
from ..core.storage import cache_folder, replacing
from ..core.terminal import shorten

BEARING_ON_ONE_CHECK = (
    *("server", "launch", "url", "backend", "source", "model_name", "capabilities", "format", "dialect", "rules"),
    *("model", "mmproj", "requests", "revision", "timeout", "seed", "examples", "folder", "folder_as"),
)


def with_repeat(options: Options, result: Result) -> Result:
    finding, saved = result.finding, ""
    if finding.outcome in (PASS, UNSUPPORTED):
        return result
    request = encode(finding.request)
    if request and finding.outcome == FAIL:
        with suppress(CannotRun, OSError):  # a read-only cache loses only the copy
            saved = _save(request)
    shown = shorten(request.decode(errors="backslashreplace"), 4000)
    return Result(
        result.id,
        replace(finding, request=shown, also=tuple(replace(each, request=shown) for each in finding.also)),
        _command(options, result.id),
        saved,
    )


def _save(request: bytes) -> str:
    path = cache_folder("failures") / f"{hashlib.sha256(request).hexdigest()[:12]}.json"
    with replacing(path) as scratch:
        scratch.write_bytes(request)
    return str(path)


def _command(options: Options, check: CheckId) -> str:
    words, usual = ["systemone-conformance", "check"], Options()
    for name in BEARING_ON_ONE_CHECK:
        if (value := getattr(options, name)) != getattr(usual, name):
            words += [f"--{name.replace('_', '-')}", str(value)]
    for name, given in asdict(options.fields).items():
        words += [f"--{name}", given] if given else []
    for pair in options.declare:
        words += ["--declare", pair]
    if options.strict:
        words.append("--strict")
    if options.all_types:
        words.append("--all-types")
    if check.family != UNKNOWN_FAMILY:
        words += ["--family", check.family]
    words += ["--case", check.case]
    return " ".join(map(_quoted, [*words, "--", *options.flags] if options.flags else words))


def _quoted(word: str) -> str:
    """For a shell, with the API key as its variable. That expands only outside single quotes."""
    key = given_key()
    if not key or key not in word:
        return shlex.quote(word)
    return f'"${KEY_VARIABLE}"'.join(part and shlex.quote(part) for part in word.split(key))
