"""The kinds of thing that a check can see go wrong. Each known divergence recognises one kind."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

from systemone_reference import Model, Reply


@dataclass(frozen=True)
class WrongReply:
    model: Model
    request: str
    expected: Reply
    got: Reply
    matches: Callable[[Reply], bool]  # whether `got` is that reply, within the server's noise


@dataclass(frozen=True)
class Hang:
    """No reply came, from a server that had just answered a like request."""

    model: Model
    request: str


@dataclass(frozen=True)
class Crash:
    log: str


@dataclass(frozen=True)
class NotLoaded:
    variant: str  # of the probe
    log: str


@dataclass(frozen=True)
class WrongToken:
    """The mask of constrained completion admits this token, or refuses it, against the rule."""

    prefix: str
    text: bytes
    is_control: bool
    ends_text: bool
    admitted: bool


@dataclass(frozen=True)
class Unhelpful:
    """An ADVISORY requirement is against this reply."""

    case: str  # such as advisory.clients.bare-base64
    got: Reply
    as_specified: bool = False


@dataclass(frozen=True)
class SdkError:
    call: str
    status: int | None
    field: str  # of the reply, that the SDK could not parse


Observation: TypeAlias = WrongReply | Hang | Crash | NotLoaded | WrongToken | Unhelpful | SdkError
