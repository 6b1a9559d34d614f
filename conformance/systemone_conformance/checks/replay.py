"""The fixed cases: those in the golden files, and those too bulky for them."""

from collections.abc import Iterator
from functools import partial

from systemone_fixtures.cases import logic_cases
from systemone_fixtures.models.replicas.vocabularies import tokenizer_subject
from systemone_fixtures.records import Record, all_records, bulky_replies, golden
from systemone_reference import Reply
from systemone_reference.families import FAMILIES

from ..core.checks import Setup
from ..core.findings import Finding, Passed, not_applicable
from ..oracle.parsing import is_too_long
from ..targets.llama.output import error_in
from ..targets.probe_formats import OURS
from ..targets.survey import RevisionFound
from .check import Check
from .context import CheckContext
from .judging import judge

FAULTY_VARIANTS = ("nan", "misshapen", "wordless")


def golden_checks(family: str, revision: RevisionFound) -> Iterator[Check]:
    specified = {(record.id, each.id) for record in all_records(family) for each in record.revisions}
    for record in golden(family, revision.judged_by).values():
        safe = all((record.id, rival.id) in specified for rival in revision.rivals)
        yield Check(
            record.requirement,
            record.name,
            Setup(family, record.variant, record.projector),
            partial(replay, record) if safe else _unsafe,
            may_not_load=record.variant in FAULTY_VARIANTS,
            recorded=True,
            subject=tokenizer_subject(family, record.variant) if record.requirement == "replica.tokenizer" else "",
        )


def replay(record: Record, context: CheckContext, got: Reply | None = None) -> Finding:
    """With `got`, the request has been sent already."""
    request, right = record.request, context.oracle.reply_to(record, context.setup)
    return judge(context, request, context.compare(request, right, got))


def _unsafe(context: CheckContext) -> Finding:
    return not_applicable("what depends on the revision", "another revision may crash on this: give --revision")


def live_checks(family: str) -> Iterator[Check]:
    for case in logic_cases(family):
        if case.live:
            setup = Setup(family, case.variant, case.projector)
            yield Check(case.requirement, case.name, setup, partial(_live, case.id))


def _live(case_id: str, context: CheckContext) -> Finding:
    case = next(case for case in logic_cases(context.setup.family) if case.id == case_id)
    request = case.text(context.model)
    is_recorded = context.oracle.probe_format == OURS and context.family == FAMILIES[context.setup.family]
    seen = context.compare(request, bulky_replies(context.setup.family)[case_id] if is_recorded else None)
    finding = judge(context, request, seen)
    # A budget that is longer than the probe's context shows only in the length that the refusal states.
    by_length = is_too_long(seen.right) and case.requirement != "request.context"
    if by_length and isinstance(finding, Passed) and error_in(seen.got).prompt_length is None:
        return not_applicable("budgets past 4,096 tokens", "the refusal does not say how long the prompt was")
    return finding
