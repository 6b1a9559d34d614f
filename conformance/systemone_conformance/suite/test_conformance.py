"""The suite: one pytest test for each check.

`systemone-conformance check` runs it behind its report. Plain pytest runs it too, and takes the flags of
`check` from SYSTEMONE_OPTIONS:

    SYSTEMONE_OPTIONS="--server ./llama-server --family kev" pytest --pyargs systemone_conformance.suite
"""

import os
import pickle
import shlex
import tempfile
from collections.abc import Iterator
from dataclasses import asdict, astuple
from pathlib import Path

import click
import pytest
from systemone_fixtures.requirements import REQUIREMENTS

from ..checks.bench import Judge
from ..checks.check import Check, execute
from ..cli import settings_from
from ..core.errors import CannotRun
from ..core.findings import FAIL, KNOWN, NOT_JUDGED, PASS, Finding
from ..core.terminal import visible
from ..run.plan import chosen_checks
from ..run.survey import Survey, survey

SURVEY = pytest.StashKey[Survey]()


def _survey(config: pytest.Config) -> Survey:
    if SURVEY not in config.stash:
        if path := os.environ.get("SYSTEMONE_SURVEY"):  # written by `check`, in a folder of its own
            config.stash[SURVEY] = pickle.loads(Path(path).read_bytes())
        else:
            folder = tempfile.TemporaryDirectory(prefix="systemone-")
            config.add_cleanup(folder.cleanup)
            options = shlex.split(os.environ.get("SYSTEMONE_OPTIONS", ""))
            config.stash[SURVEY] = survey(settings_from(options), Path(folder.name))
    return config.stash[SURVEY]


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    try:
        checks = chosen_checks(_survey(metafunc.config))
    except (CannotRun, click.ClickException) as error:
        pytest.exit(str(error), returncode=2)
    # A family stays on one worker, which then starts each of its servers once. A lone one is shared out.
    lone = len({check.setup.family for check in checks}) == 1

    def marks(check: Check) -> list[pytest.MarkDecorator]:
        part = f"{'-'.join(map(str, astuple(check.setup)))}-{check.name == 'generated'}"
        in_worker = hasattr(metafunc.config, "workerinput")
        return [pytest.mark.xdist_group(part if lone else check.setup.family)] if in_worker else []

    metafunc.parametrize("check", [pytest.param(check, id=check.id, marks=marks(check)) for check in checks])


@pytest.fixture(scope="session")
def judge(pytestconfig: pytest.Config) -> Iterator[Judge]:
    found = _survey(pytestconfig)
    running = Judge(found, Path(tempfile.mkdtemp(dir=found.folder)))
    yield running
    running.close()


def test_conformance(check: Check, judge: Judge, request: pytest.FixtureRequest) -> None:
    finding = execute(check, judge)
    if "SYSTEMONE_SURVEY" in os.environ:  # `check` draws the verdict from all the findings together
        request.node.user_properties.append((check.id, {k: v for k, v in vars(finding).items() if v != ""}))
    elif finding.outcome != PASS:
        _tell_pytest(check, finding, judge.settings.strict)


def _tell_pytest(check: Check, finding: Finding, strict: bool) -> None:
    text = visible("\n".join(f"{key}: {value}" for key, value in asdict(finding).items() if value))
    binding = REQUIREMENTS[check.requirement].level == "MUST"
    if binding and (finding.outcome in (FAIL, NOT_JUDGED) or (strict and finding.outcome == KNOWN)):
        pytest.fail(f"{REQUIREMENTS[check.requirement].text}\n{text}", pytrace=False)
    if finding.outcome in (FAIL, KNOWN):
        pytest.xfail(finding.divergence or finding.cause)
    if binding and not finding.optional:
        pytest.fail(f"incomplete: {finding.cause}", pytrace=False)
    pytest.skip(finding.cause)
