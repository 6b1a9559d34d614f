"""How many planted mistakes the default checks catch in the real server. Run by `tox -e mutation`.

    mutation.py FOLDER [N]      with N, only every N-th mutant

One run of the suite records which checks each mutant would affect. Each mutant is then switched on, and
those checks run until one fails. In that family they then run again with their diagnosis, which grading.py
holds against what the server really did. FOLDER keeps the build and which check catches each mutant, so a
second run hunts only the survivors.
"""

import json
import os
import pickle
import random
import sys
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import cache
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from unittest.mock import patch

from grading import GRADES, Inside, graded
from planting import Mutant, function_lines, plant
from relink import relink, server_source
from systemone_conformance.core.findings import Failed, NotJudged, Passed, Unsupported
from systemone_conformance.core.options import Options
from systemone_conformance.core.processes import USER_ENVIRONMENT, cores
from systemone_conformance.core.spool import Spool
from systemone_conformance.run.executor import execute
from systemone_conformance.run.plan import chosen_checks
from systemone_conformance.run.surveying import survey
from systemone_conformance.run.worker import Worker

FOLDER = Path(sys.argv[1]).absolute()
OPTIONS = Options(server=FOLDER / "llama-server", timeout=10, jobs=1, no_replicas=True)
FEW_CHECKS, FEW_FAMILIES = 150, 3  # a mutant that affects more checks is tried on this many families
LAST_WORDS = 'SLT_DBG(slot, "%s", "sending decision result'  # of the function that has the scores


def build() -> list[Mutant]:
    mutants: list[Mutant] = []
    decision, context = server_source("server-decision.cpp"), server_source("server-context.cpp")
    decision = plant("server-decision.cpp", decision, range(1, decision.count("\n")), mutants)
    for opening in ("void send_decision(", "this->post_systemone ="):
        context = plant("server-context.cpp", context, function_lines(context, opening), mutants)
    context = context.replace(LAST_WORDS, f"dump(res->index, slot.task->tokens, res->scores); {LAST_WORDS}")
    FOLDER.mkdir(parents=True, exist_ok=True)
    sources = {"server-decision.cpp": decision, "server-context.cpp": context}
    header = Path(__file__).with_name("mutants.h").absolute()
    relink(FOLDER, sources, ("-O0", "-include", str(header)), limits="ulimit -d 2000000")  # some mutants never stop
    return mutants


@cache
def planned():
    """The survey and the checks by id, with no mutant on. The pool's processes inherit them."""
    folder = Path(mkdtemp(dir=FOLDER))
    found = survey(OPTIONS, folder)
    return found, {str(check.id): check for check in chosen_checks(OPTIONS, found, Spool())}


@contextmanager
def working(**variables):
    """A worker whose servers get these variables. Nothing is diagnosed: only the verdict counts here."""
    with (
        TemporaryDirectory(dir=FOLDER) as folder,
        patch.dict(USER_ENVIRONMENT, variables),
        closing(Worker(OPTIONS, planned()[0], Path(folder))) as worker,
    ):
        yield worker, lambda check: next(worker.run([check])).finding


def trace(family: str) -> dict[int, list[str]]:
    file = FOLDER / f"trace-{family}"
    file.write_bytes(bytes(4096))
    affected, at_start = defaultdict(list), {}
    with file.open("r+b", buffering=0) as marks, working(MUTANT_TRACE=str(file)) as (worker, run):

        def taken() -> set[int]:
            found = {n for n, byte in enumerate(os.pread(marks.fileno(), 4096, 0)) if byte}
            os.pwrite(marks.fileno(), bytes(4096), 0)
            return found

        for check in [check for check in planned()[1].values() if check.setup.family == family]:
            if check.setup not in at_start:  # what a mutant does to loading can show in any later check
                worker.servers.close()
                taken()
                run(replace(check, run=lambda context: Passed()))
                at_start[check.setup] = taken()
            finding = run(check)
            assert not isinstance(finding, Failed), (check.id, finding)
            for n in taken() | at_start[check.setup]:
                affected[n].append(str(check.id))
    return affected


