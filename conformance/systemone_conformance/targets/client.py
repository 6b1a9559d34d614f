"""HTTP to a server that may send anything, or nothing. Every exchange is bounded in time and size."""

import json
import math
import os
import socket
import ssl
import threading
from contextlib import suppress
from typing import Any

import httpx
from systemone_reference import Reply
from systemone_reference.values import Json

from ..core.errors import CannotRun
from ..core.options import KEY_VARIABLE
from ..core.terminal import shorten

ENDPOINT = "/v1/systemone"
MAX_REPLY = 16 * 2**20


class NoReply(Exception):
    """The server could not be reached, dropped the connection, or did not finish."""


class TimedOut(NoReply):
    pass


class BadReply(Exception):
    """The server replied, but not with JSON."""

    def __init__(self, problem: str, status: int, start: bytes = b"") -> None:
        super().__init__(problem)
        self.status = status
        self.start = shorten(start[:1000].decode(errors="replace"))


def api_key() -> str:
    key = os.environ.get(KEY_VARIABLE, "").strip()
    if not (key.isascii() and key.isprintable()):
        raise CannotRun(f"{KEY_VARIABLE} has characters that a header cannot carry: set it to the key alone")
    return key


def base_url(url: str) -> str:
    """The server's root, from any URL that people give for it.

    >>> base_url("localhost:8080/v1/systemone/")
    'http://localhost:8080'
    """
    try:
        parsed = httpx.URL(url if "://" in url else f"http://{url}")
    except httpx.InvalidURL as error:
        raise CannotRun(f"the URL is not valid ({error}): write it as http://HOST:PORT") from None
    if parsed.userinfo or parsed.query:
        raise CannotRun(f"the URL has a password or a query, which reports would show: use {KEY_VARIABLE}")
    if parsed.scheme not in ("http", "https") or not parsed.host:
        raise CannotRun(f"{url} is not an HTTP URL: write it as http://HOST:PORT")
    return str(parsed).rstrip("/").removesuffix("/systemone").removesuffix("/v1")


class Client:
    def __init__(self, url: str, patience: float) -> None:
        self.url = url
        self.patience = patience
        # A connection per request: a kept one can be closed by the server just as it is used.
        self._headers = {"Content-Type": "application/json", "Connection": "close"}
        if key := api_key():
            self._headers["Authorization"] = f"Bearer {key}"
        secure = url.startswith("https")  # loading certificates takes longer than starting a probe
        self._http = httpx.HTTPTransport(verify=secure or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))

    def ask(self, body: bytes, path: str = ENDPOINT) -> Reply:
        return self._exchange("POST", path, body, self.patience)

    def look(self, path: str) -> Json:
        """What GET gives, or None. For the routes that only some servers have."""
        with suppress(NoReply, BadReply):
            reply = self._exchange("GET", path, b"", min(self.patience, 5))
            return reply.body if reply.status == 200 else None
        return None

    def health(self) -> int | None:
        """The status of GET /health, or None if nothing answers."""
        try:
            return self._exchange("GET", "/health", b"", min(self.patience, 5)).status
        except BadReply as bad:
            return bad.status
        except NoReply:
            return None

    def _exchange(self, method: str, path: str, body: bytes, patience: float) -> Reply:
        # httpx limits each read, which a trickle never exceeds. The alarm limits the whole exchange.
        sockets: list[socket.socket] = []
        late = threading.Event()

        def watch(event: str, info: dict[str, Any]) -> None:
            if event in ("connection.connect_tcp.complete", "connection.start_tls.complete"):
                sockets.append(info["return_value"].get_extra_info("socket"))

        def hang_up() -> None:
            late.set()
            for connection in sockets:
                with suppress(OSError):
                    connection.shutdown(socket.SHUT_RDWR)

        extensions = {"trace": watch, "timeout": httpx.Timeout(patience).as_dict()}
        request = httpx.Request(method, self.url + path, headers=self._headers, content=body, extensions=extensions)
        alarm = threading.Timer(patience, hang_up)
        alarm.daemon = True
        alarm.start()
        response, data = None, bytearray()
        try:
            response = self._http.handle_request(request)
            for chunk in response.iter_raw():
                data += chunk
                if len(data) > MAX_REPLY:
                    raise BadReply(f"the reply is larger than {MAX_REPLY >> 20} MiB", response.status_code, chunk)
        except httpx.TransportError as error:
            if isinstance(error, httpx.TimeoutException):
                late.set()
            elif not late.is_set():
                raise NoReply(f"{'the reply was cut short' if response else 'no reply'} ({error})") from None
        finally:
            alarm.cancel()
            if response:
                response.close()
        if late.is_set() or response is None:
            raise TimedOut(f"{'the reply did not end' if response else 'no reply'} within {patience:g} s")
        return Reply(response.status_code, _parse(bytes(data), response.status_code))


def _parse(data: bytes, status: int) -> Json:
    def finite(text: str) -> float:
        if not math.isfinite(number := float(text)):
            raise BadReply("the reply has NaN or an infinity, which is not JSON", status, data)
        return number

    try:
        return json.loads(data, parse_constant=finite, parse_float=finite)
    except (ValueError, RecursionError):
        kind = "empty" if not data else "HTML, not JSON" if data.lstrip()[:1] == b"<" else "not JSON, or cut short"
        raise BadReply(f"the reply is {kind}", status, data) from None


def connect(url: str, patience: float) -> Client:
    """A client of a running server that is there, is ready, and takes our key."""
    client = Client(base_url(url), min(patience, 20))
    try:
        status = client.ask(b"{}").status
    except BadReply as bad:
        status = bad.status
    except NoReply as silence:
        raise CannotRun(f"{client.url}: {silence}: is the server running there?") from None
    require_access(status)
    if status == 503:
        raise CannotRun(f"{client.url} is not ready (503): wait until it has loaded its model")
    if status in (404, 405, 501):
        raise CannotRun(f"{client.url} does not serve {ENDPOINT} ({status}): give it a decision model")
    client.patience = patience
    return client


def require_access(status: int) -> None:
    if status in (401, 403):
        problem = "refused the key: correct" if api_key() else "wants an API key: set"
        raise CannotRun(f"the server ({status}) {problem} {KEY_VARIABLE}")
