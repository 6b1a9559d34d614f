"""Golden requests again: repeated, together, after refusals, and under other server settings."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from systemone_fixtures.models.probes.catalogue import PROBES
from systemone_fixtures.records import Record, golden
from systemone_reference.model import Revision

from ..core.checks import ONE_SLOT, SMALL_BATCHES
from ..core.findings import Evidence, Finding, worst
from .check import Check, plain_setup
from .context import Bench
from .judging import judge
from .replay import replay

REFUSED = ("request.json.cut-short", "request.questions.second-invalid", "request.depth.too-deep")
Sending = Callable[[Sequence[Record], Bench], Finding]


def circumstance_checks(family: str, revision: Revision) -> Iterator[Check]:
    records, usual = golden(family, revision), plain_setup(family)
    one_slot, small = replace(usual, settings=ONE_SLOT), replace(usual, settings=SMALL_BATCHES)
    long, medium, short = (records[f"state.batching.{size}"] for size in ("long", "medium", "short"))
    shapes = [record for name, record in records.items() if name.startswith("state.")]
    several = [record for record in shapes if len(json.loads(record.request)["questions"]) > 1] or [short]
    fitting = [r for r in shapes if not PROBES[family].one_batch or max(r.prompt_lengths) <= (SMALL_BATCHES.batch or 0)]
    refusals = [record for name in REFUSED if name in records for record in (records[name], short)]

    def in_turn(sequence: Sequence[Record], circumstance: str) -> Callable[[Bench], Finding]:
        return partial(_under, circumstance, _in_turn, sequence)

    def together(sequence: Sequence[Record], circumstance: str) -> Callable[[Bench], Finding]:
        return partial(_under, circumstance, _together, sequence)

    run = in_turn([medium, medium, short, medium, short], "when a request is repeated")
    yield Check("state.repeat", "same-request", usual, run)
    yield Check("state.recovery", "after-refusals", usual, in_turn(refusals, "after a refusal"))
    run = together([long, short, medium, short, medium], "beside other requests")
    yield Check("state.concurrency", "unequal", usual, run)
    run = in_turn([medium, short, medium, medium], "with the prompt cache on")
    yield Check("state.repeat", "prompt-cache", one_slot, run, varies=("slots", "cache"))
    yield Check("state.batching", "one-slot", one_slot, in_turn(several, "with one slot"), varies=("slots",))
    yield Check("state.batching", "small-batches", small, in_turn(fitting, "with small batches"), varies=("batch",))
    run = together(fitting[::-1][:4], "beside other requests, with small batches")
    yield Check("state.concurrency", "small-batches", small, run, varies=("batch",))


def _under(circumstance: str, sending: Sending, records: Sequence[Record], bench: Bench) -> Finding:
    finding = sending(records, bench)
    return replace(finding, evidence=finding.evidence and replace(finding.evidence, circumstance=circumstance))


def _in_turn(records: Sequence[Record], bench: Bench) -> Finding:
    return worst([replay(record, bench) for record in records])


def _together(records: Sequence[Record], bench: Bench) -> Finding:
    rights = {record.request: bench.oracle.reply_to(record, bench.setup) for record in records}
    replies = bench.send_together([record.request for record in records])
    if isinstance(replies, Finding):
        expected = rights.get(replies.request)
        return replace(replies, evidence=Evidence(expected, None) if expected else None)
    return worst(
        judge(bench, each.request, rights[each.request], got) for each, got in zip(records, replies, strict=True)
    )
