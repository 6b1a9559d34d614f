"""Golden requests again: repeated, together, after refusals, and under other server settings."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from systemone_fixtures.models.probes.catalogue import PROBES
from systemone_fixtures.records import Record, golden
from systemone_reference.model import Revision

from ..core.checks import ONE_SLOT, SMALL_BATCHES
from ..core.findings import Finding, worst
from .check import Check, plain_setup
from .context import CheckContext
from .replay import replay

REFUSED = ("request.json.cut-short", "request.questions.second-invalid", "request.depth.too-deep")


def circumstance_checks(family: str, revision: Revision) -> Iterator[Check]:
    records, usual = golden(family, revision), plain_setup(family)
    one_slot, small = replace(usual, settings=ONE_SLOT), replace(usual, settings=SMALL_BATCHES)
    long, medium, short = (records[f"state.batching.{size}"] for size in ("long", "medium", "short"))
    shapes = [record for name, record in records.items() if name.startswith("state.")]
    several = [record for record in shapes if len(json.loads(record.request)["questions"]) > 1] or [short]
    fitting = [r for r in shapes if not PROBES[family].one_batch or max(r.prompt_lengths) <= (SMALL_BATCHES.batch or 0)]
    refusals = [record for name in REFUSED if name in records for record in (records[name], short)]

    run = partial(_in_turn, [medium, medium, short, medium, short])
    yield Check("state.repeat", "same-request", usual, run, circumstance="repeated")
    yield Check("state.recovery", "after-refusals", usual, partial(_in_turn, refusals), circumstance="after-refusal")
    run = partial(_together, [long, short, medium, short, medium])
    yield Check("state.concurrency", "unequal", usual, run, circumstance="beside-others")
    run = partial(_in_turn, [medium, short, medium, medium])
    yield Check("state.repeat", "prompt-cache", one_slot, run, ("slots", "cache"), circumstance="prompt-cache")
    run = partial(_in_turn, several)
    yield Check("state.batching", "one-slot", one_slot, run, ("slots",), circumstance="one-slot")
    run = partial(_in_turn, fitting)
    yield Check("state.batching", "small-batches", small, run, ("batch",), circumstance="small-batches")
    run = partial(_together, fitting[::-1][:4])
    yield Check("state.concurrency", "small-batches", small, run, ("batch",), circumstance="crowded-batches")


def _in_turn(records: Sequence[Record], context: CheckContext) -> Finding:
    return worst([replay(record, context) for record in records])


def _together(records: Sequence[Record], context: CheckContext) -> Finding:
    replies = context.send_together([record.request for record in records])
    return worst(replay(record, context, got) for record, got in zip(records, replies, strict=True))
