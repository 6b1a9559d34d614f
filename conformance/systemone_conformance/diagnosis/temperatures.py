"""Whether the scores are right and only their scale is not."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from systemone_fixtures.cases import case
from systemone_fixtures.records import encode
from systemone_fixtures.traits import traits
from systemone_reference import Decision, Model, Refusal, Reply, decide
from systemone_reference.answers import answer
from systemone_reference.calibration import softmax
from systemone_reference.values import Reading

from ..comparison.replies import has_numbers, worst_question
from ..divergences.variations import Variation
from .diagnosis import Diagnosis
from .failed_request import Exchange, Patient

MOST_FACTOR = 32  # beyond it, answers are all but certain or flat, which fits too much
WRONG_TEMPERATURE = Diagnosis(
    "calibration", "scores are right, but the temperature is wrong", "calibration.temperature"
)
SCALED = Diagnosis("labels", "the scores are off by one factor, before any temperature", "layout.readout", vague=True)


def wrong_temperature(patient: Patient, variation: Variation = lambda model: model) -> Diagnosis | None:
    """`variation` gives the model whose scores the server is taken to have."""
    if not (patient.free_numbers and patient.is_a_distribution):
        return None
    if not (first := _readings(patient, [patient.exchange], variation)):
        return None
    if _best_fit(patient, first)[1] > patient.allowed:
        return None
    # With two options some temperature always fits. The fresh requests leave it no such freedom.
    is_exact = patient.setup.variant == "exact"  # and then those are on another model
    if not (fresh := _readings(patient, patient.fresh, variation)):
        return None
    factor, gap = _best_fit(patient, fresh if is_exact else first + fresh)
    right = fresh[0][1].temperature
    if gap > patient.allowed or abs(factor - 1) < 1e-3 or not 1 / MOST_FACTOR < factor < MOST_FACTOR:
        return None
    wrong = float(f"{right * factor:.3g}")
    note = f"scores are right, temperature is {wrong} instead of {float(f'{right:.3g}')}"
    keys = [key for key, value in fresh[0][0].temperatures.items() if abs(value / wrong - 1) < 0.005]
    note += ", as if none were applied" if wrong == 1 else f", which is that of {keys[0]}" if len(keys) == 1 else ""
    return replace(WRONG_TEMPERATURE, note=note)


def is_scaled_before_calibration(patient: Patient) -> bool:
    """Then it is wrong with no temperature too, and right where only the biases make the answer."""
    exact = patient.oracle.edition.probes(patient.setup.family).get("exact")
    if not (patient.takes_models and exact and exact.biases) or traits(patient.setup.family).fixed_question:
        return False
    if patient.is_right(patient.ask(patient.request, replace(patient.setup, uncalibrated=True))):
        return False
    return patient.is_right(patient.ask(case.asking(case.score(3)), replace(patient.setup, variant="exact")))


def _readings(
    patient: Patient, exchanges: Sequence[Exchange], variation: Variation
) -> list[tuple[Model, Reading, Reply]]:
    """How the reference scores the failing question in each."""
    found = []
    for exchange in exchanges:
        try:
            decision: Decision = decide(variation(exchange.model), encode(exchange.request))
        except Refusal:
            return []
        if exchange.got.status != 200 or not has_numbers(exchange.got, Reply(200, decision.response)):
            return []
        reading = next(reading for reading in decision.readings if reading.question.id == patient.question)
        found.append((exchange.model, reading, exchange.got))
    return found


def _best_fit(patient: Patient, seen: Sequence[tuple[Model, Reading, Reply]]) -> tuple[float, float]:
    """The factor on the temperature that leaves the least gap, and that gap."""

    def gap(factor: float) -> float:
        replies = [(_with_factor(model, reading, factor), got) for model, reading, got in seen]
        return max(worst_question(reply, got, patient.tolerance)[1] for reply, got in replies)

    low, high = 1 / (2 * MOST_FACTOR), 2.0 * MOST_FACTOR
    for _ in range(7):
        factors = np.geomspace(low, high, 9)
        gaps = list(map(gap, factors))
        best = int(np.argmin(gaps))
        low, high = factors[max(0, best - 1)], factors[min(8, best + 1)]
    return float(factors[best]), gaps[best]


def _with_factor(model: Model, reading: Reading, factor: float) -> Reply:
    question, levels = reading.question, len(reading.question.options)
    biases = [model.score_bias.get((levels, n), 0.0) for n in range(levels)] if question.type == "score" else 0.0
    shares = np.mean(
        [softmax(np.add(row, biases).tolist(), reading.temperature * factor) for row in reading.scores], axis=0
    )
    found = answer(model.family, replace(reading, probabilities=tuple(shares.tolist())))
    return Reply(200, {"answers": {question.id: found}})
