"""Noise is never a bias, and each kind of bias is found and named while every answer is within tolerance."""

import numpy as np
import pytest
from systemone_conformance.comparison import noise
from systemone_conformance.comparison.compare import Sample
from systemone_conformance.comparison.noise import FLOORS, biases, is_in_doubt
from systemone_conformance.comparison.pairs import Exchange, assess, knowing_temperatures
from systemone_reference import Reply

FLOOR = 0.07


def samples(count, size=3, kind="score", factor=1, bias=0, loudness=1, seed=0):
    chance = np.random.default_rng(seed)
    right = chance.normal(0, 0.5, (count, size))
    got = factor * (right + chance.normal(0, FLOOR * loudness, right.shape) + bias * (np.arange(size) == 0))
    rows = zip(*(side - side.mean(1, keepdims=True) for side in (right, got)), strict=True)
    return [Sample(f"{kind} of {size}", tuple(a), tuple(b)) for a, b in rows]


@pytest.mark.parametrize(("count", "size"), [(2, 2), (3, 2), (3, 27), (16, 2), (16, 5), (200, 3)])
def test_noise_is_no_bias_even_under_a_floor_that_was_measured_too_low(count, size):
    assert not any(biases(samples(count, size, seed=seed), 0.8 * FLOOR) for seed in range(25))


@pytest.mark.parametrize(
    ("changes", "shape"),
    [
        ({"factor": 1.25, "loudness": 0.3}, noise.FACTOR),
        ({"factor": 0.8, "loudness": 0.3}, noise.FACTOR),
        ({"bias": 0.2}, noise.BIASES),
        ({"bias": 0.2, "kind": "choice"}, noise.LEAN),
    ],
)
def test_a_bias_is_named_though_each_answer_is_within_tolerance(changes, shape):
    found = samples(30, **changes)
    assert max(each.gap for each in found) < FLOORS * FLOOR
    assert [bias.shape for bias in biases(found, FLOOR)] == [shape]


@pytest.mark.parametrize(
    ("changes", "shape"),
    [({"factor": 11}, noise.FACTOR), ({"factor": 3, "bias": 2}, noise.BOTH), ({"loudness": 5}, noise.SCATTER)],
)
def test_a_large_difference_keeps_its_name(changes, shape):
    assert [bias.shape for bias in biases(samples(16, **changes), FLOOR)] == [shape]


def test_other_weights_that_also_shrink_the_scores_are_not_taken_for_a_temperature():
    assert [bias.shape for bias in biases(samples(30, factor=0.75, loudness=2.4), FLOOR)] == [noise.SCATTER]


def reply(p, temperature=1):
    answers = {"q": {"type": "noul", "noul": float(p), "temperature": temperature}}
    return Reply(200, {"answers": answers, "usage": {"input_tokens": 9}})


def test_equal_temperatures_are_never_the_cause():
    a, b = (1 / (1 + np.exp(-factor * np.arange(-4, 5))) for factor in (1, 0.8))
    exchanges = [Exchange(n, n, reply(a[n]), reply(b[n])) for n in range(9)]
    assert [bias.shape for bias in knowing_temperatures(assess(exchanges, None, FLOOR), exchanges).biases] == ["scaled"]


def test_a_repeated_request_is_no_evidence():
    assert not biases(samples(1, bias=0.3) * 100, FLOOR)


def test_a_bias_must_stand_against_the_floor_of_its_own_requests():
    assert not biases(samples(16, loudness=5), FLOOR, again=lambda kind: 5 * FLOOR)


def test_more_answers_are_asked_for_only_after_a_hint():
    assert not is_in_doubt(samples(3, loudness=0.2), FLOOR)
    assert is_in_doubt(samples(3, bias=0.2, loudness=0.2), FLOOR)


def flip(before, after, temperature=1, **more):
    a, b = (reply(p, temperature) for p in (before, after))
    (pair,) = assess([Exchange(1, 0, a, b)], None, FLOOR, **more).pairs
    assert pair.flips
    return pair


def test_a_flip_is_noise_by_the_floor_and_its_own_temperature():
    assert flip(0.48, 0.53).within_noise
    assert not flip(0.48, 0.53, temperature=10).within_noise
    assert not flip(0.2, 0.8).within_noise
    assert flip(0.2, 0.8, temperature=0.1).within_noise
    assert flip(0.2, 0.8, measure=lambda places: 0.5).within_noise  # this very prompt is that noisy
