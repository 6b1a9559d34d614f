"""Where a selector goes in a request, and which read-back model then reads its prompt."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice, product

import numpy as np
from systemone_fixtures.models.engine.passage import runs
from systemone_fixtures.models.readback.reader import BLANK, PAIRS, Reader, Wave
from systemone_reference import Prompt
from systemone_reference.layouts import OPTION_SPAN
from systemone_reference.values import Column, Logits, Pointer, Spans, Tokens

from ..failed_request import FailedRequest
from ..spots import Spot, spots_in

FINE, COARSE = 28, 4  # levels of a digit
PHASES = 16
SLACK = 48  # tokens by which the server's prompt may be longer than anything says


@dataclass(frozen=True)
class Aim:
    """`prompts` are the reference's for the failing question, with a selector at the spot. One of them is read."""

    spot: Spot
    is_exact: bool  # the selector takes the place of one token, and nothing else changes
    prompts: tuple[Prompt, ...]
    index: int
    question: str
    selector: int  # its token

    @property
    def prompt(self) -> Prompt:
        return self.prompts[self.index]

    @property
    def first_score(self) -> int:
        """This is its index among those of the prompt, which may ask several questions."""
        asks = self.prompt.asks
        return sum(ask.count for ask in asks[: [ask.question_id for ask in asks].index(self.question)])

    @property
    def origin(self) -> int:
        """Distances are counted from this place."""
        match self.prompt.readout:
            case Logits(positions=positions):
                return positions[self.first_score]
            case Column():
                return self.prompt.tokens.index(self.selector)
        return len(self.prompt.tokens) - 1

    @property
    def looks_ahead(self) -> bool:
        return isinstance(self.prompt.readout, Column)

    def readable(self) -> Tokens:
        """This is what a right server's prompt reads as. Of packed questions, each sees only the state and itself."""
        tokens = self.prompt.tokens if self.looks_ahead else self.prompt.tokens[: self.origin + 1]
        groups = getattr(self.prompt.readout, "groups", ()) or (0,) * len(tokens)
        hidden = [group not in (0, groups[self.origin]) for group in groups]
        return tuple(BLANK if hidden[i] or each < 0 or each == self.selector else each for i, each in enumerate(tokens))


def aims_for(wrong: FailedRequest) -> Iterator[list[Aim]]:
    """The best come first. Each has one aim for each prompt that asks the failing question."""
    count = len(wrong.context.oracle.probe_format.probes(wrong.setup.family)[wrong.setup.variant].vocabulary)
    reader = Reader(range(0), count, FINE)
    model = wrong.context.oracle.model(replace(wrong.setup, reader=reader))
    originals, inexact = wrong.prompts(wrong.model, wrong.request), []
    for spot in spots_in(wrong.request):
        prompts = tuple(wrong.prompts(model, spot.holding(reader.showing(0))))
        if len(prompts) != len(originals):
            continue
        is_exact = all(_only_swaps(before, after, count) for before, after in zip(originals, prompts, strict=True))
        aims = [Aim(spot, is_exact, prompts, index, wrong.question, count) for index in range(len(prompts))]
        if all(map(_is_possible, aims)):
            if is_exact:
                yield aims
            else:
                inexact.append(aims)
    yield from inexact


def readers_for(aim: Aim, longer_by: int) -> Iterator[Reader]:
    """The first suits the reference's prompt. The others are for a server whose options lie elsewhere."""
    length, reach = len(aim.readable()), SLACK + max(0, longer_by)
    distances = range(aim.origin - length - reach if aim.looks_ahead else 0, aim.origin + reach)
    reader = Reader(distances, aim.selector, FINE, two_prompts=len(aim.prompts) > 1)
    if isinstance(readout := aim.prompt.readout, Logits):
        ask = next(ask for ask in aim.prompt.asks if ask.question_id == aim.question)
        labels = readout.labels[aim.first_score : aim.first_score + ask.count]
        reader = replace(reader, rising=labels[0].tokens, falling=labels[-1].tokens)
    if not (wave := _best_wave(aim)[0]):
        yield reader
        return
    for quarters in (0, 1, 3, 2):
        yield replace(reader, wave=replace(wave, phase=wave.phase + quarters * math.pi / 2))


def _only_swaps(before: Prompt, after: Prompt, selector: int) -> bool:
    if len(before.tokens) != len(after.tokens) or (before.readout, before.asks) != (after.readout, after.asks):
        return False
    return all(new in (old, selector) for old, new in zip(before.tokens, after.tokens, strict=True))


def _is_possible(aim: Aim) -> bool:
    places = [at for at, token in enumerate(aim.prompt.tokens) if token == aim.selector]
    if not places or (len(places) > 1 if aim.looks_ahead else places[-1] >= aim.origin):
        return False
    groups = getattr(aim.prompt.readout, "groups", ())
    return (not groups or groups[places[0]] in (0, groups[aim.origin])) and _best_wave(aim)[1] > 0.4


def _best_wave(aim: Aim) -> tuple[Wave | None, float]:
    """This wave is best heard at one site and not at the other, by so much. Slow ones forgive a shift."""
    if not (sites := _sites(aim)):
        return None, 1.0

    def heard(wave: Wave, prompt: Prompt, site: range) -> float:
        distances = np.subtract.outer(site, [at for at, token in enumerate(prompt.tokens) if token == aim.selector])
        loudness = np.where((distances >= 0) | aim.looks_ahead, wave.at(distances), -1).max(axis=1, initial=-1)
        return float(np.clip(loudness + 0.3, 0, 1).mean())

    waves = [Wave(pair, 2 * math.pi * n / PHASES) for pair, n in product(reversed(range(PAIRS)), range(PHASES))]
    contrasts = [heard(wave, *sites[0]) - heard(wave, *sites[1]) for wave in waves]
    contrasts = contrasts if len(aim.prompts) > 1 else list(map(abs, contrasts))
    return waves[int(np.argmax(contrasts))], max(contrasts)


def _sites(aim: Aim) -> list[tuple[Prompt, range]]:
    """The model must tell these two places apart, if its labels do not do that."""
    prompt, first = aim.prompt, aim.first_score
    if len(aim.prompts) > 1:
        return [(each, range(len(each.tokens))[-1:]) for each in (prompt, aim.prompts[1 - aim.index])]
    match prompt.readout:
        case Column(markers=markers) | Pointer(markers=markers):
            return [(prompt, range(at, at + 1)) for at in markers[:2]]
        case Spans(kinds):
            spans = islice((span for kind, span in runs(kinds) if kind == OPTION_SPAN), first, first + 2)
            ends_only = kinds[-1] != 0  # where the question comes last, only the end of each option is read
            return [(prompt, range(span.stop - 1 if ends_only else span.start, span.stop)) for span in spans]
    return []
