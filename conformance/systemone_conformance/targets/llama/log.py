"""The build and device that a server says it runs on."""

import re
from dataclasses import dataclass

from ..process import Server

VERBOSE = {"LOG_VERBOSITY": 4}  # at which llama-server logs its devices
SOFTWARE = re.compile("llvmpipe|lavapipe|swiftshader|softpipe|basic render|software", re.I)


@dataclass(frozen=True)
class Build:
    version: str | None = None
    backend: str = "unknown"
    device: str | None = None
    software_device: bool = False
    offloaded_layers: str | None = None

    @property
    def on_device(self) -> bool:
        return self.backend not in ("cpu", "unknown")

    def why_no_gpu(self) -> str | None:
        if self.backend == "unknown":
            return "the server does not say what it runs on"
        if self.backend == "cpu":
            return "the server put no layer on a GPU"
        return f"{self.device} is a software device, not a GPU" if self.software_device else None

    def __str__(self) -> str:
        device = f"{self.device}{' (a software device)' if self.software_device else ''}" if self.device else None
        layers = self.offloaded_layers and f"{self.offloaded_layers} layers offloaded"
        return ", ".join(
            filter(None, [f"build {self.version or 'unknown'}", f"backend {self.backend}", device, layers])
        )


def describe(server: Server) -> Build:
    version = server.properties.get("build_info")
    return from_log(server.log(2000), version[:100] if isinstance(version, str) else None)


def from_log(log: str, version: str | None) -> Build:
    """A device counts only if weights were put on it: a build can list one and still run on the CPU."""
    buffers = re.findall(r"(\S+) model buffer size", log)
    layers = re.findall(r"offloaded (\d+/\d+) layers", log)
    for name, description in re.findall(r"using device (\S+) \((.*)\) \([^()]*\) - ", log):
        if any(buffer.startswith(name) and "Host" not in buffer for buffer in buffers):
            backend = name.rstrip("0123456789").lower().replace("mtl", "metal")
            return Build(
                version, backend, description, bool(SOFTWARE.search(description)), layers[-1] if layers else None
            )
    if not buffers:
        return Build(version)
    cpu = re.search(r"- CPU +: (.*) \(\d+ MiB", log)
    return Build(version, "cpu", cpu[1] if cpu else None)
