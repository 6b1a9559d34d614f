"""`check --bundle`: for each cause, a folder that shows it again on a machine without this tool."""

import json
import re
import shlex
import shutil
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from systemone_fixtures.models.replicas.requests import Query
from systemone_fixtures.records import JSON_GROUP, encode
from systemone_reference import BadModel, Reply

from ..checks.check import Judged
from ..checks.constrained import ROUTE
from ..comparison.compare import Comparison
from ..comparison.tolerance import Tolerance
from ..core.causes import BY_CHANCE, ONLY_WHEN
from ..core.findings import Failed
from ..core.options import KEY_VARIABLE, Options, without_key
from ..core.terminal import CannotRun, note
from ..oracle.answers import Oracle
from ..oracle.replicas import right_answer
from ..targets.client import ENDPOINT, api_key, with_model
from ..targets.llama.graphs import backend_ops_command
from ..targets.llama.server import IMPLEMENTATION
from ..targets.survey import MODEL_FREE, Survey
from ..targets.url import base_url
from .outline import FAILURES, Group, opening, sections
from .repeating import PORT, for_a_shell
from .report import Invocation, Report, Result
from .results import withheld
from .text import fenced

MOST_CAUSES = 20
MARK = ".systemone-bundle"  # so that only a folder of ours is ever emptied
CAVEATS = {
    BY_CHANCE.id: "The fault strikes at random, so ask many times: most replies may be right.",
    ONLY_WHEN.id: "The fault needs other requests too, as its cause says: this one alone may be answered rightly.",
}
OWN_FOLDER = re.compile(r"\d\d-[a-z]*-?[a-z0-9-]*")


def require_room(folder: Path) -> None:
    """This comes before the run."""
    if folder.exists() and not (folder.is_dir() and (not any(folder.iterdir()) or (folder / MARK).exists())):
        raise CannotRun(f"{folder} has other things in it: give --bundle a new or empty folder, or an earlier bundle")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / MARK).write_text("Each numbered folder here is replaced by the next run of `check --bundle`.\n")
    except OSError as error:
        raise CannotRun(f"cannot write in {folder} ({error.strerror}): choose another folder") from None


def write_bundle(folder: Path, report: Report, checks: Sequence[Judged], options: Options, survey: Survey) -> None:
    """`checks` have the whole requests, which the report shortens."""
    by_id, groups = {str(each.check.id): each for each in checks}, sections(report).get(FAILURES, [])[:MOST_CAUSES]
    with TemporaryDirectory(prefix=".part-", dir=folder) as name:
        with closing(Oracle(options, survey.revision.judged_by, survey.probe_format)) as oracle:
            for number, group in enumerate(groups, start=1):
                words = "-".join(re.findall("[a-z0-9]+", group.title.lower())[:8])[:70]
                (own := Path(name) / f"{number:02}-{words}").mkdir()
                _write_one(own, group, by_id[group.example.id], report, options, survey, oracle)
        for old in folder.iterdir():
            if OWN_FOLDER.fullmatch(old.name) and (old / "issue.md").exists():
                shutil.rmtree(old)
        for new in Path(name).iterdir():
            new.rename(folder / new.name)
    note(f"Wrote a folder for each cause to {folder}" if groups else f"Nothing failed, so {folder} has no folders")


def _write_one(
    folder: Path, group: Group, judged: Judged, report: Report, options: Options, survey: Survey, oracle: Oracle
) -> None:
    setup, request, steps = judged.shown_on, judged.finding.request, []
    if judged.check.sends_users_rows:  # issue.md is there to be pasted in public
        folder.chmod(0o700)
        group = Group(group.title, list(map(withheld, group.results)))
    if started := group.example.started:
        if not setup.is_own:
            survey.probe_format.write(folder, setup)
        _script(folder / "server.sh", _server_lines(started))
        steps.append("sh server.sh &    # SERVER=path/to/program picks another build")
    if request:
        (folder / "request.json").touch(0o600 if judged.check.sends_users_rows else 0o666)
        name = (survey.target.capabilities.model_name or "").replace("{stem}", Path(group.example.model).stem)
        body = encode(request)
        (folder / "request.json").write_bytes(with_model(body, name) if name else body)
        url = base_url(options.url) if options.url else survey.target.url_at(PORT)
        lines = _asking(url, ROUTE if setup.family == JSON_GROUP else ENDPOINT)
        if right := survey.scope != MODEL_FREE and _right_reply(judged, oracle):
            (folder / "right-reply.json").write_text(json.dumps(right.body, indent=1) + "\n")
            shutil.copy(Path(__file__).with_name("judge.py"), folder)
            _script(folder / "ask.sh", [*lines, f"exec python3 judge.py {right.status} {_limit(judged):.3g}"])
            steps.append("sh ask.sh         # exits 1 while the reply is wrong")
        else:
            _script(folder / "ask.sh", [*lines, "cat reply.txt; echo; echo 'No right reply is known.' >&2; exit 3"])
            steps.append("sh ask.sh         # prints the reply")
    steps += _operation_steps(folder, judged, group.example, report)
    (folder / "issue.md").write_text(_issue(group, report, steps), encoding="utf-8")


