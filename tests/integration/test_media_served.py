"""The real server on JPEGs and on projectors in other types than F32."""

import io
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from real_server import check_here, started
from scoring import scored
from systemone_conformance.checks.trials.catalogue import trials_of
from systemone_conformance.checks.trials.trial import PLAIN
from systemone_conformance.comparison.compare import distance
from systemone_conformance.comparison.tolerance import MEDIA_DISTANCES as ALLOWED
from systemone_conformance.targets.probe_formats import OURS
from systemone_fixtures.models.replicas import showing
from systemone_fixtures.models.replicas.projector_files import in_type
from systemone_fixtures.models.replicas.recorded import record_id, recorded


def decoded_by_pillow(sample):
    file = io.BytesIO()
    Image.open(io.BytesIO(sample.data())).save(file, "PNG")
    return replace(sample, generate=file.getvalue, file_format="png")


def test_another_jpeg_decoder_gives_the_recorded_answers(tmp_path, monkeypatch):
    """So no mistake of the pinned decoder is recorded, and a server may have another. This family is the noisiest."""
    monkeypatch.setattr(showing, "JPEGS", [decoded_by_pillow(sample) for sample in showing.JPEGS])
    trial = trials_of("lfm3-d1")["replica.media.jpeg"]
    with started(*OURS.write(tmp_path, trial.setup), settings=PLAIN) as server:
        for query in trial.queries():
            right = recorded("lfm3-d1")[record_id(trial.replica, trial.setup.projector, query.name)]
            got = scored(server.client.ask(query.request.encode()))
            assert distance(np.subtract(got.values, right.values).tolist()) < ALLOWED["JPEG"] / 2, query.name


@pytest.mark.parametrize(("weight_type", "typed"), [("BF16", {"bf16"}), ("Q8_0", {"q8_0", "f16"})])
def test_a_users_projector_chooses_the_types(weight_type, typed, tmp_path):
    setup = replace(trials_of("lfm2-d1")["replica.media.jpeg"].setup, projector=in_type(weight_type))
    model, mmproj = OURS.write(tmp_path, setup)
    report = check_here("--model", model, "--mmproj", mmproj, "--case", "replica.media.[bfq]*")
    assert {result.id.rpartition(".")[2]: result.outcome for result in report.results} == dict.fromkeys(typed, "pass")


def test_a_large_image_that_is_scaled_down_to_fit_is_a_limit():
    report = check_here("--case", "clef/replica.media.many-patches", "--", "-ub", "256")
    (result,) = report.results
    assert result.outcome != "fail" and "scales an image down to 128 tokens" in str(report.limits)
