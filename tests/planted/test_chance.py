"""A fault that strikes at random is named so, and no circumstance, device or switch is blamed or credited by luck."""

import random
from dataclasses import replace
from functools import partial
from itertools import count

import pytest
from serving import LIKE_LLAMA, report_on
from systemone_conformance.divergences.variations import floats, with_engine
from systemone_conformance.reports.outline import FAILURES, sections
from systemone_conformance.targets.target import Build, NotStarted
from systemone_reference import respond

ON_CUDA = replace(LIKE_LLAMA, build=Build(backend="cuda", device="Test GPU", device_id="CUDA0"))
AT_RANDOM = "numerics: answers are wrong at random, as from a race or from memory that is not set"


def spoiling(is_spoilt, vary=lambda model: model):
    """`is_spoilt` gets the setup, and the number of prompts that its server has had."""

    def fault(load, setup):
        model, prompts_so_far = vary(load()), []

        def scores_of(prompt):
            (row,) = model.engine.score([prompt])
            prompts_so_far.append(prompt)
            return tuple(s + (-1) ** n for n, s in enumerate(row)) if is_spoilt(setup, len(prompts_so_far)) else row

        return partial(respond, with_engine(model, score=lambda prompts: list(map(scores_of, prompts))))

    return fault


def at_random(rate, seed=0, when=lambda setup: True, **more):
    chance = random.Random(seed)
    return spoiling(lambda setup, _: when(setup) and chance.random() < rate, **more)


@pytest.fixture
def causes(tmp_path, monkeypatch):
    monkeypatch.setenv("SYSTEMONE_CACHE", str(tmp_path))
    return lambda fault, *cases: sections(report_on(tmp_path, fault, *cases, description=ON_CUDA))[FAILURES]


@pytest.mark.parametrize("rate", [0.1, 0.5])
def test_on_probes_it_is_the_one_cause(rate, causes):
    cases = ("lfm2-d1/render.[fjt]*", "lfm2-d1/state.batching.*", "lfm2-d1/replica.t*")
    assert [group.title for group in causes(at_random(rate), *cases)] == [AT_RANDOM]


@pytest.mark.parametrize("seed", range(3))
def test_on_a_replica_no_part_length_or_switch_is_named(seed, causes):
    (group,) = causes(at_random(0.3, seed), "lfm2-d1/replica.weights.f32")
    assert (group.title, group.example.switches) == (f"{AT_RANDOM}, on the CPU too", ())


def test_a_device_and_a_switch_are_named_if_they_do_matter(causes):
    def when(setup):
        return not setup.on_cpu and "GGML_CUDA_PDL=0" not in setup.settings.switches

    (group,) = causes(at_random(0.4, when=when), "lfm2-d1/replica.weights.f32")
    assert (group.title, group.example.switches) == (f"{AT_RANDOM}, on CUDA0 only", ("GGML_CUDA_PDL=0",))


@pytest.mark.parametrize("cases", ["lfm2-d1/replica.weights.f32", "lfm2-d1/render.floats.*"])
def test_a_fault_that_needs_earlier_requests_is_no_chance(cases, causes):
    titles = [group.title for group in causes(spoiling(lambda _, number: number % 3 == 0), cases)]
    assert titles and not any(AT_RANDOM in title for title in titles)


@pytest.mark.parametrize(
    ("vary", "stage"),
    [
        (floats(lambda number: repr(number).removesuffix(".0")), "rendering"),
        (lambda model: replace(model, temperatures={}), "calibration"),
    ],
)
def test_chance_hides_no_fault_that_is_there_every_time(vary, stage, causes):
    groups = causes(at_random(0.1, vary=vary), "lfm2-d1/render.floats.*", "lfm2-d1/render.json.*")
    assert stage in {group.example.stage for group in groups}


@pytest.mark.thorough
def test_a_race_that_only_requests_at_once_have_met_is_not_blamed_on_their_company(causes):
    fault = at_random(0.02, when=lambda setup: setup.replica and setup.replica.size == "narrow")
    (group,) = causes(fault, "lfm2-d1/replica.scheduling.hundreds")
    assert group.title.startswith(AT_RANDOM)


@pytest.mark.thorough
def test_a_rare_race_in_one_type_of_weights_is_met(causes):
    fault = at_random(0.01, when=lambda setup: setup.replica and setup.replica.weights == "Q4_K")
    (group,) = causes(fault, "lfm2-d1/replica.weights.exact-q4_k-again")
    assert group.title.startswith(AT_RANDOM)


@pytest.mark.thorough
def test_a_fault_after_many_requests_is_not_blamed_on_the_type_that_is_asked_so_often(causes):
    fault = spoiling(lambda _, number: number > 200)
    (group,) = causes(fault, "lfm2-d1/replica.weights.exact-q4_k-again", "lfm2-d1/replica.scheduling.hundreds")
    assert "wrongly after other requests" in group.title


def test_a_server_that_once_fails_to_load_does_not_make_a_steady_fault_random(causes):
    starts, steady = count(1), spoiling(lambda setup, _: setup.replica)

    def fault(load, setup):
        is_the_trial = setup.replica and not setup.replica.silent and setup.replica.weights == "F32"
        return NotStarted(-9) if is_the_trial and next(starts) == 3 else steady(load, setup)

    (group,) = causes(fault, "lfm2-d1/replica.weights.f32")
    assert AT_RANDOM not in group.title and next(starts) > 4
