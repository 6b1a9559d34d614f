"""Mistakes that a kernel could make, planted in the NumPy engine, and how far they move a trial's answers."""

from dataclasses import replace
from unittest.mock import patch

import numpy as np
from systemone_conformance.checks.trials.measurement import Measurement
from systemone_conformance.comparison.compare import Comparison
from systemone_fixtures.models.engine.layers import attention, feed_forward
from systemone_fixtures.models.engine.parts import linear, norms
from systemone_fixtures.models.replicas.files import replica_reference
from systemone_fixtures.records import encode
from systemone_reference import respond


def in_product(name, change_input=None, change_output=None):
    """The mistake is in one of the first block's products."""

    def wrong(block, own, x):
        if block.prefix + own != f"blk.0.{name}":
            return linear.linear(block, own, x)
        product = linear.linear(block, own, change_input(x) if change_input else x)
        return change_output(product) if change_output else product

    return patch.object(feed_forward, "linear", wrong)


def one_token_for_another(product):
    product[len(product) // 3] = product[len(product) // 3 - 1]
    return product


def hiding(is_hidden):
    """`is_hidden` takes the places that look and those that are seen."""
    usual = attention._sight

    def sight(block, passage):
        own = usual(block, passage)
        return lambda looker, seen: own(looker, seen) & ~(is_hidden(looker, seen) & (looker != seen))

    return patch.object(attention, "_sight", sight)


def at_positions(wrong):
    usual = attention._rotation

    def turned(block, passage):
        right = usual(block, passage)
        return replace(right, angles=np.outer(wrong(passage.places), right.angles[1]))

    return patch.object(attention, "_rotation", turned)


def squares_in_half(x, epsilon):
    return x / np.sqrt(np.mean(np.square(x.astype(np.float16)), axis=-1, keepdims=True, dtype=float) + epsilon)


IN_PRODUCTS = {
    "a lost last row": in_product("ffn_up", None, lambda y: y * (np.arange(y.shape[1]) < y.shape[1] - 1)),
    "a scale that is off by 3%": in_product("ffn_up", None, lambda y: 1.03 * y),
    "one scale of 8 off by 10%": in_product("ffn_up", lambda x: x * (1 + (np.arange(x.shape[1]) % 256 < 32) / 10)),
    "one weight of 256 lost": in_product("ffn_up", lambda x: x * (np.arange(x.shape[1]) % 256 < 255)),
    "one wrong token from 64 on": in_product("ffn_up", None, lambda y: one_token_for_another(y) if len(y) > 64 else y),
}
IN_RANGE = {
    "an input that is clamped to 2,047": in_product("ffn_down", lambda x: x.clip(-2047, 2047)),
    "a product that is clamped to 16,384": in_product("ffn_down", None, lambda y: y.clip(-16384, 16384)),
    "squares in float16": patch.object(norms, "unit_rms", squares_in_half),
}
IN_LENGTH = {
    "keys past 2,048 places away are lost": hiding(lambda looker, seen: abs(looker - seen) > 2048),
    "positions are one off from 4,096 on": at_positions(lambda places: places + (places >= 4096)),
    "positions are held in float16": at_positions(lambda places: places.astype(np.float16).astype(float)),
}


def distances(trial, mistakes):
    model = replica_reference(trial.setup.family, trial.replica, trial.setup.projector)

    def replies():
        return {query: respond(model, encode(query.request)) for query in trial.queries()}

    right, found = replies(), {}
    for name, planted in mistakes.items():
        with planted:
            answers = {query: Comparison(right[query], got) for query, got in replies().items()}
        found[name] = Measurement(answers, 0).distance
    return found
