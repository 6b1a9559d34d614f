"""These are the rules of the makers' own Python, which the models were trained with. Start reading at families.py.

They hold together with each family's released template, for requests that have only text.
"""

from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from typing import Any

from ..families import FAMILIES
from ..model import Family, Model
from ..values import BadModel
from .change import Change
from .families import CHANGES

__all__ = ["CHANGES", "MAKERS", "RULES", "changed", "under_makers_rules"]

RULES = ("llama.cpp", "makers")


def changed(family: Family, changes: Sequence[Change]) -> Family:
    for change in changes:
        family = change.applied_to(family)
    return family


def _row(family: Family) -> dict[str, Any]:
    theirs = changed(family, CHANGES[family.name])
    values = {field.name: getattr(theirs, field.name) for field in fields(Family)}
    return {name: value for name, value in values.items() if value != getattr(family, name)}


# By family, the fields that differ once all its changes are made. A family whose code was not read has no row.
MAKERS: dict[str, Mapping[str, Any]] = {name: _row(FAMILIES[name]) for name in CHANGES}


def under_makers_rules(model: Model) -> Model:
    """Put the same weights and template under the makers' rules, or raise BadModel if the family has no row."""
    name = model.family.name
    if name not in MAKERS:
        raise BadModel(f"the makers' rules are not known for {name}, only for {', '.join(MAKERS)}")
    return replace(model, family=replace(model.family, **MAKERS[name]))
