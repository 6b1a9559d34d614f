"""The folders in the makers' format, through llama.cpp's converter and through the makers' own loaders."""

import json
import subprocess
import sys
from collections import Counter
from dataclasses import replace

import laya
import numpy as np
import pytest
import torch
import transformers
from clef_finetune._vendor import joint_schema_model
from converting import convert_folder, run_converter
from folder_models import LEAST_SIGNAL, file_of, oracle, read_back, served, signal_and_noise
from safetensors.torch import load_file
from systemone_conformance.comparison.compare import Comparison
from systemone_conformance.comparison.form import faults_of_form
from systemone_conformance.comparison.tolerance import ON_A_CPU, Tolerance
from systemone_conformance.divergences.catalogue import recognise
from systemone_conformance.divergences.observations import WrongReply
from systemone_fixtures.cases import case, classifier, logic_cases
from systemone_fixtures.models.folders import FAMILIES, write_folder
from systemone_fixtures.models.header import read_header
from systemone_fixtures.records import encode
from systemone_fixtures.schemas import violation
from systemone_reference import Reply, decide, respond
from systemone_reference.families import LATEST
from systemone_reference.values import MEDIA_MARKER

CLASSIFIER = "openbmb-minicpm-ocr-jev"
TOLERANCE = Tolerance(ON_A_CPU)
BOUND = 5e-4  # in scores, for torch's float32
STATE = "It's a naïve café's 1,234 «quotes»,  東京 and 🙂\n\n\tover several lines. The parcel came late."
# For h2o-lightning, the converter demands Qwen3.5's own tokenizer, which the pinned tree does not have: its
# ggml-vocab-qwen35.gguf holds Qwen2's tokens. So that one test of the converter's is answered for it.
KNOWN_AS_QWEN35 = "from conversion.base import TextModel\nTextModel.get_vocab_base_pre = lambda *_: 'qwen35'"


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    out = tmp_path_factory.mktemp("export")
    subprocess.run([sys.executable, "-m", "systemone_conformance", "export", "--format", "hf", out], check=True)
    return out


def folder_of(exported, family, variant="main"):
    return exported / json.loads((exported / "manifest.json").read_bytes())["families"][family]["models"][variant]


def converted(family, folder, path):
    if family == "h2o-lightning":  # the folder has no block that drafts tokens either
        return convert_folder(folder, path, "--no-nextn", before=KNOWN_AS_QWEN35)
    return convert_folder(folder, path)


def first_difference(right, got, family):
    seen = Comparison(right, got, TOLERANCE)
    legend = "the legend differs" if seen.wrong_legend is not None else ""
    return seen.difference or legend or "; ".join(fault.detail for fault in faults_of_form(seen, family))


def answered_alike(model, path, expected):
    """How many of `expected`, each a request and its right reply, are answered so. The others must be refused alike,
    or be wrong in a way that one of llama.cpp's known divergences predicts.
    """
    gaps, known, wrong = [], Counter(), {}
    with served(path, model.family.name) as server:
        for request, right in expected:
            got = server.client.ask(encode(request))

            def matches(reply, got=got):
                return not first_difference(reply, got, model.family)

            if matches(right):
                gaps += [Comparison(right, got).gap] if got.status == 200 else []
            elif divergences := recognise(WrongReply(model, request, right, got, matches), LATEST):
                known.update(each.id for each in divergences)
            else:
                wrong[request[:200]] = first_difference(right, got, model.family)
    assert not wrong, json.dumps(wrong, indent=1)
    print(f"{len(gaps)} answers, widest gap {max(gaps):.4f}, known {dict(known)}")  # shown by -rP
    return len(gaps)


def assert_same_tokens(file, path):
    found = read_header(path).metadata
    for key in ("ggml.tokens", "ggml.token_type", "ggml.merges", "ggml.pre", "chat_template.systemone"):
        assert found[f"tokenizer.{key}"] == file.metadata[f"tokenizer.{key}"], key


def asking(family, state):
    if family == CLASSIFIER:
        return classifier.pair(state)
    return case.body(state, case.choice(), case.score(["bad", "fair", "good"]), case.noul())


@pytest.mark.parametrize(
    ("family", "variant"),
    [(family, "main") for family in FAMILIES]
    + [("laya", "sparse"), ("laya", "exact"), ("h2o-lightning", "sparse"), ("openjev", "exact"), ("clef", "exact")],
)
def test_a_converted_folder_answers_alike(family, variant, exported, tmp_path):
    path = converted(family, folder_of(exported, family, variant), tmp_path / "model.gguf")
    golden = json.loads((exported / f"golden/{family}.json").read_bytes())
    assert violation("golden", golden) is None
    assert_same_tokens(file_of(family, variant), path)
    model = oracle(file_of(family, variant))
    if family == CLASSIFIER:  # it needs images, which llama-server can be given through our projector
        cases = [each for each in logic_cases(family) if each.projector and each.variant == variant and not each.live]
        expected = [(each.request, respond(model, encode(each.request))) for each in cases]
    else:
        cases = [each for each in golden["cases"] if each.get("variant", "main") == variant]
        expected = [(each["request"], Reply(each["status"], each["response"])) for each in cases]
    assert answered_alike(model, path, expected) >= (50 if variant == "main" else 1)


