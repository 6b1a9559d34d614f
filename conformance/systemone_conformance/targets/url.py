"""A server that someone else started."""

import json
import re
from dataclasses import dataclass, replace
from urllib.parse import urlsplit

from systemone_reference import Reply

from ..comparison.replies import error_message
from ..core.errors import CannotRun
from ..core.options import KEY_VARIABLE
from ..core.terminal import shorten
from .capabilities import Capabilities
from .client import ENDPOINT, Client, Trouble, api_key
from .operations import Operations
from .protocol import Description, Launch, Server

GREETING = b'{"state":"s","questions":{"q":{"type":"noul","instructions":"q"}}}'


class Running:
    """A server of which nothing is known but its address."""

    description = Description()

    def __init__(self, client: Client) -> None:
        self.client = client

    def shown_prompts(self, count: int) -> list[str]:
        return []

    def operations(self) -> Operations:
        return ()

    def log(self, lines: int = 12) -> str:
        return ""

    def exit_status(self) -> int | None:
        return None

    def stop(self, at_once: bool = False) -> None:
        pass


@dataclass(frozen=True)
class UrlTarget:
    name: str
    client: Client
    capabilities: Capabilities

    def start(self, launch: Launch) -> Server:
        return Running(self.client)

    def command_for(self, launch: Launch, port: int) -> tuple[list[str], dict[str, str]]:
        return [], {}

    def knowing(self, description: Description) -> "UrlTarget":
        return self


def base_url(url: str) -> str:
    """The server's root, from any URL that people give for it.

    >>> base_url("localhost:8080/v1/systemone/")
    'http://localhost:8080'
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


def connect(url: str, timeout: float, model_name: str | None = None) -> Client:
    """A client of a running server that is there, is ready, and takes our requests."""
    client = Client(base_url(url), timeout, model_name)
    got = client.ask(b"{}")  # a router loads its model for this, so it gets the whole time
    if got.status is None:
        raise CannotRun(f"{client.url}: {got}: is the server running there?")
    require_access(client, b"{}", got)
    if got.status == 503:
        raise CannotRun(f"{client.url} is not ready (503): wait until it has loaded its model")
    if got.status in (404, 405, 501):
        raise CannotRun(f"{client.url} does not serve {ENDPOINT} ({got.status}): give it a decision model")
    return client


def require_access(client: Client, request: bytes = GREETING, got: Reply | Trouble | None = None) -> None:
    """Stop if the server turns a request away for a reason that only the user can remove.

    `got` is its reply, if the request has been sent already.
    """
    got = got or client.ask(request)
    if got.status in (401, 403):
        problem = "refused the key: correct" if api_key() else "wants an API key: set"
        raise CannotRun(f"the server ({got.status}) {problem} {KEY_VARIABLE}")
    if isinstance(got, Trouble) and got.kind == "redirect":
        raise CannotRun(f"{got}: redirects are not followed, so give that address with --url")
    if got.status is None or not 400 <= got.status < 500:
        return
    reason = _reason(got)
    if client.model_name and re.search(rf"(?<!\w){re.escape(client.model_name)}(?!\w)", reason):
        raise CannotRun(f"the server does not take that --model-name ({got.status}: {reason})")
    # Many refusals mention the model. Only one that a name changes is about the name.
    if not client.model_name and "model" in reason.lower() and replace(client, model_name="any").ask(request) != got:
        raise CannotRun(
            f"the server wants the name of a model ({got.status}: {reason}): give --model-name, or --dialect typesafe"
        )


def _reason(got: Reply | Trouble) -> str:
    text = got.detail if isinstance(got, Trouble) else error_message(got) or json.dumps(got.body)
    return " ".join(shorten(text).split())
