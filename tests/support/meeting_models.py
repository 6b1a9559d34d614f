"""Probes on which every difference from the makers' rules can show."""

from dataclasses import replace

from systemone_fixtures.models.engine import NumpyEngine
from systemone_fixtures.models.probes.catalogue import assemble
from systemone_reference.loading import model_from
from systemone_reference.makers.tokens import NFC_KEY

# One below the range that laya's code clamps to, and one above.
EXTREME = {"noul.2": 0.1006, "score.3_5": 7.0}


def model_of(probe, nfc=False):
    """With `nfc`, its file asks for NFC and its tokenizer pays no heed, as llama.cpp's does not."""
    engine = NumpyEngine(assemble(probe))
    if nfc:
        engine.metadata = {**engine.metadata, NFC_KEY: "true"}
    return model_from(engine, "probe")


def model_for(difference, probe):
    """The probe, with what the difference needs of a file."""
    if difference.id == "temperature-clamped":
        probe = replace(probe, temperatures=probe.temperatures | EXTREME)
    if difference.id == "many-options-answered":  # laya's smaller prompt has no room for them
        probe = probe.changed(max_head_tokens=256)
    return model_of(probe, nfc=difference.id == "text-composed")
