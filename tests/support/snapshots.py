"""The syrupy extension that writes golden files."""

import json
import math
from pathlib import Path

from syrupy.extensions.single_file import SingleFileSnapshotExtension, WriteMode
from systemone_conformance.comparison.tolerance import PROJECTOR_ON_A_CPU
from systemone_fixtures import records
from systemone_fixtures.models.replicas import recorded
from systemone_fixtures.recording import rounded

DRIFT = 2e-5  # relative; another processor can round the sixth digit the other way


def close(a, b, key=None):
    """The same types and key order throughout, and numbers that differ only by drift."""
    if type(a) is not type(b):
        return False
    if isinstance(a, dict):
        return list(a) == list(b) and all(a[k] == b[k] if k == "legend" else close(a[k], b[k], k) for k in a)
    if isinstance(a, list):
        return len(a) == len(b) and all(map(close, a, b))
    if isinstance(a, float):
        drift = {"confidence": 2 * DRIFT, "score": 2 * DRIFT, "weakest": 0.0015, "median": 0.0015}.get(key, 1e-15)
        return math.isclose(a, b, rel_tol=DRIFT, abs_tol=drift)
    return a == b


class GoldenFile(SingleFileSnapshotExtension):
    """One JSON file, named by the snapshot. The stock JSON extension would sort its keys."""

    _write_mode = WriteMode.TEXT
    file_extension = "json"
    folder = records.FOLDER

    @classmethod
    def dirname(cls, *, test_location):
        return str(cls.folder)

    @classmethod
    def get_snapshot_name(cls, *, test_location, index=0):
        return str(index)

    def serialize(self, data, **_):
        return records.dump(rounded(data)) if "cases" in data else json.dumps(data) + "\n"

    def matches(self, *, serialized_data, snapshot_data):
        try:
            return close(json.loads(serialized_data), json.loads(snapshot_data))
        except (TypeError, ValueError):
            return False

    @classmethod
    def write_snapshot_collection(cls, *, snapshot_collection, **options):
        super().write_snapshot_collection(snapshot_collection=snapshot_collection, **options)
        Path(snapshot_collection.location).chmod(0o644)  # syrupy leaves 0600, which other users of a wheel cannot read


class SignalFile(GoldenFile):
    folder = records.FOLDER / "signal"


class BulkyFile(GoldenFile):
    folder = records.FOLDER / "bulky"


def digits_in(case):
    return next(digits for digits in (2, 4, 6) if all(round(v, digits) == v for row in case["values"] for v in row))


class ReplicaFile(GoldenFile):
    """A line for each request."""

    folder, drift = recorded.COMPUTED, 0  # beyond the last digit

    def serialize(self, data, **_):
        lines = ",\n".join(json.dumps(case, separators=(",", ":")) for case in data["cases"])
        return f'{{"format":{data["format"]},"family":"{data["family"]}","cases":[\n{lines}\n]}}\n'

    def matches(self, *, serialized_data, snapshot_data):
        def same(new, old):
            drift = self.drift + 1.5 * 10 ** -max(digits_in(new), digits_in(old))
            rows = zip(new["values"], old["values"], strict=True)
            gaps = (abs(a - b) for row in rows for a, b in zip(*row, strict=True))
            return (new["id"], new["tokens"]) == (old["id"], old["tokens"]) and max(gaps) <= drift

        try:
            cases = (json.loads(text)["cases"] for text in (serialized_data, snapshot_data))
            return all(same(*pair) for pair in zip(*cases, strict=True))
        except (TypeError, ValueError):
            return False


class MediaFile(ReplicaFile):
    folder, drift = recorded.SERVED, PROJECTOR_ON_A_CPU  # another processor rounds some pixels the other way
