"""Each family's template replica uses the Jinja that its released template uses, to effect, and no other."""

from contextlib import suppress
from dataclasses import replace
from functools import cache

import pytest
from jinja2 import TemplateRuntimeError
from jinja_constructs import combinations, constructs
from jinja_mutants import JINJA, mutants
from jinja_values import values_reached
from systemone_conformance.targets.llama.templates import released_templates
from systemone_fixtures.cases.case import body, choice, noul, score
from systemone_fixtures.cases.classifier import pair
from systemone_fixtures.cases.exercised import FALSE, TRUE, requests_for
from systemone_fixtures.cases.files import CLIP, RED, audio_part, chat
from systemone_fixtures.models.engine import NumpyEngine
from systemone_fixtures.models.probes.catalogue import PROBES, probe_file
from systemone_fixtures.models.probes.projector import projector
from systemone_fixtures.models.replicas.exercises import TOPICS
from systemone_fixtures.models.replicas.templates import REPLICAS, exercises_of, template_of
from systemone_reference.families import FAMILIES
from systemone_reference.loading import model_from
from systemone_reference.request import parse_request
from systemone_reference.values import Refusal

every_family = pytest.mark.parametrize("family", FAMILIES)


@pytest.fixture(scope="module")
def released():
    return released_templates()


@cache
def file_of(family):
    return probe_file(family, "template")


@cache
def model_of(family):
    return model_from(NumpyEngine(file_of(family), projector()), family)


def prompts_of(model, request):
    return model.family.layout(model, parse_request(model, request))


def inputs_of(family, requests):
    """What the template is given for those of the requests that the family takes."""
    given = []

    def template(inputs):
        given.append(inputs)
        raise Refusal("the rest of the layout is not needed")

    for request in requests:
        with suppress(Refusal):
            prompts_of(replace(model_of(family), template=template), request)
    return given


def every_value_everywhere():
    yield from (body(images=[RED]), body(chat(audio_part(CLIP))), body("s", noul(), images=[RED]))
    yield body("s", choice(["a"]))
    for value in (*FALSE, *TRUE):
        yield from (pair(value), body(value), body("s", choice(instructions=value)))
        yield from (body("s", asked) for asked in (choice({"a": value, "b": value}), score([value] * 2)))
        yield from (body("s", noul(criteria)) for criteria in ({"true": value}, {"false": value}))


def test_every_exercise_exists_once_and_is_used():
    names = [name for group in TOPICS.values() for name in group]
    assert sorted(names) == sorted({name for replica in REPLICAS.values() for name in replica.exercises})


@every_family
def test_it_has_the_released_constructs_and_no_others(family, released):
    ours, theirs = template_of(family), released[family]
    assert constructs(theirs) - constructs(ours) == set()
    assert combinations(theirs) - combinations(ours) == set()
    assert constructs(ours) - constructs(theirs) - constructs(PROBES[family].template) == set()


@every_family
def test_the_same_kinds_of_value_reach_each_construct(family, released):
    possible = inputs_of(family, every_value_everywhere())
    ours = values_reached(template_of(family), inputs_of(family, requests_for(family).values()))
    theirs = values_reached(released[family], possible)
    assert theirs - ours == set()
    assert ours - theirs - values_reached(PROBES[family].template, possible) == set()


@every_family
def test_every_part_of_every_exercise_shows_in_a_prompt(family):
    model, unseen = model_of(family), []
    for topic, group in exercises_of(family).items():
        selects = REPLICAS[family].frame.selects
        requests = [text for name, text in requests_for(family).items() if name.startswith(topic) or not selects]
        # A family that is given all the questions at once has no `options` until its frame sets them.
        given = [{**inputs.get("questions", [{}])[0], **inputs} for inputs in inputs_of(family, requests)]
        prompts = [prompts_of(model, request)[0] for request in requests]
        assert all(len(prompt.tokens) <= 400 and not prompt.cut for prompt in prompts), topic
        for name, source in group.items():
            right = [JINJA.from_string(source).render(inputs) for inputs in given]
            assert all(f"|{text}|" in prompt.text for text, prompt in zip(right, prompts, strict=True)), name
            # The tags in the topic "text" are only there for the text to stand next to.
            for change, mutant in mutants(source, only_text=topic == "text").items():
                with suppress(TypeError, TemplateRuntimeError):  # a mutant that fails is seen too
                    if [mutant.render(inputs) for inputs in given] == right:
                        unseen.append(f"{name}: {change}")
    assert not unseen, unseen
