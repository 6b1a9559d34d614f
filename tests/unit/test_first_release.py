"""What worked with the first release still works. The files in tests/first_release were written by it."""

import importlib
import json
from functools import partial
from pathlib import Path

import jsonschema
import pytest
from faults import varied
from real_server import check_here
from serving import Planted, serving
from systemone_conformance.checks.model_free import model_free_checks
from systemone_conformance.cli import cli as commands
from systemone_conformance.commands.export import export
from systemone_conformance.core.options import Options
from systemone_conformance.core.setups import Setup
from systemone_conformance.divergences.catalogue import DIVERGENCES
from systemone_conformance.divergences.recognisers import ascii_strip, library_floats
from systemone_conformance.divergences.variations import both
from systemone_conformance.reports.html import html
from systemone_conformance.reports.junit import junit
from systemone_conformance.reports.page import page_of
from systemone_conformance.reports.report import as_json, from_document
from systemone_conformance.reports.text import markdown, terminal
from systemone_conformance.run.plan import all_checks
from systemone_conformance.targets.survey import PROBES, RevisionFound, Survey
from systemone_conformance.targets.target import Description
from systemone_fixtures.references import reference
from systemone_fixtures.requirements import REQUIREMENTS
from systemone_fixtures.schemas import violation
from systemone_reference import respond
from systemone_reference.families import find_revision

FOLDER = Path(__file__).parents[1] / "first_release"


def released(name):
    return json.loads((FOLDER / f"{name}.json").read_text())


def holds(new, old):
    """Whether `new` has all that `old` has."""
    if isinstance(old, dict):
        return all(key in new and holds(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


def test_names_flags_and_ids_are_kept():
    surface = released("surface")
    for name, flags in surface["flags"].items():
        assert set(flags) <= {flag for option in commands.get_command(None, name).params for flag in option.opts}
    for name in ("systemone_reference", "systemone_reference.constrained"):
        module = importlib.import_module(name)
        assert all(each in module.__all__ and hasattr(module, each) for each in surface[name])
    assert holds({name: each.level for name, each in REQUIREMENTS.items()}, surface["requirements"])
    assert set(surface["divergences"]) <= DIVERGENCES.keys()
    assert set(surface["model-free checks"]) <= {check.id.case for check in model_free_checks(Setup("unknown"))}

    survey = Survey(Planted(None), PROBES, Description(), (), RevisionFound(find_revision("pinned")))
    families = {family for group in surface["checks"] for family in group["families"]}
    today = {str(check.id) for check in all_checks(Options(), survey, None, families)}
    before = {f"{f}/{case}" for group in surface["checks"] for f in group["families"] for case in group["cases"]}
    assert len(before) > 4700 and not before - today


def test_its_report_opens_whole_in_every_form():
    report = from_document(released("report"))
    assert violation("report", released("report")) is None
    assert holds(json.loads(as_json(report)), released("report"))
    for form in (terminal, *(lambda r, write=write: write(page_of(r)) for write in (markdown, html, junit))):
        assert "kev/render.floats.halfway" in form(report)


def test_its_known_failures_are_accepted_and_todays_report_fits_its_schema():
    cases = ("--case", "render.floats.[wnh]*", "--case", "render.whitespace.item-unicode", "--family", "kev")
    pinned = Planted(varied(both(ascii_strip, library_floats)))
    report = check_here(*cases, "--strict", "--known", FOLDER / "known-failures.txt", target=pinned)
    assert (report.verdict, report.families[0].counts["known"]) == ("pass", 3)
    jsonschema.validate(json.loads(as_json(report)), released("report.schema"))


def test_an_export_is_renewed_in_place_with_the_same_probes(tmp_path):
    old = released("manifest")
    (tmp_path / "manifest.json").write_text(json.dumps(old))
    export.callback(tmp_path, "gguf", (), False)
    new = json.loads((tmp_path / "manifest.json").read_text())
    assert holds(new, {key: old[key] for key in ("format", "families", "projectors", "json", "tolerance")})
    assert holds(new["sha256"], {name: digest for name, digest in old["sha256"].items() if name.startswith("models/")})
    assert new["sha256"].keys() >= old["sha256"].keys()
    jsonschema.validate(json.loads((tmp_path / "golden/lfm3-d1.json").read_text()), released("golden.schema"))


@pytest.mark.parametrize("command", ["compare", "calibrate"])
def test_results_keep_their_fields(command, cli, tmp_path):
    def fields(value):
        if isinstance(value, list):
            return [fields(item) for item in value[:1]]
        return {key: fields(item) for key, item in value.items()} if isinstance(value, dict) else None

    rows = FOLDER / "rows.jsonl"
    with serving(partial(respond, reference("openjev"))) as a, serving(partial(respond, reference("lev"))) as b:
        arguments = {"compare": (a, b, "--requests", rows, "--threshold", 0.5), "calibrate": (rows, "--url", a)}
        cli(command, *arguments[command], "--json", "new.json", env={"SYSTEMONE_CACHE": str(tmp_path)})
    new = json.loads((tmp_path / "new.json").read_text())
    assert new["format"] == 1 and holds(fields(new), fields(released(command)))
