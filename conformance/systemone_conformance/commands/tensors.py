"""What `explain` does with --tensors and --against."""

import shlex
from collections.abc import Iterable
from dataclasses import replace
from os.path import commonprefix
from pathlib import Path

from systemone_fixtures.models.engine import steps_of
from systemone_reference import Model
from systemone_reference.values import Label, Logits

from ..core.graphs import Lead
from ..core.terminal import CannotRun, one_line, say, shorten, table
from ..diagnosis.ports import first_difference, read_tensors, write_tensors
from ..diagnosis.tensors import matched, suspects
from ..oracle.parsing import prompts_of
from ..reports.wording import operations_in_words, tensor_in_words

ENOUGH_TOKENS = 16  # a shorter prompt hides most faults of attention
ROWS_BEFORE = 5


def explain_tensors(model: Model, requests: Iterable[str], output: Path | None, against: Path | None) -> int:
    """They are those of one prompt: the one with the port's tokens, or else the first that is not very short."""
    tokens, tensors = read_tensors(against) if against else ((), [])
    prompts = {prompt: request for request in requests for prompt in prompts_of(model, request)}
    if not prompts:
        raise CannotRun("the request is refused, so it has no tensors: `explain` says why")
    prompt = min(prompts, key=lambda each: (each.tokens != tokens, len(each.tokens) < ENOUGH_TOKENS))
    say(f"model    {model.name}\nrequest  {one_line(shorten(prompts[prompt], 4000))}")
    say(f"prompt   {one_line(shlex.quote(shorten(model.engine.spell(prompt.tokens).decode(errors='replace'), 4000)))}")
    steps = steps_of(model, prompt)
    if output:
        write_tensors(output, prompt.tokens, steps)
        say(f"Wrote {len(steps)} tensors of that prompt's {len(prompt.tokens)} tokens to {output}")
    if not against:
        return 0

    if tokens and tokens != prompt.tokens:
        at = len(commonprefix([tokens, prompt.tokens]))
        other = f"the tokens from place {at} on are {list(tokens[at:][:8])} instead of {list(prompt.tokens[at:][:8])}"
        if not (tensors and tensors[0].made_by):
            say(f"WRONG: {other}")
            return 1
        say(f"In the file {other}, so the right tensors are computed for those.")  # the tool adds a start token
        steps = steps_of(model, replace(prompt, tokens=tokens, readout=Logits((Label("", (0,)),), (len(tokens) - 1,))))
    if not (matches := matched(steps, tensors)):
        raise CannotRun(f"{against} has no tensor with a name such as {steps[1].name}: --tensors writes them all")
    wrong, is_a_fault = first_difference(matches, steps)
    end = matches.index(wrong) + 1 if wrong else len(matches)
    rows = ([each.step.name, f"{each.error:.2g}"] for each in matches[:end][-1 - ROWS_BEFORE :])
    say(table(["tensor", "error"], rows))
    if wrong and is_a_fault:
        # What the port leaves out may be wrong before it.
        start = steps.index(matches[end - 2].step) + 1 if end > 1 else 0
        if left_out := [step.name for step in steps[start : steps.index(wrong.step)]]:
            say(f"Not in the file, and so not compared: {shorten(', '.join(left_out))}")
        say("\n".join(operations_in_words(suspects(wrong, matches, tensors))))
        say(f"WRONG: {tensor_in_words(Lead(tensor=wrong.step.name, error=wrong.error))}")
        return 1
    rounds = f" The first that is further off than float32 would be is {wrong.step.name}." if wrong else ""
    say(f"RIGHT: of {len(steps)} tensors, {len(matches)} are in the file, and they differ only by rounding.{rounds}")
    return 0
