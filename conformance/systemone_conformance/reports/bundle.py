"""`check --bundle`: for each cause, a folder that shows it again on a machine without this tool."""

import json
import re
import shlex
import shutil
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from systemone_fixtures.models.replicas.files import BLANK, replica_reference
from systemone_fixtures.records import JSON_GROUP, encode
from systemone_reference import BadModel, Reply, respond

from ..checks.constrained import ROUTE
from ..core.checks import Invocation, Setup
from ..core.errors import CannotRun
from ..core.findings import Finding, Result
from ..core.options import KEY_VARIABLE, Options, without_key
from ..core.terminal import note
from ..oracle.answers import Oracle
from ..targets.client import ENDPOINT, api_key, with_model
from ..targets.survey import MODEL_FREE, Survey
from ..targets.url import base_url
from .invocations import PORT
from .outline import FAILURES, Group, about, sections
from .report import Report
from .text import fenced

MOST_CAUSES = 20
MARK = ".systemone-bundle"  # so that only a folder of ours is ever emptied
OWN_FOLDER = re.compile(r"\d\d-[a-z]*-?[a-z0-9-]*")


def require_room(folder: Path) -> None:
    """Before the run."""
    if folder.exists() and not (folder.is_dir() and (not any(folder.iterdir()) or (folder / MARK).exists())):
        raise CannotRun(f"{folder} has other things in it: give --bundle a new or empty folder, or an earlier bundle")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / MARK).write_text("Each numbered folder here is replaced by the next run of `check --bundle`.\n")
    except OSError as error:
        raise CannotRun(f"cannot write in {folder} ({error.strerror}): choose another folder") from None


def write_bundle(folder: Path, report: Report, raw: Sequence[Result], options: Options, survey: Survey) -> None:
    """`raw` has the results with their whole requests."""
    findings, groups = {result.id: result.finding for result in raw}, sections(report).get(FAILURES, [])[:MOST_CAUSES]
    with TemporaryDirectory(prefix=".part-", dir=folder) as name:
        with closing(Oracle(options, survey.revision.judged_by, survey.edition)) as oracle:
            for number, group in enumerate(groups, start=1):
                words = "-".join(re.findall("[a-z0-9]+", group.title.lower())[:8])[:70]
                (own := Path(name) / f"{number:02}-{words}").mkdir()
                _write_one(own, group, findings[group.example.id], report, options, survey, oracle)
        for old in (
            path for path in folder.iterdir() if OWN_FOLDER.fullmatch(path.name) and (path / "issue.md").exists()
        ):
            shutil.rmtree(old)
        for new in Path(name).iterdir():
            new.rename(folder / new.name)
    note(f"Wrote a folder for each cause to {folder}" if groups else f"Nothing failed, so {folder} has no folders")


def _write_one(
    folder: Path, group: Group, finding: Finding, report: Report, options: Options, survey: Survey, oracle: Oracle
) -> None:
    setup, started, steps = finding.setup, group.example.server, []
    if started and setup:
        if not options.model:
            survey.edition.write(folder, setup)
        _script(folder / "server.sh", _server_lines(started))
        steps.append("sh server.sh &    # SERVER=path/to/program picks another build")
    if finding.request and setup:
        name = (survey.target.capabilities.model_name or "").replace(
            "{stem}", Path(started.model).stem if started else ""
        )
        body = encode(finding.request)
        (folder / "request.json").write_bytes(with_model(body, name) if name else body)
        url = base_url(options.url) if options.url else f"http://127.0.0.1:{PORT}"
        steps.append(curl := _curl(url + (ROUTE if setup.family == JSON_GROUP else ENDPOINT)))
        _script(folder / "ask.sh", [curl])
        if right := survey.scope != MODEL_FREE and _right_reply(setup, finding.request, oracle):
            (folder / "right-reply.json").write_text(json.dumps(right.body, indent=1) + "\n")
            steps.append(f"cat right-reply.json    # with status {right.status}")
    (folder / "issue.md").write_text(_issue(group, report, steps), encoding="utf-8")


def _server_lines(started: Invocation) -> list[str]:
    program, *arguments = started.command
    variables = shlex.join(["env", *started.variables]) if started.variables else ""
    return [f"program={shlex.quote(program)}", f'exec {variables} "${{SERVER:-$program}}" {shlex.join(arguments)}']


def _curl(url: str) -> str:
    key = f' -H "Authorization: Bearer ${KEY_VARIABLE}"' if api_key() else ""
    waiting = "--retry 60 --retry-delay 1 --retry-connrefused"
    ready = f"curl -s {waiting} {shlex.quote(url.removesuffix(ENDPOINT).removesuffix(ROUTE))}/health"
    ready += " >/dev/null"  # with -o, curl gives up after a 503, since it cannot truncate that file
    return f"{ready}; curl -s -H 'Content-Type: application/json'{key} --data-binary @request.json {shlex.quote(url)}"


def _script(path: Path, lines: list[str]) -> None:
    path.write_text("\n".join(["#!/bin/sh", 'cd "$(dirname "$0")"', *lines, ""]), encoding="utf-8")
    path.chmod(0o755)


def _right_reply(setup: Setup, request: str, oracle: Oracle) -> Reply | None:
    """None where the reference cannot say: for a model that must not load, a mask, or a released projector."""
    if setup.family == JSON_GROUP or (setup.replica and setup.projector not in (None, BLANK)):
        return None
    try:
        if setup.replica:
            return respond(
                replica_reference(setup.family, setup.replica, setup.projector, oracle.revision), encode(request)
            )
        return oracle.answer(setup, request)
    except BadModel:
        return None


def _issue(group: Group, report: Report, steps: list[str]) -> str:
    left_out = ("saved as", "repeat", "started", "request" if len(group.example.finding.request) > 600 else "")
    facts = [(name, text) for name, text in [*about(report), *group.facts()] if name not in (*left_out, "target")]
    lines = [f"{name}: {text}" for name, text in facts]
    alone = "\nThe fault needs other requests too, as its cause says: this one alone may be answered rightly.\n"
    needs_company = group.example.finding.stage == "server" and "right alone" in group.title
    text = [f"### `POST {ENDPOINT}`", "", *fenced([group.title, "", *lines])]
    text += ["To see it again, in the attached folder:", "", *fenced(steps)] if steps else []
    return without_key("\n".join([*text, *([alone] if needs_company else []), f"Found by {report.tool}.", ""]))
