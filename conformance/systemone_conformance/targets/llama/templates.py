"""The released templates, taken from the pinned tree's converter without importing torch. None is kept here."""

import ast
import io
import json
from functools import cache
from pathlib import Path
from typing import Any

from systemone_fixtures.models.probes.released import H2O_PROMPT
from systemone_fixtures.models.probes.vocabulary import MASK, SEP, START

from .source import pinned_source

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
METHODS = ("_systemone_template", "_json")
HELPER = "jinja_str_or_json"


class Converter:
    """Stands in for the base classes, and for what laya and h2o-lightning read from their repositories."""

    def __init__(self) -> None:
        self.dir_model = Path()
        self.hparams: dict[str, Any] = {"decision": {}}
        self._serve_config = {"prompt": H2O_PROMPT}


@cache
def released_templates() -> dict[str, str]:
    """By family. It downloads the pinned tree if need be, and runs only the converter's lines that write these."""
    folder = pinned_source() / "conversion"
    openings = (f"def {HELPER}", *(f"class {name}(" for name in CONVERTERS.values()))
    sources = (path.read_text(encoding="utf-8") for path in folder.glob("*.py"))
    nodes = [node for text in sources if any(each in text for each in openings) for node in ast.parse(text).body]
    classes = {node.name: node for node in nodes if isinstance(node, ast.ClassDef)}
    tokens = json.dumps({"cls_token": START, "sep_token": SEP, "mask_token": MASK})
    scope: dict[str, Any] = {"json": json, "Converter": Converter}
    scope["open"] = lambda *_, **__: io.StringIO(tokens)

    def run(node: ast.stmt) -> None:
        exec(compile(ast.fix_missing_locations(ast.Module([node], [])), "converter", "exec"), scope)

    def define(name: str) -> Any:
        if name not in scope:
            node = classes[name]
            bases = [base for base in node.bases if ast.unparse(base) in CONVERTERS.values()]
            for base in bases:
                define(ast.unparse(base))
            node.bases, node.decorator_list = bases or [ast.Name("Converter", ast.Load())], []
            node.body = list(filter(_is_needed, node.body)) or [ast.Pass()]
            run(node)
        return scope[name]

    def template(name: str) -> str:
        if name != "LFM3D1Model":
            return str(define(name)()._systemone_template())
        # This one is written in place, from another converter's.
        define("D1Model")
        (entry,) = (n for n in ast.walk(classes[name]) if isinstance(n, ast.Dict) and "systemone" in ast.unparse(n))
        return str(eval(ast.unparse(entry), scope)["template"])

    run(next(node for node in nodes if getattr(node, "name", None) == HELPER))
    return {family: template(name) for family, name in CONVERTERS.items()}


def _is_needed(node: ast.stmt) -> bool:
    """A constant of a class that does not need the gguf package, or a method that writes its template."""
    if isinstance(node, ast.Assign):
        return ast.unparse(node.targets[0]).isupper() and "gguf." not in ast.unparse(node.value)
    return getattr(node, "name", None) in METHODS
