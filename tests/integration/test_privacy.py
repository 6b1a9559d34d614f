"""Secrets and private rows reach no report, and nothing that others may read."""

import json
import signal
import subprocess
import sys
import time
from functools import partial

import pytest
from serving import serving
from systemone_conformance.divergences.variations import floats
from systemone_conformance.targets.llama.build import find_server
from systemone_fixtures.cases.case import body
from systemone_fixtures.models.probes.catalogue import write_probe
from systemone_fixtures.references import reference
from systemone_reference import load, respond

FORMS = ("--json", "r.json", "--junit", "r.xml", "--markdown", "r.md", "--html", "r.html", "--bundle", "bundle")


def files_with(text, folder):
    return {path.name: path for path in folder.rglob("*") if path.is_file() and text.encode() in path.read_bytes()}


@pytest.mark.parametrize("mode", [0o600, 0o644])
def test_a_failing_row_is_as_private_as_its_file(mode, cli, tmp_path):
    (tmp_path / "mine.json").write_text(body({"patient": "Ada", "total": 1234567.5}))
    (tmp_path / "mine.json").chmod(mode)
    path = write_probe(tmp_path, "openjev")
    with load(path) as model, serving(partial(respond, floats("{:g}".format)(model))) as url:
        own = ("--model", path, "--requests", "mine.json", "--case", "model.parity.*")
        done = cli("check", "--url", url, *own, *FORMS)
    assert done.returncode == 1 and "floats keep 6 digits" in done.stdout
    found = files_with("1234567", tmp_path)
    assert "issue.md" not in found and found["request.json"].stat().st_mode & 0o077 == 0
    assert ("1234567" in done.stdout + done.stderr) == (mode == 0o644)
    assert found.keys() - {"mine.json", "request.json"} == (set(FORMS[1:8:2]) if mode == 0o644 else set())
    saved = next(each["request_file"] for each in json.loads((tmp_path / "r.json").read_text())["results"])
    assert "1234567" in (tmp_path / saved).read_text() and (tmp_path / saved).stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("launched", [False, True])
def test_no_secret_of_the_servers_command_is_shown(launched, cli, tmp_path):
    server, secrets = find_server(None, "cpu", None), ["first-key", "second-key", "hf_secret", "other-secret"]
    flags = ["--api-key", "first-key,second-key", "--hf-token", "hf_secret"]
    launch = (
        f"env HF_TOKEN=hf_secret DB_PASSWORD='other-secret' {server} -m {{model}} --port {{port}} {' '.join(flags)}"
    )
    target = ["--launch", launch] if launched else ["--server", server, "--", *flags]
    done = cli("check", "--strict", "--family", "openjev", "--case", "render.*", *FORMS, *target)
    assert done.returncode == 1 and list((tmp_path / "bundle").glob("*/server.sh"))
    assert [each for each in secrets if each in done.stdout + done.stderr or files_with(each, tmp_path)] == []


def test_the_sdk_sends_nothing_to_a_proxy(cli):
    proxied = []
    with serving(partial(respond, reference("openjev"))) as url, serving(proxied.append) as proxy:
        env = {"HTTP_PROXY": proxy, "http_proxy": proxy, "NO_PROXY": "", "no_proxy": ""}
        done = cli("check", "--url", url, "--case", "advisory.sdk.answers", "--json", "/dev/stdout", env=env)
    assert not proxied and '"outcome": "pass"' in done.stdout


def test_a_hangup_leaves_nothing_behind(tmp_path):
    command = [sys.executable, "-m", "systemone_conformance", "check", "--family", "kev", "--folder", tmp_path]
    restore = partial(signal.signal, signal.SIGHUP, signal.SIG_DFL)  # the tests may run under nohup
    with subprocess.Popen(command, preexec_fn=restore) as run:
        while run.poll() is None and not list(tmp_path.glob("*/*.gguf")):
            time.sleep(0.05)
        run.send_signal(signal.SIGHUP)
    assert run.returncode == 130 and not list(tmp_path.iterdir())
