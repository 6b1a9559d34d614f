"""The report as JSON, and back. Fields are only ever added, so every release's reports are format 1."""

import json
from dataclasses import asdict, fields

from systemone_fixtures.requirements import REQUIREMENTS
from systemone_reference.values import Json

from ..core.checks import CheckId, Invocation
from ..core.findings import FAIL, Finding, Result
from ..core.parts import part_of
from ..targets.protocol import Build
from .known import Entry
from .report import FamilySummary, Report

FORMAT = 1
LISTED = "listed: "  # format 1 has one field for the divergences and for the reason in the user's list
APART = ("divergences", "listed", "evidence", "operations", "vague", "also", "conventions", "right_parts", "setup")


def as_json(report: Report) -> str:
    """Many checks share a server, so each result has only its number in the list of them."""
    servers = {server: None for result in report.results if (server := result.server)}
    numbers = {server: number for number, server in enumerate(servers)}
    document = {
        "format": FORMAT,
        **vars(report),
        "build": asdict(report.build),
        "families": [asdict(family) for family in report.families],
        "known_entries": [asdict(entry) for entry in report.known_entries],
        "servers": [asdict(server) for server in servers],
        "results": [_stored_result(result, numbers) for result in report.results],
    }
    if report.unchecked is None:
        del document["unchecked"]
    return json.dumps(document, indent=1) + "\n"


def from_json(text: str) -> Report:
    return from_document(json.loads(text))


def from_document(document: Json) -> Report:
    values = _fields_of(Report, document)
    values["build"] = Build(**_fields_of(Build, document["build"]))
    values["families"] = [FamilySummary(**_fields_of(FamilySummary, family)) for family in document["families"]]
    values["known_entries"] = [Entry(**_fields_of(Entry, entry)) for entry in document.get("known_entries", ())]
    servers = [
        Invocation(each["model"], each["mmproj"], tuple(each["command"]), tuple(each["variables"]), each["settings"])
        for each in document.get("servers", ())
    ]
    values["results"] = [_read_result(result, servers) for result in document["results"]]
    return Report(**values)


def _fields_of(kind: type, stored: dict[str, Json]) -> dict[str, Json]:
    """A later release may have added others."""
    return {field.name: stored[field.name] for field in fields(kind) if field.name in stored}


def _stored_result(result: Result, numbers: dict[Invocation, int]) -> dict[str, Json]:
    check, server = result.id, result.server
    names = {"id": str(check), "family": check.family, "requirement": check.requirement, "level": check.level}
    started = {"model": server.model, "server": numbers[server]} if server else {}
    again = {"repeat": result.repeat, "request_file": result.request_file}
    return _given({**names, **_stored_finding(result.finding), **started, **again})


def _stored_finding(finding: Finding) -> dict[str, Json]:
    values = {
        **{name: value for name, value in vars(finding).items() if name not in APART},
        "part": part_of(finding) if finding.outcome == FAIL else None,
        "divergence": LISTED + finding.listed if finding.listed else ", ".join(finding.divergences),
        "also": list(map(_stored_finding, finding.also)) or None,
    }
    return _given(values)


def _given(values: dict[str, Json]) -> dict[str, Json]:
    return {name: value for name, value in values.items() if value is not None and value is not False and value != ""}


def _read_result(stored: dict[str, Json], servers: list[Invocation]) -> Result:
    check, server = CheckId.parse(stored["id"]), servers[stored["server"]] if "server" in stored else None
    if check.requirement not in REQUIREMENTS:
        raise ValueError(f"the requirement {check.requirement}")
    return Result(check, _read_finding(stored), stored.get("repeat", ""), stored.get("request_file", ""), server)


def _read_finding(stored: dict[str, Json]) -> Finding:
    values = _fields_of(Finding, stored)
    values["also"] = tuple(map(_read_finding, stored.get("also", ())))
    account = stored.get("divergence", "")
    if account.startswith(LISTED):
        values["listed"] = account.removeprefix(LISTED)
    elif account:
        values["divergences"] = tuple(account.split(", "))
    return Finding(**values)
