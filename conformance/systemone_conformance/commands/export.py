"""The command `export`."""

from pathlib import Path

import click
from systemone_fixtures.models import folders
from systemone_fixtures.records import JSON_GROUP
from systemone_reference.families import FAMILIES
from systemone_reference.values import Json

from ..checks.trials.exporting import write_trials
from ..core.terminal import CannotRun, say
from ..oracle.export import MANIFEST, export_to, write_folders, write_ggufs
from .flags import family_name, format_option, text_option


@click.command()
@format_option("gguf: for servers that use a model's template. hf: folders in the makers' format.")
@text_option("--family", "NAME", "Only this family, and with its replicas. Repeatable.", "names", multiple=True)
@click.option("--all-types", is_flag=True, help="Also its replicas of rarer weight types and of the released sizes.")
@click.argument("folder", metavar="DIR", type=Path)
def export(folder: Path, format: str, names: tuple[str, ...], all_types: bool) -> None:
    possible = list(folders.FAMILIES) if format == "hf" else [*FAMILIES, JSON_GROUP]
    chosen = list(dict.fromkeys(family_name(name, [JSON_GROUP]) for name in names))
    if all_types and (format == "hf" or not chosen):
        raise CannotRun("--all-types is about the replicas, which need --family and GGUF files")
    if lacking := [name for name in chosen if name not in possible]:
        raise CannotRun(f"--format hf is not possible for {lacking[0]}, only for {', '.join(possible)}")

    def write(root: Path) -> dict[str, Json]:
        written = (write_folders if format == "hf" else write_ggufs)(root, chosen or possible)
        for family in written["families"] if chosen and format == "gguf" else ():
            written["families"][family]["replicas"] = write_trials(root, family, all_types)
        return written

    say(f"Wrote {export_to(folder, write)} files to {folder}; {MANIFEST} lists them")
