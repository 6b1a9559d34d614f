import pytest
from systemone_conformance.targets.llama.build import build


@pytest.fixture(scope="session", autouse=True)
def llama_server():
    """The pinned server. Building it also gives the reference its libraries, so no test ever skips."""
    return build() / "llama-server"
