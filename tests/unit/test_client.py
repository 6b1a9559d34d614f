"""Whatever a server sends, the client ends in bounded time and memory, and says what it got."""

import gzip
import socket
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest
from systemone_conformance.core.causes import NO_JSON, Outage
from systemone_conformance.reports.wording import words_for
from systemone_conformance.targets.client import Client, NoReply

OK = b"HTTP/1.1 200 OK\r\n"
BRIEFLY = 0.3  # seconds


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
    ("reply", "cause", "words"),
    [
        ((OK + b"\r\n<html>Bad gateway</html>",), NO_JSON.of("html"), "HTML"),
        ((OK + b'\r\n{"noul": NaN}',), NO_JSON.of("not-finite"), "NaN"),
        ((OK + b'\r\n{"answers": {',), NO_JSON.of("other"), "cut short"),
        ((OK + b"\r\n" + b"[" * 100_000,), NO_JSON.of("other"), "not JSON"),
        ((OK + b"Content-Length: 99\r\n\r\n{",), Outage("cut-short"), "cut short"),
        ((OK + b"\r\n", b" " * 2**20), NO_JSON.of("too-large"), "larger than 16 MiB"),
        ((OK + b"\r\n", b" ", 0.05), Outage("endless", BRIEFLY), "does not end"),
        ((OK + b"X: ", b"x", 0.05), Outage("lateness", BRIEFLY), "no reply within"),
        ((OK + b"Transfer-Encoding: chunked\r\n\r\n9\r\n{",), Outage("cut-short"), "cut short"),
        ((OK + b"Content-Encoding: gzip\r\n\r\n" + gzip.compress(b"{}"),), NO_JSON.of("compressed"), "compressed"),
        ((b"HTTP/1.1 307 Moved\r\nLocation: /v2\r\n\r\n",), NO_JSON.of("redirect"), "/v2"),
        ((b"no HTTP at all\r\n",), Outage("silence"), "without a reply"),
        ((b"",), Outage("silence"), "without a reply"),
    ],
)
def test_hostile_replies(reply, cause, words):
    with sending(*reply) as url, pytest.raises(NoReply) as raised:
        Client(url, getattr(cause, "number", 0) or 30).ask(b"{}")
    assert raised.value.cause == cause and words in f"{words_for(cause)}: {raised.value.detail}"


@contextmanager
def replying(*statuses, retry_after=None):
    """It gives each of these statuses once, and then 200. It notes what it was asked."""
    seen, left = [], list(statuses)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            seen.append((self.path, self.headers["Proxy-Authorization"], self.headers["Authorization"]))
            self.rfile.read(int(self.headers["Content-Length"] or 0))
            self.send_response(left.pop(0) if left else 200)
            if retry_after:
                self.send_header("Retry-After", retry_after)
            self.end_headers()
            self.wfile.write(b"{}")

        do_CONNECT = do_POST

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.002,), daemon=True).start()
        yield f"127.0.0.1:{server.server_port}", seen
        server.shutdown()


@pytest.mark.parametrize(
    ("statuses", "retry_after", "waits", "status"),
    [
        ([429, 503], "7", [7, 7], 200),
        ([429], "Thu, 01 Jan 2015 00:00:00 GMT", [0], 200),
        ([503] * 9, None, [0.5, 1, 2, 4, 8], 503),
        ([429], "86400", [], 429),
        ([500], "1", [], 500),
    ],
)
def test_a_busy_server_is_waited_for(statuses, retry_after, waits, status, monkeypatch):
    clock = SimpleNamespace(**vars(time) | {"sleep": (waited := []).append})
    monkeypatch.setattr("systemone_conformance.targets.client.time", clock)  # other tests' servers may still sleep
    with replying(*statuses, retry_after=retry_after) as (address, _):
        assert Client(f"http://{address}", 30, busy=(429, 503)).ask(b"{}").status == status
    assert waited == waits


def test_a_proxy_is_used_for_other_hosts_only(monkeypatch):
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("SYSTEMONE_API_KEY", "key")
    with replying(200, 403) as (proxy, seen), replying() as (local, _):
        for name in ("http_proxy", "https_proxy"):
            monkeypatch.setenv(name, f"http://me:p%40ss@{proxy}")
        assert Client(f"http://{local}", 30).ask(b"{}").status == 200 and not seen
        assert Client("http://models.invalid/a", 30).ask(b"{}").status == 200
        with pytest.raises(NoReply, match="403"):
            Client("https://models.invalid", 30).ask(b"{}")
    login = "Basic bWU6cEBzcw=="
    assert seen == [("http://models.invalid/a/v1/systemone", login, "Bearer key"), ("models.invalid:443", login, None)]
    monkeypatch.setenv("no_proxy", ".invalid")
    assert Client("https://models.invalid", 30).proxy is None
