"""The models that are written as folders, and how well they see one wrong token."""

import random
import re
from dataclasses import replace
from functools import lru_cache

from real_server import started
from scoring import widest_gap
from systemone_conformance.core.setups import USUAL
from systemone_conformance.targets.llama.source import pinned_source
from systemone_conformance.targets.llama.templates import released_templates
from systemone_fixtures.cases import case, classifier
from systemone_fixtures.models.engine import NumpyEngine
from systemone_fixtures.models.folders import folder_probes
from systemone_fixtures.models.probes.catalogue import CONTEXT, assemble, write_projector
from systemone_fixtures.models.probes.projector import projector
from systemone_fixtures.models.readback.heads import read_back_file
from systemone_fixtures.models.readback.reader import Reader, Wave
from systemone_fixtures.traits import traits
from systemone_reference import decide, respond
from systemone_reference.loading import model_from

LEAST_SIGNAL, LENGTH = 0.04, 300
# Few words, each one token, as repeated words are the hardest to tell apart.
WORDS = re.findall(
    r" \w+",
    " the parcel came late and the box was crushed and one lamp is in pieces so I wrote twice last week but have had "
    "not a word from you please send a second lamp by the end of the month or give me the money back for my order",
)


def probes(family):
    return folder_probes(family, released_templates()[family], pinned_source() / "models")


@lru_cache(maxsize=3)
def file_of(family, variant="main"):
    return assemble(probes(family)[variant])


def oracle(file):
    """The classifier is only ever asked about images."""
    family = file.get("decision.type")
    return model_from(NumpyEngine(file, projector() if traits(family).fixed_question else None), family)


def served(path, family):
    mmproj = write_projector(path.parent) if traits(family).fixed_question else None
    return started(path, mmproj, "-b", str(CONTEXT), settings=replace(USUAL, slots=1, batch=CONTEXT))


def read_back(family):
    """With some thousand selectors."""
    file = file_of(family)
    rising, falling = ((file.metadata["tokenizer.ggml.tokens"].index(label),) for label in "AB")
    wave = Wave(0, 0.0) if family in ("laya", "clef") else None
    reader = Reader(range(-100, 300), len(file.values("token_embd.weight")), 28, wave, rising=rising, falling=falling)
    return read_back_file(file, reader), reader


def edits(words, count):
    """Swaps of neighbours and changes of one word, by turns."""
    chance, found = random.Random(0), []
    while len(found) < count:
        at = int(chance.random() * (len(words) - 1))
        new = [WORDS[int(chance.random() * len(WORDS))], words[at + 1]] if len(found) % 2 else words[at : at + 2][::-1]
        if new != words[at : at + 2]:
            found.append([*words[:at], *new, *words[at + 2 :]])
    return found


def signal_and_noise(family, count, folder):
    """The least that one of `count` edits moves the answer, and how far the real server gets from the oracle."""
    model, fixed = oracle(file_of(family)), traits(family).fixed_question

    def asked(words):
        """The classifier has one number to show a change in, so it is asked eight times, with the words shifted."""
        text = "s" + "".join(words)
        return [classifier.pair(text + " so" * n) for n in range(8)] if fixed else [case.body(text)]

    def length(words):
        return len(decide(model, asked(words)[0]).prompts[0].tokens)

    chance = random.Random(1)
    words = [WORDS[int(chance.random() * len(WORDS))] for _ in range(LENGTH - length([]))]
    assert length(words) == LENGTH
    before = [respond(model, request) for request in asked(words)]
    signal = min(
        max(widest_gap(first, respond(model, request)) for first, request in zip(before, asked(edited), strict=True))
        for edited in edits(words, count)
    )
    with served(file_of(family).write(folder / "probe.gguf"), family) as server:
        requests = [asked(words[start:])[0] for start in range(0, len(words), len(words) // 4)]
        noise = max(widest_gap(respond(model, request), server.client.ask(request.encode())) for request in requests)
    return signal, noise
