"""The real server on replicas: it passes as people run it, and fails in the right words when a flag makes it wrong."""

import time

import pytest
from real_server import check_here, started
from systemone_conformance.checks.trials.catalogue import trials_of
from systemone_conformance.checks.trials.trial import TRACED
from systemone_conformance.comparison.tolerance import TEN_BITS
from systemone_conformance.reports.outline import opening, verdict_line
from systemone_conformance.targets.llama.output import fallen_back
from systemone_conformance.targets.probe_formats import OURS
from systemone_reference.families import FAMILIES


def causes(report):
    return {(r.stage, r.cause) for r in report.results if r.binding and r.outcome == "fail"}


@pytest.mark.parametrize(
    ("family", "cases", "override", "stage", "words"),
    [
        (
            "kev",
            "graph.faint",
            "qwen35.rope.freq_base=float:1000000",
            "numerics",
            "qwen35 is wrong in attention's queries, keys or rotation",
        ),
        (
            "laya",
            "weights.f32",
            "modern-bert.attention.sliding_window=int:64",
            "numerics",
            "modern-bert is wrong in attention in a window from 34",
        ),
        ("kev", "tokenizer.*", "tokenizer.ggml.pre=str:qwen2", "tokens", "the qwen35 tokenizer"),
    ],
)
@pytest.mark.thorough
def test_a_setting_that_is_read_wrongly_is_located(family, cases, override, stage, words):
    ((found, cause),) = causes(
        check_here("--family", family, "--case", f"replica.{cases}", "--", "--override-kv", override)
    )
    assert found == stage and words in cause


@pytest.mark.thorough
def test_a_slight_fault_is_not_taken_for_a_gpus_rounding():
    """The first flag moves the probe that tells whether a server rounds, and the second moves the replica."""
    slightly = ("llama.attention.layer_norm_rms_epsilon=float:0.001", "lfm2.rope.freq_base=float:990000")
    report = check_here("--case", "lfm2-d1/replica.graph.full", "--", "--override-kv", ",".join(slightly))
    (result,) = report.results
    assert result.outcome == "fail" and result.gap < TEN_BITS


@pytest.mark.thorough
def test_images_that_are_scaled_wrongly_are_located():
    report = check_here("--family", "openjev", "--case", "replica.media.*", "--", "--image-max-tokens", "80")
    ((stage, cause),) = causes(report)
    assert stage == "media" and "media take a wrong number of positions" in cause


@pytest.mark.thorough
def test_probes_that_fail_for_a_kernels_fault_are_reported_under_it():
    cases = ("--case", "replica.graph.faint", "--case", "layout.readout.*", "--case", "answer.noul.*")
    report = check_here("--family", "vllm-decision2", *cases, "--", "--rope-freq-scale", "0.5")
    assert len(causes(report)) == 1 and report.families[0].counts["fail"] > 5


@pytest.mark.parametrize(
    ("flags", "unchecked"),
    [(("-ctk", "q8_0", "-ctv", "q8_0", "-fa", "on"), True), (("-fa", "off"), True), (("-np", "2"), False)],
)
def test_the_users_own_settings_are_checked_and_the_others_named(flags, unchecked):
    cases = ("replica.attention.as-served", "replica.attention.q8_0*", "replica.graph.faint", "replica.scheduling.re*")
    report = check_here("--family", "lfm2-d1", *(f"--case={case}" for case in cases), "--", *flags)
    assert report.verdict == "pass" and ("other attention settings" in report.unchecked) == unchecked, verdict_line(
        report
    )
    faint = next(result for result in report.results if result.id.endswith(".faint"))
    assert faint.tolerance < 0.001  # the user's cache does not blunt the other trials
    assert ("flash attention did not run" in dict(opening(report))["computed"]) == ("off" in flags)
    assert {"MUL_MAT", "SSM_CONV", "ROPE"} <= set(report.operations["CPU"])


def test_a_clips_spectrum_is_not_taken_for_a_network_on_the_cpu(tmp_path):
    trial = trials_of("lfm3-d1-omni")["replica.media.clips"]
    with started(*OURS.write(tmp_path, trial.setup), settings=TRACED) as server:
        while "model loaded" not in server.log(100):  # the log is written a little later
            time.sleep(0.02)
        assert server.operations() == ()  # those of loading do not count
        server.client.ask(trial.queries()[0].request.encode())
        operations = server.operations()
    spectrum = [pair for pair in operations if pair[0] != "CPU"]
    assert "MUL_MAT" in dict(map(reversed, spectrum)) and fallen_back(spectrum) == []
    assert {"MUL_MAT", "RMS_NORM", "FLASH_ATTN_EXT"} <= set(fallen_back(operations))


@pytest.mark.thorough
def test_another_seed_and_the_other_types_pass():
    cases = ("--case", "replica.weights.[iq]q4*", "--case", "replica.weights.f32", "--case", "replica.attention.q5_1*")
    report = check_here("--family", "lfm2-d1", "--seed", "7", "--all-types", *cases)
    assert (report.verdict, report.families[0].counts["pass"]) == ("pass", 5)


@pytest.mark.parametrize("family", FAMILIES)
def test_each_familys_own_tokenizer_cases_are_replayed(family):
    """A whole check runs them in only one of the families that share a tokenizer."""
    report = check_here("--family", family, "--case", "replica.tokenizer.*", "--revision", "pinned")
    assert {result.outcome for result in report.results} == {"pass"}
