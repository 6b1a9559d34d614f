"""Which model a setup stands for, and the file or folder that a server is given for it."""

import zlib
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from pathlib import Path

from systemone_fixtures.models import folders
from systemone_fixtures.models.file import ModelFile
from systemone_fixtures.models.probes import catalogue, scripted
from systemone_fixtures.models.probes.catalogue import Probe
from systemone_fixtures.models.probes.projector import projector
from systemone_fixtures.models.probes.released import released_probes
from systemone_fixtures.models.readback.heads import read_back_file, silent_projector
from systemone_fixtures.models.replicas import files as replicas
from systemone_fixtures.models.replicas import projector_files
from systemone_fixtures.records import JSON_GROUP

from ..core.setups import Setup
from .llama.source import pinned_source
from .llama.templates import released_templates


@dataclass(frozen=True)
class ProbeFormat:
    """This is one way of making the probes. The golden files hold the answers of OURS alone."""

    released: bool = False  # they have the family's released template, for a server that renders in its own code
    folders: bool = False  # they are in the makers' format

    @cache  # noqa: B019 (the three formats live as long as the process)
    def probes(self, family: str) -> dict[str, Probe]:
        """These are by variant."""
        if self.folders:
            return folders.folder_probes(family, released_templates()[family], pinned_source() / "models")
        if self.released:
            return released_probes(family, released_templates()[family])
        return catalogue.variants(family) | catalogue.unservable(family) | catalogue.with_replicas(family)

    def model_file(self, setup: Setup) -> ModelFile:
        if self == OURS and not setup.is_experiment:
            return catalogue.probe_file(setup.family, setup.variant)
        return _model_file(self, setup.of_the_model)

    def projector_file(self, setup: Setup) -> ModelFile | None:
        return None if not setup.projector else (silent_projector if setup.reader else projector)(setup.projector)

    def write(self, folder: Path, setup: Setup) -> tuple[Path, Path | None]:
        """This writes the model, and its projector if it has one. What is there already is not written again."""
        model, mmproj = (folder / name for name in self.names(setup))
        if setup.replica:
            replicas.write_replica(folder, setup.family, setup.replica)
        elif setup.family == JSON_GROUP:
            scripted.write_scripted(folder)
        elif not model.exists():
            (folders.write_folder if self.folders else ModelFile.write)(self.model_file(setup), model)
        if setup.replica and setup.projector:
            projector_files.write_replica_projector(folder, setup.family, setup.replica, setup.projector)
        elif (seeing := self.projector_file(setup)) and not mmproj.exists():
            seeing.write(mmproj)
        return model, mmproj if setup.projector else None

    def names(self, setup: Setup) -> tuple[str, str]:
        """These name the files of the model and of its projector. The second is empty if it has none."""
        family, replica, senses = setup.family, setup.replica, setup.projector
        if replica:
            mmproj = projector_files.projector_name(family, replica, senses) if senses else ""
            return replicas.file_name(family, replica), mmproj
        model = scripted.FILE_NAME if family == JSON_GROUP else self.name_of(setup)
        return model, f"mmproj-{senses}{'-silent' if setup.reader else ''}.gguf" if senses else ""

    def name_of(self, setup: Setup) -> str:
        parts = [
            catalogue.file_name(setup.family, setup.variant).removesuffix(".gguf"),
            "released" if self.released and not self.folders else "",
            f"read-back-{zlib.crc32(repr(setup.reader).encode()):x}" if setup.reader else "",
            "uncalibrated" if setup.uncalibrated else "",
            "" if self.folders else "gguf",
        ]
        return ".".join(filter(None, parts))


OURS, RELEASED, FOLDERS = ProbeFormat(), ProbeFormat(released=True), ProbeFormat(released=True, folders=True)


@lru_cache(maxsize=4)  # the server's file and the oracle are made from the same one
def _model_file(probe_format: ProbeFormat, setup: Setup) -> ModelFile:
    probe = probe_format.probes(setup.family)[setup.variant]
    if setup.is_experiment and not probe.fixed_calibration:
        probe = replace(probe, temperatures={}, biases={})
    file = catalogue.assemble(probe)
    return read_back_file(file, setup.reader) if setup.reader else file
