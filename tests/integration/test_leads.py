"""From a wrong number to the operation, the switch and the reproduction, on a real server with planted mistakes."""

import os
import shlex
import subprocess
from contextlib import closing
from dataclasses import replace

import deep_planting
import pytest
from llama_tools import tool
from real_server import asked_by_its_scripts, check_here
from systemone_conformance.checks.trials.catalogue import trials_of
from systemone_conformance.checks.trials.trial import BASE
from systemone_conformance.core.options import Options
from systemone_conformance.core.processes import USER_ENVIRONMENT
from systemone_conformance.core.setups import Setup
from systemone_conformance.core.storage import cache_folder, exclusive
from systemone_conformance.diagnosis import leads
from systemone_conformance.diagnosis.tensors import matched
from systemone_conformance.oracle.answers import Oracle
from systemone_conformance.oracle.parsing import prompts_of
from systemone_conformance.reports.outline import FAILURES, sections
from systemone_conformance.targets.choosing import choose_target
from systemone_conformance.targets.llama.graphs import watched_tensors, watcher
from systemone_conformance.targets.probe_formats import OURS
from systemone_conformance.targets.servers import Servers
from systemone_fixtures.models.engine import steps_of
from systemone_fixtures.models.replicas.lineages import LINEAGES
from systemone_reference.families import LATEST

MISTAKES = ("repacked-last-rows", "convolution-some-tokens", "q6-k-unsigned-scales", "residual-saturates")
BY_LINEAGE = {lineage.name: family for family, lineage in LINEAGES.items()}


@pytest.fixture(scope="module")
def faulty():
    with exclusive(folder := cache_folder("tools", "faulty")):
        return deep_planting.build(folder, MISTAKES)


@pytest.fixture
def cause_on(faulty, monkeypatch):
    """The one cause that a mistake gives, by its example."""

    def run(mistake, *flags):
        monkeypatch.setitem(USER_ENVIRONMENT, "MUTANT", mistake)
        (group,) = sections(check_here("--server", faulty, *flags))[FAILURES]
        return group.example

    return run


def names(example):
    return {each.partition(":")[0] for each in example.suspects}


@pytest.mark.parametrize("setup", [*(trials_of(name)[BASE].setup for name in BY_LINEAGE.values()), Setup("kev")])
def test_the_pinned_server_has_every_step_and_no_other_under_its_name(setup, tmp_path):
    request = trials_of(setup.family)[BASE].writer.lengths(21)[0].request
    switches = (f"LD_PRELOAD={watcher()}", f"SYSTEMONE_TENSORS={tmp_path / 'tensors'}")
    watched = replace(setup, settings=replace(trials_of("kev")[BASE].setup.settings, switches=switches))
    with closing(Servers(choose_target(Options()), Options(), tmp_path)) as servers:
        servers.ready(watched)
        with (tmp_path / "tensors").open("a+b") as file:  # past what it computes to start
            servers.send(watched, request)
            tensors = watched_tensors(file)
    model = Oracle(Options(), LATEST).model(setup)
    steps = steps_of(model, prompts_of(model, request)[0])

    matches = matched(steps, tensors)
    assert [each.step.name for each in matches if each.error < 0.002] == [step.name for step in steps]
    assert len({step.name for step in steps}) == len(steps)
    named = [each for each in matches if any(tensor.name == each.step.name for tensor in tensors)]
    for each in named:
        assert min(each.errors.get(t, 1) for t in tensors if t.name == each.step.name) < 0.002, each.step.name
    assert len(named) > len(steps) / 4


def test_a_repacked_product_is_named_with_its_shapes_and_its_switch(cause_on, faulty, tmp_path):
    example = cause_on("repacked-last-rows", "--case=kev/replica.weights.wide", "--bundle", tmp_path)
    assert example.switches == ("--no-repack",) and len(example.suspects) == 1
    assert example.suspects[0].startswith("MUL_MAT: ffn_gate-0 f32[576, 16], from blk.0.ffn_gate.weight q4_K[512, 576]")
    (folder,) = tmp_path.glob("01-*")
    assert asked_by_its_scripts(folder, MUTANT="repacked-last-rows").returncode == 1
    assert asked_by_its_scripts(folder).returncode == 0


@pytest.mark.thorough
def test_test_backend_ops_fails_on_the_bundles_case_until_it_is_mended(cause_on, faulty, tmp_path):
    example = cause_on("q6-k-unsigned-scales", "--case=lfm2-d1/replica.weights.q6_k", "--bundle", tmp_path)
    assert example.switches == ("GGML_CPU_TILED_MM=0",)
    (folder,) = tmp_path.glob("01-*")
    (command,) = (line for line in (folder / "issue.md").read_text().splitlines() if "test-backend-ops" in line)
    found = {"PATH": str(tool("test-backend-ops").parent), "LD_LIBRARY_PATH": str(faulty.parent)}
    for mistake, words in (("q6-k-unsigned-scales", "0/1 tests passed"), ("", "1/1 tests passed")):
        done = subprocess.run(command, shell=True, cwd=folder, env=found | {"MUTANT": mistake}, capture_output=True)
        assert words in done.stdout.decode() and bool(done.returncode) == bool(mistake)


