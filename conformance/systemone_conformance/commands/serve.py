"""The command `serve`."""

from functools import partial
from pathlib import Path

import click
from systemone_reference import respond
from systemone_reference.runtime.server import make_server

from ..core.terminal import CannotRun, note
from ..oracle.answers import model_or_probe, under_rules
from .flags import model_options


@click.command()
@model_options
@click.option("--port", type=click.IntRange(0, 65535), default=8080, metavar="N", show_default=True)
def serve(
    model: Path | None, family: str | None, mmproj: Path | None, revision: str | None, rules: str, port: int
) -> None:
    with model_or_probe(model, family, mmproj, revision, rules) as opened:
        try:
            server = make_server(partial(respond, under_rules(opened, rules)), port)
        except OSError as error:
            raise CannotRun(f"cannot listen on port {port} ({error.strerror}): choose another with --port") from None
        with server:
            note(f"Serving {opened.name} at http://127.0.0.1:{server.server_port}/v1/systemone")
            server.serve_forever()
