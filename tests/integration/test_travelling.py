"""A failure's folder shows it without this tool, and a server behind a wrapper is checked in full."""

import json
import os
import socket
import subprocess
import sys

from real_server import check_here
from systemone_conformance.targets.llama.build import build

# As a container does, it passes on no variable, and has the models under another path and no other.
CONTAINER = """
import os, sys
mounted, *command = sys.argv[1:]
assert not any(word.startswith(mounted) for word in command)
os.execve("/usr/bin/env", ["env", *(word.replace("/models/", mounted + "/") for word in command)], {})
"""


def test_a_failures_folder_shows_it_with_only_a_shell_and_curl(tmp_path):
    cases = ("--revision", "pinned", "--strict", "--case", "kev/render.floats.not-shortest")
    assert check_here(*cases, "--bundle", tmp_path / "bundle").verdict == "fail"
    (folder,) = (tmp_path / "bundle").glob("01-*")
    moved = folder.rename(tmp_path / "elsewhere")
    with socket.socket() as finder:
        finder.bind(("127.0.0.1", 0))
        port = str(finder.getsockname()[1])
    for script in moved.glob("*.sh"):  # 8080 may be someone else's
        script.write_text(script.read_text().replace("8080", port))
    bare = {"PATH": os.defpath}
    with subprocess.Popen(["sh", moved / "server.sh"], env=bare, stderr=subprocess.DEVNULL) as server:
        try:
            got = json.loads(subprocess.run(["sh", moved / "ask.sh"], env=bare, capture_output=True).stdout)
        finally:
            server.terminate()
    right = json.loads((moved / "right-reply.json").read_text())
    assert got["usage"]["input_tokens"] > right["usage"]["input_tokens"]
    assert f"{got['usage']['input_tokens']} input tokens instead of" in (moved / "issue.md").read_text()


def test_a_server_that_gets_no_variable_and_other_paths_is_checked_in_full(tmp_path):
    (tmp_path / "container.py").write_text(CONTAINER)
    (shared := tmp_path / "shared").mkdir()
    server = f"{{variables}} {build() / 'llama-server'} -m {{model}} --host 127.0.0.1 --port {{port}} {{settings}}"
    launch = ("--launch", f"{sys.executable} {tmp_path / 'container.py'} {shared} {server}")
    cases = ("media.order.one", "state.batching.small-batches", "replica.attention.q8_0-flash", "replica.graph.threads")
    flags = ("--folder", shared, "--folder-as", "/models", "--family", "openjev", *(f"--case={case}" for case in cases))
    report = check_here(*launch, *flags)
    assert [result.outcome for result in report.results] == ["pass"] * len(cases)
    assert report.build.backend == "cpu" and not any(shared.iterdir())
