"""For any scores, the reference gives the probabilities and answers of docs/spec.md, here worked out in decimals."""

import math
from copy import copy
from dataclasses import replace
from decimal import Decimal
from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from systemone_fixtures.cases.case import body, noul, numbered, score
from systemone_fixtures.cases.files import RED
from systemone_fixtures.references import reference
from systemone_reference import respond

SCORE = st.floats(-30, 30, width=32) | st.sampled_from([0.0, 1.0])  # so that there are ties
SCORES = st.lists(SCORE, min_size=2, max_size=10)
TEMPERATURE = st.floats(0.0625, 16, width=32)
probe = cache(lambda family: reference(family, senses="both"))


def reply(family, question, *outputs, temperatures=None, biases=None, images=()):
    engine = copy(probe(family).engine)
    engine.score = lambda prompts: list(map(tuple, outputs))
    model = replace(probe(family), engine=engine, temperatures=temperatures or {}, score_bias=biases or {})
    return respond(model, body("s", question, images=images))


def answer(*given, **named):
    return reply(*given, **named).body["answers"]["q"]


def shares(found):
    return list(found["probabilities"].values())


def softmax(scores, temperature=1):
    """Decimals do not overflow here, so no maximum is subtracted."""
    weights = [(Decimal(each) / Decimal(temperature)).exp() for each in scores]
    return [float(weight / sum(weights)) for weight in weights]


def close(expected):
    return pytest.approx(expected, rel=1e-9, abs=1e-300)


@given(st.lists(SCORE | st.floats(-2000, 2000, width=32), min_size=1, max_size=12), TEMPERATURE)
def test_probabilities_are_the_softmax_at_the_temperature(scores, temperature):
    p = shares(answer("openjev", numbered(len(scores)), scores, temperatures={"choice": temperature}))
    assert p == close(softmax(scores, temperature)) and math.fsum(p) == pytest.approx(1, abs=1e-14)


@settings(max_examples=50)
@given(st.lists(st.integers(-200, 200), min_size=2, max_size=10), st.integers(-(2**20), 2**20), TEMPERATURE)
def test_a_shift_of_all_the_scores_changes_nothing(eighths, shift, temperature):
    before, after = (
        answer("kev", score(len(eighths)), [n / 8 + by for n in eighths], temperatures={"score": temperature})
        for by in (0, shift)
    )
    assert shares(after) == close(shares(before))


@settings(max_examples=30)
@given(SCORES, st.sampled_from([math.nan, math.inf]), st.data())
def test_a_score_that_is_no_number_is_a_server_error(scores, fault, data):
    scores[data.draw(st.integers(0, len(scores) - 1))] = fault
    assert reply("openjev", numbered(len(scores)), scores).status == 500


FOUR = {"2": range(1, 3), "3_5": range(3, 6), "6_10": range(6, 11), "11": range(11, 256)}
THREE = {"small": range(1, 9), "mid": range(9, 27), "large": range(27, 256)}
KEYS = [
    "image",
    *(kind + end for kind in ("choice", "score", "noul") for end in ("", *(f".{b}" for b in FOUR | THREE))),
]


@pytest.mark.parametrize("family", ["openjev", "lev", "lfm2-d1-omni"])
@settings(max_examples=8)
@given(st.permutations([0.5 + place / 8 for place in range(len(KEYS))]), st.integers(0, 7))
def test_the_first_temperature_that_the_file_has_wins(family, values, lacking):
    """Each bit of `lacking` takes away one of the three keys that could apply."""
    asked = [(numbered(n), n) for n in (2, 3, 5, 6, 8, 9, 10, 11, 26, 27)] + [(score(4), 4), (noul(), 2)]
    for (question, count), images in ((each, images) for each in asked for images in ([], [RED])):
        if images and family == "lev":
            continue
        kind = question["type"]
        (bucket,) = (name for name, sizes in (THREE if family == "lev" else FOUR).items() if count in sizes)
        gone = [key for bit, key in enumerate(["image", f"{kind}.{bucket}", kind]) if lacking >> bit & 1]
        stored = {key: value for key, value in zip(KEYS, values, strict=True) if key not in gone}
        expected = stored.get(f"{kind}.{bucket}", stored.get(kind, 1))
        if images:
            expected = stored.get("image", 1 if family == "lfm2-d1-omni" else expected)

        # One option leads the others by 1, so its odds against one of them give the temperature away.
        scores = [1] + [0] * (8 if (family, kind) == ("lev", "noul") else count - 1)
        outputs = [scores, scores[::-1]] if (family, kind) == ("lev", "choice") else [scores]
        found = answer(family, question, *outputs, temperatures=stored, images=images)
        p = softmax(scores, expected)
        if kind == "noul":
            assert found["noul"] == close({"openjev": p[0], "lev": 4.5 * p[1], "lfm2-d1-omni": p[1]}[family])
        else:
            assert shares(found) == close(p)


