"""The pinned llama-server, for tests."""

from contextlib import contextmanager

from systemone_conformance.commands.check import parse_check_flags
from systemone_conformance.commands.gate import open_gate
from systemone_conformance.core.options import Options
from systemone_conformance.core.setups import USUAL
from systemone_conformance.targets.choosing import choose_target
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
