"""Outputs that are no plain files, an echoed key, children that wander off, and errors that nobody foresaw."""

import html
import json
import os
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import quote

import pytest
from systemone_conformance import cli
from systemone_conformance.core.options import KEY_VARIABLE, OTHER_SECRETS, Options, without_key
from systemone_conformance.core.processes import Child
from systemone_conformance.core.setups import CheckId
from systemone_conformance.core.storage import replacing, require_writable, write_text
from systemone_conformance.core.terminal import CannotRun, note, one_line, say, shorten
from systemone_conformance.oracle import export
from systemone_conformance.reports.repeating import command_for
from systemone_conformance.targets.capabilities import Capabilities
from systemone_conformance.targets.client import Client
from systemone_conformance.targets.command import parse_launch
from systemone_conformance.targets.llama.output import last_words
from systemone_conformance.targets.llama.server import LlamaServer
from systemone_conformance.targets.process import Process

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
KEY = "Zq81Xw/Jk37Vb\"Hn55Tr\\Pd20Ls+Gm64Yc&Fu93'Wa07Ke"


def write_by_scratch(path, text):
    with replacing(path) as scratch:
        scratch.write_text(text)


@pytest.mark.parametrize("write", [write_text, write_by_scratch])
class TestOutputs:
    def test_a_link_stays_and_its_file_keeps_its_mode(self, write, tmp_path):
        (tmp_path / "private").touch(0o640)
        for name in ("private", "new"):
            (link := tmp_path / f"to-{name}").symlink_to(name)
            require_writable([link], [])
            write(link, "text")
            assert link.is_symlink() and (tmp_path / name).read_text() == "text"
        assert (tmp_path / "private").stat().st_mode & 0o777 == 0o640
        assert len(list(tmp_path.iterdir())) == 4

    def test_a_fifo_is_written_through(self, write, tmp_path):
        os.mkfifo(fifo := tmp_path / "fifo")
        require_writable([fifo], [])
        with os.fdopen(os.open(fifo, os.O_RDONLY | os.O_NONBLOCK)) as reader:
            write(fifo, "text")
            assert fifo.is_fifo() and reader.read() == "text"

    @linux_only
    def test_standard_output_keeps_what_comes_before_and_after(self, write, tmp_path, capfd):
        (link := tmp_path / "out").symlink_to("/proc/self/fd/1")
        require_writable([link], [])
        say("before")
        write(link, "text\n")
        say("after")
        assert link.is_symlink() and capfd.readouterr().out == "before\ntext\nafter\n"

    def test_the_longest_name(self, write, tmp_path):
        write(path := tmp_path / ("n" * 255), "text")
        assert path.read_text() == "text"


@contextmanager
def without_privileges():
    user = os.geteuid()
    os.seteuid(user or 65534)
    try:
        yield
    finally:
        os.seteuid(user)


def test_what_cannot_be_written_is_found_first():
    with without_privileges(), tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "shut").mkdir()
        (folder / "shut/old").touch()
        (folder / "shut").chmod(0o555)
        (folder / "link").symlink_to("shut/new")
        (folder / "loop").symlink_to("loop")
        for path in ("shut/old", "shut/new", "link", "loop", "shut", "absent/new", "shut/old/new"):
            with pytest.raises(CannotRun, match="cannot write"):
                require_writable([folder / path], [])


def test_an_export_that_was_cut_off_runs_again(tmp_path, monkeypatch):
    def write_models(root):
        (root / "models/m").write_text("model")
        return {}

    if not (child := os.fork()):
        try:  # killed after the files were moved, and before the manifest
            move = Path.replace
            Path.replace = lambda old, new: os._exit(9) if new.name == export.MANIFEST else move(old, new)
            export.export_to(tmp_path, write_models)
        finally:
            os._exit(1)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 9
    assert export.export_to(tmp_path, write_models) == len(
        json.loads((tmp_path / export.MANIFEST).read_text())["sha256"]
    )
    assert sorted(path.name for path in tmp_path.iterdir()) == ["manifest.json", "models", "schemas"]


@pytest.fixture
def key(monkeypatch):
    monkeypatch.setenv(KEY_VARIABLE, KEY)
    return KEY


def leaks(text):
    return any(KEY[start : start + 4] in text for start in range(len(KEY) - 3))


@pytest.mark.parametrize(
    "spell",
    [
        *(str, repr, json.dumps, quote, html.escape, shlex.quote),
        lambda key: repr(json.dumps(key).replace("/", "\\/")),
        lambda key: json.dumps(key).replace("&", "\\u0026"),
        lambda key: quote(quote(key, safe="")),
    ],
)
def test_no_cut_leaves_a_part_of_the_key(spell, key):
    for before in range(130, 301, 7):
        text = "." * before + spell(key) + "." * 300
        assert not leaks(shorten(text) + last_words(text) + described(text[100:]).build.version)


def described(build_info):
    client = SimpleNamespace(look=lambda route: {"build_info": build_info})
    return LlamaServer(client).describe()


