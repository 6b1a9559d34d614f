"""The reference as a library, on llama-cpp-python."""

import json
from dataclasses import replace

import pytest
from real_server import started
from systemone_conformance.comparison.compare import Comparison
from systemone_fixtures.cases.case import body, choice, filler, score
from systemone_fixtures.models.probes.catalogue import assemble, variants, write_probe
from systemone_fixtures.references import reference
from systemone_reference import BadModel, decide, load, respond


@pytest.mark.parametrize("family", ["openjev", "pplx-decider", "kev"])
def test_a_shared_start_is_evaluated_once_and_changes_nothing(family, tmp_path):
    state, questions = filler(200), [choice("cd", "x"), choice("ef", "y"), score(3)]
    with load(write_probe(tmp_path, family)) as model:
        together = respond(model, body(state, *questions))
        assert model.engine.evaluated < together.body["usage"]["input_tokens"] - 2 * 200 + 1
    alone = respond(reference(family), body(state, questions[0]))
    assert Comparison(alone, together).gap < 0.005


def test_a_closed_model_and_a_bad_file_raise(tmp_path):
    with load(write_probe(tmp_path, "openjev")) as model:
        assert json.dumps(decide(model, body()).response)
    with pytest.raises(ValueError, match="closed"):
        decide(model, body())
    with pytest.raises(BadModel, match="no such file"):
        load(tmp_path / "absent.gguf")


def test_transformers_additions_to_jinja_render_as_on_the_real_server(tmp_path):
    template = "a\n{% generation %}\n{{ state }}\n{% endgeneration %}\n{{ strftime_now('%%%Y') | length }}>"
    path = assemble(replace(variants("openjev")["main"], template=template)).write(tmp_path / "model.gguf")
    with load(path) as model, started(path) as server:
        assert decide(model, body()).prompts[0].text == "a\ns\n5>"
        assert Comparison(respond(model, body()), server.client.ask(body().encode())).gap < 0.002
