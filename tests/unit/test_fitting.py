"""The fit and the figures of `calibrate`, on answers whose right values are known."""

from dataclasses import replace

import numpy as np
import pytest
from systemone_conformance.own_model.calibrating.calibrate import _sparing_images, levels_covered
from systemone_conformance.own_model.calibrating.fitting import COLDEST, HOTTEST, Calibration, fit
from systemone_conformance.own_model.calibrating.metrics import Outcomes, metrics_of, outcomes
from systemone_conformance.own_model.calibrating.samples import QuestionGroup, QuestionKind, add_rows, grouped
from systemone_conformance.own_model.reading.answers import Label
from systemone_conformance.own_model.reading.labelled import Example
from systemone_fixtures.cases.case import body, choice, noul, score
from systemone_fixtures.references import reference
from systemone_reference import Reply, decide
from systemone_reference.families import FAMILIES, USUAL

LEVELS = QuestionKind("score.3_5", False, "score", 3, 1, 3)


def labelled(kind, scores, temperature=1.0, bias=0.0, soft=False):
    """With labels drawn at this temperature, or with its very probabilities as soft labels."""
    numbers = np.arange(len(scores))
    known = np.ones((len(scores), kind.options), dtype=bool)
    group = QuestionGroup(kind, scores, numbers, None, known, numbers, numbers % 3 == 0)
    p = group.probabilities(temperature, bias)
    right = (p.cumsum(axis=1) < np.random.RandomState(1).rand(len(p), 1)).sum(axis=1)
    return replace(group, right=right, shares=p if soft else np.eye(kind.options)[right])


def scores(count, options=3, mean=0):
    return np.random.RandomState(0).normal(mean, 3, (count, 1, options))


@pytest.mark.parametrize(("count", "soft", "error"), [(9000, False, 0.06), (3000, True, 0.01)])
def test_score_biases_are_recovered(count, soft, error):
    bias = np.array([1.0, -0.4, -0.6])
    found, _ = fit([labelled(LEVELS, scores(count, mean=[0, 3, -1]), 1.7, bias, soft)], Calibration(), 30)
    assert found.temperatures["score.3_5"] == pytest.approx(1.7, rel=error)
    assert list(found.biases.values()) == pytest.approx(bias, abs=2.5 * error)


@pytest.mark.parametrize(("truth", "fitted"), [(1e-4, COLDEST), (0.2, 0.2), (20, 20), (1e4, HOTTEST)])
def test_the_whole_range_of_temperatures_is_reached(truth, fitted):
    group = labelled(QuestionKind("choice.2", False, "choice", 2, 1, 2), 10 * scores(90, 2), truth, soft=True)
    assert fit([group], Calibration(), 30)[0].temperatures["choice.2"] == pytest.approx(fitted, rel=0.01)


@pytest.mark.parametrize("truth", [1.0, 1.5])
def test_a_server_that_rounds_gets_the_factor_of_one_that_does_not(truth):
    group = labelled(QuestionKind("choice.6_10", False, "choice", 8, 1, 8), scores(400, 8), truth, soft=True)
    rows = {}
    for number, (p, shares) in enumerate(zip(group.probabilities(1, 0).round(2), group.shares, strict=True)):
        answer = {"type": "choice", "probabilities": dict(zip("abcdefgh", p, strict=True))}
        example = Example("", {"q": Label("a", dict(zip("abcdefgh", shares, strict=True)))}, number % 3 == 0)
        add_rows(rows, number, example, Reply(200, {"answers": {"q": answer}}), USUAL)
    groups, decimals = grouped(rows, from_server=True)
    assert decimals == 2
    assert fit(groups, Calibration(), 30)[0].temperatures["choice.6_10"] == pytest.approx(truth, rel=0.03)


@pytest.mark.parametrize("stored", [{}, {"image": 1.1, "score": 2.0}, {"choice": 2.0, "score": 2.0, "noul": 2.0}])
def test_a_fit_on_text_leaves_the_answers_for_images_as_they_are(stored):
    text, current = labelled(LEVELS, scores(300), 30, np.array([20.0, 0, -20])), Calibration(stored)
    changes, (bucket,) = fit([text], current, 30, levels_covered([text], 30))
    after = current.updated(_sparing_images(current, changes, FAMILIES["openjev"])[0])
    image = replace(text, kind=replace(LEVELS, media=True))
    assert np.array_equal(image.probabilities(*after.of(image)), image.probabilities(*current.of(image)))
    assert after.of(text)[0] > 5 and "--text-only" in bucket.note
    assert levels_covered([text, image], 30) == {3}


def test_images_that_cannot_be_spared_are_warned_of():
    changes = Calibration({"score.3_5": 3.0})
    kept, (said,) = _sparing_images(Calibration({"choice": 2.0}), changes, FAMILIES["openjev"])
    assert kept == changes and said.startswith("warning")


@pytest.mark.parametrize(("temperature", "soft", "within"), [(1, False, True), (3, False, False), (1.15, True, False)])
def test_the_error_of_chance_alone_tells_a_calibrated_model_from_another(temperature, soft, within):
    found = metrics_of(outcomes([labelled(LEVELS, scores(200), temperature, soft=soft)], Calibration(), USUAL))
    assert found["ece"]["low"] > 0
    assert (found["ece"]["value"] <= found["ece_by_chance"]["high"]) == within


@pytest.mark.parametrize("question", [choice("cde"), score(3), noul()])
def test_the_fitted_formula_is_the_references(question):
    model = reference("lev")
    decision = decide(model, body("s", question))
    (reading,), answer = decision.readings, decision.response["answers"]["q"]
    kind = QuestionKind(
        f"{question['type']}.small", False, question["type"], len(reading.question.options), *np.shape(reading.scores)
    )
    group = QuestionGroup(kind, np.array([reading.scores]), *[None] * 5)
    p = group.probabilities(*Calibration(model.temperatures, model.score_bias).of(group))[0]
    assert list(p) == pytest.approx(
        [1 - answer["noul"], answer["noul"]] if "noul" in answer else list(answer["probabilities"].values())
    )


def test_figures_on_a_worked_example():
    columns = [[0.95, 0.95, 0.65, 0.65], [1, 1, 1, 0], [1, 1, 1, 0], [1, 2, 3, 6], [0, 0, 1, 1], [0] * 4]
    found = Outcomes(*np.array(columns), np.arange(4))
    assert found.figures(np.ones(4)) == pytest.approx({"accuracy": 0.75, "log_loss": 3, "brier": 0.5, "ece": 0.1})
