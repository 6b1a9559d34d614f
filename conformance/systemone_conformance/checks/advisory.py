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

from ..comparison.form import wrong_shape
from ..comparison.replies import summary, tokens_in
from ..core import causes
from ..core.findings import CheckEnded, Failed, Finding, Known, NotJudged, Passed, failed, not_applicable, worst
from ..core.setups import SMALL_BATCHES, SMALL_CONTEXT
from ..core.terminal import shorten
from ..divergences.observations import Crash, SdkError, Unhelpful
from ..targets.client import api_key
from .check import Check, plain_setup
from .context import CheckContext
from .judging import judge, known_or
from .own_replies import refused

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
        yield Check("advisory.clients", name, setup, partial(_serves_client, name, request))
    tricky = replace(plain, variant="tricky")
    for name, setup, request in (
        ("overlapping-tokens", tricky, case.body("[x]]")),
        ("new-letter", tricky, case.body(f"a{NEW_LETTER}")),
        ("oblong-picture", replace(tricky, projector="both"), case.body(images=[png("red", height=2)])),
        ("turned-picture", replace(tricky, projector="both"), case.body(images=[png("red", on_its_side=True)])),
    ):
        yield Check("advisory.preparation", name, setup, partial(judge, request=request))
    # Not on the main probe, so that it is never sent to a server that someone else is using.
    run = partial(_survives, write("s", files=["data:audio/wav;base64," + wav_of(b"\x90")]))
    yield Check("advisory.client-errors", "one-sample", replace(tricky, projector="both"), run)
    crowded = replace(plain, settings=SMALL_CONTEXT)
    yield Check("advisory.context-pressure", "four-at-once", crowded, _pressure, varies=("context",))
    for name in SDK_CALLS:
        yield Check("advisory.sdk", name, plain, partial(_sdk, name))


def _stays_text(without: str, request: str, context: CheckContext) -> Finding:
    before, after = replies = [context.send(text) for text in (without, request)]
    if any(got.status != 200 or wrong_shape(got) for got in replies):
        return NotJudged("the server did not answer", summary(after), request=request)
    if after.body["usage"]["input_tokens"] - before.body["usage"]["input_tokens"] != 1:
        return Passed()
    observed = Unhelpful("advisory.control-tokens.state", after, tokens_in(context.expect(request)) == tokens_in(after))
    return known_or(failed(causes.CONTROL_TOKEN, request), context, observed)


def _not_5xx(request: str, context: CheckContext) -> Finding:
    got = context.send(request)
    if got.status < 500 or got.status == 501:
        return Passed()
    found = failed(causes.SERVER_ERROR, request, expected="200 or 4xx", got=summary(got))
    return known_or(found, context, Unhelpful("advisory.client-errors", got))


def _survives(request: str, context: CheckContext) -> Finding:
    try:
        context.servers.send(context.setup, request)
    except CheckEnded as ended:
        found = ended.finding
        return known_or(found, context, Crash(found.faults[0].log)) if isinstance(found, Failed) else found
    return Passed()


def _serves_client(name: str, request: str, context: CheckContext) -> Finding:
    got = context.send(request)
    observed = Unhelpful(f"advisory.clients.{name}", got, got.status == context.expect(request).status)
    return Passed() if got.status == 200 else known_or(refused(request, got), context, observed)


def _pressure(context: CheckContext) -> Finding:
    findings = []
    for turn in range(3):  # it shows only when the requests happen to share a batch
        requests = [case.body(case.filler(400, 4 * turn + i)) for i in range(4)]
        for request, got in zip(requests, context.servers.send_together(context.setup, requests), strict=True):
            known = known_or(refused(request, got), context, Unhelpful("advisory.context-pressure", got))
            if isinstance(known, Known):
                return known
            findings.append(judge(context, request, context.compare(request, got=got)))
    return worst(findings)


def _sdk(name: str, context: CheckContext) -> Finding:
    if importlib.util.find_spec("typesafe_sdk") is None:
        return not_applicable("typesafe-sdk", "typesafe-sdk is not installed: it is the extra `sdk`")
    import httpx2
    import typesafe_sdk as sdk

    client, (state, questions) = context.servers.ready(context.setup).client, SDK_CALLS[name]
    request = json.dumps({"state": state, "questions": questions}) if questions else ""
    once = sdk.RetryPolicy(max_retries=0)
    try:
        with sdk.TypeSafeClient(
            api_key=api_key() or "none",
            base_url=client.url,
            model=client.model_name,
            retry=once,
            timeout=client.timeout,
            transport=httpx2.HTTPTransport() if client.is_local else None,  # which takes no proxy
        ) as user:
            if not questions:
                user.models.list()
            elif (answered := user.system_one(state, questions).answers.keys()) != questions.keys():
                return failed(causes.SDK_LOSES, request, got=str(list(answered)))
    except sdk.TypeSafeError as error:
        got = shorten(f"{type(error).__name__}: {error}".replace(client.url, ""))
        observed = SdkError(name, getattr(error, "status", None), getattr(error, "field_path", ""))
        return known_or(failed(causes.SDK_RAISES, request, got=got), context, observed)
    return Passed()
