"""The converted models against the pinned converter, which is run on a tiny checkpoint of each family.

Every key must be in both files, with the same type and value, and every tensor with the same type and shape.
"""

import json
import struct
import subprocess
import sys
from copy import deepcopy
from pathlib import Path

import numpy as np
import pytest
from released_folders import write_released
from systemone_conformance.targets.llama.source import pinned_source
from systemone_fixtures.models.engine.vocabulary import PREFIX, UNUSED_TYPE
from systemone_fixtures.models.header import LIST, read_header
from systemone_fixtures.models.probes.catalogue import PROBES, TEMPLATE_KEY, converted_variants, probe_file

MODELS = [(family, variant) for family in PROBES for variant in converted_variants(family)]
# The converter takes h2o-lightning's for Qwen3.5's, and then writes the name of Qwen2's.
KNOWN_AS = {"h2o-lightning": "qwen35"}
PREPEND_SCHEME = f"{PREFIX}metaspace.prepend_scheme"


@pytest.fixture(scope="module")
def theirs(tmp_path_factory):
    """By family and variant, the file that the converter writes."""
    places = {model: tmp_path_factory.mktemp("-".join(model)) for model in MODELS}
    folders = {}
    for (family, variant), place in places.items():
        folder = place / "probe-1M"  # the converter makes the model's names of it
        write_released(folder, family, probe_file(family, variant).metadata)
        folders[str(folder)] = KNOWN_AS.get(family, converted_variants(family)[variant])

    program, script = Path(__file__).with_name("convert_many.py"), pinned_source() / "convert_hf_to_gguf.py"
    command = [sys.executable, "-B", program, script, json.dumps(folders)]  # -B: write nothing into the tree
    done = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    assert done.returncode == 0, done.stderr[-3000:]
    return {model: place / "model.gguf" for model, place in places.items()}


def value_type(header, key):
    """This is GGUF's number for it, and for a list also that of its items."""
    kind, of_items = struct.unpack_from("<II", header.raw_metadata[key] + bytes(4), 8 + len(key.encode()))
    return (kind, of_items) if kind == LIST else (kind,)


def outline(path):
    """It has all of a header but the order, the words of the template for decisions, and the names of unused tokens."""
    header = read_header(path)
    values = {**header.metadata, TEMPLATE_KEY: "words"}
    typed = zip(values[f"{PREFIX}tokens"], values[f"{PREFIX}token_type"], strict=True)
    values[f"{PREFIX}tokens"] = [None if kind == UNUSED_TYPE else text for text, kind in typed]
    keys = {key: (value_type(header, key), values[key]) for key in header.metadata}
    return keys | {name: (tensor.weight_type, tensor.shape) for name, tensor in header.tensors.items()}


def differences(ours, theirs):
    """By key or tensor, what each of the two files has."""
    ours, theirs = outline(ours), outline(theirs)
    return {name: (ours.get(name), theirs.get(name)) for name in ours | theirs if ours.get(name) != theirs.get(name)}


@pytest.mark.parametrize(("family", "variant"), MODELS)
def test_a_converted_model_has_the_converters_header(family, variant, theirs, tmp_path):
    found = differences(probe_file(family, variant).write(tmp_path / "ours.gguf"), theirs[family, variant])
    assert not found, "\n".join(f"{name}: ours {str(a)[:80]}, theirs {str(b)[:80]}" for name, (a, b) in found.items())


WRONG_KEYS = {
    "missing": (PREPEND_SCHEME, None),
    "extra": ("modern-bert.attention.key_length", 64),
    "other-value": (PREPEND_SCHEME, "first"),
    "other-type": ("modern-bert.block_count", np.int32(3)),
    "other-type-of-items": ("modern-bert.feed_forward_length", [256.0, 256.0, 512.0]),
    "no-template": (TEMPLATE_KEY, None),
}
WRONG_TENSORS = {
    "missing": lambda file, name: file.tensors.pop(name),
    "other-type": lambda file, name: file.put(name, file.values(name)),
}


@pytest.fixture
def mmbert():
    return deepcopy(probe_file("laya", "converted-mmbert"))


@pytest.mark.parametrize("fault", WRONG_KEYS)
def test_a_wrong_key_is_found(fault, mmbert, theirs, tmp_path):
    key, value = WRONG_KEYS[fault]
    mmbert.metadata[key] = value
    assert list(differences(mmbert.write(tmp_path / "ours.gguf"), theirs["laya", "converted-mmbert"])) == [key]


@pytest.mark.parametrize("fault", WRONG_TENSORS)
def test_a_wrong_tensor_is_found(fault, mmbert, theirs, tmp_path):
    name = "cls.output.weight"
    WRONG_TENSORS[fault](mmbert, name)
    assert list(differences(mmbert.write(tmp_path / "ours.gguf"), theirs["laya", "converted-mmbert"])) == [name]
