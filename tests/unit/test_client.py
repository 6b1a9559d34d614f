"""Whatever a server sends, the client ends in bounded time and memory, and says what it got."""

import gzip
import socket
import threading
import time
from contextlib import contextmanager, suppress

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
