"""This module reads what a family needs from the model file. A file without it is refused when it loads."""

import numpy as np

from .model import Engine
from .values import BadModel


def decision_metadata(engine: Engine, group: str = "") -> dict[str, str]:
    """Return the values under "<arch>.decision.<group>", by the rest of their keys."""
    prefix = f"{engine.metadata.get('general.architecture')}.decision.{group}"
    return {key.removeprefix(prefix): text for key, text in engine.metadata.items() if key.startswith(prefix)}


def temperatures(engine: Engine) -> dict[str, float]:
    found = {key: float32(text) for key, text in decision_metadata(engine, "temperature.").items()}
    for key, temperature in found.items():
        if not temperature > 0:
            raise BadModel(f"its temperature {key} must be above 0")
    return found


def score_bias(engine: Engine) -> dict[tuple[int, int], float]:
    found = {}
    for key, text in decision_metadata(engine, "score_bias.").items():
        levels, _, level = key.partition(".")
        if not (levels.isdecimal() and level.isdecimal() and 2 <= int(levels) <= 255 and int(level) < int(levels)):
            raise BadModel(f"its score bias {key} must be <levels>.<level>, with 2 to 255 levels")
        found[int(levels), int(level)] = float32(text)
    return found


def float32(text: str) -> float:
    try:
        return float(np.float32(text))
    except ValueError:
        return 0.0


def box_end_token(engine: Engine) -> int:
    tokens = engine.tokenize("<|box_end|>")
    if len(tokens) != 1:
        raise BadModel("it has no <|box_end|> token")
    return tokens[0]


def mask_token(engine: Engine) -> int:
    if engine.mask is None:
        raise BadModel("it has no mask token")
    return engine.mask


def separator_token(engine: Engine) -> int:
    if engine.separator is None:
        raise BadModel("it has no separator token")
    return engine.separator


def head_budget(engine: Engine) -> int:
    text = decision_metadata(engine).get("max_head_tokens", "")
    if not text.isdecimal() or int(text) == 0:
        raise BadModel("its max_head_tokens must be above 0")
    return int(text)


def two_classes(engine: Engine) -> None:
    if engine.classes != 2:
        raise BadModel("it must be a classifier with two labels and two outputs")
