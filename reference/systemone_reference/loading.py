"""From a GGUF file to a Model."""

from os import PathLike
from pathlib import Path

from . import metadata
from .families import LATEST, families_in, find_revision
from .makers import RULES, under_makers_rules
from .model import Engine, Model, Revision
from .template import compile_template
from .values import BadModel

TEMPLATE_KEY = "tokenizer.chat_template.systemone"


def load(
    path: str | PathLike[str],
    mmproj: str | PathLike[str] | None = None,
    *,
    revision: str = LATEST.id,
    rules: str = "llama.cpp",
) -> Model:
    """Open a decision model on the CPU. Raises BadModel.

    `revision` is an id or an alias in families.py. `rules` is "llama.cpp", or "makers" for those in makers/.
    """
    from .runtime.engine.llama import LlamaEngine  # importing it loads llama.cpp

    if rules not in RULES:
        raise ValueError(f"rules must be one of {', '.join(RULES)}, not {rules!r}")
    found = find_revision(revision)
    engine = LlamaEngine(Path(path), Path(mmproj) if mmproj else None)
    try:
        model = model_from(engine, Path(path).name, found, limited=True)
        return under_makers_rules(model) if rules == "makers" else model
    except BadModel:
        engine.close()
        raise


def model_from(engine: Engine, name: str, revision: Revision = LATEST, limited: bool = False) -> Model:
    """`limited` is for a file from elsewhere, whose template might never end."""
    families = families_in(revision)
    kind = metadata.decision_metadata(engine).get("type")
    if kind is None:
        raise BadModel("it is not a decision model: it has no <arch>.decision.type")
    if kind not in families:
        raise BadModel(f"its decision type {kind!r} is not a known family")
    if TEMPLATE_KEY not in engine.metadata:
        raise BadModel(f"it has no {TEMPLATE_KEY}")
    family = families[kind]
    for requirement in family.requires:
        requirement(engine)
    return Model(
        name=name,
        family=family,
        engine=engine,
        template=compile_template(engine.metadata[TEMPLATE_KEY], limited),
        alphabet=family.alphabet(engine) if family.alphabet else (),
        temperatures=metadata.temperatures(engine),
        score_bias=metadata.score_bias(engine),
    )
