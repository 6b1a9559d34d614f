"""The reference renders each released template as the real server does."""

from dataclasses import replace

import pytest
from real_server import started
from systemone_conformance.checks.parity import CHOSEN
from systemone_conformance.comparison.compare import Comparison
from systemone_conformance.comparison.form import faults_of_form
from systemone_conformance.comparison.tolerance import ON_A_CPU, Tolerance
from systemone_conformance.core.spool import Spool
from systemone_conformance.diagnosis.prompt_diffs import shown_diff
from systemone_conformance.own_model.inspecting.inspection import inspect_model
from systemone_conformance.targets.llama.templates import released_templates
from systemone_fixtures.cases import cases_for
from systemone_fixtures.models.engine import NumpyEngine
from systemone_fixtures.models.probes.catalogue import assemble, variants, write_projector
from systemone_fixtures.models.probes.projector import projector
from systemone_reference import respond
from systemone_reference.families import FAMILIES
from systemone_reference.loading import model_from

ALSO = (
    "media.parts.audio",
    "render.whitespace.last-blank",
    "request.criteria.noul-yes-no",
    "request.instructions.empty-string",
)


@pytest.fixture(scope="module")
def file_of():
    templates = released_templates()
    return lambda family: assemble(replace(variants(family)["main"], template=templates[family]))


@pytest.mark.parametrize("family", FAMILIES)
def test_released_template(family, file_of, tmp_path):
    file, answered = file_of(family), 0
    model = model_from(NumpyEngine(file, projector()), family)
    with started(file.write(tmp_path / "model.gguf"), write_projector(tmp_path), "-np", "1") as server:
        for case in (case for case in cases_for(family) if case.id in CHOSEN + ALSO):
            expected, got = respond(model, case.request), server.client.ask(case.request.encode())
            seen = Comparison(expected, got, Tolerance(ON_A_CPU))
            assert seen.agrees and seen.wrong_legend is None, (case.id, seen.difference)
            assert not list(faults_of_form(seen, model.family)), case.id
            if got.status == 200:
                (shown,) = server.shown_prompts(1)
                assert shown_diff(model, case.request, [shown]) == ""
                answered += 1
    assert answered >= 4


@pytest.mark.parametrize(("family", "drops"), [("granite-switch", True), ("openjev", False), ("h2o-lightning", False)])
def test_inspection_of_released_templates(family, drops, file_of, tmp_path):
    model = model_from(NumpyEngine(file_of(family)), family)
    warnings = " ".join(inspect_model(model, Spool()).warnings)
    assert ("drops option names" in warnings) == drops
    assert "renders differently" not in warnings
