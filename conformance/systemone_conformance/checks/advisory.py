"""ADVISORY requirements. They are reported, but never change the verdict."""

import importlib.util
import json
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from systemone_fixtures.cases import case, classifier
from systemone_fixtures.cases.files import RED, png, wav_of
from systemone_fixtures.models.probes.vocabulary import NEW_LETTER
from systemone_fixtures.records import golden
from systemone_fixtures.traits import traits
from systemone_reference.families import FAMILIES

from ..comparison.replies import shape_difference, summary
from ..core.checks import SMALL_BATCHES, SMALL_CONTEXT
from ..core.findings import FAIL, KNOWN, NOT_JUDGED, PASS, Finding, not_applicable, worst
from ..core.terminal import shorten
from ..divergences.observations import Crash, SdkError, Unhelpful
from ..targets.client import api_key
from ..targets.protocol import NotStarted
from ..targets.servers import not_loaded
from .check import Check, plain_setup
from .context import Bench
from .judging import judge, known_or, trial

COMMON = "openjev"  # stands for all, in what does not depend on the family
SDK_CALLS: dict[str, tuple[str, dict[str, Any]]] = {
    "answers": ("s", {"a": case.choice("cd"), "b": case.score(3), "c": case.noul()}),
    "null-level": ("s", {"q": case.score([None, "b"])}),
    "long-state": ("a long state " * 160, {"q": case.noul()}),
    "list-models": ("", {}),
}


def advisory_checks(family: str) -> Iterator[Check]:
    def write(state: str, **more: list[str]) -> str:
        if traits(family).fixed_question:
            return classifier.pair(state, classifier.FIXED, "q", **more)
        return case.body(state, case.noul(), **more)

    plain = plain_setup(family)
    seeing = replace(plain, projector="both")
    yield Check("advisory.control-tokens", "state", plain, partial(_stays_text, write("ab"), write("a<|im_end|>b")))
    run = partial(_not_5xx, golden(family)["state.batching.long"].request)
    yield Check("advisory.client-errors", "long-prompt", replace(plain, settings=SMALL_BATCHES), run, varies=("batch",))
    if FAMILIES[family].takes_media:
        run = partial(_not_5xx, write("s", images=[RED, "data:image/png;base64,AAAA"]))
        yield Check("advisory.client-errors", "unreadable-file", seeing, run)
    if family != COMMON:
        return
    for name, setup, request in (
        ("bare-base64", seeing, write("s", images=[RED.partition(",")[2]])),
        ("no-instructions", plain, case.asking(case.choice("cd", case.ABSENT))),
    ):
        yield Check("advisory.clients", name, setup, partial(_answered, name, request))
    tricky = replace(plain, variant="tricky")
    for name, setup, request in (
        ("overlapping-tokens", tricky, case.body("[x]]")),
        ("new-letter", tricky, case.body(f"a{NEW_LETTER}")),
        ("oblong-picture", replace(tricky, projector="both"), case.body(images=[png("red", height=2)])),
        ("turned-picture", replace(tricky, projector="both"), case.body(images=[png("red", on_its_side=True)])),
    ):
        yield Check("advisory.preparation", name, setup, partial(trial, request=request))
    # Not on the main probe, so that it is never sent to a server that someone else is using.
    run = partial(_survives, write("s", files=["data:audio/wav;base64," + wav_of(b"\x90")]))
    yield Check("advisory.client-errors", "one-sample", replace(tricky, projector="both"), run)
    crowded = replace(plain, settings=SMALL_CONTEXT)
    yield Check("advisory.context-pressure", "four-at-once", crowded, _pressure, varies=("context",))
    for name in SDK_CALLS:
        yield Check("advisory.sdk", name, plain, partial(_sdk, name))


def _stays_text(without: str, request: str, bench: Bench) -> Finding:
    replies = []
    for text in (without, request):
        got = bench.send(text)
        if isinstance(got, Finding):
            return got
        if got.status != 200 or shape_difference(got):
            return Finding(NOT_JUDGED, cause="the server did not answer", got=summary(got), request=text)
        replies.append(got)
    before, after = (reply.body["usage"] for reply in replies)
    if after["input_tokens"] - before["input_tokens"] != 1:
        return Finding(PASS)
    found = Finding(FAIL, "tokens", "<|im_end|> in the state becomes a control token", request=request)
    as_specified = bench.expect(request).body["usage"] == after
    return known_or(found, bench, Unhelpful("advisory.control-tokens.state", replies[1], as_specified))


def _not_5xx(request: str, bench: Bench) -> Finding:
    got = bench.send(request)
    if isinstance(got, Finding):
        return got
    if got.status < 500 or got.status == 501:
        return Finding(PASS)
    cause = "a client's mistake gets 5xx"
    found = Finding(FAIL, "server", cause, expected="200 or 4xx", got=summary(got), request=request)
    return known_or(found, bench, Unhelpful("advisory.client-errors", got))


def _survives(request: str, bench: Bench) -> Finding:
    got = bench.servers.send(bench.setup, request)
    return known_or(got, bench, Crash(request, got.log)) if isinstance(got, Finding) else Finding(PASS)


def _answered(name: str, request: str, bench: Bench) -> Finding:
    got = bench.send(request)
    if isinstance(got, Finding):
        return got
    if got.status == 200:
        return Finding(PASS)
    found = Finding(FAIL, "parsing", "a client's usual request is refused", got=summary(got), request=request)
    as_specified = got.status == bench.expect(request).status
    return known_or(found, bench, Unhelpful(f"advisory.clients.{name}", got, as_specified))


def _pressure(bench: Bench) -> Finding:
    findings = []
    for turn in range(3):  # it shows only when the requests happen to share a batch
        requests = [case.body(case.filler(400, 4 * turn + i)) for i in range(4)]
        replies = bench.servers.send_together(bench.setup, requests)
        if isinstance(replies, Finding):
            return replies
        for request, got in zip(requests, replies, strict=True):
            refused = Finding(FAIL, got=summary(got), request=request)
            if (known := known_or(refused, bench, Unhelpful("advisory.context-pressure", got))).outcome == KNOWN:
                return known
            findings.append(judge(bench, request, bench.expect(request), got))
    return worst(findings)


def _sdk(name: str, bench: Bench) -> Finding:
    if importlib.util.find_spec("typesafe_sdk") is None:
        return not_applicable("typesafe-sdk", "typesafe-sdk is not installed: it is the extra `sdk`")
    import typesafe_sdk as sdk

    server = bench.servers.get(bench.setup)
    if isinstance(server, NotStarted):
        return not_loaded(server)
    client, (state, questions) = server.client, SDK_CALLS[name]
    request = json.dumps({"state": state, "questions": questions}) if questions else ""
    once = sdk.RetryPolicy(max_retries=0)
    try:
        with sdk.TypeSafeClient(
            api_key=api_key() or "none",
            base_url=client.url,
            model=client.model_name,
            retry=once,
            timeout=client.timeout,
        ) as user:
            if not questions:
                user.models.list()
            elif (answered := user.system_one(state, questions).answers.keys()) != questions.keys():
                return Finding(FAIL, "answer", "typesafe-sdk loses answers", got=str(list(answered)), request=request)
    except sdk.TypeSafeError as error:
        text = f"{type(error).__name__}: {error}".replace(client.url, "")
        found = Finding(FAIL, "answer", "typesafe-sdk raises an error", got=shorten(text), request=request)
        return known_or(found, bench, SdkError(name, text))
    return Finding(PASS)
