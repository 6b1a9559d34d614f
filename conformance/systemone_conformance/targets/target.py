"""What the suite needs of any server: a Target starts or reaches one, and a Server answers and describes itself."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Self

from systemone_reference.values import MEDIA_MARKER

from ..core.causes import Outage
from ..core.findings import Operations
from ..core.setups import USUAL, Settings, Setup
from .capabilities import Capabilities
from .client import Client

NO_GPUS = ("cann", "htp", "hexagon", "zdnn")  # back ends for other accelerators


@dataclass(frozen=True)
class Launch:
    """A launch is what one server is started with."""

    model: Path
    mmproj: Path | None = None
    settings: Settings = USUAL
    on_cpu: bool = False
    fine_cache: bool = False
    setup: Setup | None = None  # that the files were generated for
    folder: Path | None = None  # a temporary one, for any other file that the server needs


@dataclass(frozen=True)
class NotStarted:
    status: int | None  # of the process; None if it never became ready
    last_words: str = ""
    log: str = ""
    # llama-server says that it lacks the family or architecture, that the file is invalid, or that a setting misfits.
    reason: Literal["", "unknown-model", "rejected", "cache-type", "image-cap"] = ""

    @property
    def outage(self) -> Outage:
        return outage_of(self.status, loading=True, blames="model.loads")

    def __str__(self) -> str:
        ways = {"crash": "was killed by signal {}", "exit": "exited with status {}", "lateness": "was not ready"}
        return f"it {ways[self.outage.how].format(self.outage.number)} ({self.last_words})"


def outage_of(status: int | None, loading: bool = False, blames: str = "") -> Outage:
    """A shell that ran the command reports its signal as 128 and the signal's number.

    >>> [(outage.how, outage.number) for outage in map(outage_of, (-11, 139, 1, 255))]
    [('crash', 11), ('crash', 11), ('exit', 1), ('exit', 255)]
    """
    if status is None:
        return Outage("lateness", 0, loading, blames=blames)
    if status < 0 or 128 < status < 160:
        return Outage("crash", abs(status) % 128, loading, blames=blames)
    return Outage("exit", status, loading, blames=blames)


@dataclass(frozen=True)
class Build:
    version: str | None = None
    backend: str = "unknown"
    device: str | None = None
    software_device: bool = False
    offloaded_layers: str | None = None
    device_id: str | None = None  # such as CUDA0
    others: tuple["Build", ...] = ()  # the further devices in use

    @property
    def on_device(self) -> bool:
        return self.backend not in ("cpu", "unknown")

    def why_no_gpu(self) -> str | None:
        """Every device in use must be one."""
        problems = {
            "the server does not say what it runs on": self.backend == "unknown",
            "the server put no layer on a GPU": self.backend == "cpu",
            f"the server does not say what its RPC server at {self.device} runs on": self.backend == "rpc",
            f"{self.device} is a software device, not a GPU": self.software_device,
            f"{self.device} is an accelerator, but no GPU": self.backend in NO_GPUS or "NPU" in str(self.device),
        }
        return next(filter(None, [*filter(problems.get, problems), *map(Build.why_no_gpu, self.others)]), None)

    def __str__(self) -> str:
        devices = [each for each in (self, *self.others) if each.device]
        names = " and ".join(f"{each.device}{' (a software device)' * each.software_device}" for each in devices)
        layers = self.offloaded_layers and f"{self.offloaded_layers} layers offloaded"
        return ", ".join(filter(None, [f"build {self.version or 'unknown'}", f"backend {self.backend}", names, layers]))


@dataclass(frozen=True)
class Description:
    """This is what a running server says of itself. The defaults are those of one that says nothing."""

    implementation: str = ""
    build: Build = Build()
    age: Literal["older", "newer"] | None = None  # than every revision that this release knows
    model_path: str = ""
    sees: bool = False
    hears: bool = False
    media_marker: str = MEDIA_MARKER
    settings: Settings = Settings()  # noqa: RUF009
    cache_type: str | None = None  # the coarser of its keys' and its values'
    image_cap: int | None = None  # tokens to which it scales an image down, for want of a larger micro-batch


@dataclass
class Server:
    """Someone else started this server. process.py has one that the suite starts."""

    client: Client
    loading_until: float = 0  # up to this time, or to its first answer, 503 means "still loading"

    def describe(self) -> Description:
        return Description()

    def shown_prompts(self, count: int) -> list[str]:
        """These are those of its last `count` prompts that it can show."""
        return []

    def operations(self) -> Operations:
        """These are the operations of the requests so far, if it was started with `traced` and can tell."""
        return ()

    def log(self, lines: int = 12) -> str:
        return ""

    def exit_status(self) -> int | None:
        """It is None while the server runs."""
        return None

    def stop(self, at_once: bool = False) -> None:
        pass


@dataclass(frozen=True)
class Target:
    """This one reaches a running server. command.py has one that starts servers."""

    name: str
    capabilities: Capabilities
    client: Client
    is_binary: bool = field(default=False, kw_only=True)  # it is llama-server itself, and no wrapper

    def start(self, launch: Launch) -> Server | NotStarted:
        return Server(self.client)

    def command_for(self, launch: Launch, port: int) -> tuple[list[str], dict[str, str]]:
        """This is the command that `start` runs, with the variables that it sets."""
        return [], {}

    def url_at(self, port: int) -> str:
        """A server that it starts on this port answers here."""
        return f"http://127.0.0.1:{port}{self.given.get('--api-prefix', '')}"

    @property
    def given(self) -> dict[str, str]:
        """These are the user's own settings of llama-server, by their long flags."""
        return {}

    def knowing(self, description: Description) -> Self:
        """This is the same target, once one of its servers has described itself."""
        return self