def hunt(task: tuple[int, list[str]]) -> str | None:
    """The first check that keeps the run from passing with the mutant on, after its outcome."""
    number, names = task
    with working(MUTANT=str(number)) as (_, run):
        for check in (planned()[1][name] for name in names):
            finding = run(check)
            is_lacking = isinstance(finding, Unsupported) and not finding.optional
            if check.id.binding and (is_lacking or isinstance(finding, Failed | NotJudged)):
                return f"{'fail' if isinstance(finding, Failed) else 'unjudged'} {check.id}"
    return None


def diagnose(task: tuple[int, list[str]]) -> tuple[str, list[str]]:
    """The grade of the report on these checks, and a line for each of its causes."""
    number, names = task
    found, checks = planned()[0], [planned()[1][name] for name in names]
    with TemporaryDirectory(dir=FOLDER) as folder:
        with patch.dict(USER_ENVIRONMENT, MUTANT=str(number)):
            judged = execute(checks, OPTIONS, found, Path(folder), lambda done: None)
        return graded(judged, Inside(OPTIONS, found, Path(folder), number))


def in_its_family(caught_by: str, names: list[str]) -> list[str]:
    """The affected checks of the family that caught it. No other check of `check --family` could fail."""
    family = caught_by.split()[1].split("/")[0]
    return [name for name in names if name.split("/")[0] == family]


def shortlist(number: int, names: list[str]) -> list[str]:
    """The affected checks of a few of the affected families, as `check --family` would run them."""
    families = list(dict.fromkeys(name.split("/")[0] for name in names))
    if len(names) > FEW_CHECKS:
        families = random.Random(number).sample(families, min(len(families), FEW_FAMILIES))
    return sorted(
        (name for name in names if name.split("/")[0] in families), key=lambda name: name.endswith("generated")
    )


def main() -> None:
    mutants = build()
    found = planned()[0]
    results = FOLDER / "caught.json"
    caught = {int(n): name for n, name in json.loads(results.read_text()).items()} if results.exists() else {}
    affected = defaultdict(list)
    with ProcessPoolExecutor(cores(), get_context("fork")) as pool:
        traces = FOLDER / "traces.pickle"
        if not traces.exists():
            traces.write_bytes(pickle.dumps(list(pool.map(trace, [f for f in found.families if f != "json"]))))
        for part in pickle.loads(traces.read_bytes()):
            for number, names in part.items():
                affected[number] += names
        sample = range(0, len(mutants), int(sys.argv[2]) if sys.argv[2:] else 1)
        wanted = [n for n in reversed(sample) if n not in caught]
        for number, name in zip(wanted, pool.map(hunt, [(n, shortlist(n, affected[n])) for n in wanted]), strict=True):
            if name:
                caught[number] = name
                results.write_text(json.dumps(caught))
            else:
                mutant, state = mutants[number], "survives" if affected[number] else "has no effect"
                print(
                    f"{number} {state}: {mutant.file}:{mutant.line}: {mutant.change}: {mutant.text[:120]}", flush=True
                )
        failed = [n for n in sample if caught.get(n, "").startswith("fail")]
        tasks, grades, counts = [(n, in_its_family(caught[n], affected[n])) for n in failed], Counter(), Counter()
        for number, (grade, causes) in zip(failed, pool.map(diagnose, tasks), strict=True):
            grades[grade] += 1
            counts[len(causes)] += 1
            mutant = mutants[number]
            print(f"{number} {grade}: {mutant.file}:{mutant.line}: {mutant.change}: {mutant.text[:100]}")
            print("".join(f"    {cause}\n" for cause in causes), end="", flush=True)
    print(f"Of {len(sample)} mutants:", dict(Counter(caught.get(n, "survive").split()[0] for n in sample)))
    print(f"Of the {len(failed)} that fail:", {grade: grades[grade] for grade in GRADES})
    print("By the number of causes in the report:", dict(sorted(counts.items())))


if __name__ == "__main__":
    main()
