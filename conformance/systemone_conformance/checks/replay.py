"""The fixed cases: those in the golden files, and those too bulky for them."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from systemone_fixtures.cases import case, classifier, logic_cases
from systemone_fixtures.models.probes.catalogue import CONTEXT, PROBES
from systemone_fixtures.models.replicas.vocabularies import tokenizer_subject
from systemone_fixtures.records import Record, all_records, bulky_replies, golden, golden_under
from systemone_fixtures.traits import traits
from systemone_reference import Reply
from systemone_reference.families import FAMILIES
from systemone_reference.model import Revision

from ..core.findings import Finding, NotJudged, Passed, Unsupported, not_applicable, worst
from ..core.setups import ONE_SLOT, SERVED, SMALL_BATCHES, Setup
from ..oracle.parsing import is_too_long, prompts_of
from ..targets.llama.output import error_in
from ..targets.probe_formats import OURS
from ..targets.servers import FEW
from ..targets.survey import RevisionFound
from .check import Check, plain_setup
from .context import CheckContext
from .judging import judge
from .limits import longest_prompt
from .placement import with_placement

FAULTY_VARIANTS = ("nan", "misshapen", "wordless")
REFUSED = ("request.json.cut-short", "request.questions.second-invalid", "request.depth.too-deep")


def golden_checks(family: str, revision: RevisionFound) -> Iterator[Check]:
    specified = {(record.id, each.id) for record in all_records(family) for each in record.revisions}
    for record in golden(family, revision.judged_by).values():
        safe = all((record.id, rival.id) in specified for rival in revision.rivals)
        yield Check(
            record.requirement,
            record.name,
            Setup(family, record.variant, record.projector),
            partial(replay, record) if safe else _depends_on_the_revision,
            may_not_load=record.variant in FAULTY_VARIANTS,
            recorded=True,
            subject=tokenizer_subject(family, record.variant) if record.requirement == "replica.tokenizer" else "",
        )


def replay(record: Record, context: CheckContext, got: Reply | None = None) -> Finding:
    """With `got`, the request has been sent already."""
    if not got and (spared := _spared(record.prompt_lengths, context)):
        return spared
    request, right = record.request, context.oracle.reply_to(record, context.setup)
    return judge(context, request, context.compare(request, right, got))


def _spared(lengths: Sequence[int], context: CheckContext) -> Finding | None:
    """To refuse many prompts for their size can cost llama-server a slot, so it is not made to."""
    limit = longest_prompt(context.setup.family, context.sizes) if len(lengths) > FEW else None
    return limit.finding if limit and max(lengths) > limit.tokens else None


def _depends_on_the_revision(context: CheckContext) -> Finding:
    return not_applicable("what depends on the revision", "another revision may crash on this: give --revision")


def circumstance_checks(family: str, revision: Revision) -> Iterator[Check]:
    """These send golden requests again: repeated, together, after refusals, and under other server settings."""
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
    served = replace(usual, settings=SERVED)
    run = partial(_as_served, [*golden_under("layout.readout", family), *shapes])
    yield Check("state.batching", "as-served", served, run, circumstance="as-served")
    run = partial(_together, [long, short, medium, short, medium])
    yield Check("state.concurrency", "as-served", served, run, circumstance="crowded-as-served")
    yield Check("request.context", "as-served", served, _at_the_limit, circumstance="as-served")


def _as_served(records: Sequence[Record], context: CheckContext) -> Finding:
    """However small the user's sizes are, some request must be answered for the family to count as checked."""
    findings = [replay(record, context) for record in records]
    judged = [finding for finding in findings if not isinstance(finding, Unsupported)]
    if not judged:
        return NotJudged("no request fits the server's sizes", limit=findings[0].limit)
    return with_placement(context, worst(judged), context.servers.ready(context.setup).operations())


def _at_the_limit(context: CheckContext) -> Finding:
    """The longest prompt that the user's sizes allow must be answered. One token more shows the limit."""
    limit = longest_prompt(context.setup.family, context.sizes)
    if not limit or limit.tokens >= CONTEXT - 1:  # the probe's own context, which other checks are about
        return Passed()
    write = classifier.pair if traits(context.setup.family).fixed_question else case.body
    longest, over = (
        judge(context, case.prompt_of(length, write)(context.model)) for length in (limit.tokens, limit.tokens + 1)
    )
    return replace(longest, limit=over.limit) if isinstance(over, Unsupported) else worst([longest, over])


def _in_turn(records: Sequence[Record], context: CheckContext) -> Finding:
    return worst([replay(record, context) for record in records])


def _together(records: Sequence[Record], context: CheckContext) -> Finding:
    replies = context.send_together([record.request for record in records])
    return worst(replay(record, context, got) for record, got in zip(records, replies, strict=True))


def live_checks(family: str) -> Iterator[Check]:
    """A live case is too bulky for a golden file, so its request is written when it runs."""
    for each in logic_cases(family):
        if each.live:
            setup = Setup(family, each.variant, each.projector)
            yield Check(each.requirement, each.name, setup, partial(_live, each.id))


def _live(case_id: str, context: CheckContext) -> Finding:
    live = next(each for each in logic_cases(context.setup.family) if each.id == case_id)
    request = live.text(context.model)
    prompts = prompts_of(context.model, request) if live.requirement == "request.questions" else []
    if spared := _spared([len(prompt.tokens) for prompt in prompts], context):
        return spared
    is_recorded = context.oracle.probe_format == OURS and context.family == FAMILIES[context.setup.family]
    seen = context.compare(request, bulky_replies(context.setup.family)[case_id] if is_recorded else None)
    finding = judge(context, request, seen)
    # A budget that is longer than the probe's context shows only in the length that the refusal states.
    by_length = is_too_long(seen.right) and live.requirement != "request.context"
    if by_length and isinstance(finding, Passed) and error_in(seen.got).prompt_length is None:
        return not_applicable("budgets past 4,096 tokens", "the refusal does not say how long the prompt was")
    return finding
