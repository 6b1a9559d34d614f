"""Where a GGUF's prompts first part from those that a publisher's own code wrote into a snapshot."""

from collections.abc import Iterator, Sequence
from os.path import commonprefix

from systemone_reference import Model
from systemone_reference.values import Tokens

from ...diagnosis.prompt_diffs import side_by_side
from ...oracle.parsing import prompts_of
from ..asking import Run
from ..originals.conversion import ConversionFault
from ..snapshots import Recorded, key_of

NAMES = ("snapshot", "GGUF")
AROUND = 6  # tokens that are shown on either side
OTHER_TEXT = "the GGUF's template does not give the snapshot's prompts"
OTHER_TOKENS = "the GGUF cuts the snapshot's prompts into other tokens"


def with_prompts(run: Run) -> list[tuple[str, Recorded]]:
    recorded = (pair for side in run.sides if side.snapshot for pair in side.snapshot.requests.items())
    return [(key, each) for key, each in recorded if each.prompts or each.tokens]


def prompt_faults(run: Run) -> Iterator[ConversionFault]:
    """The first request of each cause is shown. A difference fails the run even if the answers hardly move."""
    recorded, model = dict(with_prompts(run)), next((side.model for side in run.sides if side.path), None)
    if not (recorded and model):
        return
    found: dict[str, list[tuple[int, str]]] = {}
    for line, request in run.spool:
        if (kept := recorded.get(key_of(request))) and (difference := _difference(model, request, kept)):
            found.setdefault(difference[0], []).append((line, difference[1]))
    for cause, ((line, shown), *more) in found.items():
        lines = (f"{cause}, in {1 + len(more)} of the requests; first on line {line}:", *shown.split("\n"))
        yield ConversionFault("tokens", cause, lines, is_a_fault=True)


def _difference(model: Model, request: str, kept: Recorded) -> tuple[str, str] | None:
    """Token ids decide, if there are any. Each runtime marks the place of an image in its own way."""
    prompts = [each for each in prompts_of(model, request) if not each.media]
    ours = [each.tokens for each in prompts]
    other_tokens = [each for each in kept.tokens if each not in ours]
    if not prompts or (kept.tokens and not other_tokens):
        return None
    texts = [each.text.encode() for each in prompts]
    spelt = [model.engine.spell(each) for each in ours]  # with any start token, and after any budget
    theirs = [text.encode(errors="backslashreplace") for text in kept.prompts]
    if not theirs and all(0 <= token < getattr(model.engine, "size", 0) for each in other_tokens for token in each):
        theirs, texts = [model.engine.spell(each) for each in other_tokens], spelt
    for text in (each for each in theirs if each not in (*texts, *spelt)):
        nearest = max([*texts, *spelt], key=lambda each: len(commonprefix([each, text])))
        return OTHER_TEXT, side_by_side(text, nearest, names=NAMES)
    return (OTHER_TOKENS, _token_diff(other_tokens[0], ours)) if other_tokens else None


def _token_diff(theirs: Tokens, ours: Sequence[Tokens]) -> str:
    at, nearest = max((len(commonprefix([theirs, each])), each) for each in ours)
    shown = (" ".join(map(str, each[max(0, at - AROUND) : at + AROUND])) for each in (theirs, nearest))
    return "\n".join([f"token ids differ from token {at}", *map("{:<9} {}".format, NAMES, shown)])
