"""Ways to make the reference answer wrongly, without touching its code.

A variation turns a Model into another. Known divergences and diagnoses are both written with these.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeAlias, cast

from systemone_fixtures.records import encode
from systemone_reference import Model, Prompt, Reply, respond
from systemone_reference.model import Engine, Inputs
from systemone_reference.values import Json, Option, Question, Request

Variation: TypeAlias = Callable[[Model], Model]


def attempt(variation: Variation, model: Model, request: str | bytes) -> Reply | None:
    """It is None if the variation makes no sense for this family or this request."""
    with suppress(Exception):
        return respond(variation(model), encode(request) if isinstance(request, str) else request)
    return None


def row(**fields: Any) -> Variation:
    """This puts other values in the family's row."""
    return lambda model: replace(model, family=replace(model.family, **fields))


def both(*variations: Variation) -> Variation:
    def vary(model: Model) -> Model:
        for variation in variations:
            model = variation(model)
        return model

    return vary


class _Overlay:
    def __init__(self, engine: Engine, **attributes: object) -> None:
        self.__dict__.update(attributes, _engine=engine)

    def __getattr__(self, name: str) -> object:
        return getattr(self._engine, name)


def with_engine(model: Model, **attributes: object) -> Model:
    return replace(model, engine=cast(Engine, _Overlay(model.engine, **attributes)))


def remembering(model: Model) -> Model:
    """This scores each prompt once, however many variations lead to it."""
    seen: dict[tuple[object, ...], tuple[float, ...]] = {}

    def score(prompts: list[Prompt]) -> list[tuple[float, ...]]:
        keys = [(prompt.tokens, prompt.readout, prompt.media) for prompt in prompts]
        if new := {key: prompt for key, prompt in zip(keys, prompts, strict=True) if key not in seen}:
            seen.update(zip(new, model.engine.score(list(new.values())), strict=True))
        return [seen[key] for key in keys]

    return with_engine(model, score=score)


def rendered(change: Callable[[str], str]) -> Variation:
    """This changes the text that the template gives."""
    return lambda model: replace(model, template=lambda inputs: change(model.template(inputs)))


def template_inputs(change: Callable[[Inputs], Inputs]) -> Variation:
    """This changes what the template is given."""
    return lambda model: replace(model, template=lambda inputs: model.template(change(inputs)))


def requests(change: Callable[[Request], Request]) -> Variation:
    """This changes the parsed request, for the prompts only."""
    return lambda model: row(layout=lambda m, request: model.family.layout(m, change(request)))(model)


def prompts(change: Callable[[Prompt], Prompt]) -> Variation:
    return lambda model: row(layout=lambda m, request: [*map(change, model.family.layout(m, request))])(model)


def values(change: Callable[[Json], Json]) -> Variation:
    """This changes the state, the instructions and each description before they are rendered."""

    def question(q: Question) -> Question:
        options = tuple(Option(option.key, change(option.description)) for option in q.options)
        return replace(q, instructions=change(q.instructions), options=options)

    def vary(model: Model) -> Model:
        state = row(state=lambda engine, value: model.family.state(engine, change(value)))
        return both(state, requests(lambda r: replace(r, questions=tuple(map(question, r.questions)))))(model)

    return vary


def deep(change: Callable[[Json], Json]) -> Callable[[Json], Json]:
    """This applies `change` to a value and to everything in it, from the inside out."""

    def walk(value: Json) -> Json:
        if isinstance(value, dict):
            value = {key: walk(item) for key, item in value.items()}
        elif isinstance(value, list):
            value = [walk(item) for item in value]
        return change(value)

    return walk


class StandIns:
    """This gives numbers any spelling. Every renderer writes an integer as its digits, so a number is swapped for
    a long integer before rendering, and that integer for the spelling afterwards.
    """

    FIRST = 10**24

    def __init__(self, spell: Callable[[float], str]) -> None:
        self._spell = spell
        self._by_spelling: dict[str, int] = {}

    def swap_in(self, value: Json) -> Json:
        def swap(item: Json) -> Json:
            is_number = type(item) in (int, float) and item not in self._by_spelling.values()
            if not is_number or self._spell(item) == repr(item):
                return item
            return self._by_spelling.setdefault(self._spell(item), self.FIRST + len(self._by_spelling))

        return deep(swap)(value)

    def swap_out(self, text: str) -> str:
        for spelling, stand_in in self._by_spelling.items():
            text = text.replace(str(stand_in), spelling)
        return text


def numbers(spell: Callable[[float], str]) -> Variation:
    """This writes each number of the request into the prompt as `spell` does."""

    def vary(model: Model) -> Model:
        stand_ins = StandIns(spell)
        return both(values(stand_ins.swap_in), rendered(stand_ins.swap_out))(model)

    return vary


def floats(spell: Callable[[float], str]) -> Variation:
    return numbers(lambda number: spell(number) if isinstance(number, float) else repr(number))
