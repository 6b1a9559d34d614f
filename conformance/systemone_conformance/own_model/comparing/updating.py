"""Recording one side's answers, or bringing a record up to date without rewriting its noise."""

import json
from dataclasses import replace
from pathlib import Path

from systemone_reference import Reply
from systemone_reference.values import Json

from ...comparison.compare import Comparison
from ...comparison.noise import ALL, LEAST
from ...comparison.replies import outline_of, tokens_in
from ...core.spool import Spool
from ...core.terminal import progress
from ...oracle.noise import with_plain_ones
from ..journal import Journal
from ..sides import Side, highest, measured_on, runs_on
from ..snapshots import Snapshot, key_of, refusal_in
from .derived import contradictions
from .pairs import Answered, assess

SHOWN = 60  # characters of a state


def start_of(request: Json) -> str:
    state = request.get("state") if isinstance(request, dict) else None
    text = state if isinstance(state, str) else json.dumps(state, ensure_ascii=False, default=str)
    return text[:SHOWN] + ("..." if text[SHOWN:] else "")


def taken(side: Side, mmproj: Path | None, spool: Spool, journal: Journal) -> Snapshot:
    """The spool has each request, and how its state starts. One that is repeated is asked once."""
    snapshot, ask = Snapshot(side.whole_origin(mmproj), None), side.asking(journal)
    with progress("Answering") as update:
        for number, (request, state) in enumerate(spool, start=1):
            if (key := key_of(request)) not in snapshot.replies:
                snapshot.replies[key], snapshot.states[key] = ask(request), state
            update(number, len(spool))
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
    answered = [reply for reply in new.replies.values() if reply.status == 200]
    return "; ".join(contradictions(answered, side.model.family if side.model else None))


def updated(old: Snapshot | None, new: Snapshot, side: Side, spool: Spool) -> Snapshot:
    """This gives `new` its noise floor, and the old answer wherever one has moved only by noise."""
    # The floor is the file's. Measured again it would come out a little different, and change a line for nothing.
    floor = old.floor if old and new.origin.sha256 in (None, old.origin.sha256) else None
    floor = floor or measured_on([side], lambda model: with_plain_ones(model, (request for request, _ in spool)))
    if not old:
        return replace(new, floor=floor)
    kinds, places = [runs_on(old.origin), side.kind], {key_of(request): at for at, (request, _) in enumerate(spool)}

    def measure(at: list[int]) -> float:
        return (measured_on([side], lambda _: (spool[place][0] for place in at)) or LEAST).between(kinds)

    both = {key: (old.replies[key], reply) for key, reply in new.replies.items() if key in old.replies}
    alike = {key: (a, b) for key, (a, b) in both.items() if outline_of(a) and outline_of(a) == outline_of(b)}
    answered = [Answered(places[key], places[key], a, b) for key, (a, b) in alike.items()]
    found = assess(answered, None, (highest([old.floor, floor]) or LEAST).between(kinds), measure)
    moved, leaning = {(pair.line, pair.question) for pair in found.outliers}, {bias.kind for bias in found.biases}

    def merged(key: str, before: Reply, now: Reply) -> Reply:
        if before.status == now.status != 200:
            return before  # the words of a refusal are free
        if key not in alike or tokens_in(before) != tokens_in(now):
            return now
        answers = {}
        for name, sample in Comparison(before, now).samples.items():
            pair = before.body["answers"][name], now.body["answers"][name]
            has_moved = (places[key], name) in moved or leaning & {ALL, sample.kind}
            answers[name] = pair[0] | pair[1] if has_moved else pair[1] | pair[0]
        return Reply(200, {**before.body, "answers": answers})

    return replace(new, floor=floor, replies=new.replies | {key: merged(key, *pair) for key, pair in both.items()})