def _operation_steps(folder: Path, judged: Judged, example: Result, report: Report) -> list[str]:
    """Only the server's own graph has an operation's parameters. Where that was not seen, llama.cpp lists them."""
    faults = judged.finding.faults if isinstance(judged.finding, Failed) else ()
    suspects = [each for fault in faults if fault.lead for each in fault.lead.suspects]
    test = backend_ops_command(report.build.device_id)
    if cases := dict.fromkeys(f"{each.case}\n" for each in suspects if each.case):
        (folder / "operations.txt").write_text("".join(cases))
        return [test]
    if not (suspects and report.implementation == IMPLEMENTATION):
        return []
    names, tokens = ",".join(dict.fromkeys(each.name for each in suspects)), suspects[0].result.shape[-1]
    export = f"test-export-graph-ops -m {shlex.quote(example.model)} -ub {tokens} -o operations.txt"
    return [export, f"{test} -o {names}"]


def _server_lines(started: Invocation) -> list[str]:
    program, *arguments = map(for_a_shell, started.command)
    variables = " ".join(["env", *map(for_a_shell, started.variables)]) if started.variables else ""
    return [*_key_lines(), f"program={program}", f'exec {variables} "${{SERVER:-$program}}" {" ".join(arguments)}']


def _key_lines() -> list[str]:
    """The user's key is not in the folder. Any other does for a server that the folder starts."""
    return [f': "${{{KEY_VARIABLE}:=any-key}}"'] if api_key() else []


def _asking(url: str, route: str) -> list[str]:
    key = f' -H "Authorization: Bearer ${KEY_VARIABLE}"' if api_key() else ""
    curl = f"curl -s --noproxy 127.0.0.1,localhost{key}"
    sending = r"-m 600 -w '\n%{http_code}' -H 'Content-Type: application/json' --data-binary @request.json"
    return [
        *_key_lines(),
        # With -o, curl gives up after a 503, since it cannot truncate that file.
        f"{curl} --retry 60 --retry-delay 1 --retry-connrefused {shlex.quote(url)}/health >/dev/null",
        "[ $? != 7 ] || { echo 'No server listens.' >&2; exit 2; }",
        f"{curl} {sending} {shlex.quote(url + route)} >reply.txt",
    ]


def _limit(judged: Judged) -> float:
    """A trial's limit is for the spread of many errors, and the largest of one reply is several times that."""
    if not isinstance(finding := judged.finding, Failed):
        return (judged.tolerance or Tolerance()).gap  # --strict fails a known divergence
    limit = finding.tolerance or (judged.tolerance or Tolerance()).gap
    limit = finding.simplest[1] if finding.simplest else limit
    if not (judged.check.trial and finding.replies):
        return limit
    return min(4 * limit, 0.75 * Comparison(*finding.replies).gap)


def _script(path: Path, lines: list[str]) -> None:
    path.write_text("\n".join(["#!/bin/sh", 'cd "$(dirname "$0")"', *lines, ""]), encoding="utf-8")
    path.chmod(0o755)


def _right_reply(judged: Judged, oracle: Oracle) -> Reply | None:
    """It is None where the reference cannot say: for a model that must not load, a mask, or a released projector."""
    setup, finding = judged.shown_on, judged.finding
    if isinstance(finding, Failed) and finding.replies:
        return finding.replies[0]
    with suppress(BadModel):
        if setup.replica:
            return right_answer(setup, Query("", finding.request, fresh=True), oracle.revision)
        return None if setup.family == JSON_GROUP else oracle.answer(setup, finding.request)
    return None


def _issue(group: Group, report: Report, steps: list[str]) -> str:
    left_out = ("saved as", "repeat", "tensors", "started", "request" if len(group.example.request) > 600 else "")
    facts = [(name, text) for name, text in [*opening(report), *group.facts()] if name not in (*left_out, "target")]
    lines = [f"{name}: {text}" for name, text in facts]
    ids = group.example.cause_ids
    caveats = [f"\n{words}\n" for start, words in CAVEATS.items() if any(name.startswith(start) for name in ids)][:1]
    text = [f"### `POST {ENDPOINT}`", "", *fenced([group.title, "", *lines])]
    text += ["To see it again, in the attached folder:", "", *fenced(steps)] if steps else []
    return without_key("\n".join([*text, *caveats, f"Found by {report.tool}.", ""]))
