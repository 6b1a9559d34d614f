"""The command `snapshot`."""

from pathlib import Path
from typing import Any

import click

from ..core.options import Fields
from ..core.storage import require_writable, write_text
from ..core.terminal import CannotRun, note, one_line, say
from ..own_model.comparing.updating import start_of, taken, updated, why_not
from ..own_model.reading.requests import read_requests
from ..own_model.sides import kind_of, open_run
from ..own_model.snapshots import Snapshot, is_snapshot, lines_of, read_snapshot, text_of
from .flags import FRESH, file_option, side_options, text_option


@click.command()
@click.argument("name", metavar="SIDE")
@side_options
@text_option("--model-name", "NAME", 'Sent to a URL as "model".')
@file_option("--output", "The snapshot to write, or to update.", required=True)
@FRESH
def snapshot(name: str, output: Path, fields: Fields, **flags: Any) -> int:
    inputs = [flags["requests"], fields.questions, flags["model"], flags["mmproj"]]
    require_writable([output], inputs if kind_of(name) == "url" else [*inputs, name])
    if kind_of(name) == "snapshot":
        raise CannotRun(f"{name} is a snapshot already: give a URL, a GGUF or a model's folder")
    old = read_snapshot(output) if is_snapshot(output) else None
    if not old and output.is_file() and output.stat().st_size:
        raise CannotRun(f"{output} is not a snapshot, so it is not overwritten: choose another name")
    rows = ([start_of(written.value), written.text] for written in read_requests(flags["requests"], fields))
    with open_run("snapshot", [name], rows, flags | {"model_name": [flags["model_name"]]}) as run:
        new = taken(run, flags["mmproj"])
        if why := why_not(new, old, run.sides[0]):
            say(one_line(f"INCOMPLETE: {why}, so {output} is {'left as it was' if old else 'not written'}"))
            run.journal.finish()  # answers from a faulty side must not reach the next snapshot
            return 3
        new = updated(old, new, run)
    if not old or text_of(old) != text_of(new):
        write_text(output, text_of(new))
    run.journal.finish()
    if not new.floor:
        note("No noise floor is recorded, so later noise cannot be told from a change: --model FILE measures one")
    say(one_line(_summary(output, new, old)))
    return 0


def _summary(output: Path, new: Snapshot, old: Snapshot | None) -> str:
    answers = sum(len(reply.body.get("answers", ())) for reply in new.replies.values())
    if not old:
        return f"Wrote {output}: {answers} answers to {len(new.replies)} requests, from {new.origin}"
    if text_of(old) == text_of(new):
        return f"{output} is up to date: none of its {answers} answers moved by more than noise"
    kept = new.replies.keys() & old.replies.keys()
    changed = sum(lines_of(old.replies[key]) != lines_of(new.replies[key]) for key in kept)
    counts = f"{changed} changed, {len(new.replies) - len(kept)} added, {len(old.replies) - len(kept)} dropped"
    return f"Updated {output} from {new.origin}. Of its requests: {counts}"
