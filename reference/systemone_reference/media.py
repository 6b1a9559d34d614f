"""This module takes images and audio out of a request. Nothing is ever fetched."""

import base64
import re
from collections.abc import Sequence

from .model import Family
from .values import Json, Question, TooMany, require

MAX_FILES = 8


def take_media(family: Family, body: Json, questions: Sequence[Question]) -> tuple[Json, tuple[bytes, ...]]:
    """Return the state without its media parts, and the files: `files`, then `images`, then those parts."""
    require(body.get("videos") in (None, [], {}), '"videos" is not supported')
    files: list[bytes] = []
    for key in ("files", "images"):
        require(isinstance(body.get(key), list | None), f'"{key}" must be an array')
        files += map(data_url, body.get(key) or [])

    def without_media(message: Json) -> Json:
        if not (isinstance(message, dict) and isinstance(message.get("content"), list)):
            return message
        parts = [(part, file_in(family, part)) for part in message["content"]]
        files.extend(file for _, file in parts if file is not None)
        return {**message, "content": [part for part, file in parts if file is None]}

    state = body["state"]
    if isinstance(state, list):
        state = [without_media(message) for message in state]
    elif isinstance(state, dict) and isinstance(state.get("messages"), list):
        state = {**state, "messages": [without_media(message) for message in state["messages"]]}

    spoken = any(question.speech is not None for question in questions)
    require(len(files) + spoken <= MAX_FILES, f"a prompt takes at most {MAX_FILES} files", TooMany)
    return state, tuple(files)


def file_in(family: Family, part: Json) -> bytes | None:
    """A media part names its type, and holds the file under that same name."""
    kind = part.get("type") if isinstance(part, dict) else None
    if not isinstance(kind, str) or kind not in part:
        return None
    held = part[kind]
    if kind == "image_url" or (kind == "video_url" and family.takes_video):
        return data_url(held.get("url") if isinstance(held, dict) else held)
    if kind == "input_audio":
        return clip(held.get("data", held.get("url")) if isinstance(held, dict) else None)
    return None


def data_url(url: Json) -> bytes:
    """The media type is only checked. The content says what the file is.

    >>> data_url("data:image/png;base64,aGk=")
    b'hi'
    """
    shape = r"data:(image|audio|video)/[^,]*base64,[^,]*"
    require(isinstance(url, str) and re.fullmatch(shape, url), "a file must be a base64 data URL of media")
    return decode_base64(url.partition(",")[2])


def clip(data: Json) -> bytes:
    """Audio may also come as bare base64."""
    require(isinstance(data, str) and not data.startswith(("http", "file://")), "audio must be base64")
    return data_url(data) if data.startswith("data:") else decode_base64(data)


def decode_base64(text: str) -> bytes:
    """Read up to the first character outside the alphabet, so that padding is optional."""
    digits = re.split(r"[^A-Za-z0-9+/]", text, maxsplit=1)[0]
    return base64.b64decode(digits[: len(digits) - (len(digits) % 4 == 1)] + "==")
