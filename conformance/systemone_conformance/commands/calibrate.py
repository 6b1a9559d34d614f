"""The command `calibrate`."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click
from systemone_reference.families import FAMILIES, USUAL

from ..core.options import Fields
from ..core.spool import Spool
from ..core.storage import require_writable, write_json
from ..core.terminal import CannotRun, say
from ..core.text import is_private
from ..oracle.opening import open_model
from ..own_model import plots
from ..own_model.asking import start_run
from ..own_model.calibrating.calibrate import CURE, answer_all, calibrated, calibration_of, write_calibrated
from ..own_model.calibrating.printing import printed
from ..own_model.reading.labelled import Labelling, read_labelled
from ..own_model.sides import file_side, url_side
from .flags import count_option, family_option, field_options, file_option, result_options, run_options, text_option


@click.command()
@click.argument("data")
@file_option("--model", "The GGUF to measure and fit.")
@file_option("--mmproj", "Its projector.")
@text_option("--url", "URL", "Measure a running server instead.")
@text_option("--model-name", "NAME", 'Sent to that server as "model".')
@family_option("The family of the server's model, for its buckets and confidence.")
@field_options
@text_option("--label", "[QUESTION=]FIELD", "The field that holds the labels, or one question's.", multiple=True)
@click.option("--first-id", type=click.IntRange(0, 1), metavar="0|1", help="The number of the first option or level.")
@text_option("--split", "FIELD", "The field that says train or test. `none` fits on all rows.")
@text_option("--test", "FILE", "Hold out these rows, and fit on all of DATA.")
@count_option("--min-rows", "The fewest to fit a bucket on.", 2, default=30)
@click.option("--text-only", is_flag=True, help="The model is never given images, so their answers may change.")
@file_option("--output", "Write a copy of the model with the fitted values.", metavar="GGUF")
@result_options("reliability and coverage")
@run_options
def calibrate(
    data: str, fields: Fields, model: Path | None, mmproj: Path | None, output: Path | None, **flags: Any
) -> None:
    if (model is None) == (flags["url"] is None):
        raise CannotRun("give either --model FILE or --url URL")
    if output and not model:
        raise CannotRun("--output writes a copy of the model, so it needs --model")
    require_writable([output, flags["json"], flags["plot"]], [model, mmproj, data, flags["test"], fields.questions])
    labelling = Labelling(flags["label"], flags["first_id"], flags["split"], flags["test"])
    labelled = read_labelled(data, fields, labelling)
    with ExitStack() as stack:
        if model:
            side = file_side(stack.enter_context(open_model(model, mmproj, threads=flags["threads"])), model, mmproj)
        else:
            side = url_side(flags["url"], flags["model_name"])
        family = side.model.family if side.model else FAMILIES.get(flags["family"], USUAL)
        run = start_run("calibrate", [side], Spool(enumerate(labelled.requests)), flags["fresh"])
        answered = answer_all(run, labelled.examples, family, any(map(is_private, [data, flags["test"] or data])))
    minds_images = model is not None and family.takes_media and not flags["text_only"]
    result, changes = calibrated(answered, labelled, family, side.model, flags["min_rows"], minds_images)
    say(printed(result))
    if flags["json"]:
        write_json(flags["json"], result)
    if flags["plot"]:
        plots.draw(flags["plot"], plots.calibration, result["metrics"])
    if output and model:
        if not changes.temperatures:
            raise CannotRun(f"no bucket was fitted, so {output} is not written: label more rows")
        if mmproj and minds_images and calibration_of(side.model).updated(changes).images_follow_text:
            raise CannotRun(f"{output} is not written, since it would change the answers for images unchecked: {CURE}")
        write_calibrated(model, output, changes)
        say(f"Wrote {output}")
    run.journal.finish()
