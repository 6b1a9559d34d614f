"""The golden files are what the reference gives today. `tox -e update` rewrites them from here."""

import json
import stat

import pytest
from snapshots import GoldenFile, close
from systemone_fixtures import records
from systemone_fixtures.cases import CASES, cases_for, constrained
from systemone_fixtures.requirements import REQUIREMENTS
from systemone_fixtures.schemas import violation
from systemone_reference.families import EARLIER, FAMILIES

NAMES = [*FAMILIES, "json"]


def record(probes, family, case):
    def answered(revision):
        return records.stages(probes.get(family, case.variant, case.projector, revision), request)

    request = case.text(probes.get(family, case.variant, case.projector))
    head = {"id": case.id, "requirement": case.requirement}
    head |= {"variant": case.variant} if case.variant != "main" else {}
    head |= {"projector": case.projector} if case.projector else {}
    pinned = answered("pinned")
    # The earlier revision has no rule for a spoken question that it cannot hear; it may crash on one.
    unheard = "cannot hear" in json.dumps(pinned["response"]) and family != "lfm3-d1"
    earlier = answered("earlier") if EARLIER[family] != FAMILIES[family] else pinned
    if unheard and earlier["status"] != 200:
        return [{**head, "revisions": ["pinned"], "request": request, **pinned}]
    if close(pinned, earlier):
        return [{**head, "request": request, **pinned}]
    stages = {"pinned": pinned, "earlier": earlier}
    return [{**head, "revisions": [name], "request": request, **found} for name, found in stages.items()]


@pytest.mark.parametrize("name", NAMES)
def test_golden_file_is_current(name, probes, snapshot):
    if name == "json":
        cases = constrained.records(probes.folder)
    else:
        cases = [each for case in cases_for(name) if not case.live for each in record(probes, name, case)]
    document = {"format": records.FORMAT, "family": name, "llama.cpp": records.COMMIT, "cases": cases}
    assert violation("golden-json" if name == "json" else "golden", document) is None
    for case in cases:
        if "response" in case:
            assert violation("response" if case["status"] == 200 else "error", case["response"]) is None
    assert document == snapshot(name=name, extension_class=GoldenFile)


def test_no_golden_file_is_orphaned(request):
    wanted = {f"{name}.json" for name in NAMES} | {f"signal/{name}.json" for name in FAMILIES}
    found = {path.relative_to(records.FOLDER).as_posix() for path in records.FOLDER.rglob("*") if path.is_file()}
    if request.config.getoption("--snapshot-update"):
        for name in found - wanted:
            (records.FOLDER / name).unlink()
    else:
        assert found == wanted


def test_golden_files_are_small_and_readable_by_all():
    files = list(records.FOLDER.rglob("*.json"))
    assert sum(path.stat().st_size for path in files) < 5_000_000
    assert all(path.stat().st_mode & stat.S_IROTH for path in files)


def test_cases_have_known_requirements_and_unique_ids():
    assert {case.requirement for case in CASES} <= REQUIREMENTS.keys()
    for family in FAMILIES:
        ids = [case.id for case in cases_for(family)]
        assert len(ids) == len(set(ids)), family
    assert all(any(case.fits(family) for family in FAMILIES.values()) for case in CASES)


def test_drift_is_tolerated_and_changes_are_not():
    assert close({"p": 0.123456}, {"p": 0.123457})
    assert not close({"p": 0.1234}, {"p": 0.1236})
    assert not close({"a": 1, "b": 2}, {"b": 2, "a": 1})
    assert not close([True], [1])
