"""What the user asked `check` to do."""

import os
from dataclasses import dataclass
from pathlib import Path

KEY_VARIABLE = "SYSTEMONE_API_KEY"
EXAMPLES = 6
JSON_GROUP = "json"  # selected like a family


@dataclass(frozen=True)
class Settings:
    server: Path | None = None
    flags: tuple[str, ...] = ()
    launch: str | None = None
    url: str | None = None
    backend: str = "cpu"
    source: Path | None = None
    model: Path | None = None
    mmproj: Path | None = None
    requests: str | None = None
    families: tuple[str, ...] = ()
    cases: tuple[str, ...] = ()
    golden_only: bool = False
    revision: str | None = None
    strict: bool = False
    known: Path | None = None
    require_gpu: bool = False
    seed: int = 0
    examples: int = EXAMPLES
    timeout: float | None = None
    jobs: int | None = None
    shard: tuple[int, int] | None = None

    @property
    def sizes_are_ours(self) -> bool:
        """Whether the server runs with the context and batch sizes that the suite chose."""
        return not (self.flags or self.launch or self.url or self.model)

    @property
    def patience(self) -> float:
        """Seconds to wait for one reply. Real weights, and shaders that compile on first use, take long."""
        return self.timeout or (600 if self.model or self.url else 60)


def without_key(text: str) -> str:
    """A command line can hold the API key, and a server can echo it."""
    key = os.environ.get(KEY_VARIABLE, "").strip()
    return text.replace(key, f"${KEY_VARIABLE}") if key else text
