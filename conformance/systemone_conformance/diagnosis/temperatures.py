"""Whether the scores are right and only their scale is not."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from systemone_fixtures.cases import case
from systemone_fixtures.records import encode
from systemone_fixtures.traits import traits
from systemone_reference import Model, Refusal, Reply, decide
from systemone_reference.answers import answer
from systemone_reference.calibration import calibrate
from systemone_reference.values import Reading

from ..core.causes import TEMPERATURE
from ..divergences.variations import Variation
from ..oracle.parsing import temperatures_of
from .diagnosis import Diagnosis
from .failed_request import AskedRequest, FailedRequest

MOST_FACTOR = 32  # beyond it, answers are all but certain or flat, which fits too much


def wrong_temperature(wrong: FailedRequest, variation: Variation = lambda model: model) -> Diagnosis | None:
    """`variation` gives the model whose scores the server is taken to have."""
    if not (wrong.free_numbers and wrong.is_a_distribution) or _best_fit(wrong, [wrong], variation)[1] > wrong.allowed:
        return None
    # With two options some temperature always fits. Fresh requests leave it no such freedom, unless they all score
    # so alike that one shift would fit as well.
    errors = [each.seen.samples[wrong.question].errors() for each in wrong.fresh]
    if not errors or (wrong.free_numbers == 1 and np.ptp(errors, axis=0).max() <= 2 * wrong.allowed):
        return None
    is_exact = wrong.setup.variant == "exact"  # and then those are on another model
    factor, gap = _best_fit(wrong, wrong.fresh if is_exact else [wrong, *wrong.fresh], variation)
    if gap > wrong.allowed or abs(factor - 1) < 1e-3 or not 1 / MOST_FACTOR < factor < MOST_FACTOR:
        return None
    model = wrong.fresh[0].model
    right = temperatures_of(model, wrong.fresh[0].request)[wrong.question]
    used = float(f"{right * factor:.3g}")
    note = f"the temperature is {used} instead of {float(f'{right:.3g}')}"
    keys = [key for key, value in model.temperatures.items() if abs(value / used - 1) < 0.005]
    note += ", as if none were applied" if used == 1 else f", which is that of {keys[0]}" if len(keys) == 1 else ""
    return Diagnosis(TEMPERATURE, note)


def is_scaled_before_calibration(wrong: FailedRequest) -> bool:
    """Then it is wrong with no temperature too, and right where only the biases make the answer."""
    exact = wrong.context.oracle.probe_format.probes(wrong.setup.family).get("exact")
    if not (wrong.takes_models and exact and exact.biases) or traits(wrong.setup.family).fixed_question:
        return False
    if wrong.is_right(wrong.request, replace(wrong.setup, uncalibrated=True)):
        return False
    return wrong.is_right(case.asking(case.score(3)), replace(wrong.setup, variant="exact"))


def _best_fit(wrong: FailedRequest, exchanges: Sequence[AskedRequest], variation: Variation) -> tuple[float, float]:
    """This finds the factor on the failing question's temperature that leaves the least gap, and that gap."""
    try:
        decisions = [decide(variation(each.model), encode(each.request)) for each in exchanges]
    except Refusal:
        return 1, math.inf
    readings = [reading for each in decisions for reading in each.readings if reading.question.id == wrong.question]

    def gap(factor: float) -> float:
        pairs = zip(exchanges, readings, strict=True)
        return max(replace(each.seen, right=_with_factor(each.model, reading, factor)).gap for each, reading in pairs)

    low, high = 1 / (2 * MOST_FACTOR), 2.0 * MOST_FACTOR
    for _ in range(7):
        factors = np.geomspace(low, high, 9)
        gaps = list(map(gap, factors))
        best = int(np.argmin(gaps))
        low, high = factors[max(0, best - 1)], factors[min(8, best + 1)]
    return float(factors[best]), gaps[best]


def _with_factor(model: Model, reading: Reading, factor: float) -> Reply:
    family = replace(model.family, temperature=lambda _: reading.temperature * factor)
    scaled = calibrate(replace(model, family=family), reading.question, reading.scores, has_media=False)
    return Reply(200, {"answers": {reading.question.id: answer(family, scaled)}})
