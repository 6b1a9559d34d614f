"""Whatever a server sends, the client ends in bounded time and memory, and says what it got."""

import socket
import threading
import time
from contextlib import contextmanager, suppress

import pytest
from systemone_conformance.targets.client import BadReply, Client, NoReply, TimedOut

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
    ("reply", "error", "words"),
    [
        ((OK + b"\r\n<html>Bad gateway</html>",), BadReply, "HTML"),
        ((OK + b'\r\n{"noul": NaN}',), BadReply, "NaN"),
        ((OK + b'\r\n{"answers": {',), BadReply, "cut short"),
        ((OK + b"\r\n" + b"[" * 100_000,), BadReply, "not JSON"),
        ((OK + b"Content-Length: 99\r\n\r\n{",), NoReply, "cut short"),
        ((OK + b"\r\n", b" " * 2**20), BadReply, "larger than 16 MiB"),
        ((OK + b"\r\n", b" ", 0.05), TimedOut, "did not end"),
        ((OK + b"X: ", b"x", 0.05), TimedOut, "no reply within"),
        ((b"",), NoReply, "no reply"),
    ],
)
def test_hostile_replies(reply, error, words):
    with sending(*reply) as url, pytest.raises(error, match=words):
        Client(url, 0.5 if error is TimedOut else 30).ask(b"{}")
