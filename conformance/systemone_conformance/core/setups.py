"""What names a check, and what a server is started with for it."""

from dataclasses import dataclass, replace
from typing import Literal

from systemone_fixtures.models.readback.reader import Reader
from systemone_fixtures.models.replicas.replica import Replica
from systemone_fixtures.requirements import REQUIREMENTS

OWN = "own"  # in place of a variant: the user's file, or whatever a running server has
UNKNOWN_FAMILY = "unknown"


@dataclass(frozen=True)
class CheckId:
    family: str
    requirement: str
    name: str

    @property
    def case(self) -> str:
        return f"{self.requirement}.{self.name}"

    @property
    def level(self) -> Literal["MUST", "ADVISORY"]:
        return REQUIREMENTS[self.requirement].level

    @property
    def on_replica(self) -> bool:
        return self.requirement.startswith("replica.")

    @property
    def binding(self) -> bool:
        """A binding check counts for the verdict."""
        return self.level == "MUST"

    def __str__(self) -> str:
        return f"{self.family}/{self.case}"


@dataclass(frozen=True)
class Settings:
    """This is how a server runs. None leaves the choice to the server, or means that it does not say."""

    slots: int | None = None
    batch: int | None = None  # tokens that are computed at once
    context: int | None = None  # tokens that one prompt may have
    cache: bool | None = None  # whether it keeps earlier prompts
    threads: int | None = None
    flash_attention: bool | None = None
    cache_types: tuple[str, str] | None = None  # of the keys and the values that attention keeps
    placement: tuple[str, ...] = ()  # flags that divide the model among the CPU and the devices
    switches: tuple[str, ...] = ()  # further flags, and variables as NAME=VALUE, that a diagnosis tries
    traced: bool = False  # it logs where each operation runs
    quick_start: bool = False  # without a warm-up, and without fitting itself to the memory


VARIABLE_SETTINGS = ("slots", "batch", "context", "cache")

SERVED = Settings()  # all is as the user has it
# These only fill in what the user has not set. The first is quick, and has room for the longest cases.
USUAL = Settings(batch=2048, context=4096, threads=1, quick_start=True)
ONE_SLOT = replace(USUAL, slots=1, cache=True)
SMALL_BATCHES = replace(USUAL, slots=3, batch=128, context=1024)
SMALL_CONTEXT = replace(USUAL, batch=16, context=512)


@dataclass(frozen=True)
class Setup:
    """A setup is a model and settings. Checks with the same setup share one server."""

    family: str
    variant: str = "main"
    projector: str | None = None
    settings: Settings = USUAL
    # A control server is the same build with one of these set. It tells what the device or the cache adds.
    on_cpu: bool = False
    fine_cache: bool = False
    replica: Replica | None = None  # in place of a probe
    # A diagnosis experiments with these.
    uncalibrated: bool = False  # the probe without its temperatures and biases
    reader: Reader | None = None  # the probe with the weights of a read-back model

    @property
    def is_own(self) -> bool:
        return self.variant == OWN

    @property
    def is_as_served(self) -> bool:
        """The server has the user's own threads, warm-up and --fit."""
        return self.is_own or not self.settings.quick_start

    @property
    def is_experiment(self) -> bool:
        return self.uncalibrated or self.reader is not None

    @property
    def of_the_model(self) -> "Setup":
        """This leaves out all that says only how the server runs."""
        return replace(self, settings=USUAL, on_cpu=False, fine_cache=False)
