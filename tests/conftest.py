import os
import subprocess
import sys
from unittest.mock import patch

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("OMP_THREAD_LIMIT", "1")  # ggml's threads spin while they wait for a core that another test has

import hypothesis
import pytest

hypothesis.settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def own_environment():
    """A run in this process sets variables, such as the API key that it finds in a server's flags."""
    with patch.dict(os.environ):
        yield


@pytest.fixture
def cli(tmp_path):
    """Runs the command as a user would, in an empty folder."""

    def run(*arguments, env=None, **options):
        command = [sys.executable, "-m", "systemone_conformance", *map(str, arguments)]
        env = {**os.environ, **(env or {})}
        return subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True, **options)

    return run
