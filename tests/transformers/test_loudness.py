"""A loud replica's values are those of real models. This downloads two, 1.8 GB in all."""

import pytest
from real_loudness import largest_values
from systemone_fixtures.models.replicas import loud


def test_loud_replicas_are_as_loud_as_real_models():
    names = ("answerdotai/ModernBERT-large", "HuggingFaceTB/SmolLM2-135M-Instruct")
    found = {name: largest_values(name) for name in names}
    for name, values in found.items():
        print(name, {place: round(value) for place, value in values.items()})
    for place, value in {
        "residual stream": loud.RESIDUAL_STREAM,
        "gated activations": loud.GATED_ACTIVATIONS,
        "gates": loud.GATES,
        "attention scores": loud.ATTENTION_SCORES,
    }.items():
        assert max(values[place] for values in found.values()) == pytest.approx(value, rel=0.02), place
