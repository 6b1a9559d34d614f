"""Folders in the makers' format, as far as they can be tested quickly and without torch.

tests/transformers/test_folders.py converts and loads them, and measures every family's signal on many more edits.
"""

import hashlib
import json
from dataclasses import replace

import numpy as np
import pytest
from folder_models import LEAST_SIGNAL, file_of, oracle, probes, read_back, signal_and_noise
from safetensors.numpy import load_file
from systemone_conformance.commands.export import export
from systemone_conformance.comparison.tolerance import ON_A_CPU
from systemone_conformance.core.terminal import CannotRun
from systemone_fixtures.models import folders
from systemone_fixtures.models.folders import golden, writing
from systemone_fixtures.models.folders.contents import NoRoom
from systemone_fixtures.models.probes.catalogue import assemble
from systemone_fixtures.schemas import violation


def test_signal_and_noise(tmp_path):
    signal, noise = signal_and_noise("laya", 16, tmp_path)
    assert signal >= LEAST_SIGNAL
    assert noise < ON_A_CPU


@pytest.mark.parametrize("family", folders.FAMILIES)
def test_every_probe_fits_its_format(family, monkeypatch):
    for module in (writing.laya, writing.qwen35):  # the slow part, and alike for all
        monkeypatch.setattr(module, "tokenizer_files", lambda *_: {})
    found = probes(family)
    found["uncalibrated"] = (
        found["main"] if found["main"].fixed_calibration else replace(found["main"], temperatures={})
    )
    for probe in found.values():
        file = assemble(probe)
        tensors = writing.contents_of(file)["model.safetensors"].values()
        assert all(np.isfinite(tensor).all() for tensor in tensors)
        assert any(tensor is file.values("token_embd.weight") for tensor in tensors)


def test_a_read_back_model_keeps_its_numbers_and_tokens(tmp_path):
    file, reader = read_back("laya")
    folder = folders.write_folder(file, tmp_path / "model")
    stored = load_file(folder / "model.safetensors")["encoder.embeddings.tok_embeddings.weight"]
    assert np.array_equal(stored, file.values("token_embd.weight"))
    tokenizer = json.loads((folder / "tokenizer/tokenizer.json").read_bytes())
    tokens = tokenizer["model"]["vocab"] | {each["content"]: each["id"] for each in tokenizer["added_tokens"]}
    assert tokens == {text: token for token, text in enumerate(file.metadata["tokenizer.ggml.tokens"])}
    assert tokens[reader.showing(0)] == reader.tokens


def test_the_readout_has_the_rows_of_the_references_labels():
    file = file_of("pplx-decider")
    labels = [label.tokens[0] for label in oracle(file).alphabet]
    contents = writing.contents_of(file)
    assert len(labels) == 255 and contents["decision_config.json"]["token_ids"] == labels
    assert np.array_equal(contents["readout.safetensors"]["weight"], file.values("token_embd.weight")[labels])


@pytest.mark.parametrize(
    ("family", "change", "message"),
    [
        ("laya", {"biases": {"3.0": 1.0}}, "score_bias"),
        ("laya", {"temperatures": {"image": 2.0}}, "no temperature for image"),
        ("openjev", {"temperatures": {}}, "fixed in its code"),
        ("pplx-decider", {"temperatures": {"noul": 2.0}}, "one temperature"),
        ("clef", {"temperatures": {"choice": 2.0}}, "no temperature for choice"),
        ("clef", {"gain": 2}, "scales"),
        ("h2o-lightning", {"keys": {"type": "h2o-lightning", "labels": ["A"]}}, "space"),
    ],
)
def test_what_a_format_cannot_hold_is_refused(family, change, message, tmp_path):
    with pytest.raises(NoRoom, match=message):
        folders.write_folder(assemble(replace(probes(family)["main"], **change)), tmp_path / "model")
    assert not any(tmp_path.iterdir())


def test_no_tensor_is_left_out_in_silence():
    file = assemble(probes("openjev")["main"])
    file.put("blk.1.attn_q.bias", np.ones(256))
    with pytest.raises(NoRoom, match=r"blk\.1\.attn_q\.bias"):
        writing.contents_of(file)


def test_a_failed_write_leaves_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(writing, "contents_of", lambda _: {"first.json": {}, "second.json": object()})
    with pytest.raises(TypeError):
        folders.write_folder(file_of("laya"), tmp_path / "model")
    assert not any(tmp_path.iterdir())


def test_export_replaces_an_earlier_one_and_spares_other_files(tmp_path, monkeypatch):
    def digest(name):
        return hashlib.sha256((out / name).read_bytes()).hexdigest()

    every_case = golden.text_cases
    monkeypatch.setattr(folders, "FAMILIES", ("laya",))
    monkeypatch.setattr(golden, "text_cases", lambda *arguments: every_case(*arguments)[::20])
    out = tmp_path / "out"
    earlier = ["models/probe-laya.gguf", "models/gone/deep/config.json", "models/edited.gguf", "../outside"]
    for name in [*earlier, "models/mine"]:
        (out / name).parent.mkdir(parents=True, exist_ok=True)
        (out / name).write_text(name)
    with pytest.raises(CannotRun, match="other things"):
        export.callback(out, "hf", (), False)
    listed = {name: digest(name) for name in earlier}
    (out / "manifest.json").write_text(json.dumps({"tool": "systemone-conformance 0.1.0", "sha256": listed}))
    (out / "models/edited.gguf").write_text("by the user")

    export.callback(out, "hf", (), False)
    manifest = json.loads((out / "manifest.json").read_bytes())
    present = {path.relative_to(out).as_posix() for path in out.rglob("*") if path.is_file()}
    assert present - manifest["sha256"].keys() == {"manifest.json", "models/edited.gguf", "models/mine"}
    assert all(digest(name) == expected for name, expected in manifest["sha256"].items())
    assert (tmp_path / "outside").exists() and not (out / "models/gone").exists()
    laya = manifest["families"]["laya"]
    assert all((out / path / "rl_agent_config.json").is_file() for path in laya["models"].values())
    document = json.loads((out / laya["golden"]).read_bytes())
    assert violation("golden", document) is None
    assert {case["status"] for case in document["cases"]} >= {200, 400}
