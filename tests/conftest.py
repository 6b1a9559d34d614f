import os
import subprocess
import sys

import hypothesis
import pytest
from systemone_conformance.targets.llama.build import build
from systemone_fixtures.references import References

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
hypothesis.settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def llama_server():
    """The pinned server. Building it also gives the reference its libraries, so no test ever skips."""
    return build() / "llama-server"


@pytest.fixture(scope="session")
def probes(tmp_path_factory):
    references = References(tmp_path_factory.mktemp("probes"))
    yield references
    references.close()


@pytest.fixture
def cli(tmp_path):
    """Runs the command as a user would, in an empty folder."""

    def run(*arguments, env=None, **options):
        command = [sys.executable, "-m", "systemone_conformance", *map(str, arguments)]
        env = {**os.environ, **(env or {})}
        return subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True, timeout=900, **options)

    return run
