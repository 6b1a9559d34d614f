"""The pinned llama-server, for tests."""

import os
import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from systemone_conformance.commands.check import parse_check_flags
from systemone_conformance.commands.gate import open_gate
from systemone_conformance.core.options import Options
from systemone_conformance.core.setups import USUAL
from systemone_conformance.targets.choosing import choose_target
from systemone_conformance.targets.process import free_port
from systemone_conformance.targets.target import Launch, NotStarted


@contextmanager
def started(model, mmproj=None, *flags, settings=USUAL):
    server = choose_target(Options(flags=flags)).start(Launch(model, mmproj, settings))
    assert not isinstance(server, NotStarted), server
    try:
        yield server
    finally:
        server.stop()


def check_here(*flags, target=None):
    """The report of `check`, run in this process."""
    with open_gate(parse_check_flags(["--jobs", "1", *map(str, flags)]), target) as gate:
        return gate.run(gate.checks)


def asked_by_its_scripts(folder, **variables):
    """What a bundle's ask.sh does on the server of its server.sh, with nothing of this environment."""
    (folder / "python3").unlink(missing_ok=True)
    (folder / "python3").symlink_to(Path(sys.executable).resolve())  # outside any virtual environment
    bare = {"PATH": f"{folder}:{os.defpath}", **variables}
    with free_port() as port:  # the usual one may be someone else's
        for script in folder.glob("*.sh"):
            script.write_text(re.sub(r"(?<=--port )\d+|(?<=127.0.0.1:)\d+", str(port), script.read_text()))
        with subprocess.Popen(["sh", folder / "server.sh"], env=bare, stderr=subprocess.DEVNULL) as server:
            try:
                return subprocess.run(["sh", folder / "ask.sh"], env=bare, capture_output=True, text=True)
            finally:
                server.terminate()
