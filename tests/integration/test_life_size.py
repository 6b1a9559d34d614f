"""The life-size replicas have the triggers that they are made for, and the real server passes on them."""

import sys
from unittest.mock import patch

import numpy as np
import pytest
from engine_mistakes import IN_LENGTH, IN_PRODUCTS, IN_RANGE, distances
from real_server import check_here
from stand_in_gpu import compile_back_end, rounding_server, server_with
from systemone_conformance.checks.trials.catalogue import trials_of
from systemone_conformance.comparison.tolerance import for_replica
from systemone_conformance.reports.outline import opening, verdict_line
from systemone_conformance.reports.text import terminal
from systemone_fixtures.models.engine.layers import attention, feed_forward
from systemone_fixtures.models.engine.parts.activations import softmax
from systemone_fixtures.models.engine.parts.linear import linear
from systemone_fixtures.models.replicas import loud
from systemone_fixtures.models.replicas.files import replica_file, replica_reference
from systemone_fixtures.models.replicas.lineages import LINEAGES
from systemone_fixtures.models.replicas.replica import Replica
from systemone_fixtures.records import encode
from systemone_reference import respond
from thorough import of_which_in_ci

ONE_OF_EACH = list({lineage.name: family for family, lineage in LINEAGES.items()}.values())
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="the stand-in is added by LD_PRELOAD")


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return compile_back_end(tmp_path_factory.mktemp("back-end"), with_rounding=True)


def unseen(family, name, mistakes, cache="f32"):
    """These mistakes would pass a GPU's limit, which is the wider one."""
    trial = trials_of(family)[f"replica.{name}"]
    limit = for_replica(trial.replica, cache, cache != "f32", in_float32=False)
    return {mistake: found for mistake, found in distances(trial, mistakes).items() if found <= limit}


@pytest.mark.parametrize("family", of_which_in_ci(ONE_OF_EACH, "laya", "granite-switch"))
def test_slight_mistakes_in_a_quantized_product_fail(family):
    assert unseen(family, "weights.exact-q4_k", IN_PRODUCTS) == {}


@pytest.mark.parametrize("family", ONE_OF_EACH)
def test_a_narrow_range_fails(family):
    assert unseen(family, "range.q4_k", IN_RANGE) == {}


@pytest.mark.parametrize("family", of_which_in_ci(ONE_OF_EACH, "lfm2-d1"))
def test_far_keys_and_exact_positions_decide_the_answer(family):
    assert unseen(family, "length.4200", IN_LENGTH, "f16") == {}


@pytest.mark.parametrize("family", ONE_OF_EACH)
@pytest.mark.parametrize("weights", ["f32", "q2_k"])
def test_a_loud_replica_reaches_the_values_of_real_models(family, weights):
    trial, largest = trials_of(family)[f"replica.range.{weights}"], dict.fromkeys(["in", "out", "scores"], 0.0)

    def note(name, values):
        largest[name] = max(largest[name], np.abs(values[np.isfinite(values)]).max())
        return values

    def product(block, name, x):
        return note("out", linear(block, name, note("in", x)))

    scores = patch.object(attention, "softmax", lambda x: softmax(note("scores", x)))
    with patch.object(feed_forward, "linear", product), scores:
        for query in trial.queries():
            respond(replica_reference(family, trial.replica, trial.setup.projector), encode(query.request))
    assert largest["out"] == pytest.approx(loud.RESIDUAL_STREAM, rel=0.1)
    assert largest["in"] == pytest.approx(loud.GATED_ACTIVATIONS, rel=0.01)
    assert weights != "f32" or 0.7 < largest["scores"] / loud.ATTENTION_SCORES < 1.5


def test_the_released_sizes_are_there():
    def file(family, name):
        return replica_file(family, trials_of(family)[f"replica.{name}"].replica)

    heads = file("openjev", "shape.heads-24-on-4")
    assert [heads.get(f"attention.{key}") for key in ("head_count", "head_count_kv", "key_length")] == [24, 4, 256]
    assert replica_file("granite-switch", Replica()).get("attention.key_length") == 128
    assert file("granite-switch", "shape.depth").get("block_count") == 64
    tokens = file("laya", "shape.vocabulary").metadata["tokenizer.ggml.tokens"]
    assert (len(tokens), tokens[-1]) == (256_000, "A")
    longest = {family: max(int(t.name) for t in trials_of(family).values() if t.replica.context) for family in LINEAGES}
    assert longest == dict.fromkeys(LINEAGES, 16_384) | {"laya": 8192}


@pytest.mark.thorough
def test_a_cpu_leaves_the_costliest_sizes_and_names_them():
    report = check_here("--case=lfm2-d1/replica.length.*")
    assert [each.id.rpartition(".")[2] for each in report.results] == ["2100", "4200", "8300"]
    assert report.verdict == check_here("--case=lfm2-d1/replica.length.16384", "--all-types").verdict == "pass"
    assert "prompts past 8,300 tokens" in verdict_line(check_here("--shard=1/400"))
    assert "prompts past" not in verdict_line(check_here("--shard=1/400", "--all-types"))


def test_a_long_prompt_gets_a_micro_batch_that_holds_it_unless_the_user_has_set_one():
    (raised,) = check_here("--case=laya/replica.length.2100").results
    (kept,) = check_here("--case=laya/replica.length.2100", "--", "-ub", "300").results
    assert raised.outcome == kept.outcome == "pass" and raised.gap != kept.gap
    assert "LLAMA_ARG_UBATCH=2100" in raised.started.variables
    (own,) = check_here("--case=lfm2-d1/replica.length.2100").results
    assert not any("BATCH" in each for each in own.started.variables)


@on_linux
def test_a_right_gpu_passes_at_real_values_and_its_headroom_is_reported(library, tmp_path):
    flags = ("--server", rounding_server(tmp_path, "cuda", library), "--family=lfm2-d1", "--revision=pinned")
    report = check_here(*flags, "--case=replica.range.*", "--case=replica.headroom.*")
    assert report.verdict == "pass", terminal(report)
    assert "F16 is right up to 60,000" in dict(opening(report))["headroom"]


@on_linux
def test_placement_is_varied_where_there_are_devices_and_counts_as_no_fallback(library, tmp_path):
    def outcomes(devices):
        server = server_with(library, tmp_path / "llama-server", devices)
        flags = ("--server", server, "--require-gpu", "--revision=pinned", "--case=openjev/replica.placement.*")
        report = check_here(*flags, "--", "-ngl", "99")
        assert report.verdict == "pass", terminal(report)
        return {each.id.rpartition(".")[2]: each for each in report.results}

    one, two = outcomes("CUDA0=NVIDIA H100"), outcomes("CUDA0=NVIDIA H100;CUDA1=NVIDIA H100")
    assert list(one) == ["cache-on-cpu", "some-layers", "some-tensors"] and len(two) == 6
    assert " ".join(one["some-layers"].started.command).index("-ngl 3") > 0 and two["split-layers"].outcome == "pass"
