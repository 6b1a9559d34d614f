"""Faults that only a replica shows, planted in the served reference, and the words that the report finds for them."""

from dataclasses import replace
from functools import partial

import pytest
from faults import right, varied
from real_server import check_here
from serving import LIKE_LLAMA, Planted, Served
from systemone_conformance.checks.replicas import replica_checks
from systemone_conformance.checks.trials.runner import TrialRunner
from systemone_conformance.core.options import Options
from systemone_conformance.core.setups import Settings
from systemone_conformance.core.terminal import CannotRun
from systemone_conformance.diagnosis.places import in_common
from systemone_conformance.divergences.variations import rendered, with_engine
from systemone_conformance.reports.outline import opening, verdict_line
from systemone_conformance.reports.wording import words_for
from systemone_conformance.targets.capabilities import Capabilities
from systemone_conformance.targets.survey import PROBES, Survey
from systemone_conformance.targets.target import Build, Description, NotStarted
from systemone_fixtures.models.engine import NumpyEngine
from systemone_fixtures.models.replicas.files import replica_file
from systemone_reference import respond

ON_CUDA = replace(LIKE_LLAMA, build=Build(backend="cuda", device="Test GPU", device_id="CUDA0"))


def garbled(when):
    """Wrong scores for the prompts of which `when(setup, prompt)` holds."""

    def fault(load, setup):
        model = load()

        def score(prompts):
            rows = zip(prompts, model.engine.score(prompts), strict=True)
            return [row[::-1] if setup.replica and when(setup, prompt) else row for prompt, row in rows]

        return partial(respond, with_engine(model, score=score))

    return fault


def with_setting(key, value):
    """The replica is run with another value than its file has."""

    def fault(load, setup):
        if not setup.replica:
            return right(load, setup)
        file = replica_file.__wrapped__(setup.family, setup.replica)
        file.set({key: value})
        return partial(respond, replace(load(), engine=NumpyEngine(file)))

    return fault


def survey_of(backend):
    return Survey(Planted(right), PROBES, Description(build=Build(backend=backend)), ())


def only_finding(findings, fault, check, description=LIKE_LLAMA):
    (finding,) = findings(fault, check, description=description).values()
    return finding


def test_a_kernel_is_named_by_its_type_size_and_device(findings):
    fault = garbled(
        lambda setup, prompt: setup.replica.weights == "Q4_K" and len(prompt.tokens) >= 32 > 99 * setup.on_cpu
    )
    finding = only_finding(findings, fault, "lfm2-d1/replica.weights.q4_k", ON_CUDA)
    assert (finding.outcome, finding.stage) == ("fail", "numerics")
    assert finding.cause.startswith("the answers are right with weights in 21 other types, ")
    assert finding.cause.endswith("wrong in Q4_K from 32 tokens on, on CUDA0 only")


@pytest.mark.thorough
def test_a_server_that_dies_on_loading_a_type_is_given_no_length(findings):
    def fault(load, setup):
        if setup.replica and setup.replica.weights == "Q8_0":
            return NotStarted(-4)
        return right(load, setup)

    finding = only_finding(findings, fault, "lfm2-d1/replica.weights.q8_0")
    assert finding.cause.endswith("wrong in Q8_0: the server crashes, killed by signal 4, on loading a valid model")


def test_a_wrong_epsilon_is_named(findings):
    """Other faults in a graph are planted in the real server, with --override-kv."""
    fault = with_setting("attention.layer_norm_rms_epsilon", 1.5e-5)
    finding = only_finding(findings, fault, "lfm2-d1/replica.graph.faint")
    assert (finding.outcome, finding.stage) == ("fail", "numerics") and "a norm's epsilon" in finding.cause, finding


@pytest.mark.parametrize(("lasting", "outcome"), [(False, "pass"), (True, "fail")])
@pytest.mark.thorough
def test_a_narrow_miss_is_settled_on_fresh_requests(lasting, outcome, findings):
    def fault(load, setup):
        model, hits = load(), []

        def score(prompts):
            hits.extend(prompt for prompt in prompts if len(prompt.tokens) == 27)
            is_off = setup.replica and len(prompts[0].tokens) == 27 and (lasting or len(hits) == 1)
            size = 0.45 if is_off and setup.replica.weights == "Q4_K" else 0
            return [tuple(s + size * (-1) ** n for n, s in enumerate(row)) for row in model.engine.score(prompts)]

        return partial(respond, with_engine(model, score=score))

    assert only_finding(findings, fault, "lfm2-d1/replica.weights.q4_k").outcome == outcome


