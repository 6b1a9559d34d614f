"""A target that needs no compile: the reference, served over HTTP in this process, with a fault planted in it."""

import threading
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from unittest.mock import patch

from systemone_conformance.commands.gate import Gate
from systemone_conformance.core.options import Options
from systemone_conformance.core.setups import VARIABLE_SETTINGS
from systemone_conformance.core.spool import Spool
from systemone_conformance.diagnosis import probes
from systemone_conformance.diagnosis.readback import asking
from systemone_conformance.oracle.answers import Oracle
from systemone_conformance.own_model.inspecting.inspection import Inspection
from systemone_conformance.run.plan import chosen_checks
from systemone_conformance.targets.capabilities import Capabilities
from systemone_conformance.targets.client import Client
from systemone_conformance.targets.survey import PROBES, Survey
from systemone_conformance.targets.target import Build, Description, NotStarted, Server
from systemone_fixtures.models.replicas.files import replica_reference
from systemone_reference import BadModel
from systemone_reference.families import FAMILIES, LATEST
from systemone_reference.runtime.server import make_server

ON_CPU = Description(build=Build(backend="cpu"))
LIKE_LLAMA = replace(ON_CPU, implementation="llama.cpp")  # it takes the replicas' settings, and says so


class Served(Server):
    def __init__(self, answer, description=ON_CPU):
        self.http = make_server(answer, 0)
        self.http.RequestHandlerClass.log_message = lambda *_: None
        threading.Thread(target=self.http.serve_forever, args=(0.002,), daemon=True).start()
        super().__init__(Client(f"http://127.0.0.1:{self.http.server_port}", 20))
        self._description = description

    def describe(self):
        return self._description

    def stop(self, at_once=False):
        self.http.shutdown()
        self.http.server_close()


@contextmanager
def serving(answer):
    server = Served(answer)
    try:
        yield server.client.url
    finally:
        server.stop()


def probe_in(path):
    """The family and the variant, from the name of a probe's file."""
    family, _, variant = path.stem.removeprefix("probe-").partition(".")
    return family, variant or "main"


def right_model(setup):
    if setup.replica:
        return replica_reference(setup.family, setup.replica, setup.projector)
    return Oracle(Options(), LATEST).model(setup)


@dataclass(frozen=True)
class Planted:
    """`fault(load, setup)` gives the function that answers, or NotStarted; `load()` gives the right model."""

    fault: object
    capabilities: Capabilities = field(default_factory=lambda: Capabilities(settings=VARIABLE_SETTINGS, restarts=True))
    description: Description = ON_CPU
    name: str = "the reference"
    given = {}  # noqa: RUF012
    is_binary = False

    def start(self, launch):
        setup = launch.setup
        if setup.family not in FAMILIES:
            return NotStarted(1, "no such family")
        try:
            answer = self.fault(partial(right_model, setup), setup)
        except BadModel as error:
            return NotStarted(1, str(error), reason="rejected")
        if isinstance(answer, NotStarted):
            return answer
        if self.description.implementation != LIKE_LLAMA.implementation or not setup.replica:
            return Served(answer, self.description)
        keys = (setup.settings.cache_types or ["f16"])[0]
        return Served(answer, replace(self.description, settings=setup.settings, cache_type=keys))

    def command_for(self, launch, port):
        return ["reference", str(launch.model)], {}

    def knowing(self, description):
        return self


def report_on(folder, fault, *cases, description=ON_CPU, reads_back=False, requests=asking.MOST_REQUESTS, **options):
    """The report on the checks that match. There is no survey, so the fault meets only those checks.

    Without `reads_back`, a prompt is read back only where nothing else can tell what is wrong, which saves time.
    """
    chosen = Options(families=(cases[0].split("/")[0],), cases=cases, jobs=1, **options)
    survey = Survey(Planted(fault, description=description), PROBES, description, tuple(FAMILIES))
    checks = chosen_checks(chosen, survey, Spool())
    spare = probes.SPARE_TOKENS if reads_back else 0
    with patch.object(probes, "SPARE_TOKENS", spare), patch.object(asking, "MOST_REQUESTS", requests):
        return Gate(chosen, survey, checks, [], Spool(), Inspection(), folder).run(checks)
