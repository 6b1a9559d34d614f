"""This is RFC 8259 as a pushdown automaton over bytes.

The mode says where in the grammar we are, and the stack holds the open brackets. Every state that can
be reached can also be finished, so "not refused yet" means "the start of some document".
"""

from collections.abc import Iterable
from typing import NamedTuple

MAX_DEPTH = 128
SPACE, DIGITS, HEX = b" \t\n\r", b"0123456789", b"0123456789abcdefABCDEF"
COMMA = "comma"  # not a mode: what follows a comma depends on the stack


class State(NamedTuple):
    mode: str
    stack: bytes  # "[" and "{", innermost last


START = State("value", b"")


class NotJson(ValueError):
    def __init__(self, state: State, byte: int, offset: int, reason: str) -> None:
        super().__init__(f"byte {offset} ({repr(bytes([byte]))[1:]}) {reason}")
        self.state = state  # just before that byte
        self.byte = byte


def _on(chars: Iterable[int], mode: str) -> dict[int, str]:
    return dict.fromkeys(chars, mode)


def _string(name: str, then: str) -> dict[str, dict[int, str]]:
    """Return the modes inside quotes. The UTF-8 ranges leave out overlong forms, surrogates and all past U+10FFFF."""

    def tail(n: int) -> str:
        return f"{name}, {n} more UTF-8 bytes" if n else name

    narrow = {0xE0: (0xA0, 0xC0, 1), 0xED: (0x80, 0xA0, 1), 0xF0: (0x90, 0xC0, 2), 0xF4: (0x80, 0x90, 2)}
    leads = _on(range(0xC2, 0xE0), tail(1)) | _on(range(0xE0, 0xF0), tail(2)) | _on(range(0xF0, 0xF5), tail(3))
    leads |= {lead: f"{name}, after {lead:X}" for lead in narrow}
    return {
        name: _on(range(0x20, 0x80), name) | leads | _on(b'"', then) | _on(b"\\", f"{name}, escape"),
        f"{name}, escape": _on(b'"\\/bfnrt', name) | _on(b"u", f"{name}, 4 hex digits"),
        **{f"{name}, {n} hex digits": _on(HEX, f"{name}, {n - 1} hex digits" if n > 1 else name) for n in (1, 2, 3, 4)},
        **{tail(n): _on(range(0x80, 0xC0), tail(n - 1)) for n in (1, 2, 3)},
        **{leads[lead]: _on(range(low, high), tail(n)) for lead, (low, high, n) in narrow.items()},
    }


def _literal(word: str) -> dict[str, dict[int, str]]:
    ends = {i: word[:i] if i < len(word) else "after value" for i in range(1, len(word) + 1)}
    return {word[:i]: {ord(word[i]): ends[i + 1]} for i in range(1, len(word))}


_WHOLE = _on(DIGITS, "integer") | _on(b"0", "zero")
_VALUE = _WHOLE | _on(b"-", "minus") | _on(b'"', "string") | _on(b"[", "first item") | _on(b"{", "first key")
_VALUE |= {ord(word[0]): word[0] for word in ("true", "false", "null")}
_AFTER = _on(SPACE + b"]}", "after value") | _on(b",", COMMA)

# The next mode for each byte. A byte that is not listed is refused.
MOVES: dict[str, dict[int, str]] = {
    "value": _VALUE | _on(SPACE, "value"),
    "first item": _VALUE | _on(SPACE, "first item") | _on(b"]", "after value"),
    "first key": _on(SPACE, "first key") | _on(b'"', "key") | _on(b"}", "after value"),
    "next key": _on(SPACE, "next key") | _on(b'"', "key"),
    "colon": _on(SPACE, "colon") | _on(b":", "value"),
    "after value": _AFTER,
    **_string("string", then="after value"),
    **_string("key", then="colon"),
    "minus": _WHOLE,
    "zero": _AFTER | _on(b".", "point") | _on(b"eE", "exponent sign"),
    "integer": _AFTER | _on(DIGITS, "integer") | _on(b".", "point") | _on(b"eE", "exponent sign"),
    "point": _on(DIGITS, "fraction"),
    "fraction": _AFTER | _on(DIGITS, "fraction") | _on(b"eE", "exponent sign"),
    "exponent sign": _on(DIGITS, "exponent") | _on(b"+-", "exponent start"),
    "exponent start": _on(DIGITS, "exponent"),
    "exponent": _AFTER | _on(DIGITS, "exponent"),
    **_literal("true"),
    **_literal("false"),
    **_literal("null"),
}
ENDINGS = ("after value", "zero", "integer", "fraction", "exponent")
OPENER = {ord("]"): b"[", ord("}"): b"{"}


def uses_stack(mode: str, byte: int) -> bool:
    return byte in b"[]{}," and byte in MOVES[mode] and mode not in ("string", "key")


def advance(state: State, data: bytes) -> State:
    """Return the state after `data`, or raise NotJson.

    >>> advance(START, b'{"a":[tr')
    State(mode='tr', stack=b'{[')
    """
    mode, stack = state
    for offset, byte in enumerate(data):
        if (following := MOVES[mode].get(byte)) is None:
            raise NotJson(State(mode, stack), byte, offset, f"cannot come in the mode {mode!r}")
        if uses_stack(mode, byte):
            if byte in b"[{":
                if len(stack) == MAX_DEPTH:
                    raise NotJson(State(mode, stack), byte, offset, f"nests deeper than {MAX_DEPTH}")
                stack += bytes([byte])
            elif not stack:
                raise NotJson(State(mode, stack), byte, offset, "comes after the end of the document")
            elif following == COMMA:
                following = "value" if stack.endswith(b"[") else "next key"
            elif stack.endswith(OPENER[byte]):
                stack = stack[:-1]
            else:
                raise NotJson(State(mode, stack), byte, offset, f"does not close the open {chr(stack[-1])!r}")
        mode = following
    return State(mode, stack)


def is_complete(state: State) -> bool:
    return not state.stack and state.mode in ENDINGS
