"""For each path that ends in pass, known, unsupported or not-judged: the wrong server that could take it."""

import signal
from dataclasses import replace
from functools import partial

import pytest
from faults import patched, replying, right, varied
from real_server import check_here
from serving import ON_CPU, Planted
from systemone_conformance.core.causes import UNDIAGNOSED, Outage
from systemone_conformance.core.findings import failed, worst
from systemone_conformance.divergences import recognisers
from systemone_conformance.divergences.variations import row, with_engine
from systemone_conformance.reports.outline import verdict_line
from systemone_conformance.targets.capabilities import Capabilities
from systemone_conformance.targets.target import NotStarted
from systemone_fixtures.references import reference
from systemone_reference import Refusal, layouts, respond
from systemone_reference.families import REVISIONS


def check(fault, *cases, flags=(), description=ON_CPU, **declared):
    target = Planted(fault, Capabilities(restarts=True, **declared), description)
    families = [f"--family={case.split('/')[0]}" for case in cases]
    return check_here(*families, *(f"--case={case}" for case in cases), *flags, target=target)


def outcomes(report):
    return [result.outcome for result in report.results]


ENDINGS = {
    "exited": NotStarted(1, "no"),
    "crashed": NotStarted(-signal.SIGSEGV, "no"),
    "unknown-model": NotStarted(1, "no", reason="unknown-model"),
    "rejected": NotStarted(1, "no", reason="rejected"),
}


def not_starting(kind, when):
    return lambda load, setup: ENDINGS[kind] if when(setup) else right(load, setup)


def blind(load, setup):
    return partial(respond, reference(setup.family, setup.variant))


@pytest.mark.parametrize(
    ("kind", "declared", "verdict"),
    [
        ("exited", None, "incomplete"),
        ("unknown-model", None, "incomplete"),
        ("exited", ("lev", "kev"), "fail"),
        ("crashed", None, "fail"),
        ("rejected", None, "fail"),
    ],
)
def test_a_family_that_does_not_load(kind, declared, verdict):
    fault = not_starting(kind, lambda setup: setup.family == "kev")
    report = check(fault, "lev/answer.noul.plain-0", "kev/model.*", families=declared)
    assert report.verdict == verdict
    assert "pass" not in outcomes(report)[1:]  # to refuse its invalid files too proves nothing


def test_a_family_that_is_declared_absent_is_named_as_unchecked():
    report = check_here(
        "--case", "answer.noul.plain-0", target=Planted(right, Capabilities(families=("kev",), restarts=True))
    )
    assert (report.verdict, len(report.results)) == ("pass", 1)
    assert "the families that are not declared" in verdict_line(report)


@pytest.mark.parametrize("case", ["kev/model.invalid.no-template", "kev/model.faults.nan"])
def test_a_faulty_model_may_be_refused_but_not_with_a_crash(case):
    refusing, crashing = (not_starting(kind, lambda s: s.variant != "main") for kind in ("exited", "crashed"))
    assert (check(refusing, case).verdict, check(crashing, case).verdict) == ("pass", "fail")


def test_a_valid_variant_that_does_not_load_fails():
    assert (
        check(not_starting("exited", lambda s: s.variant == "sparse"), "kev/calibration.temperature.none").verdict
        == "fail"
    )


@pytest.mark.parametrize(("media", "verdict"), [(None, "pass"), (False, "pass"), (True, "fail")])
def test_a_server_that_answers_501_to_every_image(media, verdict):
    report = check(blind, "openjev/media.order.one", "openjev/answer.noul.plain-0", media=media)
    assert report.verdict == verdict
    assert ("media" in report.unchecked) == (verdict == "pass")


def test_a_server_that_takes_some_images_must_take_them_all():
    def fault(load, setup):
        return lambda body: respond(load(), body) if b'"files"' not in body else Refusal("no", 501).reply

    assert check(fault, "openjev/media.order.two").verdict == "fail"


def test_settings_that_cannot_be_varied_are_not_passed():
    cases = "kev/state.batching.[os][nm]*", "kev/state.repeat.[ps]*"
    report = check(right, *cases)
    assert sorted(outcomes(report)) == ["pass", "unsupported", "unsupported", "unsupported"]
    assert {"slot counts", "batch sizes"} <= set(report.unchecked)
    assert set(outcomes(check(right, *cases, settings=("slots", "batch", "cache")))) == {"pass"}


def test_a_declared_setting_that_the_server_says_it_ignores_fails():
    says = replace(ON_CPU, settings=replace(ON_CPU.settings, slots=4))
    assert check(right, "kev/state.batching.one-slot", description=says, settings=("slots",)).verdict == "fail"


@pytest.mark.parametrize(("declared", "verdict"), [(None, "pass"), (True, "fail")])
def test_constrained_completion_is_required_once_it_is_declared(declared, verdict):
    report = check(right, "json/json.valid.start", "kev/answer.noul.plain-0", constrained=declared)
    assert (report.verdict, "constrained completion" in report.unchecked) == (verdict, verdict == "pass")


