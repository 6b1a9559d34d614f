"""The model that a GGUF was converted from, as a side of `compare`."""

import importlib.util
from pathlib import Path

from systemone_fixtures.traits import traits
from systemone_reference import BadModel, Model
from systemone_reference.loading import model_from

from ...core.terminal import CannotRun, installing


def open_original(folder: Path, like: Model, threads: int | None) -> tuple[Model, str]:
    """This gives the folder's model, with the family, template and calibration of `like`, and what runs it."""
    family = like.family.name
    if traits(family).labels == "none" and family != "laya":
        raise CannotRun(f"{family}'s head is not in Transformers: a folder is a side for laya and the label families")
    if not (folder / ("encoder/config.json" if family == "laya" else "config.json")).is_file():
        if (folder / "adapter_config.json").is_file():
            raise CannotRun(f"{folder} holds only an adapter: merge it into its base model, and give that folder")
        raise CannotRun(f"{folder} is not the Hugging Face folder of a {family} model: it has no config.json for one")
    if not all(map(importlib.util.find_spec, ("torch", "transformers"))):
        raise CannotRun(
            f"reading {folder} needs Transformers and PyTorch, which are in an extra: {installing('transformers')}"
        )
    from .engine import RUNTIME, OriginalEngine

    try:
        return model_from(OriginalEngine(folder, like, threads), folder.resolve().name), RUNTIME
    except BadModel as error:
        raise CannotRun(f"{folder} cannot be used: {error}") from None
