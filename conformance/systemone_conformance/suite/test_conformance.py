"""The checks as pytest tests, with the flags of `check` in SYSTEMONE_OPTIONS:

    SYSTEMONE_OPTIONS="--server ./llama-server --family kev" pytest --pyargs systemone_conformance.suite

The selected checks are run together, as `check` runs them, and each test then gives one result.
"""

import json
import os
import shlex
from collections.abc import Iterator
from contextlib import ExitStack

import click
import pytest
from filelock import FileLock

from ..commands.check import parse_check_flags
from ..commands.gate import Gate, open_gate
from ..core.options import without_key
from ..core.terminal import CannotRun, visible
from ..reports.outline import Group, verdict_line
from ..reports.report import Report, Result, as_json, from_document
from ..reports.verdict import counts

GATE = pytest.StashKey[Gate]()


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    config, cleanup = metafunc.config, ExitStack()
    config.add_cleanup(cleanup.close)
    try:
        options = parse_check_flags(shlex.split(os.environ.get("SYSTEMONE_OPTIONS", "")))
        gate = config.stash[GATE] = cleanup.enter_context(open_gate(options))
    except (CannotRun, click.ClickException) as error:
        pytest.exit(visible(without_key(str(error))), returncode=2)
    metafunc.parametrize("check", [str(check.id) for check in gate.checks] or ["no check was run"])


@pytest.fixture(scope="session")
def results(request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory) -> Iterator[dict[str, Result]]:
    gate = request.config.stash[GATE]
    selected = {item.callspec.params.get("check") for item in request.session.items if hasattr(item, "callspec")}

    def run() -> Report:
        return gate.run([check for check in gate.checks if str(check.id) in selected])

    if hasattr(request.config, "workerinput"):  # under pytest-xdist, the first worker to come runs them for all
        shared = tmp_path_factory.getbasetemp().parent / "systemone-report.json"
        with FileLock(shared.with_suffix(".lock")):
            if not shared.exists():
                shared.write_text(as_json(run()))
        report = from_document(json.loads(shared.read_text()))
    else:
        report = run()
    if terminal := request.config.pluginmanager.get_plugin("terminalreporter"):
        request.config.add_cleanup(lambda: terminal.write_line(visible(verdict_line(report))))

    yield {result.id: result for result in report.results}
    # A stale list, or a run in which nothing counted, fails no single test.
    if report.verdict != "pass" and not any(counts(r) and not r.fine for r in report.results):
        pytest.fail(visible("\n".join([*report.reasons, verdict_line(report)])), pytrace=False)


def test_conformance(check: str, results: dict[str, Result]) -> None:
    result = results.get(check) or pytest.skip(check)
    if counts(result) and not result.fine:
        facts = [f"{name}: {text}" for name, text in Group("", [result]).facts()]
        pytest.fail(visible("\n".join([f"{result.outcome}: {result.cause}", *facts])), pytrace=False)
    if result.outcome in ("fail", "known"):
        pytest.xfail(visible(result.listed or result.divergence or result.cause))
    if result.outcome != "pass":
        pytest.skip(visible(result.cause))
