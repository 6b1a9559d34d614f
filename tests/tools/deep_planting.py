"""One scratch llama-server with every mistake of mistakes/*.toml compiled in. MUTANT=name switches one on.

These lie below server-decision.cpp, and each file holds one layer. An entry has:

    name     permanent, since results are kept under it
    what     the mistake, in words
    operation  for kernels and graphs: the one that is wrong, as ggml names it, or each that the faulty line serves
    stage    the stage that a report should give for it
    family   a family whose released model it affects
    file     its path in llama.cpp
    after    optional: texts that lead to the place, one after the other
    find     the text to replace
    put      its replacement, in which SAME stands for that text and WRONG is true when the mistake is on

The first text of `after`, or else `find`, must occur only once in the file. Each later one is the next occurrence.
A space matches any white space. For example, find = "n > 0" and put = "SAME && !WRONG" skips a branch.

Asking about WRONG is what counts as reaching the mistake. So in `n >= 32 && WRONG` it comes last.

A mistake of a GPU's kernel has no line in a CPU build. In place of the last four, it says what becomes of a result:

    when     a condition in C on the operation `node`, with its sources `a` and `b`
    result   what each number `x` of the result then becomes. It can use `column` and `row`, which count from 0.
    devices  optional: the stand-in GPUs that the server needs. Only its as-served and placement checks are then run.
"""

import re
import tomllib
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from relink import relink
from systemone_conformance.targets.llama.source import pinned_source

HERE = Path(__file__).parent
AFTER_EACH_OPERATION = "if (state->ith == 0 && cplan->abort_callback &&"


@dataclass(frozen=True)
class Mistake:
    layer: str  # the name of its file in mistakes/
    name: str
    what: str
    stage: str
    family: str
    file: str = "ggml/src/ggml-cpu/ggml-cpu.c"
    find: str = AFTER_EACH_OPERATION
    put: str = ""
    after: tuple[str, ...] = ()
    when: str = ""
    result: str = ""
    devices: str = ""
    operation: str = ""

    @property
    def variable(self) -> str:
        return "mistake_" + self.name.replace("-", "_")


def mistakes() -> list[Mistake]:
    found = [
        Mistake(layer=file.stem, after=tuple(entry.pop("after", ())), **entry)
        for file in sorted(HERE.glob("mistakes/*.toml"))
        for entry in tomllib.loads(file.read_text())["mistake"]
    ]
    if repeated := [name for name, count in Counter(each.name for each in found).items() if count > 1]:
        raise ValueError(f"more than one mistake is called {repeated[0]}")
    return found


def build(folder: Path, names: Collection[str] = ()) -> Path:
    """Build the server in `folder`, or bring it up to date. Returns the script that starts it.

    With `names`, it has only those mistakes.
    """
    return relink(folder, planted_sources(names))


def planted_sources(names: Collection[str] = ()) -> dict[str, str]:
    by_file = defaultdict(list)
    for mistake in (each for each in mistakes() if not names or each.name in names):
        by_file[mistake.file].append(mistake)
    return {file: plant((pinned_source() / file).read_text(), chosen) for file, chosen in by_file.items()}


def plant(source: str, chosen: list[Mistake]) -> str:
    """The source with these mistakes in it, and their switches before it."""
    pieces = [(HERE / "switches.h").read_text()]
    pieces += [f'DECLARE_MISTAKE({mistake.variable}, "{mistake.name}")\n' for mistake in chosen]
    pieces.append("#line 1\n")
    done = 0
    # All places are found in the original, so that one mistake cannot move another.
    places = {mistake: locate(source, mistake) for mistake in chosen}
    for mistake, place in sorted(places.items(), key=lambda pair: pair[1].start()):
        if place.start() < done:
            raise ValueError(f"{mistake.name} overlaps another mistake")
        put = f"SPOIL_RESULT(({mistake.when}) && WRONG, {mistake.result}) " if mistake.when else mistake.put
        replacement = put.replace("WRONG", f"MISTAKE_IS_ON({mistake.variable})").replace("SAME", place[0])
        pieces += [source[done : place.start()], replacement]
        done = place.start() if mistake.when else place.end()
    return "".join(pieces) + source[done:]


def locate(source: str, mistake: Mistake) -> re.Match[str]:
    first, *later = (*mistake.after, mistake.find)
    hits = list(pattern(first).finditer(source))
    if len(hits) != 1:
        raise ValueError(f"{mistake.name}: {mistake.file} has {first!r} {len(hits)} times, not once")
    place = hits[0]
    for text in later:
        place = pattern(text).search(source, place.end())
        if not place:
            raise ValueError(f"{mistake.name}: {mistake.file} has no {text!r} after that")
    return place


def pattern(text: str) -> re.Pattern[str]:
    return re.compile(r"\s+".join(map(re.escape, text.split())))
