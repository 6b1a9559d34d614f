"""A small HTTP wrapper, on loopback only. It is for testing clients and this suite, not for production."""

import json
import threading
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from .values import Refusal, Reply

MAX_BODY = 100 * 2**20


def make_server(answer: Callable[[bytes], Reply], port: int) -> ThreadingHTTPServer:
    """A server that passes each body of POST /v1/systemone to `answer`, one at a time."""
    turn = threading.Lock()
    not_found = Refusal("only POST /v1/systemone and GET /health are served", 404, "not_found_error").reply

    class Handler(BaseHTTPRequestHandler):
        timeout = 60

        def do_GET(self) -> None:
            self.send(Reply(200, {"status": "ok"}) if self.path == "/health" else not_found)

        def do_POST(self) -> None:
            length = self.headers.get("Content-Length", "")
            if not length.isdecimal():
                return self.send(Refusal("Content-Length must be given", 411).reply)
            if int(length) > MAX_BODY:
                return self.send(Refusal(f"a body has at most {MAX_BODY:,} bytes", 413).reply)
            body = self.rfile.read(int(length))
            with turn:
                reply = answer(body) if self.path == "/v1/systemone" else not_found
            self.send(reply)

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
