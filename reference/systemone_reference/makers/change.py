"""A Change is one way in which the makers' code differs from llama.cpp, written as an edit of the family's row."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeAlias

from ..model import Family, Inputs, Model
from ..values import Json, Prompt, Question, Request

Layout: TypeAlias = Callable[[Model, Request], list[Prompt]]


@dataclass(frozen=True)
class Change:
    id: str  # permanent; families that differ in the same way share it
    sets: Mapping[str, Any] = field(default_factory=dict)  # fields of Family
    adds_body_rule: Callable[[Json], None] | None = None
    adds_rule: Callable[[Json], Json] | None = None  # a question rule, which runs after the others
    drops_rule: Callable[[Json], Json] | None = None
    rewords: Callable[[Question], Question] | None = None  # for the template only: answers keep what was sent
    wraps: Callable[[Layout, Model, Request], list[Prompt]] | None = None  # is given the layout so far

    def applied_to(self, family: Family) -> Family:
        family = replace(family, **self.sets)
        if self.adds_body_rule:
            family = replace(family, body_rules=(*family.body_rules, self.adds_body_rule))
        if self.adds_rule:
            family = replace(family, question_rules=(*family.question_rules, self.adds_rule))
        if self.drops_rule:
            kept = tuple(rule for rule in family.question_rules if rule is not self.drops_rule)
            family = replace(family, question_rules=kept)
        if self.rewords:
            family = replace(family, inputs=partial(reworded, self.rewords, family.inputs))
        if self.wraps:
            family = replace(family, layout=partial(self.wraps, family.layout))
        return family


def reworded(
    reword: Callable[[Question], Question],
    inputs: Callable[[Model, Request, Question], Inputs],
    model: Model,
    request: Request,
    question: Question,
) -> Inputs:
    return inputs(model, replace(request, questions=tuple(map(reword, request.questions))), reword(question))
