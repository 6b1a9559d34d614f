"""This module opens a GGUF file with llama.cpp, and makes a Model of it."""

from os import PathLike
from pathlib import Path

from ..families import LATEST, find_revision
from ..loading import model_from
from ..makers import RULES, under_makers_rules
from ..model import Model
from ..values import BadModel


def load(
    path: str | PathLike[str],
    mmproj: str | PathLike[str] | None = None,
    *,
    revision: str = LATEST.id,
    rules: str = "llama.cpp",
    threads: int | None = None,
) -> Model:
    """Open a decision model on the CPU, or raise BadModel.

    `revision` is an id or an alias in families.py. `rules` is "llama.cpp", or "makers" for those in makers/.
    """
    from .engine.llama import LlamaEngine  # importing it loads llama.cpp

    if rules not in RULES:
        raise ValueError(f"rules must be one of {', '.join(RULES)}, not {rules!r}")
    found = find_revision(revision)
    engine = LlamaEngine(Path(path), Path(mmproj) if mmproj else None, threads=threads or 0)
    try:
        model = model_from(engine, Path(path).name, found, limited=True)
        return under_makers_rules(model) if rules == "makers" else model
    except BadModel:
        engine.close()
        raise
