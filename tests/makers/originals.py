"""The installed originals, run on a probe's tokenizer with made-up scores in place of their networks.

Each takes a Model and a request's fields, and gives a list of (tokens, readout) and the answers.
"""

import importlib
import importlib.util
import math
import sys
import unicodedata
from functools import cache
from pathlib import Path
from types import ModuleType, SimpleNamespace

import numpy as np
import torch
from systemone_reference.makers.tokens import NFC_KEY
from systemone_reference.values import Column, Label, Logits, Spans


def scores(count):
    """The same as systemone_fixtures.meeting.Weightless gives a prompt."""
    return [math.sin(n * n) for n in range(1, count + 1)]


def softmax(values):
    return torch.tensor(values, dtype=torch.float64).softmax(-1).tolist()


class Encoded(dict):
    __getattr__ = dict.__getitem__


class Tokenizer:
    """As much of a Transformers tokenizer as the originals use."""

    pad_token_id, bos_token = 0, "<|startoftext|>"

    def __init__(self, engine):
        self.engine = engine
        self.all_special_tokens = engine.control_texts
        self.cls_token_id = self.bos_token_id = self.convert_tokens_to_ids(self.bos_token)
        self.mask_token_id, self.sep_token_id = engine.mask, engine.separator
        self.mask_token = engine.spell([engine.mask]).decode()

    def encode(self, text, add_special_tokens):
        assert not add_special_tokens
        composes = self.engine.metadata.get(NFC_KEY) == "true"
        return list(self.engine.tokenize(unicodedata.normalize("NFC", text) if composes else text))

    def __call__(self, text, add_special_tokens, truncation=False, max_length=None):
        return Encoded(input_ids=self.encode(text, add_special_tokens)[: max_length if truncation else None])

    def convert_tokens_to_ids(self, text):
        (token,) = self.engine.tokenize(text)
        return token


def laya(model, fields):
    from laya.agent import Agent
    from laya.common import clamp_temperature

    prompts = []

    class Weightless(Agent):
        def __init__(self):
            head = int(model.engine.metadata["modern-bert.decision.max_head_tokens"])
            self.tok, self.hooks, self.lang_temperatures = Tokenizer(model.engine), [], {}
            self.cfg = {"head_max_len": head, "max_len": {192: 512, 256: 1024}[head]}  # as its README gives them
            # The converter's renaming, undone. The clamp is applied as Agent's own constructor does.
            stored = {key: clamp_temperature(value) for key, value in model.temperatures.items()}
            self.temperature = [stored.get(kind, 1.0) for kind in ("choice", "score", "noul")]
            self.temperature_by_options = {
                key.replace(".11", ".11+").replace(".", ":").replace("_", "-"): value for key, value in stored.items()
            }

        def _forward(self, batch):
            columns = (batch[key] for key in ("input_ids", "attention_mask", "marker_pos", "marker_mask", "qtype"))
            for tokens, real, markers, marked, kind in zip(*columns, strict=True):
                readout = Column(tuple(markers[marked.bool()].tolist()), int(kind))
                prompts.append((tuple(tokens[real.bool()].tolist()), readout))
            rows, width = batch["marker_pos"].shape
            return np.array([scores(width)] * rows), np.zeros((rows, 2))

    return prompts, Weightless().system_one(fields["state"], fields["questions"])["answers"]


@cache
def clef_module():
    """Cloudflare's file, which clef-finetune carries unchanged."""
    folder = Path(importlib.util.find_spec("clef_finetune").origin).parent
    spec = importlib.util.spec_from_file_location("joint_schema_model", folder / "_vendor/joint_schema_model.py")
    sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def clef(model, fields):
    prompts = []

    class Weightless:
        def parameters(self):
            yield torch.zeros(1)

        def __call__(self, batch):
            (record,) = batch["records"]
            kinds = np.zeros(len(record.input_ids), dtype=int)
            for question in record.questions:
                kinds[slice(*question.question_span)] = 1 + question.question_type
                for span in question.option_spans:
                    kinds[slice(*span)] = 4
            prompts.append((record.input_ids, Spans(tuple(kinds.tolist()))))
            counts = [len(question.option_ids) for question in record.questions]
            return [torch.tensor(scores(sum(counts))).split(counts)]

    processor = SimpleNamespace(tokenizer=Tokenizer(model.engine))
    return prompts, clef_module().systemone(Weightless(), processor, {**fields, "model": "clef"})["answers"]


class Absent(ModuleType):
    """Stands in for MLX and the networks written in it. Every name in it is an empty class."""

    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)
        return type(name, (), {})


