"""The reference renders each released template as the real server does."""

from dataclasses import replace

import pytest
from released import released_templates
from systemone_conformance.checks.parity import CHOSEN
from systemone_conformance.comparison.replies import compare
from systemone_conformance.comparison.tolerance import BY_BACKEND
from systemone_conformance.core.options import Settings
from systemone_conformance.core.spool import Spool
from systemone_conformance.diagnosis.doctor import prompt_diff
from systemone_conformance.targets.process import FOR_PROBES, launch
from systemone_conformance.tools.inspection import inspect_model
from systemone_fixtures.cases import cases_for
from systemone_fixtures.probes.catalogue import assemble, variants, write_projector
from systemone_reference import decide, load, respond
from systemone_reference.families import FAMILIES

ALSO = (
    "media.parts.audio",
    "render.whitespace.last-blank",
    "request.criteria.noul-yes-no",
    "request.instructions.empty-string",
)


@pytest.fixture(scope="module")
def write(tmp_path_factory):
    templates, folder = released_templates(), tmp_path_factory.mktemp("released")
    return lambda family: assemble(replace(variants(family)["main"], template=templates[family])).write(
        folder / f"{family}.gguf"
    )


@pytest.mark.parametrize("family", FAMILIES)
def test_released_template(family, write, llama_server, probes):
    path, mmproj = write(family), write_projector(probes.folder)
    server = launch(Settings(server=llama_server), path, mmproj, FOR_PROBES | {"N_PARALLEL": 1})
    answered = 0
    try:
        with load(path, mmproj) as model:
            for case in (case for case in cases_for(family) if case.id in CHOSEN + ALSO):
                expected, got = respond(model, case.request), server.client.ask(case.request.encode())
                assert compare(expected, got, model.family, BY_BACKEND["cpu"]) is None, case.id
                if got.status == 200:
                    decision = decide(model, case.request)
                    assert prompt_diff(model, decision, [server.client.look("/slots")[0]["prompt"]]) == ""
                    answered += 1
    finally:
        server.stop()
    assert answered >= 4


@pytest.mark.parametrize(("family", "drops"), [("granite-switch", True), ("openjev", False), ("h2o-lightning", False)])
def test_inspection_of_released_templates(family, drops, write, tmp_path):
    with load(write(family)) as model:
        warnings = " ".join(inspect_model(model, Spool(tmp_path))[1])
    assert ("drops option names" in warnings) == drops
    assert "renders differently" not in warnings
