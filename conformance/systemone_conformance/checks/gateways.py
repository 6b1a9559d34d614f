"""What clients do, and what a gateway or a cache before the server can get wrong. None of it needs a reference."""

from collections.abc import Iterator
from functools import partial

from systemone_fixtures.cases import case, classifier
from systemone_fixtures.cases.lookalikes import FOR_OWN_MODEL, LOOKALIKES, Lookalikes
from systemone_fixtures.traits import traits
from systemone_reference import Reply

from ..comparison.replies import show, summary, tokens_in
from ..core import causes
from ..core.findings import Failed, Finding, Passed, failed, not_applicable, worst
from ..core.options import MAKERS
from ..core.setups import UNKNOWN_FAMILY, Setup
from ..targets.llama.output import error_in
from .check import Check
from .context import CheckContext
from .judging import judge
from .limits import limit_met, longest_prompt
from .own_replies import STATES, agreement, answered, ask

MANY_QUESTIONS = 70
LONG_STATE = 4500  # words. A slow server can still answer it.
SHORTEST_BUDGET = 16_000  # tokens, in the families whose own rules cut a state


def gateway_checks(setup: Setup) -> Iterator[Check]:
    yield Check("state.repeat", "kept-connection", setup, _kept_connection)
    if traits(setup.family).fixed_question:
        return
    for name, pair in (LOOKALIKES | FOR_OWN_MODEL if setup.is_own else LOOKALIKES).items():
        yield Check("state.repeat", f"lookalike-{name}", setup, partial(_told_apart, pair))
    if setup.is_own:  # on a probe, there are cases for these
        yield Check("request.questions", "own-replies", setup, _many_questions)
        yield Check("request.context", "own-replies", setup, _long_state)


def _kept_connection(context: CheckContext) -> Finding:
    """The requests have different lengths, and a refusal comes between their rounds."""
    is_fixed = traits(context.setup.family).fixed_question
    requests = [classifier.pair(state) if is_fixed else case.body(state, case.noul()) for state in STATES]
    alone = {request: ask(context, request) for request in requests}
    in_turn = [*requests, "{", *requests[::-1], *requests]
    cause, findings = causes.KEPT_CONNECTION, list[Finding]()
    for request, got in zip(in_turn, context.servers.send_in_turn(context.setup, in_turn), strict=True):
        if request in alone and got.status != 200:
            return failed(cause, request, expected=summary(alone[request]), got=summary(got))
        if request in alone:
            findings.append(agreement(context, alone[request], answered(context, request, got), request, cause))
    return worst(findings)


def _told_apart(pair: Lookalikes, context: CheckContext) -> Finding:
    """If the two get one reply, they are sent again the other way round, under an id that no cache has seen."""
    requests = [pair.request(0, "a"), pair.request(1, "a"), pair.request(1, "b"), pair.request(0, "b")]
    if len(requests[0]) > 1000 and not context.has_reference and context.send(requests[0]).status // 100 == 4:
        return not_applicable("long texts that look alike", "the server refuses one")
    first, second = (ask(context, request) for request in requests[:2])
    if _numbers(first) != _numbers(second):
        return Passed()
    third, fourth, control = (ask(context, request) for request in [*requests[2:], pair.request(0, "c")])
    is_cached = _numbers(control) == _numbers(first) != _numbers(third) == _numbers(fourth)
    findings: list[Finding] = [Passed()]
    if context.has_reference:
        replies = zip(requests, (first, second, third, fourth), strict=True)
        findings = [judge(context, request, context.compare(request, got=got)) for request, got in replies]
        is_cached |= [isinstance(each, Failed) for each in findings] == [False, True, False, True]
    if is_cached:
        detail = f"the two differ in {pair.what}; the earlier one was {requests[0]}"
        return failed(causes.CACHED, requests[1], detail=detail, got=summary(second))
    is_blind = _numbers(first) == _numbers(third) and not context.tolerance.conventions.decimals
    if pair.texts and is_blind and not context.has_reference:
        detail = "the texts {} and {} get the very same reply".format(*map(show, pair.texts))
        return failed(causes.TEXT_CHANGED, requests[0], detail=detail, got=summary(first))
    return worst(findings)


def _numbers(got: Reply) -> object:
    (answer,) = got.body["answers"].values()
    return tokens_in(got), answer.get("noul"), answer.get("probabilities")


def _many_questions(context: CheckContext) -> Finding:
    """Without a reference, an answer that stands in another's place shows if the two are the very same."""
    request = case.body("s", *(case.noul(instructions=str(number)) for number in range(MANY_QUESTIONS)))
    got = ask(context, request)
    if context.has_reference:
        return judge(context, request, context.compare(request, got=got))
    telling = [answer["noul"] for answer in got.body["answers"].values() if 0.001 < answer["noul"] < 0.999]
    if len(telling) - len(set(telling)) > MANY_QUESTIONS // 8 and not context.tolerance.conventions.decimals:
        return failed(causes.COPIED_ANSWERS, request, detail=f"{len(telling)} answers have {len(set(telling))} values")
    return Passed()


def _long_state(context: CheckContext) -> Finding:
    """Each word is a token at least. A state that cannot fit the context costs nothing, so it is the longer one."""
    family, sizes = context.setup.family, context.sizes
    if context.options.rules == MAKERS:
        return not_applicable("long states", "some makers' code cuts a state")
    may_cut = family == UNKNOWN_FAMILY or traits(family).cuts_state or traits(family).budget == "piece"
    metadata = context.model.engine.metadata if context.has_reference else {}
    trained = int(metadata.get(f"{metadata.get('general.architecture')}.context_length", 0))
    room = sizes.context or trained  # a gateway may hide the server's sizes
    is_refused = room and (room < SHORTEST_BUDGET or not may_cut)
    words = min(2 * room, 300_000) if is_refused else LONG_STATE
    words = min(words, SHORTEST_BUDGET - 1000) if may_cut else words
    request = case.body("the box is late " * (words // 4), case.noul())
    got = context.send(request)
    if (counted := tokens_in(got) or error_in(got).prompt_length or words) < words - 4:
        detail = f"a state of {words:,} words became a prompt of {counted:,} tokens"
        return failed(causes.CUT.of("state"), request, detail=detail, got=summary(got))
    limit = longest_prompt(family, sizes) or limit_met(got, context.setup, sizes)
    unchecked = f"whether a state is cut past {words:,} words" if got.status == 200 and not may_cut else ""
    return Passed(unchecked=unchecked, limit=str(limit) if limit and limit.tokens < (trained or 10**9) - 1 else "")
