"""Speed, each figure beside its baseline from the same run. Run by `tox -e benchmark`.

benchmark.py [suite] [masks] [reference MODEL REQUESTS]
"""

import http.client
import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

from systemone_conformance.core.options import Settings
from systemone_conformance.targets.llama.build import build
from systemone_conformance.targets.llama.source import pinned_source
from systemone_conformance.targets.process import FOR_PROBES, FOR_REAL_MODELS, launch
from systemone_conformance.tools.reading.requests import read_requests
from systemone_fixtures.probes.catalogue import write_probe, write_projector
from systemone_fixtures.records import encode, golden
from systemone_reference import load, respond
from systemone_reference.constrained import START, TokenMasks, advance
from systemone_reference.families import FAMILIES

sys.path.append(str(Path(__file__).parents[1]))
from guidance import Guidance

PINNED = Settings(server=build() / "llama-server")


def timed(work, *arguments):
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def command(*arguments):
    subprocess.run([sys.executable, "-m", "systemone_conformance", *arguments], check=True, capture_output=True)


def post(server, body):
    connection = http.client.HTTPConnection(server.client.url.removeprefix("http://"))
    connection.request("POST", "/v1/systemone", body)
    connection.getresponse().read()
    connection.close()


def bare_replay():
    """The golden requests to the same servers, one after another, with no look at the replies."""
    with tempfile.TemporaryDirectory() as name:
        for family in FAMILIES:
            by_setup = {}
            for record in golden(family).values():
                by_setup.setdefault((record.get("variant", "main"), record.get("projector")), []).append(
                    record["request"]
                )
            for (variant, senses), requests in by_setup.items():
                mmproj = write_projector(Path(name), senses) if senses else None
                server = launch(PINNED, write_probe(Path(name), family, variant), mmproj, FOR_PROBES)
                for request in requests:
                    post(server, encode(request))
                server.stop()


def with_peak_memory(*arguments):
    """Seconds, and the most that the command and all its descendants held together, in MB. Linux only."""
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
        return timed(command, *arguments), peak / 1e6
    finally:
        done.set()


def suite():
    print(f"--help                     {min(timed(command, '--help') for _ in range(5)):.2f} s")
    print("default check              {:.0f} s, {:.0f} MB".format(*with_peak_memory("check")))
    for family in ("openjev", "lfm2-d1-omni"):
        print(f"--family {family:<18}{timed(command, 'check', '--family', family):.1f} s")
    bare, checked = timed(bare_replay), timed(command, "check", "--golden-only")
    print(f"golden files               {checked:.0f} s beside a bare replay's {bare:.0f} s: {checked / bare:.2f} times")
    properties = ("check", "--family", "openjev", "--case", "*.generated", "--examples")
    usual, five, ten = (timed(command, *properties, str(Settings.examples * n)) for n in (1, 5, 10))
    slopes = (five - usual) / 4, (ten - five) / 5
    print(
        "--examples 1, 5, 10 times  {:.1f}, {:.1f}, {:.1f} s: each step {:.2f} s, then {:.2f} s".format(
            usual, five, ten, *slopes
        )
    )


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
    server = launch(PINNED, Path(model), None, FOR_REAL_MODELS)
    with load(model) as loaded:  # in turns, so that a busy machine slows both alike
        times = [(timed(respond, loaded, body), timed(post, server, body)) for body in bodies]
    server.stop()
    ours, theirs = map(sum, zip(*times, strict=True))
    print(
        f"reference, {len(bodies)} requests     {ours:.1f} s beside llama-server's {theirs:.1f} s: "
        f"{ours / theirs:.2f} times"
    )


if __name__ == "__main__":
    words = sys.argv[1:] or ["suite", "masks"]
    for part in (suite, masks):
        if part.__name__ in words:
            part()
    if "reference" in words:
        reference(*words[words.index("reference") + 1 :])
