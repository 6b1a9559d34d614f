"""ADVISORY requirements. They are reported, but never change the verdict."""

import importlib.util
import json
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from systemone_fixtures.cases import case, classifier
from systemone_fixtures.cases.files import RED
from systemone_fixtures.records import golden
from systemone_reference.families import FAMILIES

from ..comparison.replies import error_message, summary
from ..core.findings import FAIL, KNOWN, NOT_JUDGED, PASS, UNSUPPORTED, Finding, worst
from ..core.terminal import shorten
from ..diagnosis.divergences import over_micro_batch
from ..targets.client import api_key
from ..targets.servers import Setup
from .bench import Judge
from .check import Check
from .replay import plain_setup

COMMON = "openjev"  # stands for all, in what does not depend on the family
SDK_CALLS: dict[str, tuple[str, dict[str, Any]]] = {
    "answers": ("s", {"a": case.choice("cd"), "b": case.score(3), "c": case.noul()}),
    "null-level": ("s", {"q": case.score([None, "b"])}),
    "long-state": ("a long state " * 160, {"q": case.noul()}),
    "list-models": ("", {}),
}
# Each is known only with this sign in the SDK's error.
SDK_DIVERGENCES = {
    "null-level": ("sdk-null-level", "legend"),
    "long-state": ("sdk-zstd", "415"),
    "list-models": ("sdk-models", "models"),
}


def advisory_checks(family: str) -> Iterator[Check]:
    plain, row = plain_setup(family), FAMILIES[family]
    write = classifier.pair if case.is_classifier(row) else lambda state, **more: case.body(state, case.noul(), **more)
    yield Check("advisory.control-tokens", "state", plain, partial(_stays_text, write("ab"), write("a<|im_end|>b")))
    long = golden(family)["state.batching.long"]["request"]
    yield Check(
        "advisory.client-errors", "long-prompt", replace(plain, profile="small-batches"), partial(_not_5xx, long)
    )
    if row.takes_media:
        unreadable = write("s", images=[RED, "data:image/png;base64,AAAA"])
        yield Check(
            "advisory.client-errors", "unreadable-file", replace(plain, projector="both"), partial(_not_5xx, unreadable)
        )
    if family == COMMON:
        yield Check("advisory.context-pressure", "four-at-once", replace(plain, profile="small-context"), _pressure)
        for name in SDK_CALLS:
            yield Check("advisory.sdk", name, plain, partial(_sdk, name))


def _stays_text(without: str, request: str, judge: Judge, setup: Setup) -> Finding:
    judge.margin(setup)
    base, got = (judge.bench.send(setup, text) for text in (without, request))
    try:
        added = got.body["usage"]["input_tokens"] - base.body["usage"]["input_tokens"]
    except (LookupError, TypeError):
        return Finding(NOT_JUDGED, cause="the server did not answer", got=summary(got), request=request)
    if added != 1:
        return Finding(PASS)
    found = Finding(FAIL, "tokens", "<|im_end|> in the state becomes a control token", request=request)
    faithful = judge.expect(setup, request).body["usage"] == got.body["usage"]
    return replace(found, outcome=KNOWN, divergence="control-tokens") if faithful else found


def _not_5xx(request: str, judge: Judge, setup: Setup) -> Finding:
    judge.margin(setup)
    got = judge.bench.send(setup, request)
    if got.status < 500 or got.status == 501:
        return Finding(PASS)
    found = Finding(
        FAIL, "server", "a client's mistake gets 5xx", expected="200 or 4xx", got=summary(got), request=request
    )
    if over_micro_batch(got):
        return replace(found, outcome=KNOWN, divergence="oversize-500")
    if error_message(got) == "Failed to load image or audio file":
        return replace(found, outcome=KNOWN, divergence="unreadable-media-500")
    return found


def _pressure(judge: Judge, setup: Setup) -> Finding:
    judge.margin(setup)
    findings = []
    for turn in range(3):  # it shows only when the requests happen to share a batch
        requests = [case.body(case.filler(400, 4 * turn + i)) for i in range(4)]
        for request, got in zip(requests, judge.bench.send_together(setup, requests), strict=True):
            if got.status == 500 and "Context size has been exceeded" in error_message(got):
                findings.append(Finding(KNOWN, divergence="shared-context", got=summary(got), request=request))
            else:
                findings.append(judge.assess(setup, request, judge.expect(setup, request), got, show_prompts=False))
    return worst(findings)


def _sdk(name: str, judge: Judge, setup: Setup) -> Finding:
    if importlib.util.find_spec("typesafe_sdk") is None:
        return Finding(UNSUPPORTED, cause="typesafe-sdk is not installed: it is the extra `sdk`", optional=True)
    import typesafe_sdk as sdk

    judge.margin(setup)
    state, questions = SDK_CALLS[name]
    request = json.dumps({"state": state, "questions": questions}) if questions else ""
    client = judge.bench.server(setup).client
    once = sdk.RetryPolicy(max_retries=0)
    try:
        with sdk.TypeSafeClient(
            api_key=api_key() or "none", base_url=client.url, retry=once, timeout=client.patience
        ) as user:
            if not questions:
                user.models.list()
            elif (answered := user.system_one(state, questions).answers.keys()) != questions.keys():
                return Finding(FAIL, "answer", "typesafe-sdk loses answers", got=str(list(answered)), request=request)
    except sdk.TypeSafeError as error:
        text = f"{type(error).__name__}: {error}".replace(client.url, "")
        divergence, sign = SDK_DIVERGENCES.get(name, ("", ""))
        found = Finding(FAIL, "answer", "typesafe-sdk raises an error", got=shorten(text), request=request)
        return replace(found, outcome=KNOWN, divergence=divergence) if divergence and sign in text else found
    return Finding(PASS)
