"""The real server, made to act as other servers do: it shows no prompt, has a template of its own, or is noisy."""

import pytest
from real_server import check_here
from systemone_conformance.core.causes import FORWARD, PROMPT
from systemone_conformance.targets.llama.server import LlamaProcess
from systemone_conformance.targets.llama.templates import released_templates
from systemone_conformance.targets.target import Description
from systemone_fixtures.models.file import ModelFile
from systemone_fixtures.models.probes.catalogue import TEMPLATE_KEY
from systemone_fixtures.traits import traits
from systemone_reference.families import FAMILIES

QUICKLY = ("--revision", "pinned")
TYPES = ("answer.noul.plain-0", "layout.readout.plain-0", "calibration.bias.levels-3")


@pytest.fixture
def rendering(monkeypatch):
    """Makes the server render every model's template as `change` has it, unknown to the suite."""

    def use(change):
        write = ModelFile.write

        def changed(file, path):
            other = ModelFile(file.architecture)
            other.tensors, other.metadata = file.tensors, dict(file.metadata)
            if other.metadata.get(TEMPLATE_KEY):
                other.metadata[TEMPLATE_KEY] = change(other.metadata[TEMPLATE_KEY])
            return write(other, path)

        monkeypatch.setattr(ModelFile, "write", changed)
        monkeypatch.setattr(LlamaProcess, "shown_prompts", lambda *_: [])

    return use


def texts(result):
    return [eval(line.split(maxsplit=1)[1]) for line in result.diff.split("\n")[1:]]


@pytest.mark.parametrize(("number", "family"), list(enumerate(FAMILIES)), ids=list(FAMILIES))
def test_the_prompt_is_read_back(number, family, rendering):
    rendering(lambda template: template.replace("}}?{{", "}} ! {{"))
    case = TYPES[1 if traits(family).fixed_question or family == "lev" else number % 3]
    (result,) = check_here(*QUICKLY, "--case", f"{family}/{case}").results
    right, got = texts(result)
    assert result.cause_ids == (PROMPT.id,) and got == right.replace("?", " ! ") != right


def test_a_cut_in_a_long_prompt_is_found_through_a_quantized_cache(rendering):
    rendering(lambda template: "{% set state = state[:200] %}" + template)
    flags = ("--", "-ctk", "q8_0", "-ctv", "q8_0", "-fa", "on")
    (result,) = check_here(*QUICKLY, "--case", "openjev/state.batching.long", *flags).results
    right, got = texts(result)
    assert right.partition("|")[0] != got.partition("|")[0] and "|choice?" in right and "|choice?" in got


def test_a_server_that_ignores_rope_scaling_has_a_wrong_forward_pass():
    cases = ("--case", "openjev/layout.readout.plain-0", "--case", "openjev/answer.noul.plain-0")
    report = check_here(*QUICKLY, *cases, "--", "--rope-scaling", "none")
    assert {result.cause_ids[0] for result in report.results} == {FORWARD.id}
    assert report.parts == {"prompt": "pass", "numbers": "fail", "wire": "pass"}


@pytest.mark.parametrize(("word", "verdict"), [("yes", "pass"), ("Yes", "fail")])
def test_a_server_with_its_own_template_is_held_to_the_released_one(word, verdict, rendering, monkeypatch):
    rendering(lambda _: released_templates()["kev"].replace("%}yes{%", "%}" + word + "{%"))
    monkeypatch.setattr(LlamaProcess, "describe", lambda _: Description())
    cases = ("layout.readout.*", "answer.noul.plain-0", "render.json.object")
    report = check_here("--declare", "families=kev", *(f"--case={case}" for case in cases))
    assert report.verdict == verdict and "released templates" in report.scope_text
    assert verdict == "pass" or any("<|box_start|>Yes" in result.diff for result in report.results)