def earlier(load, setup):
    return partial(respond, reference(setup.family, setup.variant, setup.projector, REVISIONS[0]))


def unpacked(load, setup):
    return varied(row(layout=layouts.label))(load, setup) if setup.family == "lfm3-d1" else right(load, setup)


@pytest.mark.parametrize(
    ("fault", "media", "flags", "revision", "verdict"),
    [
        (right, None, (), "pinned", "pass"),
        (earlier, None, (), "earlier", "pass"),
        (unpacked, None, (), "pinned", "fail"),  # the other witness contradicts it
        (unpacked, False, (), None, "incomplete"),  # and without media it is alone
        (earlier, False, ("--revision", "sixteen-families"), "earlier", "pass"),
    ],
)
def test_one_witness_picks_no_revision(fault, media, flags, revision, verdict):
    report = check(fault, "lfm3-d1/layout.packing.2", flags=flags, media=media)
    assert (report.revision, report.verdict) == (revision, verdict)


@pytest.mark.parametrize("age", ["older", "newer"])
def test_a_server_outside_the_table_of_revisions_is_said_to_be(age):
    report = check(
        earlier if age == "older" else right, "kev/answer.noul.plain-0", description=replace(ON_CPU, age=age)
    )
    assert report.revision != "earlier" and report.revision_note.startswith(f"{age} than any known")


@pytest.mark.parametrize(
    ("variation", "revision", "outcome"),
    [
        (recognisers._overrunning(4), "earlier", "known"),
        (recognisers._overrunning(4), "pinned", "fail"),
        (lambda m: with_engine(m, score=lambda ps: [s[::-1] for s in m.engine.score(ps)]), "earlier", "fail"),
    ],
)
def test_the_prefix_overrun_excuses_only_the_reply_that_it_predicts(variation, revision, outcome):
    case = "vllm-decision2/state.shared-prefix.last-option-differs"
    assert outcomes(check(varied(variation), case, flags=("--revision", revision))) == [outcome]


def saying(message):
    return replying(lambda body: body["error"].update(message=message), 400)


def test_an_errors_message_is_free():
    free = saying("prompt exceeds the context (256 tokens)")
    assert check(free, "openjev/request.context.too-long").verdict == "pass"
    report = check(free, "lfm2-d1-omni/layout.piece-budget.text-cap")
    assert outcomes(report) == ["unsupported"] and "budgets past 4,096 tokens" in report.unchecked


def test_a_stated_length_is_held_to():
    assert check(patched(budgets__MAX_POSITIONS=16_385), "lfm2-d1-omni/layout.piece-budget.text-cap").verdict == "fail"


def test_to_blame_the_servers_sizes_is_never_a_pass():
    message = "request (38 tokens) exceeds the available context size (8 tokens), try increasing it"
    refusal = Refusal(message, kind="exceed_context_size_error").reply
    assert check(lambda load, setup: lambda body: refusal, "kev/layout.readout.plain-0").verdict != "pass"


def with_a_cache(noise):
    def fault(load, setup):
        model = load()
        shifted = with_engine(model, score=lambda ps: [(s[0] + noise, *s[1:]) for s in model.engine.score(ps)])
        return partial(respond, model if setup.fine_cache else shifted)

    return fault


class Twinned(Planted):
    def start(self, launch):
        cache_type = "f16" if launch.fine_cache else "q8_0"
        return Planted.start(replace(self, description=replace(ON_CPU, cache_type=cache_type)), launch)


@pytest.mark.parametrize(("noise", "verdict"), [(0.2, "pass"), (3, "fail")])
def test_a_coarse_cache_is_held_against_a_twin_with_a_fine_one(noise, verdict):
    report = check_here("--family=kev", "--case=render.text.sentence", target=Twinned(with_a_cache(noise)))
    assert report.verdict == verdict and "q8_0 KV cache" in report.settings_note
    assert verdict == "pass" or "wrong with q8_0" in report.results[0].cause


def test_a_coarse_cache_hides_no_small_fault():
    fault = varied(lambda model: replace(model, temperatures={"choice": 0.71}))
    assert check_here("--family=kev", "--case=render.text.sentence", target=Twinned(fault)).verdict == "fail"


def test_without_a_twin_a_coarse_cache_leaves_the_numbers_unjudged():
    report = check(
        lambda load, s: with_a_cache(0.2)(load, replace(s, fine_cache=False)), "kev/render.text.s*", cache_type="q8_0"
    )
    assert report.verdict == "incomplete" and "q8_0" in report.results[0].cause


def test_a_crash_is_not_hidden_by_another_failure_of_its_check():
    assert worst([replace(failed(UNDIAGNOSED), gap=3.0), failed(Outage("crash", signal.SIGSEGV))]).fatal


def test_a_limit_on_the_body_leaves_huge_states_unchecked():
    def limited(load, setup):
        return lambda body: Refusal("too large", 413).reply if len(body) > 8000 else respond(load(), body)

    assert outcomes(check(limited, "kev/request.context.huge-state")) == ["unsupported"]
