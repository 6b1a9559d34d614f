"""Runs checks in this process against the reference, served over HTTP, with a fault planted in it."""

import threading
from contextlib import contextmanager
from pathlib import Path

from systemone_conformance.checks.bench import Judge
from systemone_conformance.checks.check import execute
from systemone_conformance.core.options import Settings
from systemone_conformance.run.plan import chosen_checks
from systemone_conformance.run.survey import PROBES, Survey
from systemone_conformance.targets.client import Client
from systemone_conformance.targets.llama.log import Build
from systemone_conformance.targets.process import NotStarted, Server
from systemone_conformance.targets.servers import Bench
from systemone_fixtures.references import References
from systemone_reference import BadModel
from systemone_reference.families import FAMILIES
from systemone_reference.server import make_server


class Served(Server):
    def __init__(self, answer):
        self._http = make_server(answer, 0)
        self._http.RequestHandlerClass.log_message = lambda *_: None
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()
        super().__init__(Client(f"http://127.0.0.1:{self._http.server_port}", 20))

    def stop(self):
        self._http.shutdown()
        self._http.server_close()


@contextmanager
def serving(answer):
    server = Served(answer)
    try:
        yield server.client.url
    finally:
        server.stop()


class FaultyBench(Bench):
    """`fault(load, setup)` gives the function that answers; `load()` gives the right model."""

    def __init__(self, survey, folder, fault):
        super().__init__(survey, folder)
        self._fault, self._references = fault, References(folder, exact=False)

    def _launch(self, setup):
        try:
            return Served(
                self._fault(lambda: self._references.get(setup.family, setup.variant, setup.projector), setup)
            )
        except BadModel as error:
            raise NotStarted("it exited", f"failed to init decision model: {error}") from None


def findings(folder: Path, fault, *cases, build=None, **settings):
    """The finding of each check that matches, by id."""
    family = cases[0].split("/")[0]
    chosen = Settings(families=(family,), cases=cases, **settings)
    survey = Survey(chosen, folder, PROBES, build or Build(backend="cpu"), tuple(FAMILIES), "pinned")
    judge = Judge(survey, folder)
    judge.bench = FaultyBench(survey, folder, fault)
    try:
        return {check.id: execute(check, judge) for check in chosen_checks(survey)}
    finally:
        judge.close()
        judge.bench._references.close()
