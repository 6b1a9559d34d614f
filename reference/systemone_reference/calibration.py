"""This module turns scores into probabilities. Its inputs are float32, and its arithmetic is float64."""

from collections.abc import Sequence

import numpy as np

from .model import Model
from .values import Question, Reading, Refusal, Scores


def calibrate(model: Model, question: Question, scores: Sequence[Scores], has_media: bool) -> Reading:
    """Take a softmax for each prompt that asked the question, and then their mean."""
    logits = np.array(scores, dtype=np.float64)
    if np.isnan(logits).any() or np.isposinf(logits).any():
        raise Refusal("the model gave a score that is not a number", 500)
    if question.type == "score":
        levels = len(question.options)
        logits += [model.score_bias.get((levels, level), 0.0) for level in range(levels)]
    temperature = temperature_of(model, question, has_media)
    probabilities = np.mean([softmax(row, temperature) for row in logits], axis=0)
    return Reading(question, tuple(scores), temperature, tuple(probabilities.tolist()))


def temperature_of(model: Model, question: Question, has_media: bool) -> float:
    """Return the temperature of the first key that the file has, or 1."""
    keys = [f"{question.type}.{model.family.bucket(len(question.options))}", question.type]
    if has_media:
        keys = ["image", *keys] if model.family.calibrates_media else ["image"]
    stored = next((model.temperatures[key] for key in keys if key in model.temperatures), 1.0)
    return model.family.temperature(stored)


def as_stored(temperature: float) -> float:
    return temperature


def softmax(logits: Sequence[float], temperature: float) -> list[float]:
    """
    >>> round(softmax([2, 0], temperature=2.179)[0], 4)
    0.7146
    """
    weights = np.exp((np.asarray(logits) - max(logits)) / temperature)
    return list((weights / weights.sum()).tolist())


def four_buckets(options: int) -> str:
    return "2" if options <= 2 else "3_5" if options <= 5 else "6_10" if options <= 10 else "11"


def three_buckets(options: int) -> str:
    return "small" if options <= 8 else "mid" if options <= 26 else "large"
