"""The command `build`."""

from pathlib import Path

import click

from ..core.terminal import say
from ..targets.llama.build import find_server
from .flags import BACKEND, file_option


@click.command()
@click.option("--backend", type=BACKEND, default="cpu", show_default=True)
@file_option("--source", "A llama.cpp tree to build, instead of downloading the pinned one.", metavar="DIR")
def build(backend: str, source: Path | None) -> None:
    say(str(find_server(None, backend, source)))
