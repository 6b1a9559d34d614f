"""This module makes a Model from what a file holds, or refuses the file."""

from . import metadata
from .families import LATEST, families_in
from .model import Engine, Model, Revision
from .template import compile_template
from .values import BadModel

TEMPLATE_KEY = "tokenizer.chat_template.systemone"


def model_from(engine: Engine, name: str, revision: Revision = LATEST, limited: bool = False) -> Model:
    """Read the family and its settings, or raise BadModel. `limited` is only for the template's sandbox."""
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
