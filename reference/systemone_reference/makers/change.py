"""One way in which the makers' code differs from llama.cpp, as an edit of the family's row."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from ..model import Family, Inputs, Model
from ..values import Json, Question, Request


@dataclass(frozen=True)
class Change:
    id: str  # permanent; families that differ in the same way share it
    sets: Mapping[str, Any] = field(default_factory=dict)  # fields of Family
    adds_rule: Callable[[Json], Json] | None = None  # a question rule, which runs after the others
    drops_rule: Callable[[Json], Json] | None = None
    rewords: Callable[[Question], Question] | None = None  # for the template only: answers keep what was sent

    def applied_to(self, family: Family) -> Family:
        family = replace(family, **self.sets)
        rules = [rule for rule in family.question_rules if rule is not self.drops_rule]
        if self.adds_rule:
            rules.append(self.adds_rule)
        inputs = partial(reworded, self.rewords, family.inputs) if self.rewords else family.inputs
        return replace(family, question_rules=tuple(rules), inputs=inputs)


def reworded(
    reword: Callable[[Question], Question],
    inputs: Callable[[Model, Request, Question], Inputs],
    model: Model,
    request: Request,
    question: Question,
) -> Inputs:
    return inputs(model, replace(request, questions=tuple(map(reword, request.questions))), reword(question))
