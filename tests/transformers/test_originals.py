"""`compare FOLDER GGUF`: a right conversion passes, and each mistake of one is found and told from the others."""

import json
from pathlib import Path

import pytest
from converting import convert, convert_folder, gpt2_tokenizer, read
from folder_models import file_of
from systemone_conformance.cli import cli
from systemone_conformance.core.terminal import CannotRun
from systemone_fixtures.cases.case import body, choice, noul, score
from systemone_fixtures.models.folders import write_folder
from systemone_fixtures.models.probes.catalogue import PROBES
from test_against_transformers import lfm3, llama, randomised, rope

TEMPLATE = "<|endoftext|>{{ state }}\n{% for o in options %}{{ o.label }}. {{ o.key }}\n{% endfor %}Answer:"
STATES = ["Shelf 1234, card 567890.", "The parcel came two days late.", "It's a naïve café.", "Thank you!"]


@pytest.fixture
def compare(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("r.jsonl").write_text("\n".join(body(state, choice(), score(3), noul()) for state in STATES))

    def run(*arguments):
        status = cli.main(
            ["compare", *map(str, arguments), "--requests", "r.jsonl", "--json", "out.json"], standalone_mode=False
        )
        return status, json.loads(Path("out.json").read_text()), capsys.readouterr().out

    return run


def as_decision_model(network, folder, family, template):
    file = read(convert(randomised(network), gpt2_tokenizer(), folder))
    file.set({"decision.type": family})
    file.metadata["tokenizer.chat_template.systemone"] = template
    return folder / "saved", file


@pytest.fixture(scope="module")
def converted(tmp_path_factory):
    """The folder, and a function that writes its GGUF with some keys changed."""
    place = tmp_path_factory.mktemp("llama")
    folder, file = as_decision_model(llama(rope_parameters=rope()), place, "pplx-decider", TEMPLATE)
    right = dict(file.metadata)

    def write(changes):
        file.metadata = right | {key: change(right.get(key)) for key, change in changes.items()}
        return file.write(place / "changed.gguf")

    return folder, write


def test_a_right_conversion_passes(converted, compare):
    folder, write = converted
    status, report, said = compare(folder, write({}))
    assert (status, report["conversion"], report["all"]["questions"]) == (0, [], 12), said


def last_is(value):
    return lambda values: [*values[:-1], value]


WRONG_BASE = {"llama.rope.freq_base": lambda _: 10000.0}
LOST_PRE = {"tokenizer.ggml.pre": lambda _: None}
MISTAKES = {
    "base": (WRONG_BASE, [("scores", "the RoPE base (llama.rope.freq_base) is 10000 in the GGUF, and 300")]),
    "no-base": ({"llama.rope.freq_base": lambda _: None}, [("scores", "the RoPE base")]),
    "epsilon": ({"llama.attention.layer_norm_rms_epsilon": lambda _: 1e-5}, [("scores", "the norms' epsilon")]),
    "pre": (LOST_PRE, [("tokens", "has lost its pre-tokenizer")]),
    "other-pre": ({"tokenizer.ggml.pre": lambda _: "qwen2"}, [("tokens", "the pre-tokenizer 'qwen2' is not")]),
    "spelling": ({"tokenizer.ggml.tokens": last_is("<|endoftxet|>")}, [("tokens", "is '<|endoftxet|>' in the GGUF")]),
    "two": (WRONG_BASE | LOST_PRE, [("tokens", "pre-tokenizer"), ("scores", "the RoPE base")]),
}


@pytest.mark.parametrize("name", MISTAKES)
def test_a_mistake_is_named_and_no_other(name, converted, compare):
    (folder, write), (changes, expected) = converted, MISTAKES[name]
    status, report, said = compare(write(changes), folder)
    faults = [each for each in report["conversion"] if each["is_a_fault"]]
    assert status == 1 and len(faults) == len(expected), said
    for fault, (stage, words) in zip(faults, expected, strict=True):
        assert fault["stage"] == stage and words in fault["cause"], said
    assert name != "pre" or "Shelf" in said  # the text around the tokens


def test_a_mistake_that_no_setting_shows_is_still_in_the_scores(converted, compare):
    folder, write = converted
    file = read(write({}))
    file.put("blk.1.ffn_norm.weight", 1.2 * file.values("blk.1.ffn_norm.weight"))
    status, _, said = compare(folder, file.write(Path("tensor.gguf")))
    assert status == 1 and "the token ids are the same, and the scores differ" in said


def test_a_folder_that_cannot_be_loaded_is_one_line(converted, compare, tmp_path):
    folder, write = converted
    (tmp_path / "config.json").write_bytes((folder / "config.json").read_bytes())
    with pytest.raises(CannotRun, match="cannot be used") as raised:
        compare(tmp_path, write({}))
    assert "\n" not in str(raised.value)


@pytest.mark.parametrize("family", ["laya", "vllm-d3", "openjev"])
def test_a_folder_in_the_makers_format_is_a_side(family, compare, tmp_path):
    folder = write_folder(file_of(family), tmp_path / "folder")
    path = convert_folder(folder, tmp_path / "model.gguf")
    status, report, said = compare(folder, path)
    assert (status, report["conversion"], report["all"]["questions"]) == (0, [], 12), said

    file = read(path)
    token = file.metadata["tokenizer.ggml.tokens"].index("<|im_start|>") if family != "laya" else None
    file.metadata["tokenizer.ggml.token_type"][token or file.metadata["tokenizer.ggml.mask_token_id"]] = 1
    status, _, said = compare(folder, file.write(tmp_path / "mistyped.gguf"))
    assert status == 1 and "is typed as ordinary text" in said, said


def test_packed_questions_see_what_they_see_in_llama_cpp(compare, tmp_path):
    folder, file = as_decision_model(lfm3(), tmp_path, "lfm3-d1", PROBES["lfm3-d1"].template)
    file.set({"attention.causal": False})
    status, report, said = compare(folder, file.write(tmp_path / "packed.gguf"))
    assert (status, report["all"]["questions"]) == (0, 12), said
