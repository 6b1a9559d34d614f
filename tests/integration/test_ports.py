"""Servers that start at the same time each get a port of their own."""

import socket
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from systemone_conformance.core.options import Options
from systemone_conformance.core.setups import Setup
from systemone_conformance.targets.choosing import choose_target
from systemone_conformance.targets.llama.build import find_server
from systemone_conformance.targets.probe_formats import OURS
from systemone_conformance.targets.target import Launch


def test_a_server_that_is_slow_to_listen_is_not_taken_for_another(tmp_path, monkeypatch):
    """A GPU build takes a second to listen, and until then the system may offer its port again."""
    create_server = socket.create_server
    with create_server(("127.0.0.1", 0)) as finder:
        offers = iter([finder.getsockname()] * 2)
    monkeypatch.setattr(socket, "create_server", lambda address: create_server(next(offers, address)))
    slow = f"sh -c 'sleep 1; exec {find_server(None, 'cpu', None)} -m {{model}} --port {{port}}'"
    target = choose_target(Options(launch=slow))
    models = [OURS.write(tmp_path, Setup(family))[0] for family in ("kev", "lev")]

    def start(number):
        time.sleep(0.7 * number)
        return target.start(Launch(models[number]))

    with ThreadPoolExecutor() as pool:
        servers = list(pool.map(start, range(2)))
    try:
        assert [Path(server.describe().model_path) for server in servers] == models
    finally:
        for server in servers:
            server.stop()
