"""Scores to probabilities. Scores, biases and temperatures are float32; the arithmetic is float64."""

from collections.abc import Sequence

import numpy as np

from .model import Model
from .values import Question, Reading, Refusal, Scores


def calibrate(model: Model, question: Question, scores: Sequence[Scores], has_media: bool) -> Reading:
    """A softmax for each prompt that asked the question, and then their mean."""
    logits = np.array(scores, dtype=np.float64)
    if np.isnan(logits).any() or np.isposinf(logits).any():
        raise Refusal("the model gave a score that is not a number", 500)
    if question.type == "score":
        levels = len(question.options)
        logits += [model.score_bias.get((levels, level), 0.0) for level in range(levels)]
    keys = temperature_keys(model, question, has_media)
    temperature = next((model.temperatures[key] for key in keys if key in model.temperatures), 1.0)
    probabilities = np.mean([softmax(row, temperature) for row in logits], axis=0)
    return Reading(question, tuple(scores), temperature, tuple(probabilities.tolist()))


def temperature_keys(model: Model, question: Question, has_media: bool) -> list[str]:
    """The first of these that the file has is used. With none, the temperature is 1."""
    usual = [f"{question.type}.{model.family.bucket(len(question.options))}", question.type]
    if not has_media:
        return usual
    return ["image", *usual] if model.family.calibrates_media else ["image"]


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
