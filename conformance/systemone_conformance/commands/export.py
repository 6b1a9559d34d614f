"""The command `export`."""

from pathlib import Path

import click

from ..core.terminal import say
from ..oracle.export import MANIFEST, export_to
from .flags import format_option


@click.command()
@format_option("gguf: for servers that use a model's template. hf: folders in the makers' format.")
@click.argument("folder", metavar="DIR", type=Path)
def export(folder: Path, format: str) -> None:
    say(f"Wrote {export_to(folder, format)} files to {folder}; {MANIFEST} lists them")