@pytest.mark.thorough
def test_a_fault_of_one_cache_type_is_named(findings):
    fault = garbled(lambda setup, _: setup.settings.cache_types == ("bf16", "bf16") and setup.settings.flash_attention)
    finding = only_finding(findings, fault, "lfm2-d1/replica.attention.bf16-flash")
    assert (finding.stage, finding.cause) == (
        "numerics",
        "attention is wrong with flash attention and with a KV cache of bf16",
    )


@pytest.mark.parametrize(
    ("wrong", "right_ones", "words"),
    [
        (["f16 on", "q8_0 on"], ["f16 off", "q8_0 off"], "with flash attention"),
        (["q8_0 on", "q8_0 off"], ["f16 on", "f16 off"], "with a KV cache of q8_0"),
        (["f16 off"], ["f16 on", "bf16 off"], "without flash attention and with a KV cache of f16"),
    ],
)
def test_attention_settings_in_words(wrong, right_ones, words):
    def settings(names):
        return [Settings(flash_attention=b == "on", cache_types=(a, a)) for a, b in map(str.split, names)]

    assert words_for(in_common(settings(wrong), settings(right_ones))) == f"attention is wrong {words}"


@pytest.mark.thorough
@pytest.mark.parametrize("threads", [(3,), (1, 3)])
def test_threads_are_blamed_only_if_one_thread_is_right(threads, findings, monkeypatch):
    monkeypatch.setattr(TrialRunner, "in_float32", True)
    fault = garbled(lambda setup, _: setup.settings.threads in threads and setup.settings.flash_attention is None)
    finding = only_finding(findings, fault, "lfm2-d1/replica.attention.threads")
    assert ("only with 3 threads" in finding.cause) == (threads == (3,))


def test_state_that_a_slot_keeps_is_the_servers_fault(findings):
    def fault(load, setup):
        asked = []

        def answer(body):
            again = body in asked
            asked.append(body)
            return garbled(lambda *_: again)(load, setup)(body)

        return answer

    finding = only_finding(findings, fault, "lfm2-d1/replica.scheduling.reused-slots")
    assert finding.cause_ids == ("server/only-when-after-others",)
    assert "a request that is repeated" in finding.detail


def test_a_fault_of_the_logic_is_not_blamed_on_a_kernel(findings):
    def reversed_scores(model):
        return with_engine(model, score=lambda prompts: [row[::-1] for row in model.engine.score(prompts)])

    finding = only_finding(findings, varied(reversed_scores), "lfm2-d1/replica.weights.q8_0")
    assert finding.stage == "labels" and finding.cause.endswith("if the scores are in reverse order")


def test_a_fault_of_the_tokenizer_or_of_jinja_is_named(findings):
    def cut_at_every_digit(model):
        def tokenize(text, *rest):
            return tuple(
                token
                for part in text.replace("11", "1\0" + "1").split("\0")
                for token in model.engine.tokenize(part, *rest)
            )

        return with_engine(model, tokenize=tokenize)

    found = findings(varied(cut_at_every_digit), "granite-switch/replica.tokenizer.prose").popitem()[1]
    assert found.stage == "tokens" and "the dbrx tokenizer" in found.cause
    fault = varied(rendered(lambda text: text.replace("|y;", "|;")))
    found = findings(fault, "kev/replica.template.*").values()
    assert {(each.stage, each.blames) for each in found if each.outcome == "fail"} == {
        ("rendering", "replica.template")
    }


def test_families_of_one_architecture_share_a_result_and_one_that_is_lacking_does_not():
    asked = []

    def fault(load, setup):
        if setup.family == "nimble":
            return NotStarted(1, "no such family", reason="unknown-model")
        answer = right(load, setup)
        return lambda body: asked.append(setup) or answer(body)

    families = [f"--family={name}" for name in ("openjev", "lev", "nimble")]
    report = check_here(*families, "--case=replica.graph.faint", "--case=model.loads.main", target=Planted(fault))
    found = {r.family: (r.outcome, r.shared_from) for r in report.results if r.requirement == "replica.graph"}
    assert found == {"openjev": ("pass", ""), "lev": ("pass", "openjev"), "nimble": ("unsupported", "")}
    on_replicas = [setup.family for setup in asked if setup.replica]
    assert on_replicas.count("lev") <= 1 < on_replicas.count("openjev")