def test_the_converter_refuses_h2o_lightning_for_its_tokenizer(exported, tmp_path):
    """Once this fails, KNOWN_AS_QWEN35 can go."""
    done = run_converter(folder_of(exported, "h2o-lightning"), tmp_path / "model.gguf", "--no-nextn")
    assert done.returncode != 0 and "pre-tokenizer" in done.stderr.splitlines()[-1]


@pytest.mark.parametrize("family", ["laya", "pplx-decider", "clef"])
def test_a_read_back_folder_answers_alike(family, tmp_path):
    file, reader = read_back(family)
    folder, model = write_folder(file, tmp_path / "folder"), oracle(file)
    selectors = [reader.showing(0), reader.showing(reader.levels - 1), *(reader.asking(n, 0) for n in range(3, 9))]
    requests = [case.body(STATE + selector, case.choice("ab")) for selector in selectors]
    expected = [(request, respond(model, request)) for request in requests]
    assert 0.1 < Comparison(expected[0][1], expected[1][1]).gap < np.inf  # the selectors have an effect
    path = converted(family, folder, tmp_path / "model.gguf")
    assert_same_tokens(file, path)
    assert answered_alike(model, path, expected) == len(requests)
    assert max(gap_of_the_makers(family, folder, model, request) for request in requests[1:3]) < 4 * BOUND


@pytest.mark.parametrize("family", FAMILIES)
def test_the_makers_loader_gives_the_oracles_scores(family, exported):
    gap = gap_of_the_makers(family, folder_of(exported, family), oracle(file_of(family)), asking(family, STATE))
    print(f"gap {gap:.1e}")
    assert gap < BOUND


@pytest.mark.parametrize("family", FAMILIES)
def test_signal_and_noise(family, tmp_path):
    signal, noise = signal_and_noise(family, 50 if family == CLASSIFIER else 200, tmp_path)
    print(f"weakest signal {signal:.3f}, noise {noise:.4f}")
    assert signal >= LEAST_SIGNAL
    assert noise < TOLERANCE.gap


@torch.no_grad()
def gap_of_the_makers(family, folder, model, request):
    if family == "laya":
        return gap_of_laya(folder, model, request)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    prompts = decide(model, request).prompts
    if family == "clef":
        found = [clef_scores(folder, tokenizer, request, prompts[0])]
    elif family == CLASSIFIER:  # the folder cannot see, so the prompt goes without its images
        text = "".join(prompts[0].text.split(MEDIA_MARKER))
        prompts = [replace(prompts[0], text=text, tokens=model.engine.tokenize(text), media=())]
        network = loaded(transformers.Qwen3_5TextForSequenceClassification, folder)
        found = [network(tokenized(tokenizer, prompts[0])).logits[0]]
    else:
        found = [label_scores(folder, tokenized(tokenizer, prompt), prompt) for prompt in prompts]
    expected = np.concatenate(model.engine.score(prompts))
    assert np.abs(expected).max() > 100 * BOUND
    return np.abs(torch.cat(found).numpy() - expected).max()


def gap_of_laya(folder, model, request):
    """In probabilities, which laya rounds to four decimals."""
    body, right = json.loads(request), respond(model, request).body
    got = laya.load(str(folder), device="cpu").system_one(body["state"], body["questions"])
    assert got["usage"]["input_tokens"] == right["usage"]["input_tokens"]

    def numbers(reply):
        answers = reply["answers"].values()
        return [p for each in answers for p in ([each["noul"]] if "noul" in each else each["probabilities"].values())]

    return np.abs(np.subtract(numbers(got), numbers(right))).max()


def loaded(kind, folder):
    network, report = kind.from_pretrained(folder, output_loading_info=True)
    assert not any(report.values()), report
    assert {parameter.dtype for parameter in network.parameters()} == {torch.float32}
    return network.eval()


def tokenized(tokenizer, prompt):
    tokens = tokenizer(prompt.text).input_ids
    assert tuple(tokens) == prompt.tokens
    return torch.tensor([tokens])


def label_scores(folder, tokens, prompt):
    labels = [label.tokens[0] for label in prompt.readout.labels]
    if not (folder / "readout.safetensors").exists():
        return loaded(transformers.AutoModelForCausalLM, folder)(tokens).logits[0, -1, labels]
    config = json.loads((folder / "decision_config.json").read_bytes())
    assert config["token_ids"][: len(labels)] == labels
    both_ways = {"full_attention": torch.zeros(1, 1, tokens.shape[1], tokens.shape[1]), "linear_attention": None}
    mask = both_ways if config.get("attention_mode") == "noncausal_full_attention" else None
    state = loaded(transformers.AutoModel, folder)(tokens, attention_mask=mask).last_hidden_state[0, -1]
    return load_file(folder / "readout.safetensors")["weight"][: len(labels)].float() @ state


def clef_scores(folder, tokenizer, request, prompt):
    """By clef's own head and encoding. Its loader also wants a vision tower, so that is not used."""
    head = joint_schema_model.JointSchemaHead(**json.loads((folder / "joint_head_config.json").read_bytes()))
    head.load_state_dict(load_file(folder / "joint_head.safetensors"), strict=True)
    network = joint_schema_model.ClefModel(loaded(transformers.AutoModelForCausalLM, folder), head).eval()
    record = joint_schema_model.encode_record(tokenizer, json.loads(request))
    assert record.input_ids == prompt.tokens
    return torch.cat(network(joint_schema_model.collate_records([record], tokenizer.pad_token_id, "cpu"))[0])
