"""Writing out the probe models, golden files and schemas, for use without Python."""

import fcntl
import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path

from systemone_fixtures import records, schemas
from systemone_fixtures.models.folders.golden import golden_cases
from systemone_fixtures.models.probes.catalogue import PROBES, unservable, variants, with_replicas, write_projector
from systemone_fixtures.requirements import REQUIREMENTS
from systemone_reference.families import LATEST, REVISIONS
from systemone_reference.values import Json

from ..comparison import formulas, tolerance
from ..core.setups import Setup
from ..core.terminal import CannotRun
from ..targets.llama.pin import COMMIT
from ..targets.probe_formats import FOLDERS, OURS, ProbeFormat

FORMAT = 1
MANIFEST = "manifest.json"
UNFINISHED = ".unfinished-export"


def export_to(folder: Path, write: Callable[[Path], dict[str, Json]]) -> int:
    """`write` fills a folder, and gives what the manifest says of that. This gives the number of files."""
    earlier = _manifest_in(folder)
    is_ours = (folder / UNFINISHED).is_dir() or str(earlier.get("tool")).startswith("systemone-conformance")
    if folder.exists() and not (folder.is_dir() and (is_ours or not any(folder.iterdir()))):
        raise CannotRun(f"{folder} has other things in it: give a new or empty folder, or an earlier export")
    folder.mkdir(parents=True, exist_ok=True)
    with _scratch_in(folder) as scratch:
        files = _write(scratch, write)
        _remove_earlier(folder, earlier.get("sha256"), kept=files)
        for path in [*files, MANIFEST]:  # the manifest last, so that it never lists what is not there
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (scratch / path).replace(folder / path)
    return len(files)


@contextmanager
def _scratch_in(folder: Path) -> Iterator[Path]:
    """UNFINISHED stays until the block has ended well, so that a rerun knows the folder for an export."""
    unfinished, lock = folder / UNFINISHED, os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX)  # what is found there is then no other run's work
        unfinished.mkdir(exist_ok=True)
        for left in unfinished.iterdir():
            shutil.rmtree(left)
        with tempfile.TemporaryDirectory(dir=unfinished) as name:
            yield Path(name)
        unfinished.rmdir()
    finally:
        os.close(lock)


def _manifest_in(folder: Path) -> dict[str, Json]:
    with suppress(OSError, ValueError, TypeError):
        return dict(json.loads((folder / MANIFEST).read_bytes()))
    return {}


def _remove_earlier(folder: Path, digests: Json, kept: Collection[str]) -> None:
    """This removes what an earlier export wrote and this one does not, unless it has been changed since."""
    listed = digests if isinstance(digests, dict) else {}
    for path in list(folder.glob("[!.]*/**/*")):  # not the manifest's own paths, which could lead anywhere
        name = path.relative_to(folder).as_posix()
        if name in listed and name not in kept and path.is_file() and _digest(path) == listed[name]:
            path.unlink()
            with suppress(OSError):  # the first folder that is not empty
                for parent in Path(name).parents[:-1]:
                    (folder / parent).rmdir()


def _digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def exported_golden(name: str) -> dict[str, Json]:
    """The stored file names neither the commit nor every revision, so that repinning need not touch it."""

    def exported(case: dict[str, Json]) -> dict[str, Json]:
        revisions = records.span_of_revisions(case.pop("since", None), case.pop("until", None))
        return case if revisions == REVISIONS else {**case, "revisions": [each.name for each in reversed(revisions)]}

    stored = records.stored(name)
    return {**stored, "llama.cpp": COMMIT, "cases": [exported(case) for case in stored["cases"]]}


def _write(root: Path, write: Callable[[Path], dict[str, Json]]) -> dict[str, str]:
    """This gives the SHA-256 of each file, by its path."""
    shutil.copytree(schemas.FOLDER, root / "schemas", ignore=shutil.ignore_patterns("*.py", "__pycache__"))
    (root / "golden").mkdir()
    (root / "models").mkdir()
    written = write(root)
    revisions = (LATEST,) if written.get("model_format") == "hf" else REVISIONS
    manifest = {
        "format": FORMAT,
        "tool": f"systemone-conformance {version('systemone-conformance')}",
        "llama.cpp": COMMIT,
        "revisions": [{"id": revision.id, "name": revision.name} for revision in revisions],
        "tolerance": {"cpu": tolerance.ON_A_CPU, "other": tolerance.WIDEST, "derived": formulas.EXACT},
        **written,
        "requirements": [asdict(requirement) for requirement in REQUIREMENTS.values()],
    }
    files = {path.relative_to(root).as_posix(): _digest(path) for path in sorted(root.rglob("*")) if path.is_file()}
    (root / MANIFEST).write_text(json.dumps({**manifest, "sha256": files}, indent=1) + "\n")
    return files


# Each of these writes the models and golden files of one format, and returns what the manifest says of them.


def write_ggufs(root: Path, chosen: Sequence[str]) -> dict[str, Json]:
    for name in chosen:
        (root / f"golden/{name}.json").write_text(records.dump(exported_golden(name)))
    families = {
        family: _write_family(root, OURS, family, variants(family) | with_replicas(family), unservable(family))
        for family in chosen
        if family in PROBES
    }
    projectors = {senses: f"models/{write_projector(root / 'models', senses).name}" for senses in ("both", "vision")}
    written: dict[str, Json] = {"families": families, "projectors": projectors}
    if records.JSON_GROUP in chosen:
        scripted = f"models/{OURS.write(root / 'models', Setup(records.JSON_GROUP))[0].name}"
        written["json"] = {"golden": "golden/json.json", "model": scripted}
    return written


def write_folders(root: Path, chosen: Sequence[str]) -> dict[str, Json]:
    families = {}
    for family in chosen:
        files = {variant: FOLDERS.model_file(Setup(family, variant)) for variant in FOLDERS.probes(family)}
        golden = {"format": records.FORMAT, "family": family, "llama.cpp": COMMIT, "cases": golden_cases(family, files)}
        (root / f"golden/{family}.json").write_text(records.dump(golden))
        families[family] = _write_family(root, FOLDERS, family, files, ())
    return {"model_format": "hf", "families": families}


def _write_family(root: Path, format: ProbeFormat, family: str, valid: Iterable[str], invalid: Iterable[str]) -> Json:
    def written(names: Iterable[str]) -> dict[str, str]:
        return {name: f"models/{format.write(root / 'models', Setup(family, name))[0].name}" for name in names}

    return {"golden": f"golden/{family}.json", "models": written(valid), "invalid_models": written(invalid)}
