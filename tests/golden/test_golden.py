"""The golden files are what the reference gives today. `tox -e update` rewrites them from here."""

import stat
from itertools import combinations

import numpy as np
import pytest
from recording import records_of, reply_record
from replica_recording import computed_records, computed_trials, served_records
from snapshots import BulkyFile, GoldenFile, MediaFile, ReplicaFile, close
from systemone_conformance.comparison.tolerance import WIDEST
from systemone_conformance.oracle.export import exported_golden
from systemone_conformance.run.revisions import TESTS
from systemone_fixtures import records
from systemone_fixtures.cases import CASES, cases_for, constrained
from systemone_fixtures.models.replicas.lineages import LINEAGES
from systemone_fixtures.models.replicas.projectors import KIND_OF
from systemone_fixtures.models.replicas.recorded import record_id, recorded
from systemone_fixtures.references import reference
from systemone_fixtures.requirements import REQUIREMENTS
from systemone_fixtures.schemas import violation
from systemone_fixtures.traits import traits
from systemone_reference import decide
from systemone_reference.families import FAMILIES, REVISIONS
from thorough import of_which_in_ci

NAMES = [*FAMILIES, "json"]
unless_updating = pytest.mark.skipif("config.getoption('--snapshot-update')", reason="the files are being rewritten")
BY_LINEAGE = {each.name: [name for name in FAMILIES if LINEAGES[name] is each] for each in LINEAGES.values()}


@pytest.mark.parametrize("name", NAMES)
def test_golden_file_is_current(name, snapshot):
    if name == "json":
        cases = constrained.records()
    else:
        cases = [each for case in cases_for(name) if not case.live for each in records_of(name, case)]
    for case in cases:
        assert not case["id"].startswith("replica.") or case["status"] == 200, case["id"]
        if "response" in case:
            assert violation("response" if case["status"] == 200 else "error", case["response"]) is None
    document = {"format": records.FORMAT, "family": name, "cases": cases}
    assert document == snapshot(name=name, extension_class=GoldenFile)
    assert violation("golden-json" if name == "json" else "golden", exported_golden(name)) is None


@pytest.mark.parametrize("family", FAMILIES)
def test_replies_to_bulky_requests_are_current(family, snapshot):
    cases = [reply_record(family, case) for case in cases_for(family) if case.live]
    document = {"format": records.FORMAT, "family": family, "cases": cases}
    assert document == snapshot(name=family, extension_class=BulkyFile)


@pytest.mark.thorough  # each takes minutes
@pytest.mark.timeout(3600)
@pytest.mark.parametrize("lineage", BY_LINEAGE)
def test_replicas_golden_file_is_current(lineage, snapshot):
    for family, cases in computed_records(BY_LINEAGE[lineage]).items():
        document = {"format": records.FORMAT, "family": family, "cases": cases}
        assert document == snapshot(name=family, extension_class=ReplicaFile)


@unless_updating
@pytest.mark.parametrize("family", FAMILIES)
def test_no_trial_of_the_default_seed_waits_for_the_engine(family):
    trials = computed_trials(family)
    names = {record_id(trial.replica, trial.setup.projector, q.name) for trial in trials for q in trial.queries()}
    assert names == {name for name in recorded(family) if "+" not in name}


@unless_updating
@pytest.mark.parametrize("family", ["lev", "laya", "lfm3-d1-omni"])
def test_some_recorded_answers_are_the_engines(family):
    chosen = ("replica.weights.f32", "replica.weights.exact-iq1_m-tiles", "replica.range.q4_k", "replica.length.2100")
    cases = computed_records([family], lambda trial: trial.id in chosen)[family]
    for case in cases:
        assert np.allclose(case["values"], recorded(family)[case["id"]].values, rtol=0, atol=1.5e-4), case["id"]
    assert len(cases) > 30


@pytest.mark.parametrize("family", of_which_in_ci(KIND_OF, "openjev"))
def test_media_golden_file_is_current(family, snapshot, tmp_path):
    document = {"format": records.FORMAT, "family": family, "cases": list(served_records(family, tmp_path))}
    assert document == snapshot(name=family, extension_class=MediaFile)


@pytest.mark.parametrize("family", [name for name in FAMILIES if traits(name).labels == "groups"])
def test_every_spelling_of_a_label_decides_some_case(family):
    spellings, deciding = set(), set()
    for record in records.golden(family).values():
        if record.requirement != "labels.groups" or record.variant == "sparse" or len(record.prompt_lengths) > 1:
            continue
        decision = decide(reference(family, record.variant), record.request)
        (prompt,) = decision.prompts
        rows = reference(family, record.variant).engine.logits(prompt)
        hottest = max(reading.temperature for reading in decision.readings)
        for label, row in zip(prompt.readout.labels, rows, strict=True):
            if len(label.tokens) > 1:
                best, second = sorted(label.tokens, key=lambda token: -row[token])[:2]
                spellings |= set(label.tokens)
                # Without it, the label's centred value falls by at least half of its lead.
                deciding |= {best} if (row[best] - row[second]) / hottest / 2 > 2 * WIDEST else set()
    assert len(spellings) > 60 and deciding == spellings


def test_a_revision_test_tells_any_two_revisions_apart():
    def outline(test, revision):
        record = records.golden(test.family, revision).get(test.case)
        return record and (record.reply.status, record.prompt_lengths)

    for older, newer in combinations(REVISIONS, 2):
        assert older.lacked or any(outline(each, older) != outline(each, newer) for each in TESTS)


def test_no_golden_file_is_orphaned(request):
    wanted = {f"{name}.json" for name in NAMES} | {
        f"{kind}/{name}.json" for kind in ("signal", "bulky") for name in FAMILIES
    }
    wanted |= {f"replicas/{name}.json" for name in FAMILIES} | {f"media/{name}.json" for name in KIND_OF}
    found = {path.relative_to(records.FOLDER).as_posix() for path in records.FOLDER.rglob("*") if path.is_file()}
    if request.config.getoption("--snapshot-update"):
        for name in found - wanted:
            (records.FOLDER / name).unlink()
    else:
        assert found == wanted


def test_golden_files_are_readable_by_all():
    files = list(records.FOLDER.rglob("*.json"))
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
