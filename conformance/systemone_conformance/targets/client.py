"""HTTP to a server that may send anything, or nothing. Every exchange is bounded in time and size."""

import base64
import http.client
import io
import ipaddress
import json
import math
import socket
import time
from contextlib import closing, nullcontext, suppress
from dataclasses import dataclass, replace
from email.utils import parsedate_to_datetime
from functools import partial
from typing import Any, cast
from urllib.parse import SplitResult, quote, unquote, urlsplit
from urllib.request import getproxies, proxy_bypass

from systemone_reference import Reply
from systemone_reference.values import Json

from ..core.causes import NO_JSON, Cause, Outage
from ..core.options import KEY_VARIABLE, given_key
from ..core.terminal import CannotRun, shorten

ENDPOINT = "/v1/systemone"
MAX_REPLY = 16 * 2**20
GLANCE = 5  # seconds for a route that computes nothing
RETRIES, LONGEST_WAIT = 5, 120  # for a busy server; the wait is in seconds
JSON_SPACE = b" \t\r\n"


@dataclass
class NoReply(Exception):
    """Something came in place of a reply in JSON, or nothing did."""

    cause: Cause
    detail: str = ""  # the system's words, the start of the body, or where it redirects to
    status: int | None = None


@dataclass(frozen=True)
class Client:
    url: str
    timeout: float
    model_name: str | None = None
    busy: tuple[int, ...] = (429,)  # statuses after which a request is sent again
    kept: http.client.HTTPConnection | None = None  # without it, each request has a connection of its own

    @property
    def is_local(self) -> bool:
        host = urlsplit(self.url).hostname or ""
        with suppress(ValueError):
            return (address := ipaddress.ip_address(host)).is_loopback or address.is_unspecified
        return host == "localhost"

    @property
    def proxy(self) -> SplitResult | None:
        """It follows HTTP_PROXY, HTTPS_PROXY and NO_PROXY. This machine is always reached directly."""
        url = urlsplit(self.url)
        proxy = None if self.is_local or proxy_bypass(url.netloc) else getproxies().get(url.scheme)
        return urlsplit(proxy if "://" in proxy else f"http://{proxy}") if proxy else None

    def connection(self) -> http.client.HTTPConnection:
        url, proxy = urlsplit(self.url), self.proxy
        kind = http.client.HTTPSConnection if url.scheme == "https" else http.client.HTTPConnection
        if not proxy:
            return kind(url.netloc, timeout=self.timeout)
        connection = kind(proxy.hostname or "", proxy.port or 80, timeout=self.timeout)
        if url.scheme == "https":
            connection.set_tunnel(url.netloc, headers=_login_to(proxy))
        return connection

    def ask(self, body: bytes, path: str = ENDPOINT) -> Reply:
        """It raises NoReply."""
        return self._exchange("POST", path, with_model(body, self.model_name) if self.model_name else body)

    def status(self, path: str = ENDPOINT, body: bytes | None = None) -> int | None:
        """This is the status of a GET, or with a body of a POST, whatever else comes with it."""
        try:
            return (self._get(path) if body is None else self.ask(body, path)).status
        except NoReply as error:
            return error.status

    def look(self, path: str) -> Json:
        """This is what a route about the model gives, or None. Only some servers have such routes."""
        with suppress(NoReply):
            got = self._get(f"{path}?model={quote(self.model_name, safe='')}" if self.model_name else path)
            return got.body if got.status == 200 else None
        return None

    def _get(self, path: str) -> Reply:
        return replace(self, timeout=min(self.timeout, GLANCE))._exchange("GET", path, None)

    def _exchange(self, method: str, path: str, body: bytes | None, retries: int = 0) -> Reply:
        deadline, replying = time.monotonic() + self.timeout, False
        headers = {"Content-Type": "application/json", "Accept-Encoding": "identity"}
        headers |= {} if self.kept else {"Connection": "close"}
        if key := api_key():
            headers["Authorization"] = f"Bearer {key}"
        target = urlsplit(self.url).path + path
        if self.url.startswith("http:") and (proxy := self.proxy):
            target, headers = self.url + path, headers | _login_to(proxy)
        was_used = bool(self.kept and self.kept.sock)
        try:
            with nullcontext(self.kept) if self.kept else closing(self.connection()) as connection:
                connection.response_class = cast(Any, partial(_response_until, deadline))
                try:
                    connection.request(method, target, body, headers)
                except (BrokenPipeError, ConnectionResetError):  # it may have refused a long body without reading it
                    if connection.sock is None:
                        raise
                with connection.getresponse() as response:
                    replying = True
                    data = response.read(MAX_REPLY + 1)
        except TimeoutError:
            raise NoReply(Outage("endless" if replying else "lateness", self.timeout), "it timed out") from None
        except (OSError, http.client.HTTPException) as error:
            if self.kept and was_used and not replying:  # a server may close a kept connection at any time
                self.kept.close()
                return self._exchange(method, path, body, retries)
            raise NoReply(Outage("cut-short" if replying else "silence"), shorten(str(error))) from None
        if response.length and len(data) <= MAX_REPLY:
            raise NoReply(Outage("cut-short"), f"{response.length} bytes are missing")
        if response.status in self.busy and retries < RETRIES:
            wait = _seconds_in(response.getheader("Retry-After", ""), otherwise=2**retries / 2)
            if wait <= LONGEST_WAIT:
                time.sleep(wait)
                return self._exchange(method, path, body, retries + 1)
        return _read(response, data)