@pytest.mark.parametrize(("backend", "alike"), [("cpu", True), ("cuda", False), ("unknown", False)])
def test_only_a_cpu_is_taken_to_have_one_kernel_for_a_weight_type(backend, alike):
    def subject(family, case):
        checks = replica_checks(family, Options(), survey_of(backend))
        return next(check.subject for check in checks if check.id.case == f"replica.weights.{case}")

    assert (subject("laya", "q6_k") == subject("kev", "q6_k")) == alike
    assert subject("laya", "wide") != subject("kev", "wide")
    assert subject("granite-switch", "q6_k") != subject("kev", "q6_k")


@pytest.mark.parametrize(("declared", "verdict"), [(None, "incomplete"), (("kev",), "fail")])
def test_a_server_that_loads_only_probes_does_not_pass(declared, verdict):
    def fault(load, setup):
        return NotStarted(1, "what is qwen35?") if setup.replica else right(load, setup)

    target = Planted(fault, Capabilities(families=declared, restarts=True))
    cases = ("--family=kev", "--case=replica.graph.faint", "--case=model.loads.main")
    assert check_here(*cases, target=target).verdict == verdict
    without = check_here("--family=kev", "--case=model.loads.main", "--no-replicas", target=target)
    assert without.verdict == "pass" and "the replicas (--no-replicas)" in verdict_line(without)


@pytest.mark.parametrize(
    ("on_probes", "on_replicas", "verdict"),
    [("CUDA0", "CUDA0", "pass"), ("CUDA0", "CPU", "incomplete"), ("CPU", "CPU", None)],
)
def test_require_gpu_needs_the_arithmetic_to_run_there(on_probes, on_replicas, verdict, monkeypatch):
    def operations(server):
        device = on_replicas if server.describe().cache_type else on_probes
        return ("CPU", "GET_ROWS"), ("CUDA0", "ADD"), ("CUDA0", "FLASH_ATTN_EXT"), (device, "MUL_MAT")

    monkeypatch.setattr(Served, "operations", operations)
    run = partial(
        check_here, "--family=lfm2-d1", "--case=replica.graph.faint", target=Planted(right, description=ON_CUDA)
    )
    if verdict is None:
        with pytest.raises(CannotRun, match="MUL_MAT ran on the CPU, not on Test GPU"):
            run("--require-gpu")
    else:
        assert run("--require-gpu").verdict == verdict
    report = run()
    assert report.verdict == "pass" and ("what fell back to the CPU" in report.unchecked) == (verdict != "pass")
    assert "flash attention ran on CUDA0" in dict(opening(report))["computed"]


def test_a_kernel_that_only_large_matrices_reach_is_named_with_their_size(findings):
    def is_reached(setup, prompt):
        return setup.replica.width > 2000 and len(prompt.tokens) > 30 and not setup.on_cpu

    finding = only_finding(findings, garbled(is_reached), "vllm-decision2/replica.graph.width-2048", ON_CUDA)
    assert (finding.outcome, finding.stage) == ("fail", "numerics")
    assert finding.cause.endswith("from 31 tokens on (seen only with a model that is 2,048 wide), on CUDA0 only")


@pytest.mark.parametrize(
    ("backend", "all_types", "tried"),
    [("cpu", False, False), ("cpu", True, True), ("cuda", False, True), ("unknown", False, True)],
)
def test_only_a_cpu_is_spared_the_stretched_replicas(backend, all_types, tried):
    names = {check.id.name for check in replica_checks("kev", Options(all_types=all_types), survey_of(backend))}
    assert ({"tall-q8_0", "large-q4_k", "width-2048", "16384"} <= names) == tried


@pytest.mark.parametrize(
    ("case", "when", "words"),
    [
        ("range.f32", lambda replica, _: replica.loud, "wrong with gated activations and a residual stream as large"),
        (
            "range.q4_k",
            lambda replica, _: replica.loud and "_K" in replica.weights,
            "in Q2_K, Q3_K, Q4_K, Q5_K and Q6_K",
        ),
        ("length.2100", lambda _, prompt: len(prompt.tokens) > 1500, "from 1,509 tokens on"),
        ("shape.depth", lambda replica, _: (replica.blocks or 0) > 20, "seen only with 32 blocks"),
        ("placement.cache-on-cpu", None, "seen only with -nkvo"),
    ],
)
def test_a_fault_that_needs_a_life_size_trigger_is_named_by_it(case, when, words, findings, monkeypatch):
    monkeypatch.setattr(Planted, "is_binary", True)
    fault = garbled(lambda setup, prompt: when(setup.replica, prompt) if when else setup.settings.placement)
    finding = only_finding(findings, fault, f"lfm2-d1/replica.{case}")
    assert (finding.outcome, finding.stage) == ("fail", "numerics") and words in finding.cause
