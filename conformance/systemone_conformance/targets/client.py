"""HTTP to a server that may send anything, or nothing. Every exchange is bounded in time and size."""

import http.client
import io
import json
import math
import socket
import time
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any, Literal
from urllib.parse import quote, urlsplit

from systemone_reference import Reply
from systemone_reference.values import Json

from ..core.errors import CannotRun
from ..core.options import KEY_VARIABLE, given_key
from ..core.terminal import shorten

ENDPOINT = "/v1/systemone"
MAX_REPLY = 16 * 2**20
GLANCE = 5  # seconds for a route that computes nothing
JSON_SPACE = b" \t\r\n"


@dataclass(frozen=True)
class Trouble:
    """What came in place of a reply in JSON."""

    kind: Literal["silence", "lateness", "redirect", "garbage"]
    problem: str
    detail: str = ""  # the system's words, or the start of the body
    status: int | None = None

    def __str__(self) -> str:
        return f"{self.problem} ({self.detail})" if self.kind == "silence" else self.problem


@dataclass(frozen=True)
class Client:
    url: str
    timeout: float
    model_name: str | None = None

    def ask(self, body: bytes, path: str = ENDPOINT) -> Reply | Trouble:
        return self._exchange("POST", path, with_model(body, self.model_name) if self.model_name else body)

    def get(self, path: str) -> Reply | Trouble:
        return replace(self, timeout=min(self.timeout, GLANCE))._exchange("GET", path, None)

    def look(self, path: str) -> Json:
        """What a route about the model gives, or None. For the routes that only some servers have."""
        got = self.get(f"{path}?model={quote(self.model_name, safe='')}" if self.model_name else path)
        return got.body if isinstance(got, Reply) and got.status == 200 else None

    def _exchange(self, method: str, path: str, body: bytes | None) -> Reply | Trouble:
        deadline, url = time.monotonic() + self.timeout, urlsplit(self.url)
        # A connection per request: a kept one can be closed by the server just as it is used.
        headers = {"Content-Type": "application/json", "Accept-Encoding": "identity", "Connection": "close"}
        if key := api_key():
            headers["Authorization"] = f"Bearer {key}"
        kind = http.client.HTTPSConnection if url.scheme == "https" else http.client.HTTPConnection
        replying = False
        try:
            with closing(kind(url.netloc, timeout=self.timeout)) as connection:
                try:
                    connection.request(method, url.path + path, body, headers)
                except (BrokenPipeError, ConnectionResetError):  # it may have refused a long body without reading it
                    if connection.sock is None:
                        raise
                reader: Any = _UntilDeadline(connection.sock, deadline)
                response = http.client.HTTPResponse(reader, method=method)
                response.begin()
                replying = True
                data = response.read(MAX_REPLY + 1)
        except TimeoutError:
            return Trouble(
                "lateness", f"{'the reply did not end' if replying else 'no reply'} within {self.timeout:g} s"
            )
        except (OSError, http.client.HTTPException) as error:
            return Trouble("silence", "the reply was cut short" if replying else "no reply", shorten(str(error)))
        if response.length and len(data) <= MAX_REPLY:
            return Trouble("silence", "the reply was cut short", f"{response.length} bytes are missing")
        return _read(response, data)


class _UntilDeadline(io.RawIOBase):
    """A socket's own timeout limits each read, which a trickle never exceeds. This limits them all together."""

    def __init__(self, connection: socket.socket, deadline: float) -> None:
        self._connection, self._deadline = connection, deadline

    def makefile(self, mode: str) -> io.BufferedIOBase:
        return io.BufferedReader(self)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if (left := self._deadline - time.monotonic()) <= 0:
            raise TimeoutError
        self._connection.settimeout(left)
        return self._connection.recv_into(buffer)


def _read(response: http.client.HTTPResponse, data: bytes) -> Reply | Trouble:
    def garbage(problem: str) -> Trouble:
        return Trouble("garbage", problem, shorten(data.decode(errors="replace")), response.status)

    def finite(text: str) -> float:
        if not math.isfinite(number := float(text)):
            raise OverflowError
        return number

    if 300 <= response.status < 400:  # never followed: the key would go along
        where = shorten(response.getheader("Location", "nowhere"))
        return Trouble("redirect", f"the server redirects ({response.status}) to {where}", status=response.status)
    if len(data) > MAX_REPLY:
        return garbage(f"the reply is larger than {MAX_REPLY >> 20} MiB")
    if response.getheader("Content-Encoding", "identity").lower() != "identity":
        return garbage("the reply is compressed, although Accept-Encoding was identity")
    try:
        return Reply(response.status, json.loads(data, parse_constant=finite, parse_float=finite))
    except OverflowError:
        return garbage("the reply has NaN or an infinity, which is not JSON")
    except (ValueError, RecursionError):
        kind = "empty" if not data else "HTML, not JSON" if data.lstrip()[:1] == b"<" else "not JSON, or cut short"
        return garbage(f"the reply is {kind}")


def with_model(body: bytes, name: str) -> bytes:
    """The request's own text, with "model" as its last key so that it wins. What is no object stays as it is.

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
