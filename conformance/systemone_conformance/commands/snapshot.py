"""The command `snapshot`."""

from pathlib import Path
from typing import Any

import click

from ..core.options import Fields
from ..core.spool import Spool
from ..core.storage import require_writable, write_text
from ..core.terminal import CannotRun, note, one_line, say
from ..core.text import is_private
from ..own_model.asking import start_run
from ..own_model.comparing.updating import count_changed, start_of, taken, updated, why_not, with_the_rest
from ..own_model.reading.requests import read_requests
from ..own_model.sides import kind_of, open_sides
from ..own_model.snapshots import Snapshot, file_text, is_snapshot, read_snapshot, requests_of
from .flags import file_option, run_options, side_options, text_option


@click.command()
@click.argument("name", metavar="SIDE")
@side_options
@text_option("--model-name", "NAME", 'Sent to a URL as "model".')
@file_option("--output", "The snapshot to write, or to update.", required=True)
@click.option("--with-requests", is_flag=True, help="Put the whole requests in it, so that `compare` needs no others.")
@click.option("--prune", is_flag=True, help="Drop its requests that are not among these.")
@run_options
def snapshot(name: str, output: Path, fields: Fields, **flags: Any) -> int:
    inputs = [flags["requests"], fields.questions, flags["model"], flags["mmproj"]]
    require_writable([output], inputs if kind_of(name) == "url" else [*inputs, name])
    if kind_of(name) == "snapshot":
        raise CannotRun(f"{name} is a snapshot already: give a URL, a GGUF or a model's folder")
    old = read_snapshot(output) if is_snapshot(output) else None
    if not old and output.is_file() and output.stat().st_size:
        raise CannotRun(f"{output} is not a snapshot, so it is not overwritten: choose another name")
    if old and not old.origin.taken_from:
        raise CannotRun(f"{output} was written by other code, so it is not overwritten: choose another name")
    if source := flags["requests"]:
        spool = Spool([start_of(written.value), written.text] for written in read_requests(source, fields))
    else:
        spool = Spool([kept.state, kept.text] for kept in requests_of([old], fields))
    with open_sides([name], flags | {"model_name": [flags["model_name"]]}) as sides:
        run = start_run("snapshot", sides, spool, flags["fresh"])
        asked = taken(run, flags["mmproj"], flags["with_requests"])
        new = None if (why := why_not(asked, run)) else updated(old, asked, run)
    if old and new and not flags["prune"]:
        new = with_the_rest(old, new)
        why = "the model has changed, or these requests cannot show that it has not: ask all its requests, or --prune"
    if not new:
        say(one_line(f"INCOMPLETE: {why}. {output} is {'left as it was' if old else 'not written'}"))
        run.journal.finish()  # answers from a faulty side must not reach the next snapshot
        return 3
    if not old or file_text(old) != file_text(new):
        gains_text = not old or not new.texts <= old.texts
        write_text(output, file_text(new), is_private=gains_text and bool(source) and is_private(source))
    run.journal.finish()
    if not new.floor:
        note("No noise floor is recorded, so later noise cannot be told from a change: --model FILE measures one")
    say(one_line(_summary(output, new, old, len(asked.replies))))
    return 0


def _summary(output: Path, new: Snapshot, old: Snapshot | None, asked: int) -> str:
    answers = sum(len(reply.body.get("answers", ())) for reply in new.replies.values())
    if not old:
        return f"Wrote {output}: {answers} answers to {len(new.replies)} requests, from {new.origin}"
    rest = (
        f". {count} were not asked again, and stay (--prune drops them)" if (count := len(new.replies) - asked) else ""
    )
    if file_text(old) == file_text(new):
        return f"{output} is up to date: no answer to {asked} requests moved by more than noise{rest}"
    kept = len(new.replies.keys() & old.replies.keys())
    counts = f"{count_changed(old, new)} changed, {len(new.replies) - kept} added, {len(old.replies) - kept} dropped"
    return f"Updated {output} from {new.origin}. Of its requests: {counts}{rest}"
