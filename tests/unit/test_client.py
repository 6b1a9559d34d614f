"""Whatever a server sends, the client ends in bounded time and memory, and says what it got."""

import gzip
import socket
import threading
import time
from contextlib import contextmanager, suppress

import pytest
from systemone_conformance.targets.client import Client

OK = b"HTTP/1.1 200 OK\r\n"


@contextmanager
def sending(start, repeated=b"", pause=0.0):
    def serve():
        with suppress(OSError), listener.accept()[0] as connection:
            received = b""
            while not received.endswith(b"{}"):
                received += connection.recv(65536)
            connection.sendall(start)
            for _ in range(1000 if repeated else 0):
                connection.sendall(repeated)
                time.sleep(pause)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"


@pytest.mark.parametrize(
    ("reply", "kind", "words"),
    [
        ((OK + b"\r\n<html>Bad gateway</html>",), "garbage", "HTML"),
        ((OK + b'\r\n{"noul": NaN}',), "garbage", "NaN"),
        ((OK + b'\r\n{"answers": {',), "garbage", "cut short"),
        ((OK + b"\r\n" + b"[" * 100_000,), "garbage", "not JSON"),
        ((OK + b"Content-Length: 99\r\n\r\n{",), "silence", "cut short"),
        ((OK + b"\r\n", b" " * 2**20), "garbage", "larger than 16 MiB"),
        ((OK + b"\r\n", b" ", 0.05), "lateness", "did not end"),
        ((OK + b"X: ", b"x", 0.05), "lateness", "no reply within"),
        ((OK + b"Transfer-Encoding: chunked\r\n\r\n9\r\n{",), "silence", "cut short"),
        ((OK + b"Content-Encoding: gzip\r\n\r\n" + gzip.compress(b"{}"),), "garbage", "compressed"),
        ((b"HTTP/1.1 307 Moved\r\nLocation: /v2\r\n\r\n",), "redirect", "redirects (307) to /v2"),
        ((b"no HTTP at all\r\n",), "silence", "no reply"),
        ((b"",), "silence", "no reply"),
    ],
)
def test_hostile_replies(reply, kind, words):
    with sending(*reply) as url:
        trouble = Client(url, 0.3 if kind == "lateness" else 30).ask(b"{}")
    assert trouble.kind == kind and words in trouble.problem
