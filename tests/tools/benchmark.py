"""Speed, each figure beside its baseline from the same run. Run by `tox -e benchmark`.

benchmark.py [suite] [profile] [masks] [reference MODEL REQUESTS]
"""

import http.client
import io
import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, redirect_stderr
from functools import partial
from pathlib import Path
from unittest.mock import patch

from systemone_conformance.core.options import EXAMPLES
from systemone_conformance.core.processes import cores
from systemone_conformance.core.setups import SERVED
from systemone_conformance.own_model.reading.requests import read_requests
from systemone_conformance.targets.command import CommandTarget
from systemone_conformance.targets.llama.source import pinned_source
from systemone_conformance.targets.servers import Servers
from systemone_fixtures.models.probes.catalogue import write_probe, write_projector
from systemone_fixtures.records import encode, golden
from systemone_reference import load, respond
from systemone_reference.constrained import START, TokenMasks, advance
from systemone_reference.families import FAMILIES

ROOT = Path(__file__).parents[2]
sys.path.append(str(ROOT / "tests/support"))
from guidance import Guidance  # noqa: E402
from real_server import check_here, started  # noqa: E402

RELEASE = "dcb9819"


def timed(work, *arguments):
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def command(*arguments, env=None):
    subprocess.run(
        [sys.executable, "-m", "systemone_conformance", *arguments], check=True, capture_output=True, env=env
    )


@contextmanager
def released():
    """The environment in which the command is the release's, taken from this repository's history."""
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.run(["git", "archive", RELEASE], cwd=ROOT, check=True, capture_output=True).stdout
        subprocess.run(["tar", "x", "-C", folder], input=archive, check=True)
        subprocess.run([sys.executable, "-m", "compileall", "-q", folder], check=True)
        path = os.pathsep.join(f"{folder}/{part}" for part in ("reference", "fixtures", "conformance"))
        yield {**os.environ, "PYTHONPATH": path}


def post(server, body):
    connection = http.client.HTTPConnection(server.client.url.removeprefix("http://"))
    connection.request("POST", "/v1/systemone", body)
    connection.getresponse().read()
    connection.close()


def bare_replay():
    """Seconds for the golden requests at as many jobs as `check` takes, with no file written and no reply read."""

    def replay(files):
        with started(*files) as server:
            for request in by_files[files]:
                post(server, encode(request))

    with tempfile.TemporaryDirectory() as name, ThreadPoolExecutor(cores()) as pool:
        by_files = {}
        for family in FAMILIES:
            beyond_the_logic = ("replica.", "model.loads.")
            for record in (each for each in golden(family).values() if not each.id.startswith(beyond_the_logic)):
                mmproj = write_projector(Path(name), record.projector) if record.projector else None
                by_files.setdefault((write_probe(Path(name), family, record.variant), mmproj), []).append(
                    record.request
                )
        return timed(lambda: list(pool.map(replay, by_files)))


def peak_memory(*arguments):
    """The most that the command and all its descendants held together, in MB. Linux only."""
    peak, done = 0, threading.Event()

    def held(pid):
        try:
            children = " ".join(path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/children")).split()
            return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") + sum(
                map(held, children)
            )
        except OSError:
            return 0

    def watch():
        nonlocal peak
        while not done.wait(0.2):
            peak = max(
                peak,
                held(os.getpid()) - int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE"),
            )

    threading.Thread(target=watch).start()
    try:
        command(*arguments)
        return peak / 1e6
    finally:
        done.set()


