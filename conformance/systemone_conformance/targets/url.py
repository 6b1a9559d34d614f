"""Reaching a server at a URL, and stopping where only the user can help."""

import json
import re
from dataclasses import replace
from urllib.parse import urlsplit

from ..comparison.replies import error_message
from ..core.options import KEY_VARIABLE
from ..core.terminal import CannotRun, shorten
from .client import ENDPOINT, Client, NoReply, api_key

GREETING = b'{"state":"s","questions":{"q":{"type":"noul","instructions":"q"}}}'


def base_url(url: str) -> str:
    """This is the server's root, from any URL that people give for it.

    >>> base_url("localhost:9931/v1/systemone/")
    'http://localhost:9931'
    """
    try:
        parsed = urlsplit(url.strip() if "://" in url else f"http://{url.strip()}")
        _ = parsed.port, (parsed.hostname or "").encode("idna")
    except ValueError as error:
        raise CannotRun(f"the URL is not valid ({error}): write it as http://HOST:PORT") from None
    if "@" in parsed.netloc or parsed.query:
        raise CannotRun(f"the URL has a password or a query, which reports would show: use {KEY_VARIABLE}")
    if parsed.scheme not in ("http", "https") or not parsed.hostname or not re.fullmatch("[!-~]*", parsed.path):
        raise CannotRun(f"{url} is not an HTTP URL: write it as http://HOST:PORT")
    root = f"{parsed.scheme}://{parsed.netloc}{parsed.path}"
    return root.rstrip("/").removesuffix("/systemone").removesuffix("/v1")


def connect(url: str, timeout: float, model_name: str | None = None, busy: tuple[int, ...] = Client.busy) -> Client:
    """This gives a client of a running server that is there, is ready, and takes our requests."""
    client = Client(base_url(url), timeout, model_name, busy)
    status, reason = _status_and_reason(client, b"{}")  # a router loads its model for this, so it gets the whole time
    require_not_turned_away(client, status, reason)
    if status is None:
        raise CannotRun(f"{client.url}: no reply ({reason}): is the server running there?")
    if status == 503:
        raise CannotRun(f"{client.url} is not ready (503): wait until it has loaded its model")
    if status in (404, 405, 501):
        raise CannotRun(f"{client.url} does not serve {ENDPOINT} ({status}): give it a decision model")
    return client


def require_access(client: Client, request: bytes = GREETING) -> None:
    require_not_turned_away(client, *_status_and_reason(client, request))


def require_not_turned_away(client: Client, status: int | None, reason: str) -> None:
    """This stops if the server has refused a request for a reason that only the user can remove."""
    if status in (401, 403):
        problem = "refused the key: correct" if api_key() else "wants an API key: set"
        raise CannotRun(f"the server ({status}) {problem} {KEY_VARIABLE}")
    if status and status // 100 == 3:
        raise CannotRun(f"the server redirects ({status}) to {reason}, which is not followed: give that to --url")
    if status and status // 100 == 4:
        if client.model_name and re.search(rf"(?<!\w){re.escape(client.model_name)}(?!\w)", reason):
            raise CannotRun(f"the server does not take that --model-name ({status}: {reason})")
        if not client.model_name and _needs_a_name(client):
            cure = "give --model-name, or --dialect typesafe"
            raise CannotRun(f"the server wants the name of a model ({status}: {reason}): {cure}")


def _needs_a_name(client: Client) -> bool:
    """A plain request is refused in the same words each time, and a name changes that."""
    first, second, named = (_status_and_reason(replace(client, model_name=n), GREETING) for n in (None, None, "any"))
    return first[0] != 200 and first == second != named


def _status_and_reason(client: Client, request: bytes) -> tuple[int | None, str]:
    try:
        got = client.ask(request)
    except NoReply as error:
        return error.status, " ".join(error.detail.split())
    return got.status, " ".join(shorten(error_message(got) or json.dumps(got.body)).split())
