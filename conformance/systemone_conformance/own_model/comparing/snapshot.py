"""`snapshot`: record one side's answers, or bring a record up to date without rewriting its noise."""

import json
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from systemone_reference.values import Json

from ...comparison.noise import ALL, LEAST, Floor, sample_of
from ...core.errors import CannotRun
from ...core.options import Fields
from ...core.spool import Spool
from ...core.storage import require_writable
from ...core.terminal import note, progress, say
from ...oracle.noise import with_plain_ones
from ..journal import Journal
from ..reading.requests import read_requests
from ..sources import is_url
from .pairs import Exchange, assess
from .records import Record, key_of
from .sides import Side, highest, kind_of, measured_on, open_sides, runs_on
from .stored import Snapshot, is_snapshot, read_snapshot, text_of, write_snapshot

SHOWN = 60  # characters of a state


def snapshot(
    side: str,
    requests: str,
    fields: Fields,
    output: Path,
    model: Path | None,
    mmproj: Path | None,
    model_name: str | None,
    fresh: bool,
) -> int:
    require_writable([output], [requests, fields.questions, model, mmproj, None if is_url(side) else side])
    if kind_of(side) == "snapshot":
        raise CannotRun(f"{side} is a snapshot already: give a URL, a GGUF or a model's folder")
    old = _existing(output)
    with tempfile.TemporaryDirectory(prefix="systemone-") as folder:
        spool = Spool(Path(folder))
        rows = read_requests(requests, fields=fields)
        total = spool.fill([written.line, written.text, _start_of(written.value)] for written in rows)
        with open_sides([side], [model_name], model, mmproj) as (opened,):
            journal = Journal(["snapshot", opened.identity], fresh)
            new, places = _take(opened, spool, total, journal)
            if why := _why_not(new, old):
                say(
                    f"INCOMPLETE: {why}, so {output} is {'left as it was' if old else 'not written'}".replace("\n", " ")
                )
                journal.finish()  # answers from a faulty side must not reach the next snapshot
                return 3
            new = replace(new, floor=_floor(opened, spool, new, old))
            if old:
                new = _keeping_noise(old, new, opened, spool, places)
    if not old or text_of(old) != text_of(new):
        write_snapshot(output, new)
    journal.finish()
    if not new.floor:
        note("No noise floor is recorded, so later noise cannot be told from a change: --model FILE measures one")
    say(_summary(output, new, old).replace("\n", "\\n"))
    return 0


def _existing(output: Path) -> Snapshot | None:
    """Only a snapshot is ever overwritten, and only one that can be read whole."""
    if not output.is_file() or not output.stat().st_size:
        return None
    if not is_snapshot(output):
        raise CannotRun(f"{output} is not a snapshot, so it is not overwritten: choose another name")
    return read_snapshot(output)


def _start_of(request: Json) -> str:
    state = request.get("state") if isinstance(request, dict) else None
    text = state if isinstance(state, str) else json.dumps(state, ensure_ascii=False, default=str)
    return text[:SHOWN] + ("..." if text[SHOWN:] else "")


def _take(side: Side, spool: Spool, total: int, journal: Journal) -> tuple[Snapshot, dict[str, int]]:
    """With each request's place in the spool. One that is repeated is asked once."""
    taken, places, ask = Snapshot(side.whole_origin(), None), dict[str, int](), side.asking(journal, 0)
    with progress("Answering") as update:
        for number, (place, (_, request, state)) in enumerate(zip(spool.places(), spool, strict=True), start=1):
            if (key := key_of(request)) not in places and (record := ask(request)):
                taken.records[key], taken.states[key], places[key] = record, state, place
            update(number, total)
    return taken, places


def _why_not(new: Snapshot, old: Snapshot | None) -> str | None:
    """A broken server or a wrong file of requests must not take the place of good answers."""
    refusals = [record for record in new.records.values() if record.status != 200]
    if failed := [record for record in refusals if record.status == 500]:
        return f"{len(failed)} of {len(new.records)} requests fail ({failed[0].refusal})"
    if 2 * len(refusals) > len(new.records):
        return f"{len(refusals)} of {len(new.records)} requests are refused ({refusals[0].refusal})"
    if old and old.records and not old.records.keys() & new.records.keys():
        return "none of these requests is in the snapshot (delete it to start anew)"
    return None


def _floor(side: Side, spool: Spool, new: Snapshot, old: Snapshot | None) -> Floor | None:
    """The floor is the file's. Measured again it would come out a little different, and change a line for nothing."""
    if old and old.floor and new.origin.sha256 in (None, old.origin.sha256):
        return old.floor
    return measured_on([side], lambda model: with_plain_ones(model, (request for _, request, _ in spool)))


def _keeping_noise(old: Snapshot, new: Snapshot, side: Side, spool: Spool, places: dict[str, int]) -> Snapshot:
    """`new`, but with the old record of whatever moved only by noise."""
    kinds = [runs_on(old.origin), side.kind]

    def measure(at: Sequence[int]) -> float:
        return (measured_on([side], lambda _: (spool.read(place)[1] for place in at)) or LEAST).between(kinds)

    both = {key: (old.records[key], record) for key, record in new.records.items() if key in old.records}
    alike = [Exchange(0, places[key], a, b) for key, (a, b) in both.items() if a.outline and a.outline == b.outline]
    found = assess(alike, None, (highest([old.floor, new.floor]) or LEAST).between(kinds), measure)
    moved = {(found.places[index], found.pairs[index].question) for index in found.outliers}
    leaning = {bias.kind for bias in found.biases}

    def merged(key: str, before: Record, now: Record) -> Record:
        if before.status == now.status != 200:
            return before  # the words of a refusal are free
        if before.outline != now.outline or before.tokens != now.tokens:
            return now
        answers, temperatures = dict(before.answers), now.temperatures | before.temperatures
        for name, answer in now.answers.items():
            if (places[key], name) in moved or leaning & {ALL, sample_of(answer, answer, 1).kind}:
                answers[name] = answer
                temperatures |= {name: now.temperatures[name]} if name in now.temperatures else {}
        return replace(before, answers=answers, temperatures=temperatures)

    return replace(new, records=new.records | {key: merged(key, *records) for key, records in both.items()})


def _summary(output: Path, new: Snapshot, old: Snapshot | None) -> str:
    answers = sum(len(record.answers) for record in new.records.values())
    if not old:
        return f"Wrote {output}: {answers} answers to {len(new.records)} requests, from {new.origin}"
    if text_of(old) == text_of(new):
        return f"{output} is up to date: none of its {answers} answers moved by more than noise"
    counts = {
        "changed": sum(key in old.records and record != old.records[key] for key, record in new.records.items()),
        "added": len(new.records.keys() - old.records.keys()),
        "dropped": len(old.records.keys() - new.records.keys()),
    }
    changes = ", ".join(f"{count} {word}" for word, count in counts.items())
    return f"Updated {output} from {new.origin}. Of its requests: {changes}"