@given(st.lists(SCORE, min_size=2, max_size=4), TEMPERATURE, st.data())
def test_only_a_score_gets_the_biases_of_its_size_and_before_the_temperature(scores, temperature, data):
    places = st.sampled_from([(levels, level) for levels in (2, 3, 4) for level in range(levels)])
    biases, count = data.draw(st.dictionaries(places, SCORE, min_size=3)), len(scores)
    stored = {"temperatures": dict.fromkeys(["choice", "score", "noul"], temperature), "biases": biases}
    biased = [Decimal(each) + Decimal(biases.get((count, level), 0)) for level, each in enumerate(scores)]
    assert shares(answer("kev", score(count), scores, **stored)) == close(softmax(biased, temperature))
    assert shares(answer("kev", numbered(count), scores, **stored)) == close(softmax(scores, temperature))
    assert answer("kev", noul(), scores[:2], **stored)["noul"] == close(softmax(scores[:2], temperature)[1])


@settings(max_examples=50)
@given(st.lists(st.tuples(SCORE, SCORE), min_size=2, max_size=10), TEMPERATURE)
def test_two_orders_are_averaged_by_option_after_the_softmax(pairs, temperature):
    first, second = zip(*pairs, strict=True)
    forwards, backwards = softmax(first, temperature), softmax(second, temperature)
    found = answer("lev", numbered(len(pairs)), first, second, temperatures={"choice": temperature})
    assert shares(found) == close([(forwards[i] + backwards[-1 - i]) / 2 for i in range(len(pairs))])


@settings(max_examples=30)
@given(st.lists(SCORE, min_size=9, max_size=9))
def test_a_noul_is_the_probability_of_true_or_the_mean_rating(scores):
    assert answer("openjev", noul(), scores[:2])["noul"] == close(1 / (1 + math.exp(scores[1] - scores[0])))
    assert answer("kev", noul(), scores[:2])["noul"] == close(1 / (1 + math.exp(scores[0] - scores[1])))
    p = softmax(scores)
    assert answer("lev", noul(), scores)["noul"] == close(sum(sum(p[rating:]) for rating in range(1, 9)) / 8)


@given(st.lists(SCORE, min_size=2, max_size=10) | st.lists(st.sampled_from([0.0, 1.0]), min_size=2, max_size=4))
def test_the_other_fields_follow_from_the_probabilities(scores):
    n = len(scores)
    for family in ("openjev", "vllm-d3", "lfm3-d1"):
        chosen, scored = answer(family, numbered(n), scores), answer(family, score(n), scores)
        p = shares(chosen)
        top = min(range(n), key=lambda i: (-p[i], i))
        mean = sum(sum(p[level:]) for level in range(1, n))
        median = sum(sum(p[: level + 1]) < 0.5 for level in range(n))
        distance = sum(p[level] * abs(level - top) for level in range(n))
        entropy = 1 + sum(share * math.log(share, n) for share in p)
        expected = {
            # The mean distance of n levels from their middle is floor(n^2 / 4) / n.
            "openjev": [(n * p[top] - 1) / (n - 1), max(0, 1 - distance * n / (n * n // 4)), mean],
            "vllm-d3": [entropy, entropy, mean],
            "lfm3-d1": [p[top], p[top], median],
        }
        assert chosen["choice"] == str(top)
        found = [chosen["confidence"], scored["confidence"], scored["score"]]
        assert found == pytest.approx(expected[family], abs=1e-12)
