"""`export`: the probe models, golden files and schemas, for use without Python."""

import fcntl
import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path

from systemone_fixtures import records, schemas
from systemone_fixtures.models import folders
from systemone_fixtures.models.folders.golden import folder_name, golden_cases
from systemone_fixtures.models.probes.catalogue import (
    PROBES,
    assemble,
    unservable,
    variants,
    with_replicas,
    write_probe,
    write_projector,
)
from systemone_fixtures.models.probes.scripted import write_scripted
from systemone_fixtures.requirements import REQUIREMENTS
from systemone_reference.families import LATEST, REVISIONS
from systemone_reference.model import Revision
from systemone_reference.values import Json

from ..comparison import derived, tolerance
from ..core.errors import CannotRun
from ..core.terminal import say
from ..targets.llama.pin import COMMIT
from ..targets.llama.source import pinned_source
from ..targets.llama.templates import released_templates

FORMAT = 1
MANIFEST = "manifest.json"
UNFINISHED = ".unfinished-export"


def export(folder: Path, format: str = "gguf") -> int:
    if folder.exists() and not (folder.is_dir() and (not any(folder.iterdir()) or _is_export(folder))):
        raise CannotRun(f"{folder} has other things in it: give a new or empty folder, or an earlier export")
    folder.mkdir(parents=True, exist_ok=True)
    with _scratch_in(folder) as scratch:
        files = _write(scratch, format)
        _remove_earlier(folder, kept=files)
        for path in [*files, MANIFEST]:  # the manifest last, so that it never lists what is not there
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (scratch / path).replace(folder / path)
    say(f"Wrote {len(files)} files to {folder}; {MANIFEST} lists them")
    return 0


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


def _is_export(folder: Path) -> bool:
    if (folder / UNFINISHED).is_dir():
        return True
    try:
        return str(json.loads((folder / MANIFEST).read_bytes())["tool"]).startswith("systemone-conformance")
    except (OSError, ValueError, LookupError, TypeError):
        return False


def _remove_earlier(folder: Path, kept: Collection[str]) -> None:
    """What an earlier export wrote and this one does not, unless it has been changed since."""
    try:
        listed = dict(json.loads((folder / MANIFEST).read_bytes())["sha256"])
    except (OSError, ValueError, LookupError, TypeError):
        return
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


def _write(root: Path, format: str) -> dict[str, str]:
    """Returns the SHA-256 of each file, by its path."""
    shutil.copytree(schemas.FOLDER, root / "schemas", ignore=shutil.ignore_patterns("*.py", "__pycache__"))
    (root / "golden").mkdir()
    (root / "models").mkdir()
    write_models, revisions = FORMATS[format]
    manifest = {
        "format": FORMAT,
        "tool": f"systemone-conformance {version('systemone-conformance')}",
        "llama.cpp": COMMIT,
        "revisions": [{"id": revision.id, "name": revision.name} for revision in revisions],
        "tolerance": {"cpu": tolerance.BY_BACKEND["cpu"], "other": tolerance.WIDEST, "derived": derived.EXACT},
        **write_models(root),
        "requirements": [asdict(requirement) for requirement in REQUIREMENTS.values()],
    }
    files = {path.relative_to(root).as_posix(): _digest(path) for path in sorted(root.rglob("*")) if path.is_file()}
    (root / MANIFEST).write_text(json.dumps({**manifest, "sha256": files}, indent=1) + "\n")
    return files


# Each of these writes the models and golden files of one format, and returns what the manifest says of them.


def _write_ggufs(root: Path) -> dict[str, Json]:
    def relative(path: Path) -> str:
        return path.relative_to(root).as_posix()

    for name in (*PROBES, records.JSON_GROUP):
        (root / f"golden/{name}.json").write_text(records.dump(exported_golden(name)))
    models = root / "models"
    families = {
        family: {
            "golden": f"golden/{family}.json",
            "models": {
                variant: relative(write_probe(models, family, variant))
                for variant in variants(family) | with_replicas(family)
            },
            "invalid_models": {fault: relative(write_probe(models, family, fault)) for fault in unservable(family)},
        }
        for family in PROBES
    }
    return {
        "families": families,
        "projectors": {senses: relative(write_projector(models, senses)) for senses in ("both", "vision")},
        "json": {"golden": "golden/json.json", "model": relative(write_scripted(models))},
    }


def _write_folders(root: Path) -> dict[str, Json]:
    families = {}
    for family in folders.FAMILIES:
        probes = folders.folder_probes(family, released_templates()[family], pinned_source() / "models")
        files = {variant: assemble(probe) for variant, probe in probes.items()}
        models = {variant: f"models/{folder_name(family, variant)}" for variant in files}
        for variant, file in files.items():
            folders.write_folder(file, root / models[variant])
        golden = {"format": records.FORMAT, "family": family, "llama.cpp": COMMIT, "cases": golden_cases(family, files)}
        (root / f"golden/{family}.json").write_text(records.dump(golden))
        families[family] = {"golden": f"golden/{family}.json", "models": models, "invalid_models": {}}
    return {"model_format": "hf", "families": families}


# With the revisions that the format's golden files hold for.
FORMATS: dict[str, tuple[Callable[[Path], dict[str, Json]], Iterable[Revision]]] = {
    "gguf": (_write_ggufs, REVISIONS),
    "hf": (_write_folders, [LATEST]),
}
