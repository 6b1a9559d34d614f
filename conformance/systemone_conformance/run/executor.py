"""`check`: survey the target, run the suite in pytest, and gather one report."""

import io
import os
import pickle
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from pathlib import Path

import pytest
from systemone_reference.values import Json

from ..core.errors import CannotRun
from ..core.findings import NOT_JUDGED, Finding
from ..core.known import apply_known, read_known
from ..core.options import Settings
from ..core.processes import cores
from ..core.terminal import note, progress
from ..reports.report import document
from .plan import all_checks, chosen_checks
from .survey import Survey, survey

FEW_CHECKS = 200  # these take less time than starting workers does
SUITE = Path(__file__).parents[1] / "suite"
# The first would write to disk; the others cost time on each of thousands of tests.
UNUSED_PLUGINS = (
    "cacheprovider",
    "logging",
    "warnings",
    "faulthandler",
    "threadexception",
    "unraisableexception",
    "unittest",
    "doctest",
    "junitxml",
)


def run(settings: Settings) -> dict[str, Json]:
    entries = read_known(settings.known) if settings.known else []
    with tempfile.TemporaryDirectory(prefix="systemone-") as folder:
        found = survey(settings, Path(folder))
        started = time.monotonic()
        checks = chosen_checks(found)
        note(f"Running {len(checks):,} checks; {found.build}")
        with progress("Checking") as update:
            usual = min(cores(), 2) if len(checks) > FEW_CHECKS else 1
            jobs = 1 if settings.url or settings.model else settings.jobs or usual
            findings = _run_pytest(found, jobs, lambda done: update(done, len(checks))) if checks else {}
        findings = {
            check.id: findings.get(check.id) or Finding(NOT_JUDGED, cause="the check did not run") for check in checks
        }
        every_id = [check.id for check in all_checks(found, found.families)] if entries else []
    findings, problems = apply_known(findings, entries, every_id, settings.strict)
    return document(settings, found, checks, findings, problems, time.monotonic() - started)


class _Collector:
    def __init__(self, update: Callable[[int], None]) -> None:
        self.findings: dict[str, Finding] = {}
        self._update = update

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.failed:  # the suite's own fault, which says nothing of the server
            name = report.nodeid.partition("[")[2].rpartition("]")[0]
            cause = "an error in the suite itself; please report it"
            self.findings[name] = Finding(NOT_JUDGED, cause=cause, log=report.longreprtext[-3000:])
        elif report.when == "call":
            for name, fields in report.user_properties:
                assert isinstance(fields, dict)
                self.findings[name] = Finding(**fields)
        self._update(len(self.findings))


def _run_pytest(found: Survey, jobs: int, update: Callable[[int], None]) -> dict[str, Finding]:
    """Nothing of the user's folder or environment may reach pytest, and it leaves nothing there."""
    (found.folder / "survey.pickle").write_bytes(pickle.dumps(found))
    (found.folder / "pytest.ini").write_text("[pytest]\nmarkers = xdist_group\n")
    arguments = [str(SUITE / "test_conformance.py"), "-c", str(found.folder / "pytest.ini"), "-q", "--tb=short"]
    arguments += ["--rootdir", str(SUITE), "--confcutdir", str(SUITE), "--noconftest", "--assert=plain", "--capture=no"]
    arguments += [f"-pno:{plugin}" for plugin in UNUSED_PLUGINS]
    arguments += ["-p", "xdist.plugin", "-n", str(jobs), "--dist", "loadgroup"] if jobs > 1 else []
    variables = {
        "SYSTEMONE_SURVEY": str(found.folder / "survey.pickle"),
        "PYTEST_DEBUG_TEMPROOT": str(found.folder),
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "PYTEST_ADDOPTS": "",
        "PYTEST_PLUGINS": "",
        "PYTHONSAFEPATH": "1",
    }
    collector, output = _Collector(update), io.StringIO()
    with _environment(variables), redirect_stdout(output):
        status = pytest.main(arguments, plugins=[collector])
    if status == pytest.ExitCode.INTERRUPTED and "KeyboardInterrupt" in output.getvalue():
        raise KeyboardInterrupt
    if not collector.findings:
        raise CannotRun(f"the suite did not start; please report this:\n{output.getvalue()[-3000:]}")
    return collector.findings


@contextmanager
def _environment(variables: Mapping[str, str]) -> Iterator[None]:
    before = dict(os.environ)
    os.environ.update(variables)
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)