@cache
def without_mlx():
    """Lets the d1 modules of mlx-vlm be imported, without running any package's __init__.py."""
    root = Path(importlib.util.find_spec("mlx_vlm").origin).parent
    for name in ("", ".models", ".models.d1", ".models.d1_omni", ".models.d1_lfm3_vl"):
        sys.modules["mlx_vlm" + name] = package = ModuleType("mlx_vlm" + name)
        package.__path__ = [str(root.joinpath(*name.split(".")))]
    networks = ["cache", "lfm2_vl", "lfm3_vl.lfm3_vl"]
    networks += [f"d1_omni.{part}" for part in ("processing", "audio", "config", "encoder", "vision")]
    for name in ["mlx", "mlx.core", "mlx.nn", "mlx_vlm.batching", *(f"mlx_vlm.models.{each}" for each in networks)]:
        sys.modules[name] = Absent(name)
    sys.modules["mlx"].nn = sys.modules["mlx.nn"]
    if not importlib.util.find_spec("requests"):
        sys.modules["requests"] = Absent("requests")


def mlx_module(name):
    without_mlx()
    return importlib.import_module(f"mlx_vlm.models.{name}")


def from_mlx(answer):
    """mlx-vlm's own names for an answer's fields, turned into the endpoint's."""
    if answer["type"] == "bool":
        return {"type": "noul", "noul": answer["probability"]}
    return {**answer, **answer["metadata"], answer["type"]: answer["value"]}


def labels_of(groups):
    return tuple(Label(None, tuple(group)) for group in groups)


def lfm2_d1(model, fields):
    prompt, d1, tokenizer = mlx_module("d1.prompt"), mlx_module("d1.d1"), Tokenizer(model.engine)
    prompts, answers = [], {}
    for name, given in fields["questions"].items():
        question = prompt.as_question(given)
        text = prompt.prefix_text(fields["state"], tokenizer.bos_token) + prompt.suffix_text(tokenizer, question)
        tokens, labels = tokenizer.encode(text, False), labels_of(prompt.readout_ids(tokenizer, question))
        prompts.append((tuple(tokens), Logits(labels, (len(tokens) - 1,) * len(labels))))
        answers[name] = from_mlx(d1._answer(question, softmax(scores(len(labels)))))
    return prompts, answers


def lfm2_d1_omni(model, fields):
    prompt, omni = mlx_module("d1_omni.prompt"), mlx_module("d1_omni.d1_omni")
    prompts = []

    def run(rows, token_budget):
        prompts.extend((tuple(ids), Column(tuple(markers), prompt.QTYPES[q[0]])) for _, ids, markers, q, _ in rows)
        return [softmax(scores(len(markers))) for _, _, markers, _, _ in rows]

    network = omni.Model.__new__(omni.Model)
    network.config, network._run = SimpleNamespace(max_length=16_384), run
    answers = network.predict(Tokenizer(model.engine), fields["state"], fields["questions"])["answers"]
    return prompts, {name: from_mlx(answer) for name, answer in answers.items()}


def lfm3_d1(model, fields):
    prompt, d1 = mlx_module("d1_lfm3_vl.prompt"), mlx_module("d1_lfm3_vl.d1")
    prompts = []

    class Weightless(d1.SystemOne):
        def __init__(self):
            self.tokenizer = Tokenizer(model.engine)
            self.tokenizer.d1_codes = 2  # a checkpoint's setting, like the 16 below: both are as llama.cpp has them
            self.media = SimpleNamespace(place=lambda text, question: (text, []))
            self.bos, self.lead = self.tokenizer.bos_token, d1.LEAD
            self.state_style, self.system = prompt.DEFAULT_STATE_STYLE, prompt.DEFAULT_SYSTEM

        def run(self, requests, set_size):
            ((state, questions, media),) = requests
            rows, read = self._pack_request(state, questions, media, 16)
            return [([each for row in rows for each in self.read(row)], read)]

        def read(self, row):
            labels = [labels_of(prompt.readout_ids(self.tokenizer, question)) for question in row["group"]]
            positions = tuple(end for (end,), own in zip(row["ends"], labels, strict=True) for _ in own)
            groups = tuple(max(0, group) for group in row["question"])
            prompts.append((tuple(row["ids"]), Logits(sum(labels, ()), positions, groups)))
            made_up = iter(scores(len(positions)))
            return [
                prompt.probabilities(question, [next(made_up) for _ in own])
                for question, own in zip(row["group"], labels, strict=True)
            ]

    return prompts, Weightless().system_one(fields["state"], fields["questions"])["answers"]


ORIGINALS = {
    "laya": laya,
    "clef": clef,
    "lfm2-d1": lfm2_d1,
    "lfm2-d1-omni": lfm2_d1_omni,
    "lfm3-d1": lfm3_d1,
    "lfm3-d1-omni": lfm3_d1,
}