@pytest.mark.parametrize("variable", [KEY_VARIABLE, OTHER_SECRETS])
def test_the_end_of_a_log_does_not_start_within_a_secret(variable, monkeypatch):
    monkeypatch.setenv(variable, KEY)
    server = Process(Client("", 1), ["printf", "%s", "." * 999 + KEY + "."], os.environ)
    try:
        server._child.process.wait()
        for _ in range(700):
            os.write(server._log.fileno(), b".")  # the line grows, so the cut moves through it
            assert server.log(1) and not leaks(without_key(server.log(1)))
    finally:
        server.stop()


def test_a_short_key_is_replaced_only_once(monkeypatch):
    monkeypatch.setenv(KEY_VARIABLE, "KEY")
    assert without_key(shorten("a KEY")) == f"a ${KEY_VARIABLE}"


def test_a_repeat_command_runs_as_printed_without_showing_the_key(key):
    options = Options(launch=f"server --api-key {key} {{model}} {{port}}", flags=("--api-key", key))
    command = without_key(command_for(options, CheckId("kev", "render.text", "sentence")))
    script = command.replace("systemone-conformance", "printf '%s\\n'", 1)
    words = subprocess.run(["sh", "-c", script], capture_output=True, text=True).stdout.splitlines()
    assert not leaks(command) and options.launch in words and words[-1] == key


@pytest.mark.parametrize(
    "launch", ["server \\\n  -m {model} --port {port}", "sh -c 'cd /\nserver {model} {port} \\n é'"]
)
def test_a_repeat_command_is_one_line_whatever_its_words(launch):
    command = one_line(command_for(Options(launch=launch), CheckId("kev", "render.text", "sentence")))
    script = command.replace("systemone-conformance", "printf '%s\\0'", 1)
    assert launch in subprocess.run(["sh", "-c", script], capture_output=True, text=True).stdout.split("\0")
    assert "\n" not in parse_launch(launch, Capabilities())[0]


def test_a_servers_words_start_no_command_of_a_ci_runner(capsys):
    words = "b1\n  ::error::x ##[error]y"
    assert "\n" not in described(words).build.version
    say(words)
    note(words)
    out, err = capsys.readouterr()
    assert err.count("\n") == 1 and "##[" not in out + err
    assert not [line for line in (out + err).splitlines() if line.lstrip().startswith("::")]


# `timeout` moves to a process group of its own, and takes what it starts along.
WANDERER = ["sh", "-c", "timeout 60 sh -c 'echo $$ > pid; exec sleep 60' & wait"]
PARENT = """
import os, subprocess, sys
from systemone_conformance.core.processes import Child
class Unlucky(subprocess.Popen):
    def __init__(self, command, **options):
        super().__init__(command, **options)
        if command == sys.argv[2:] and sys.argv[1] == "as it starts":
            sys.stdin.read()
subprocess.Popen = Unlucky
child = Child(sys.argv[2:], subprocess.DEVNULL)
sys.stdin.read()
"""


def eventually(condition):
    deadline = time.monotonic() + 20
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.005)
    return found


def is_alive(pid):
    with suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    return False


def started_in(folder):
    pid = int(eventually(lambda: (folder / "pid").exists() and (folder / "pid").read_text()))
    assert is_alive(pid)
    return pid


@linux_only
def test_stopping_a_child_ends_what_left_its_group_and_nothing_else(tmp_path):
    with Child(["sleep", "60"], subprocess.DEVNULL) as bystander:
        with Child(WANDERER, subprocess.DEVNULL, cwd=tmp_path):
            pid = started_in(tmp_path)
        eventually(lambda: not is_alive(pid))
        assert bystander.process.poll() is None


@linux_only
@pytest.mark.parametrize("when", ["later", "as it starts"])
def test_being_killed_ends_it_too(when, tmp_path):
    with subprocess.Popen([sys.executable, "-c", PARENT, when, *WANDERER], cwd=tmp_path, stdin=subprocess.PIPE) as us:
        pid = started_in(tmp_path)
        us.kill()
    eventually(lambda: not is_alive(pid))


@pytest.mark.parametrize(
    ("error", "words"),
    [
        (KeyError(KEY), "unexpected KeyError"),
        (MemoryError(), "not enough memory"),
        (CannotRun("refused\n::error::x"), "refused"),
    ],
)
def test_any_error_is_one_line_and_no_verdict(error, words, key, monkeypatch, capsys):
    def fail(*_):
        raise error

    def run():
        with pytest.raises(SystemExit, match=r"^2$"):
            cli.main()
        return capsys.readouterr().err

    monkeypatch.setattr("systemone_conformance.commands.export.export_to", fail)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    monkeypatch.setattr(sys, "argv", ["systemone-conformance", "export", "folder"])
    said = run()
    assert said.count("\n") == 1 and words in said and not leaks(said)
    monkeypatch.setenv("SYSTEMONE_TRACEBACK", "1")
    said = run()
    assert "Traceback" in said and not leaks(said)


def test_a_closed_pipe_is_no_verdict():
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "wb") as closed:
        done = subprocess.run([sys.executable, "-m", "systemone_conformance", "--help"], stdout=closed)
    assert done.returncode == 2
