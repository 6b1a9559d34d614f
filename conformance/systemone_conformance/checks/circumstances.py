"""Golden requests again: repeated, together, after refusals, and under other server settings."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from systemone_fixtures.probes.catalogue import PROBES
from systemone_fixtures.records import golden, recorded_reply
from systemone_reference.values import Json

from ..core.findings import FAIL, Finding, worst
from ..targets.process import PROFILES
from ..targets.servers import Setup
from .bench import Judge
from .check import Check
from .replay import plain_setup, replay

REFUSED = ("request.json.cut-short", "request.questions.second-invalid", "request.depth.too-deep")
SMALL_BATCH = int(str(PROFILES["small-batches"]["UBATCH"]))


def load_checks(family: str, revision: str | None) -> Iterator[Check]:
    records, usual = golden(family, revision or "pinned"), plain_setup(family)
    one_slot, small = replace(usual, profile="one-slot"), replace(usual, profile="small-batches")
    long, medium, short = (records[f"state.batching.{size}"] for size in ("long", "medium", "short"))
    refused = [records[name] for name in REFUSED if name in records]
    shapes = [record for name, record in records.items() if name.startswith("state.")]
    fitting = [
        record
        for record in shapes
        if not PROBES[family].one_batch or all(len(p["tokens"]) <= SMALL_BATCH for p in record["prompts"])
    ]

    def check(requirement: str, name: str, setup: Setup, sequence: Sequence[Json], when: str) -> Check:
        send = _together if requirement == "state.concurrency" else _in_turn
        return Check(requirement, name, setup, partial(_blaming, when, partial(send, sequence)))

    repeats = [medium, medium, short, medium, short]
    yield check("state.repeat", "same-request", usual, repeats, "when a request is repeated")
    yield check(
        "state.recovery", "after-refusals", usual, [r for bad in refused for r in (bad, short)], "after a refusal"
    )
    yield check("state.concurrency", "unequal", usual, [long, short, medium, short, medium], "beside other requests")
    yield check("state.repeat", "prompt-cache", one_slot, [medium, short, medium, medium], "with the prompt cache on")
    yield check(
        "state.batching",
        "one-slot",
        one_slot,
        [r for r in shapes if len(r["questions"]) > 1] or [short],
        "with one slot",
    )
    yield check("state.batching", "small-batches", small, fitting, "with small batches")
    yield check(
        "state.concurrency", "small-batches", small, fitting[::-1][:4], "beside other requests, with small batches"
    )


def _in_turn(records: Sequence[Json], judge: Judge, setup: Setup) -> Finding:
    return worst([replay(record, judge, setup) for record in records])


def _together(records: Sequence[Json], judge: Judge, setup: Setup) -> Finding:
    judge.margin(setup)
    replies = judge.bench.send_together(setup, [record["request"] for record in records])
    pairs = zip(records, replies, strict=True)
    return worst([judge.assess(setup, r["request"], recorded_reply(r), got, show_prompts=False) for r, got in pairs])


def _blaming(when: str, run: partial[Finding], judge: Judge, setup: Setup) -> Finding:
    """If the request is answered right by a fresh server, the circumstances are the cause."""
    finding = run(judge, setup)
    if finding.outcome != FAIL:
        return finding
    judge.bench.close()
    if not judge.trial(replace(setup, profile="usual"), finding.request, explain=False).fine:
        return finding
    detail = "; ".join(filter(None, [finding.detail, finding.cause]))
    return replace(finding, stage="server", cause=f"right alone, but wrong {when}", blames="", detail=detail)
