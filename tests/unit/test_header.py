"""The reader of GGUF headers, against files that the `gguf` package wrote."""

import struct

import gguf
import numpy as np
import pytest
from systemone_conformance.oracle.weights import weight_types
from systemone_fixtures.models.file import ModelFile
from systemone_fixtures.models.header import BadHeader, read_header
from systemone_fixtures.models.probes.catalogue import probe_file
from systemone_fixtures.models.replicas.weight_types import random_matrix


@pytest.fixture
def path(tmp_path):
    file = ModelFile("llama")
    file.metadata |= {"texts": ["a", "é"], "old": 1.0, "flags": [True, False]}
    file.tensors["large"] = random_matrix("large", "Q8_0", 4, 64, spread=1)
    file.put("small", np.arange(3))
    return file.write(tmp_path / "model.gguf")


def test_metadata_and_shapes_are_read_as_they_were_written(tmp_path):
    file = probe_file("h2o-lightning")
    header = read_header(file.write(tmp_path / "probe.gguf"))
    for key, value in file.metadata.items():
        assert header.metadata[key] == (np.float32(value) if isinstance(value, float) else value), key
    assert {n: t.shape for n, t in header.tensors.items()} == {n: t.shape for n, t in file.tensors.items()}


@pytest.mark.parametrize(("number", "name"), [(8, "Q8_0"), (43, "F8_E4M3"), (999, "type 999")])
def test_no_weight_type_stops_it(number, name, path):
    shape = struct.pack("<QQ", 64, 4)
    path.write_bytes(path.read_bytes().replace(shape + struct.pack("<I", 8), shape + struct.pack("<I", number)))
    assert weight_types(path) == [name]


def test_new_floats_leave_all_else_as_it_was(path):
    header, copy = read_header(path), path.with_name("copy.gguf")
    copy.write_bytes(header.with_floats({"old": 2.0, "né": 0.5}) + path.read_bytes()[header.data_offset :])
    assert read_header(copy).metadata == header.metadata | {"old": 2.0, "né": 0.5}
    before, after = ([tensor.data.tobytes() for tensor in gguf.GGUFReader(each).tensors] for each in (path, copy))
    assert before == after


def test_a_header_that_is_cut_short_is_refused(path):
    whole, header = path.read_bytes(), read_header(path)
    for length in range(whole.index(header.raw_tensors) + len(header.raw_tensors)):
        path.write_bytes(whole[:length])
        with pytest.raises(BadHeader, match="not a GGUF" if length < 4 else "ends within"):
            read_header(path)


def test_a_damaged_header_is_read_or_refused(path):
    whole = path.read_bytes()
    refused = 0
    for at in range(read_header(path).data_offset):
        path.write_bytes(whole[:at] + b"\xff" + whole[at + 1 :])
        try:
            read_header(path)
        except BadHeader:
            refused += 1
    assert refused > 100