@pytest.mark.thorough
def test_where_no_tensor_can_be_seen_the_cause_gives_the_suspects(cause_on, faulty, monkeypatch, tmp_path):
    monkeypatch.setattr(leads, "watcher", lambda: None)
    example = cause_on("q6-k-unsigned-scales", "--case=lfm2-d1/replica.weights.q6_k", "--bundle", tmp_path)
    assert not example.tensor and "blk.0.ffn_gate.weight q6_K[512, 576]" in example.suspects[0]
    assert names(example) == {"MUL_MAT"}
    (folder,) = tmp_path.glob("01-*")
    commands = [line for line in (folder / "issue.md").read_text().splitlines() if "operations.txt" in line]
    tool("test-export-graph-ops")
    found = {"PATH": str(tool("test-backend-ops").parent), "LD_LIBRARY_PATH": str(faulty.parent)}
    for mistake in ("q6-k-unsigned-scales", ""):
        done = subprocess.run(" && ".join(commands), shell=True, cwd=folder, env=found | {"MUTANT": mistake})
        assert bool(done.returncode) == bool(mistake)


@pytest.mark.parametrize("is_watched", [True, False])
@pytest.mark.thorough
def test_a_convolution_that_is_wrong_on_a_few_tokens_is_not_taken_for_attention(is_watched, cause_on, monkeypatch):
    monkeypatch.setattr(leads, "watcher", watcher if is_watched else lambda: None)
    example = cause_on("convolution-some-tokens", "--case=lfm2-d1/replica.weights.f32")
    assert example.cause == "lfm2 is wrong in the short convolutions from 11 tokens on"
    assert names(example) == ({"SSM_CONV"} if is_watched else {"SSM_CONV", "MUL_MAT", "MUL"})


def test_a_fault_that_only_loud_values_reach_is_named(cause_on):
    example = cause_on("residual-saturates", "--case=vllm-decision2/replica.range.f32")
    assert names(example) == {"ADD"} and example.tensor.startswith("l_out-0 ") and not example.switches


@pytest.mark.parametrize("cases", [("wide",), ("wide", "f32")])
def test_the_example_is_the_simplest_replica_and_the_shortest_prompt(cases, tmp_path):
    flags = ("--bundle", tmp_path, "--", "--override-kv", "qwen35.attention.layer_norm_rms_epsilon=float:1")
    (group,) = sections(check_here(*(f"--case=openjev/replica.weights.{case}" for case in cases), *flags))[FAILURES]
    example = group.example
    assert example.id.endswith(cases[-1]) and example.model == "replica-openjev.slim-f32.gguf"
    assert names(example) == {"RMS_NORM", "MUL"} and example.expected.startswith("1 tokens")
    assert [path.name for path in tmp_path.glob("01-*/*.gguf")] == [example.model]


@pytest.mark.thorough
def test_a_fault_that_only_a_probe_shows_is_named_too():
    cases = ("--case=kev/layout.*", "--case=kev/answer.*", "--", "--override-kv", "llama.rope.scaling.factor=float:1")
    (group,) = sections(check_here(*cases))[FAILURES]
    assert group.example.stage == "numerics" and names(group.example) == {"ROPE"}


@pytest.mark.parametrize(
    ("case", "flags", "last_line"),
    [
        ("openjev/replica.weights.f32", (), "RIGHT"),
        ("openjev/replica.weights.q4_k", (), "RIGHT"),
        ("granite-switch/replica.weights.q8_0", (), "RIGHT"),
        ("lev/layout.readout.plain-0", (), "RIGHT"),
        ("openjev/replica.weights.f32", ("--rope-freq-base", "100"), "WRONG: Qcur-1 "),
        ("lfm2-d1/replica.weights.f32", (), "WRONG: model.layers.{}.conv.conv-0 "),
    ],
)
def test_explain_reads_what_llama_eval_callback_prints(case, flags, last_line, cli, faulty, tmp_path):
    family, _, name = case.partition("/")
    model, _ = OURS.write(tmp_path, trials_of(family)[name].setup if name in trials_of(family) else Setup(family))
    lines = cli("explain", case, "--tensors", "right.npz").stdout.splitlines()
    (prompt,) = shlex.split(next(line for line in lines if line.startswith("prompt")))[1:]
    planted = {"LD_LIBRARY_PATH": str(faulty.parent), "MUTANT": "convolution-some-tokens" * (family == "lfm2-d1")}
    with (tmp_path / "printed.txt").open("w") as file:
        command = [tool("llama-eval-callback"), "-m", model, "-p", prompt, *flags]
        subprocess.run(command, env=os.environ | planted, stdout=file, stderr=file, check=True)
    done = cli("explain", case, "--against", "printed.txt")
    assert done.stdout.splitlines()[-1].startswith(last_line) and done.returncode == (last_line != "RIGHT"), done
