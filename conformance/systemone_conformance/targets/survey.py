"""What is known of a target before its first check. run/surveying.py finds it out."""

from dataclasses import dataclass, replace
from typing import Final, Literal, TypeAlias

from systemone_fixtures.models.replicas.likeness import Likeness
from systemone_reference.families import LATEST
from systemone_reference.model import Revision

from ..comparison.tolerance import FINE_CACHES
from ..core.findings import Operations
from ..core.setups import Settings
from .probe_formats import OURS, ProbeFormat
from .target import Description, Target

Scope: TypeAlias = Literal["probes", "running-probe", "own-model", "model-free"]
PROBES: Final = "probes"
RUNNING_PROBE: Final = "running-probe"
OWN_MODEL: Final = "own-model"
MODEL_FREE: Final = "model-free"
FELL_BACK = "what fell back to the CPU"  # and so is unchecked


@dataclass(frozen=True)
class RevisionFound:
    judged_by: Revision = LATEST
    rivals: tuple[Revision, ...] = ()  # those that the server may follow instead, for all that is known
    age: Literal["older", "newer"] | None = None  # than every revision in the table
    is_shown: bool = False  # more than one of the server's replies showed it

    @property
    def determined(self) -> Revision | None:
        return None if self.rivals or self.age == "older" else self.judged_by


@dataclass(frozen=True)
class Survey:
    target: Target
    scope: Scope
    description: Description
    families: tuple[str, ...]  # all that this target can be checked on
    revision: RevisionFound = RevisionFound()
    promised: tuple[str, ...] = ()  # those that it is declared or known to have
    has_control_server: bool = False  # its cache is coarse, and it can also be started with a fine one
    usual: Settings = Settings()  # noqa: RUF009 (in force for the logic checks; `description` has the user's)
    unchecked: tuple[str, ...] = ()
    operations: Operations = ()  # of one request, if it runs on a device
    probe_format: ProbeFormat = OURS
    on_own_model: Description | None = None  # if it is checked on the user's file beside the generated models
    like: Likeness | None = None  # what the replicas then take from that file

    @property
    def generates(self) -> bool:
        """The server is started on generated models."""
        return self.scope == PROBES or self.on_own_model is not None

    @property
    def deployed(self) -> Description:
        """The user's own file may get another context than a probe does, and fewer of its layers on a GPU."""
        return self.on_own_model or self.description

    @property
    def implementation(self) -> str:
        return self.target.capabilities.implementation or self.description.implementation

    @property
    def cache_type(self) -> str | None:
        return self.target.capabilities.cache_type or self.description.cache_type

    @property
    def coarse_cache(self) -> str | None:
        return None if self.cache_type in FINE_CACHES else self.cache_type

    def without(self, unchecked: str) -> "Survey":
        return replace(self, unchecked=(*self.unchecked, unchecked))
