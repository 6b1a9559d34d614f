"""The report as JSON, and back. Fields are only ever added, so every release's reports are format 1."""

import json
from dataclasses import asdict, fields

from systemone_reference.values import Json

from ..core.checks import CheckId
from ..core.findings import FAIL, Finding, Result
from ..core.parts import part_of
from ..targets.protocol import Build
from .report import FamilySummary, Report

FORMAT = 1
LISTED = "listed: "  # format 1 has one field for the divergences and for the reason in the user's list
APART = ("divergences", "listed", "evidence", "operations", "vague", "also", "conventions", "right_parts")


def as_json(report: Report) -> str:
    document = {
        "format": FORMAT,
        **vars(report),
        "build": asdict(report.build),
        "families": [asdict(family) for family in report.families],
        "results": [_stored_result(result) for result in report.results],
    }
    if report.unchecked is None:
        del document["unchecked"]
    return json.dumps(document, indent=1) + "\n"


def from_json(text: str) -> Report:
    document = json.loads(text)
    values = {field.name: document[field.name] for field in fields(Report) if field.name in document}
    values["build"] = Build(**document["build"])
    values["families"] = [FamilySummary(**family) for family in document["families"]]
    values["results"] = [_read_result(result) for result in document["results"]]
    return Report(**values)


def _stored_result(result: Result) -> dict[str, Json]:
    check = result.id
    names = {"id": str(check), "family": check.family, "requirement": check.requirement, "level": check.level}
    return _given(
        {**names, **_stored_finding(result.finding), "repeat": result.repeat, "request_file": result.request_file}
    )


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


def _read_result(stored: dict[str, Json]) -> Result:
    check = CheckId.parse(stored["id"])
    return Result(check, _read_finding(stored), stored.get("repeat", ""), stored.get("request_file", ""))


def _read_finding(stored: dict[str, Json]) -> Finding:
    values = {field.name: stored[field.name] for field in fields(Finding) if field.name in stored}
    values["also"] = tuple(map(_read_finding, stored.get("also", ())))
    account = stored.get("divergence", "")
    if account.startswith(LISTED):
        values["listed"] = account.removeprefix(LISTED)
    elif account:
        values["divergences"] = tuple(account.split(", "))
    return Finding(**values)
