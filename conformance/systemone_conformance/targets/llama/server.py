"""A server that may be llama-server. It is one if /props says so, and can then tell much about itself."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

from systemone_reference.values import MEDIA_MARKER, Json

from ...core.findings import Operations
from ...core.terminal import head, one_line
from ..process import Process
from ..target import Description, Server
from . import output
from .pin import age_of
from .settings import given

IMPLEMENTATION = "llama.cpp"
WHOLE_LOG = 100_000  # lines
T = TypeVar("T")


class LlamaServer(Server):
    command: Sequence[str] = ()
    _description: Description | None = None

    def describe(self) -> Description:
        self._description = self._description or self._read_description()
        return self._description

    def _read_description(self) -> Description:
        properties = self.client.look("/props")
        version = _field(properties, str, "build_info")
        said = Description(
            model_path=_field(properties, str, "model_path") or "",
            sees=bool(_field(properties, bool, "modalities", "vision")),
            hears=bool(_field(properties, bool, "modalities", "audio")),
            media_marker=_field(properties, str, "media_marker") or MEDIA_MARKER,
        )
        log = output.without_graphs(self.log(WHOLE_LOG))
        if version is None and not output.is_verbose(log):
            return said
        slots = _field(properties, int, "total_slots")
        context = _field(properties, int, "default_generation_settings", "n_ctx")
        types = (kind for flag, kind in given(self.command).items() if self.command and "--cache-type-" in flag)
        return replace(
            said,
            implementation=IMPLEMENTATION,
            build=output.build_in(log, version and one_line(head(version, 100))),
            age=age_of(version or ""),
            settings=replace(output.settings_in(log), slots=slots, context=context),
            cache_type=output.coarsest_cache(log, types),
            image_cap=output.image_cap_in(log),
        )


class LlamaProcess(Process, LlamaServer):
    """A server that others use could show their prompts, so only one that the suite started is asked for any."""

    def shown_prompts(self, count: int) -> list[str]:
        slots, held = self.client.look("/slots"), {}
        for slot in slots if isinstance(slots, list) else []:
            task, prompt = _field(slot, int, "id_task"), _field(slot, str, "prompt")
            if task is not None and prompt is not None:
                held[task] = prompt
        return [held[task] for task in sorted(held) if task > max(held) - count]

    def operations(self) -> Operations:
        return output.operations_in(self.log(WHOLE_LOG))


def _field(value: Json, kind: type[T], *path: str) -> T | None:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, kind) else None
