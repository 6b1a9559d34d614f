"""A server that may be llama-server. It is one if /props says so, and can then tell much about itself."""

from dataclasses import replace
from functools import cached_property
from typing import TypeVar

from systemone_reference.values import MEDIA_MARKER, Json

from ...core.terminal import head, one_line
from ..operations import Operations
from ..protocol import Description, Launch, Server
from . import log
from .pin import age_of

IMPLEMENTATION = "llama.cpp"
WHOLE_LOG = 100_000  # lines
T = TypeVar("T")


class MaybeLlamaServer:
    """`launch` is None for a server that someone else started. `cache_types` are those that its command names."""

    def __init__(self, server: Server, launch: Launch | None, cache_types: list[str]) -> None:
        self._server, self._launch, self._cache_types = server, launch, cache_types
        self.client = server.client

    @cached_property
    def description(self) -> Description:
        properties = self.client.look("/props")
        version = _field(properties, str, "build_info")
        said = Description(
            model_path=_field(properties, str, "model_path") or "",
            sees=bool(_field(properties, bool, "modalities", "vision")),
            hears=bool(_field(properties, bool, "modalities", "audio")),
            media_marker=_field(properties, str, "media_marker") or MEDIA_MARKER,
        )
        text = log.without_graphs(self._server.log(WHOLE_LOG))
        if version is None and not log.is_verbose(text):
            return said

        slots = _field(properties, int, "total_slots")
        context = _field(properties, int, "default_generation_settings", "n_ctx")
        cache_types = log.cache_types_in(text) or self._cache_types
        return replace(
            said,
            implementation=IMPLEMENTATION,
            build=log.build_in(text, version and one_line(head(version, 100))),
            age=age_of(version or ""),
            settings=replace(log.settings_in(text), slots=slots, context=context),
            cache_type=log.coarsest(cache_types) if cache_types else None,
        )

    def shown_prompts(self, count: int) -> list[str]:
        # A server that others use could show their prompts, which are not ours to report.
        slots = self.client.look("/slots") if self._launch else None
        held = {}
        for slot in slots if isinstance(slots, list) else []:
            task, prompt = _field(slot, int, "id_task"), _field(slot, str, "prompt")
            if task is not None and prompt is not None:
                held[task] = prompt
        return [held[task] for task in sorted(held) if task > max(held) - count]

    def operations(self) -> Operations:
        traced = self._launch and self._launch.settings.traced
        return log.operations_in(self._server.log(WHOLE_LOG)) if traced else ()

    def log(self, lines: int = 12) -> str:
        return self._server.log(lines)

    def exit_status(self) -> int | None:
        return self._server.exit_status()

    def stop(self, at_once: bool = False) -> None:
        self._server.stop(at_once)


def _field(value: Json, kind: type[T], *path: str) -> T | None:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, kind) else None
