"""How the server of each check was started, for the report and for a failure's folder."""

from dataclasses import asdict, replace
from pathlib import Path

from ..core.checks import Invocation, Setup
from ..core.options import Options, without_key
from ..targets.servers import launch_for
from ..targets.survey import Survey

PORT = 8080


def invocation_of(options: Options, survey: Survey, setup: Setup | None) -> Invocation | None:
    """Generated files go by their bare names. None for a server that the suite did not start."""
    if setup is None or not survey.target.capabilities.restarts:
        return None
    model, mmproj = (
        (Path(name) if name else None for name in survey.edition.names(setup)) if not options.model else (None, None)
    )
    launch = launch_for(options, setup, model, mmproj)
    words, variables = survey.target.command_for(replace(launch, verbose=False), PORT)
    return Invocation(
        model=str(launch.model),
        mmproj=str(launch.mmproj or ""),
        command=tuple(map(without_key, words)),
        variables=tuple(without_key(f"{name}={value}") for name, value in variables.items()),
        settings=", ".join(
            f"{name} {value}" for name, value in asdict(launch.settings).items() if value not in (None, False)
        ),
    )