def _login_to(proxy: SplitResult) -> dict[str, str]:
    login = base64.b64encode(unquote(f"{proxy.username}:{proxy.password or ''}").encode()).decode()
    return {"Proxy-Authorization": f"Basic {login}"} if proxy.username else {}


def _seconds_in(retry_after: str, otherwise: float) -> float:
    """The header holds seconds, or a date."""
    with suppress(ValueError):
        return max(0, float(retry_after))
    with suppress(ValueError):
        return max(0, parsedate_to_datetime(retry_after).timestamp() - time.time())
    return otherwise


def _response_until(deadline: float, connection: socket.socket, method: str) -> http.client.HTTPResponse:
    return http.client.HTTPResponse(cast(Any, _UntilDeadline(connection, deadline)), method=method)


class _UntilDeadline(io.RawIOBase):
    """A socket's own timeout limits each read, which a trickle never exceeds. This limits them all together."""

    def __init__(self, connection: socket.socket, deadline: float) -> None:
        self._connection, self._deadline = connection, deadline
        self._file = connection.makefile("rb", buffering=0)  # which keeps the socket open while the body is read

    def makefile(self, mode: str) -> io.BufferedIOBase:
        return io.BufferedReader(self)

    def readable(self) -> bool:
        return True

    def close(self) -> None:
        self._file.close()

    def readinto(self, buffer: Any) -> int | None:
        if (left := self._deadline - time.monotonic()) <= 0:
            raise TimeoutError
        self._connection.settimeout(left)
        return self._file.readinto(buffer)


def _read(response: http.client.HTTPResponse, data: bytes) -> Reply:
    def no_json(body: str) -> NoReply:
        return NoReply(NO_JSON.of(body), shorten(data.decode(errors="replace")), response.status)

    def finite(text: str) -> float:
        if not math.isfinite(number := float(text)):
            raise OverflowError
        return number

    if 300 <= response.status < 400:  # never followed: the key would go along
        raise NoReply(NO_JSON.of("redirect"), shorten(response.getheader("Location", "nowhere")), response.status)
    if len(data) > MAX_REPLY:
        raise no_json("too-large")
    if response.getheader("Content-Encoding", "identity").lower() != "identity":
        raise no_json("compressed")
    try:
        return Reply(response.status, json.loads(data, parse_constant=finite, parse_float=finite))
    except OverflowError:
        raise no_json("not-finite") from None
    except (ValueError, RecursionError):
        raise no_json("empty" if not data else "html" if data.lstrip()[:1] == b"<" else "other") from None


def with_model(body: bytes, name: str) -> bytes:
    """This is the request's own text, with "model" as its last key so that it wins. What is no object stays as it is.

    >>> with_model(b'{"b": 1.50, "a": 2} ', "m"), with_model(b"{ }", "m"), with_model(b"[]", "m")
    (b'{"b": 1.50, "a": 2,"model":"m"}', b'{ "model":"m"}', b'[]')
    """
    text = body.rstrip(JSON_SPACE)
    if not text.endswith(b"}"):
        return body
    comma = b"" if text[:-1].rstrip(JSON_SPACE).endswith(b"{") else b","
    return text[:-1] + comma + b'"model":' + json.dumps(name).encode() + b"}"


def api_key() -> str:
    key = given_key()
    if not (key.isascii() and key.isprintable()):
        raise CannotRun(f"{KEY_VARIABLE} has characters that a header cannot carry: set it to the key alone")
    return key
