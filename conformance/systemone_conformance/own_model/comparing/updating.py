"""Recording one side's answers, or bringing a record up to date without rewriting its noise."""

import json
from dataclasses import replace
from functools import partial
from pathlib import Path

from systemone_reference import Reply
from systemone_reference.values import Json

from ...comparison.compare import Comparison
from ...comparison.noise import ALL, LEAST
from ...comparison.pairs import Exchange, assess
from ...core.terminal import progress
from ...oracle.weights import sha256_of, weight_types
from ..sides import Run, Side, highest
from ..snapshots import Snapshot, key_of, refusal_in
from .contradictions import contradictions

SHOWN = 60  # characters of a state


def start_of(request: Json) -> str:
    state = request.get("state") if isinstance(request, dict) else None
    text = state if isinstance(state, str) else json.dumps(state, ensure_ascii=False, default=str)
    return text[:SHOWN] + ("..." if text[SHOWN:] else "")


def taken(run: Run, mmproj: Path | None) -> Snapshot:
    (side,) = run.sides
    origin = replace(side.origin, taken_from=side.kind)
    if side.path:
        projector = sha256_of(mmproj) if mmproj else None
        weights = ", ".join(weight_types(side.path)) if side.model else None
        origin = replace(origin, sha256=sha256_of(side.path), projector_sha256=projector, weights=weights)
    snapshot = Snapshot(origin, None)
    with progress("Answering") as update:
        for number, (state, request) in enumerate(run.spool, start=1):
            if (key := key_of(request)) not in snapshot.replies:
                snapshot.replies[key] = run.ask(request)
                snapshot.states[key] = state
            update(number, len(run.spool))
    return snapshot


def why_not(new: Snapshot, old: Snapshot | None, side: Side) -> str | None:
    """A broken server or a wrong file of requests must not take the place of good answers."""
    refusals = [reply for reply in new.replies.values() if reply.status != 200]
    if failed := [reply for reply in refusals if reply.status == 500]:
        return f"{len(failed)} of {len(new.replies)} requests fail ({refusal_in(failed[0])})"
    if 2 * len(refusals) > len(new.replies):
        return f"{len(refusals)} of {len(new.replies)} requests are refused ({refusal_in(refusals[0])})"
    if old and old.replies and not old.replies.keys() & new.replies.keys():
        return "none of these requests is in the snapshot (delete it to start anew)"
    return "; ".join(contradictions(side, new.replies.values()))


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

    return replace(new, floor=floor, replies=new.replies | {key: merged(each) for key, each in both.items()})