def suite():
    print(f"--help                     {min(timed(command, '--help') for _ in range(5)):.2f} s")
    families = [("--family", name) for name in ("kev", "openjev", "laya", "clef", "lfm2-d1-omni")]
    with released() as env:
        for flags in [(), *families]:
            held = peak_memory("check", *flags)  # in a run of its own, since watching takes time
            seconds, before = timed(command, "check", *flags), timed(partial(command, env=env), "check", *flags)
            ratio = f"beside {RELEASE}'s {before:.1f} s: {seconds / before:.2f} times"
            print(f"{' '.join(['check', *flags]):<29}{seconds:.1f} s {ratio}; {held:.0f} MB", flush=True)
    one_case = ("check", "--family", "kev", "--case", "render.floats.whole")
    print(f"one case                   {min(timed(command, *one_case) for _ in range(3)):.2f} s")
    bare, checked = bare_replay(), timed(command, "check", "--golden-only", "--no-replicas")
    print(f"golden files, {cores()} jobs       {checked:.0f} s, bare replay {bare:.0f} s: {checked / bare:.2f} times")
    properties = ("check", "--family", "openjev", "--case", "*.generated", "--examples")
    usual, five, ten = (timed(command, *properties, str(EXAMPLES * n)) for n in (1, 5, 10))
    slopes = (five - usual) / 4, (ten - five) / 5
    print(
        "--examples 1, 5, 10 times  {:.1f}, {:.1f}, {:.1f} s: each step {:.2f} s, then {:.2f} s".format(
            usual, five, ten, *slopes
        )
    )


def profile():
    """Where the default check's time goes, with one job, so that the parts add up."""
    spent = Counter()

    def timing(owner, name):
        usual = getattr(owner, name)

        def timed_method(*arguments):
            spent[name] -= time.perf_counter()
            try:
                return usual(*arguments)
            finally:
                spent[name] += time.perf_counter()

        return patch.object(owner, name, timed_method)

    before = os.times()
    with timing(CommandTarget, "start"), timing(Servers, "send_together"), redirect_stderr(io.StringIO()):
        check_here("--jobs", "1")
    user, system, their_user, their_system, seconds = (now - then for now, then in zip(os.times(), before, strict=True))
    own, theirs = user + system, their_user + their_system
    print(f"processor time             the suite {own:.0f} s, the servers {theirs:.0f} s: {own / (own + theirs):.0%}")
    print(f"one job                    {seconds:.0f} s: {spent['send_together']:.0f} s for replies, ", end="")
    print(f"{spent['start']:.0f} s for servers to start")


def masks():
    path = pinned_source() / "models/ggml-vocab-qwen2.gguf"
    start = time.perf_counter()
    ours = TokenMasks.from_gguf(path)
    middle = time.perf_counter()
    theirs = Guidance(ours)
    print(
        f"set-up, {len(ours.pieces):,} tokens     {middle - start:.1f} s, loading included; "
        f"llguidance {time.perf_counter() - middle:.1f} s"
    )
    document = '{"name": "Tür \\"A\\"", "sizes": [1.5e3, -2, {"ok": true}], "tags": [], "note": null}'.encode()
    prefixes = [document[:n] for n in range(len(document))]
    own = [timed(ours.mask, advance(START, prefix)) * 1e3 for prefix in prefixes]
    other = [timed(theirs.after(prefix).compute_bitmask) * 1e3 for prefix in prefixes]
    for name, pick in (("median", statistics.median), ("slowest", max)):
        print(
            f"{name + ' mask':<27}{pick(own):.3f} ms; llguidance {pick(other):.3f} ms: "
            f"{pick(own) / pick(other):.2f} times"
        )


def reference(model, requests):
    bodies = [written.text.encode() for written in read_requests(requests)]
    with started(Path(model), settings=SERVED) as server, load(model) as loaded:
        # In turns, so that a busy machine slows both alike.
        times = [(timed(respond, loaded, body), timed(post, server, body)) for body in bodies]
    ours, theirs = map(sum, zip(*times, strict=True))
    print(
        f"reference, {len(bodies)} requests     {ours:.1f} s beside llama-server's {theirs:.1f} s: "
        f"{ours / theirs:.2f} times"
    )


if __name__ == "__main__":
    words = sys.argv[1:] or ["suite", "profile", "masks"]
    for part in (suite, profile, masks):
        if part.__name__ in words:
            part()
    if "reference" in words:
        reference(*words[words.index("reference") + 1 :])
