"""Recording one side's answers, or bringing a record up to date without rewriting its noise."""

import json
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path

from systemone_reference import Reply
from systemone_reference.values import Json

from ...comparison.compare import Comparison
from ...comparison.noise import ALL, LEAST
from ...comparison.pairs import Exchange, assess
from ...comparison.replies import outline_of
from ...core.terminal import progress
from ...oracle.weights import sha256_of, weight_types
from ..asking import Run, highest
from ..snapshots import Recorded, Snapshot, key_of, lines_of, refusal_in
from .contradictions import contradictions

SHOWN = 60  # characters of a state


def start_of(request: Json) -> str:
    state = request.get("state") if isinstance(request, dict) else None
    text = state if isinstance(state, str) else json.dumps(state, ensure_ascii=False, default=str)
    return text[:SHOWN] + ("..." if text[SHOWN:] else "")


def taken(run: Run, mmproj: Path | None, with_requests: bool) -> Snapshot:
    (side,) = run.sides
    origin = replace(side.origin, taken_from=side.kind)
    if side.path:
        projector = sha256_of(mmproj) if mmproj else None
        weights = ", ".join(weight_types(side.path)) if side.model else None
        origin = replace(origin, sha256=sha256_of(side.path), projector_sha256=projector, weights=weights)
    snapshot = Snapshot(origin, None)
    with progress("Answering") as update:
        for place, (state, request) in enumerate(run.spool):
            if (key := key_of(request)) not in snapshot.replies:
                snapshot.replies[key] = run.ask(place)
                snapshot.requests[key] = Recorded(state, request if with_requests else "")
            update(place + 1, len(run.spool))
    return snapshot


def why_not(new: Snapshot, run: Run) -> str | None:
    """A broken server must not take the place of good answers."""
    refusals = [reply for reply in new.replies.values() if reply.status != 200]
    if failed := [reply for reply in refusals if reply.status == 500]:
        return f"{len(failed)} of {len(new.replies)} requests fail ({refusal_in(failed[0])})"
    if 2 * len(refusals) > len(new.replies):
        return f"{len(refusals)} of {len(new.replies)} requests are refused ({refusal_in(refusals[0])})"
    return "; ".join(contradictions(run.sides[0], new.replies.values()))


def updated(old: Snapshot | None, new: Snapshot, run: Run) -> Snapshot:
    """The old answer stays wherever one has moved only by noise."""
    # The floor is the file's. Measured again it would come out a little different, and change a line for nothing.
    floor = old.floor if old and new.origin.sha256 in (None, old.origin.sha256) else None
    floor = floor or run.measured(range(len(run.spool)), padded=True)
    if not old:
        return replace(new, floor=floor)
    both = {}
    for place, (_, request) in enumerate(run.spool):
        if (key := key_of(request)) in old.replies:
            both[key] = Exchange(place, place, old.replies[key], new.replies[key])
    answered = [each for each in both.values() if each.outcome == "answered"]
    kinds = [old.origin.runs_on, run.sides[0].kind]
    usual = (highest([old.floor, floor]) or LEAST).between(kinds)
    found = assess(answered, None, usual, partial(run.floor_at, kinds))
    moved = {(pair.line, pair.question) for pair in found.outliers}
    leaning = {bias.kind for bias in found.biases}

    def merged(each: Exchange) -> Reply:
        if each.a.status == each.b.status != 200:
            return each.a  # the words of a refusal are free
        if each.outcome != "answered" or each.is_recounted:
            return each.b
        answers = {}
        for name, sample in Comparison(each.a, each.b).samples.items():
            before = each.a.body["answers"][name]
            now = each.b.body["answers"][name]
            has_moved = (each.line, name) in moved or leaning & {ALL, sample.kind}
            answers[name] = before | now if has_moved else now | before
        return Reply(200, {**each.a.body, "answers": answers})

    replies = new.replies | {key: merged(each) for key, each in both.items()}
    requests = new.requests | {key: old.requests[key] for key in both if old.requests[key].body}
    new = replace(new, floor=floor, replies=replies, requests=requests)
    if old.origin.sha256 and not (new.origin.sha256 or count_changed(old, new) or replies.keys() - old.replies.keys()):
        return replace(new, origin=old.origin)  # every answer is still that file's
    is_another_model = not new.origin.sha256 and (not answered or 2 * count_changed(old, new) > len(answered))
    return replace(new, floor=None) if is_another_model else new


def count_changed(old: Snapshot, new: Snapshot) -> int:
    """This counts the requests of both whose answers differ."""

    def numbers(reply: Reply) -> list[Json]:
        return [{**line, "temperature": None} for line in lines_of(reply)]  # only a side with a file knows that

    return sum(numbers(old.replies[key]) != numbers(new.replies[key]) for key in old.replies.keys() & new.replies)


def with_the_rest(old: Snapshot, new: Snapshot) -> Snapshot | None:
    """This adds the requests that were not asked again. It is None unless their answers are this model's too.

    Without the file's hash, only answers can show that. A new calibration may change just one kind of question.
    """

    def kinds(snapshot: Snapshot, keys: Iterable[str]) -> set[tuple[str, int]]:
        return {(kind, len(each)) for key in keys for kind, each in outline_of(snapshot.replies[key]).values()}

    if not (rest := old.replies.keys() - new.replies.keys()):
        return new
    if old.origin.sha256 and new.origin.sha256:
        is_same = all(getattr(old.origin, name) == getattr(new.origin, name) for name in ("sha256", "projector_sha256"))
    else:
        confirmed = kinds(old, old.replies.keys() - rest)
        is_same = bool(confirmed) and kinds(new, new.replies) & kinds(old, rest) <= confirmed
    if count_changed(old, new) or not is_same:
        return None
    return replace(old, replies=old.replies | new.replies, requests=old.requests | new.requests)
