"""`export`: the probe models, golden files and schemas, for use without Python."""

import hashlib
import json
import shutil
import tempfile
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path

from systemone_fixtures import records, schemas
from systemone_fixtures.probes.catalogue import (
    PROBES,
    unservable,
    variants,
    with_replicas,
    write_probe,
    write_projector,
)
from systemone_fixtures.probes.scripted import write_scripted
from systemone_fixtures.requirements import REQUIREMENTS
from systemone_reference.families import REVISIONS
from systemone_reference.values import Json

from ..comparison import derived, tolerance
from ..core.errors import CannotRun
from ..core.terminal import say
from ..targets.llama.pin import COMMIT

FORMAT = 1
MANIFEST = "manifest.json"


def export(folder: Path, format: str = "gguf") -> int:
    if folder.exists() and not (folder.is_dir() and (not any(folder.iterdir()) or _is_export(folder))):
        raise CannotRun(f"{folder} has other things in it: give a new or empty folder, or an earlier export")
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".export-", dir=folder) as name:
        scratch = Path(name)
        files = _write(scratch)
        for path in [*files, MANIFEST]:  # the manifest last, so that it never lists what is not there
            (folder / path).parent.mkdir(exist_ok=True)
            (scratch / path).replace(folder / path)
    say(f"Wrote {len(files)} files to {folder}; {MANIFEST} lists them")
    return 0


def _is_export(folder: Path) -> bool:
    try:
        return str(json.loads((folder / MANIFEST).read_bytes())["tool"]).startswith("systemone-conformance")
    except (OSError, ValueError, LookupError, TypeError):
        return False


def exported_golden(name: str) -> dict[str, Json]:
    """The stored file names neither the commit nor every revision, so that repinning need not touch it."""

    def exported(case: dict[str, Json]) -> dict[str, Json]:
        revisions = records.span_of_revisions(case.pop("since", None), case.pop("until", None))
        return case if revisions == REVISIONS else {**case, "revisions": [each.name for each in reversed(revisions)]}

    stored = records.stored(name)
    return {**stored, "llama.cpp": COMMIT, "cases": [exported(case) for case in stored["cases"]]}


def _write(root: Path) -> dict[str, str]:
    def relative(path: Path) -> str:
        return path.relative_to(root).as_posix()

    shutil.copytree(schemas.FOLDER, root / "schemas", ignore=shutil.ignore_patterns("*.py", "__pycache__"))
    (root / "golden").mkdir()
    for name in (*PROBES, records.JSON_GROUP):
        (root / f"golden/{name}.json").write_text(records.dump(exported_golden(name)))
    (models := root / "models").mkdir()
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
    manifest = {
        "format": FORMAT,
        "tool": f"systemone-conformance {version('systemone-conformance')}",
        "llama.cpp": COMMIT,
        "revisions": [{"id": revision.id, "name": revision.name} for revision in REVISIONS],
        "tolerance": {"cpu": tolerance.BY_BACKEND["cpu"], "other": tolerance.WIDEST, "derived": derived.EXACT},
        "families": families,
        "projectors": {senses: relative(write_projector(models, senses)) for senses in ("both", "vision")},
        "json": {"golden": "golden/json.json", "model": relative(write_scripted(models))},
        "requirements": [asdict(requirement) for requirement in REQUIREMENTS.values()],
    }
    files = {relative(path): hashlib.sha256(path.read_bytes()).hexdigest() for path in sorted(root.glob("*/*"))}
    (root / MANIFEST).write_text(json.dumps({**manifest, "sha256": files}, indent=1) + "\n")
    return files
