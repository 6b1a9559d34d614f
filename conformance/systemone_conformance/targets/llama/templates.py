"""The released templates, taken from the pinned tree's converter without importing torch. None is kept here."""

import ast
import io
import json
from pathlib import Path
from unittest.mock import MagicMock

from systemone_conformance.targets.llama.source import pinned_source
from systemone_fixtures.probes.vocabulary import MASK, SEP, START

CONVERTERS = {
    "openjev": "OpenJevModel",
    "lev": "LevModel",
    "kev": "KevModel",
    "nimble": "NimbleModel",
    "laya": "ModernBertDecisionModel",
    "clef": "ClefModel",
    "pplx-decider": "PplxDeciderModel",
    "vllm-decision2": "VllmDecision2Model",
    "vllm-d3": "VllmD3Model",
    "lfm2-d1": "D1Model",
    "lfm2-d1-omni": "D1OmniModel",
    "granite-switch": "GraniteSwitchModel",
    "h2o-lightning": "H2OLightningModel",
    "openbmb-minicpm-ocr-jev": "MiniCPMOCRSeqClsModel",
    "lfm3-d1": "LFM3D1Model",
    "lfm3-d1-omni": "LFM3D1Model",
}


class Converter:
    """Stands in for the base classes, and for what laya and h2o-lightning read from their repositories."""

    def __init__(self):
        self.dir_model = Path()
        self.hparams = {"decision": {}}
        self._serve_config = {"prompt": {"system": "Decide.", "prefill": "Answer:"}}


def released_templates():
    folder = pinned_source() / "conversion"
    wanted_names = ("def jinja_str_or_json", *(f"class {name}(" for name in CONVERTERS.values()))
    texts = [text for text in map(Path.read_text, folder.glob("*.py")) if any(name in text for name in wanted_names)]
    nodes = [node for text in texts for node in ast.parse(text).body]
    classes = {node.name: node for node in nodes if isinstance(node, ast.ClassDef)}
    tokens = json.dumps({"cls_token": START, "sep_token": SEP, "mask_token": MASK})
    scope = {"json": json, "gguf": MagicMock(), "Converter": Converter, "open": lambda *_, **__: io.StringIO(tokens)}

    def run(node):
        exec(compile(ast.fix_missing_locations(ast.Module([node], [])), "converter", "exec"), scope)

    def define(name):
        if name not in scope:
            node = classes[name]
            bases = [base for base in node.bases if getattr(base, "id", None) in CONVERTERS.values()]
            for base in bases:
                define(base.id)
            node.bases, node.decorator_list = bases or [ast.Name("Converter", ast.Load())], []
            node.body = [each for each in node.body if wanted(each)] or [ast.Pass()]
            run(node)
        return scope[name]

    def wanted(node):
        if isinstance(node, ast.Assign):
            return node.targets[0].id.isupper()
        return getattr(node, "name", None) in ("_systemone_template", "_json")

    def template(name):
        if name != "LFM3D1Model":
            return define(name)()._systemone_template()
        # This one is written in place, from another converter's.
        define("D1Model")
        (entry,) = (n for n in ast.walk(classes[name]) if isinstance(n, ast.Dict) and "systemone" in ast.unparse(n))
        return eval(ast.unparse(entry), scope)["template"]

    run(next(node for node in nodes if getattr(node, "name", None) == "jinja_str_or_json"))
    return {family: template(name) for family, name in CONVERTERS.items()}
