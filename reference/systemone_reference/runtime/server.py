"""This small HTTP wrapper listens on loopback only. It is for testing clients and this suite, not for production."""

import json
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from io import BufferedIOBase
from urllib.parse import urlsplit

from ..values import BadModel, Refusal, Reply
from .limits import MAX_BODY, TOO_LARGE


def make_server(answer: Callable[[bytes], Reply], port: int) -> ThreadingHTTPServer:
    """Make a server that passes each body of POST /v1/systemone to `answer`, one at a time."""
    turn = threading.Lock()
    not_found = Refusal("only POST /v1/systemone and GET /health are served", 404, "not_found_error").reply

    class Handler(BaseHTTPRequestHandler):
        timeout = 60

        def do_GET(self) -> None:
            self.send(Reply(200, {"status": "ok"}) if urlsplit(self.path).path == "/health" else not_found)

        def do_POST(self) -> None:
            try:
                if self.headers.get("Transfer-Encoding", "").lower() == "chunked":
                    body = read_chunks(self.rfile)
                else:
                    body = read_part(self.rfile, self.headers.get("Content-Length", "0"), 10, MAX_BODY)
            except Refusal as refusal:
                self.send(refusal.reply)
                return self.discard_the_rest()
            try:
                with turn:
                    reply = answer(body) if urlsplit(self.path).path == "/v1/systemone" else not_found
            except BadModel as error:
                reply = Refusal(f"the model cannot be used: {error}", 500).reply
            self.send(reply)

        def discard_the_rest(self) -> None:
            """Most clients read no reply until they have sent their whole body."""
            with suppress(OSError):
                self.connection.shutdown(socket.SHUT_WR)
                while self.rfile.read(2**16):
                    pass

        def send(self, reply: Reply) -> None:
            data = json.dumps(reply.body).encode()
            self.send_response(reply.status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(data)))
            self.end_headers()
            self.wfile.write(data)

    class Server(ThreadingHTTPServer):
        request_queue_size = 64

    return Server(("127.0.0.1", port), Handler)


def read_part(stream: BufferedIOBase, size: str, base: int, room: int) -> bytes:
    try:
        length = int(size, base)
    except ValueError:
        raise Refusal("the length of the body is not a number") from None
    if not 0 <= length <= room:
        raise Refusal(f"a body has at most {MAX_BODY:,} bytes", TOO_LARGE)
    return stream.read(length)


def read_chunks(stream: BufferedIOBase) -> bytes:
    """Each chunk is a line with its size in hexadecimal, its bytes, and a line end. An empty one is the last."""
    body = bytearray()
    while True:
        size = stream.readline(1024).decode("latin-1").partition(";")[0]
        chunk = read_part(stream, size, 16, MAX_BODY - len(body))
        stream.readline(1024)
        if not chunk:
            return bytes(body)
        body += chunk
