"""The replicas have the tokenizers that the pinned converter names, and their texts avoid only what is listed here."""

import ast
import re

import pytest
from systemone_conformance.targets.llama.source import pinned_source
from systemone_conformance.targets.llama.templates import CONVERTERS
from systemone_fixtures.models.engine import NumpyEngine
from systemone_fixtures.models.probes.catalogue import assemble, with_replicas
from systemone_fixtures.models.replicas.vocabularies import PRE_TOKENIZER_OF, SECOND_PRE_TOKENIZER_OF
from systemone_reference import load

# Where the pinned llama.cpp differs from `tokenizers`, which is why no text has these: the family, the model's
# name, a text, its tokens, and llama.cpp's.
LEFT_OUT = {
    "not-composed": ("kev", "any", "E\u0301", ["\xc9"], ["E", b"\xcc", b"\x81"]),
    "long-s": ("granite-switch", "any", "'\u017fa", ["'\u017f", "a"], ["'\u017fa"]),
    "mask-by-name": ("laya", "laya", "a [MASK]", ["a", "[MASK]"], ["a", " ", "[MASK]"]),
    "mask-after-wide-space": ("laya", "modern-bert", "a\xa0[MASK]", ["a", "[MASK]"], ["a", "\xa0", "[MASK]"]),
}


@pytest.mark.parametrize("name", LEFT_OUT)
def test_known_difference_of_the_tokenizers(name, tmp_path):
    family, model_name, text, *expected = LEFT_OUT[name]
    file = assemble(with_replicas(family)["tokenizer"])
    file.metadata["general.name"] = model_name
    ours, theirs = NumpyEngine(file), load(file.write(tmp_path / "model.gguf")).engine
    try:
        got = [[ours.spell([token]) for token in engine.tokenize(text)] for engine in (ours, theirs)]
    finally:
        theirs.close()
    assert got == [[piece if isinstance(piece, bytes) else piece.encode() for piece in each] for each in expected]


# The converter knows a tokenizer by a hash of its tokens, and notes a repository beside each hash. For a converter's
# base class, this is the repository whose tokenizer its models have. Two of them cannot be read from the converter:
# it has no hash of Granite 4's own, nor of LFM3's.
TOKENIZER_FROM = {
    "Qwen3_5TextModel": "Qwen/Qwen3.5-9B-Instruct",
    "Qwen3Model": "Qwen/Qwen1.5-7B",
    "ModernBertModel": "answerdotai/ModernBERT-base",
    "LFM2Model": "LiquidAI/LFM2.5-350M",
    "LFM3Model": "LiquidAI/LFM2.5-8B-A1B",
    "GraniteMoeModel": "databricks/dbrx-base",
}


def test_the_converter_names_the_same_pre_tokenizers():
    folder = pinned_source() / "conversion"
    named = dict(re.findall(r'huggingface\.co/(\S+)\s+res = "(.+)"', (folder / "base.py").read_text()))
    texts = [path.read_text() for path in folder.glob("*.py")]
    trees = [ast.parse(text) for text in texts if any(f"class {name}(" in text for name in CONVERTERS.values())]
    classes = {node.name: node for tree in trees for node in tree.body if isinstance(node, ast.ClassDef)}

    def pre_tokenizer(name):
        if name in TOKENIZER_FROM:
            return named[TOKENIZER_FROM[name]]
        for method in classes[name].body:
            if getattr(method, "name", None) == "get_vocab_base_pre":  # it overrules the hash
                return ast.literal_eval(method.body[-1].value)
        return pre_tokenizer(classes[name].bases[-1].id)

    assert {family: pre_tokenizer(name) for family, name in CONVERTERS.items()} == PRE_TOKENIZER_OF
    assert repr(SECOND_PRE_TOKENIZER_OF["laya"]) in ast.unparse(classes["ModernBertModel"])
