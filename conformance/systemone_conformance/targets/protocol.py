"""What the suite needs of any server: a Target starts or reaches one, and a Server answers and describes itself."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Protocol

from systemone_reference.values import MEDIA_MARKER

from ..core.checks import USUAL, Settings, Setup
from .capabilities import Capabilities
from .client import Client
from .operations import Operations


@dataclass(frozen=True)
class Launch:
    """What one server is started with."""

    model: Path
    mmproj: Path | None = None
    settings: Settings = USUAL
    on_cpu: bool = False
    fine_cache: bool = False
    verbose: bool = False  # it will be asked to describe itself
    setup: Setup | None = None  # that the files were generated for


@dataclass(frozen=True)
class NotStarted:
    """`exited`: for a reason that it did not give. `unknown-model`: it says that it lacks the family or the
    architecture. `rejected`: it says that the file is invalid. `cache-type`: its KV cache does not fit the model.
    """

    kind: Literal["exited", "crashed", "hung", "unknown-model", "rejected", "cache-type"]
    problem: str
    last_words: str
    log: str


@dataclass(frozen=True)
class Build:
    version: str | None = None
    backend: str = "unknown"
    device: str | None = None
    software_device: bool = False
    offloaded_layers: str | None = None
    device_id: str | None = None  # such as CUDA0

    @property
    def on_device(self) -> bool:
        return self.backend not in ("cpu", "unknown")

    def why_no_gpu(self) -> str | None:
        if self.backend == "unknown":
            return "the server does not say what it runs on"
        if self.backend == "cpu":
            return "the server put no layer on a GPU"
        if self.backend == "rpc":
            return f"the server does not say what its RPC server at {self.device} runs on"
        return f"{self.device} is a software device, not a GPU" if self.software_device else None

    def __str__(self) -> str:
        device = f"{self.device} (a software device)" if self.software_device else self.device
        layers = self.offloaded_layers and f"{self.offloaded_layers} layers offloaded"
        parts = [f"build {self.version or 'unknown'}", f"backend {self.backend}", device, layers]
        return ", ".join(filter(None, parts))


@dataclass(frozen=True)
class Description:
    """What a running server says of itself. The defaults are those of one that says nothing."""

    implementation: str = ""
    build: Build = Build()
    age: Literal["older", "newer"] | None = None  # than every revision that this release knows
    model_path: str = ""
    sees: bool = False
    hears: bool = False
    media_marker: str = MEDIA_MARKER
    settings: Settings = Settings()  # noqa: RUF009
    cache_type: str | None = None  # the coarser of its keys' and its values'


class Server(Protocol):
    @property
    def client(self) -> Client: ...

    @property
    def description(self) -> Description: ...

    def shown_prompts(self, count: int) -> list[str]:
        """Those of its last `count` prompts that it can show."""

    def operations(self) -> Operations:
        """Those of the requests so far, if it was started with `traced` and can tell."""

    def log(self, lines: int = 12) -> str: ...

    def exit_status(self) -> int | None:
        """None while it runs."""

    def stop(self, at_once: bool = False) -> None: ...


class Target(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def capabilities(self) -> Capabilities: ...

    def start(self, launch: Launch) -> Server | NotStarted:
        """A target that cannot restart gives the server that it has."""

    def command_for(self, launch: Launch, port: int) -> tuple[list[str], dict[str, str]]:
        """The command that `start` runs, and the variables that it sets. Both are empty if it runs none."""

    def knowing(self, description: Description) -> "Target":
        """The same target, once one of its servers has described itself."""
