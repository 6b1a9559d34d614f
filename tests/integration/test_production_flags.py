"""The real server as people run it: a right build never fails, and a wrong one still does."""

import shlex
import socket
import subprocess
import time

import pytest
from real_server import check_here, started
from systemone_conformance.core.terminal import CannotRun
from systemone_conformance.reports.outline import verdict_line
from systemone_conformance.targets.client import Client
from systemone_fixtures.models.probes.catalogue import write_probe

SOME = ("--case", "render.json.[oa]*", "--case", "render.floats.not-shortest", "--case", "state.[bs]*")
Q8 = ("-ctk", "q8_0", "-ctv", "q8_0", "-fa", "on")


@pytest.mark.parametrize(
    ("flags", "note", "unchecked"),
    [
        (Q8, "q8_0 KV cache", "too small for (laya)"),
        (("-ctk", "q4_0", "-ctv", "q4_0"), "q4_0 KV cache", "the arithmetic of the q4_0 KV cache (kev)"),
        (("-fa", "off", "-np", "16"), "flash attention off, 16 slots", "slot counts"),
        (("--models-dir", "."), "4 slots", "the router"),
    ],
)
def test_a_right_build_passes_and_the_setting_is_named(flags, note, unchecked):
    report = check_here("--family", "kev", "--family", "laya", *SOME, "--", *flags)
    assert report.verdict == "pass", verdict_line(report)
    assert note in report.settings_note and unchecked in verdict_line(report)


@pytest.mark.parametrize(
    "flags", [("--declare", "families=clef,kev", "--"), ("--declare", "families=kev", "--", "-lv", "1")]
)
def test_a_coarse_cache_is_found_where_the_log_does_not_name_it(flags):
    assert check_here("--case", "kev/render.json.o*", *flags, *Q8).verdict == "pass"


def test_a_config_file_counts_as_flags_do(cli, tmp_path):
    (tmp_path / "llama.cpp").mkdir()
    (tmp_path / "llama.cpp/config.ini").write_text("[*]\ncache-type-k = q8_0\ncache-type-v = q8_0\n")
    done = cli("check", "--family", "lev", *SOME[:2], env={"XDG_CONFIG_HOME": str(tmp_path)})
    assert done.returncode == 0 and "q8_0 KV cache" in done.stdout


def test_a_wrong_build_fails_under_a_coarse_cache():
    wrong = ("--override-kv", "llama.rope.freq_base=float:4000000000")
    assert check_here("--family", "lev", *SOME[:2], "--", *Q8, *wrong).verdict == "fail"


def test_a_running_server_with_a_coarse_cache_is_not_failed(tmp_path):
    with started(write_probe(tmp_path, "lev"), None, *Q8) as server:
        hidden, declared = (
            check_here("--url", server.client.url, *SOME, *more) for more in ((), ["--declare=cache_type=q8_0"])
        )
    assert (hidden.verdict, declared.verdict) == ("incomplete", "incomplete")


def test_a_wrapper_that_drops_the_settings_is_found_out(llama_server):
    command = shlex.join(["env", "-i", str(llama_server), "-m", "{model}", "--port", "{port}", "-t", "1"])
    cases = ("--case", "state.batching.[os]*", "--case", "state.repeat.*", "--case", "media.order.one")
    report = check_here("--launch", command, "--family", "openjev", *cases)
    assert report.verdict == "pass" and {"slot counts", "batch sizes", "media"} <= set(report.unchecked)


def test_a_router_is_reached_by_the_models_name(llama_server, tmp_path):
    write_probe(tmp_path, "lev").rename(tmp_path / "mine.gguf")
    with socket.create_server(("127.0.0.1", 0)) as finder:
        port = finder.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    command = [llama_server, "--models-dir", tmp_path, "--port", str(port), "-t", "1"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as router:
        try:
            while Client(url, 5).status("/health") != 200:
                time.sleep(0.05)
            with pytest.raises(CannotRun, match="model name is missing"):
                check_here("--url", url)
            report = check_here("--url", url, "--model-name", "mine", "--case", "request.json.*", *SOME[:2])
        finally:
            router.terminate()
    assert (report.verdict, report.scope, report.families[0].name) == ("pass", "running-probe", "lev")
