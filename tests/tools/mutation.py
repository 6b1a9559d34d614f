"""How many planted mistakes the default checks catch in the real server. Run by `tox -e mutation`.

    mutation.py FOLDER [N]      with N, only every N-th mutant

One run of the suite records which checks each mutant would affect. Each mutant is then switched on, and
those checks run until one fails. FOLDER keeps the build and the results, so a second run tries only
the survivors.
"""

import json
import os
import pickle
import random
import sys
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import cache
from pathlib import Path
from tempfile import mkdtemp

from planting import Mutant, function_lines, plant
from relink import relink, server_source
from systemone_conformance.checks.bench import Judge
from systemone_conformance.checks.check import execute
from systemone_conformance.core.options import Settings
from systemone_conformance.core.processes import cores
from systemone_conformance.run.plan import chosen_checks
from systemone_conformance.run.survey import survey

FOLDER = Path(sys.argv[1]).absolute()
FEW_CHECKS, FEW_FAMILIES = 150, 2  # a mutant that affects more checks is tried on this many families


def build() -> list[Mutant]:
    mutants: list[Mutant] = []
    decision, context = server_source("server-decision.cpp"), server_source("server-context.cpp")
    decision = plant("server-decision.cpp", decision, range(1, decision.count("\n")), mutants)
    for opening in ("void send_decision(", "this->post_systemone ="):
        context = plant("server-context.cpp", context, function_lines(context, opening), mutants)
    if not (FOLDER / "llama-server").exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        sources = {"server-decision.cpp": decision, "server-context.cpp": context}
        header = Path(__file__).with_name("mutants.h").absolute()
        relink(FOLDER, sources, ("-O0", "-include", str(header)), limits="ulimit -d 2000000")  # some mutants never stop
    return mutants


@cache
def bench() -> tuple[Judge, dict]:
    """Each worker has one. Diagnosis is switched off: only the verdict counts here."""
    found = pickle.loads((FOLDER / "survey.pickle").read_bytes())
    judge = Judge(found, Path(mkdtemp(dir=FOLDER)))
    assess = judge.assess
    judge.assess = lambda setup, request, expected, got, *_, **__: assess(setup, request, expected, got, False)
    return judge, {check.id: check for check in chosen_checks(found)}


def trace(family: str) -> dict[int, list[str]]:
    judge, checks = bench()
    file = judge.bench.folder / "trace"
    file.write_bytes(bytes(4096))
    os.environ["MUTANT_TRACE"] = str(file)
    affected, at_start = defaultdict(list), {}
    with file.open("r+b", buffering=0) as marks:

        def taken() -> set[int]:
            found = {n for n, byte in enumerate(os.pread(marks.fileno(), 4096, 0)) if byte}
            os.pwrite(marks.fileno(), bytes(4096), 0)
            return found

        for check in [check for check in checks.values() if check.setup.family == family]:
            if check.setup not in at_start:  # what a mutant does to loading can show in any later check
                judge.margin(check.setup)
                judge.bench.close()
                taken()
                execute(replace(check, run=lambda judge, setup: judge.bench.server(setup)), judge)
                at_start[check.setup] = taken()
            finding = execute(check, judge)
            assert finding.outcome != "fail", (check.id, finding)
            for n in taken() | at_start[check.setup]:
                affected[n].append(check.id)
    judge.bench.close()
    del os.environ["MUTANT_TRACE"]
    return affected


def hunt(task: tuple[int, list[str]]) -> str | None:
    """The first check that keeps the run from passing with the mutant on, after its outcome."""
    number, names = task
    judge, checks = bench()
    os.environ["MUTANT"] = str(number)
    judge.bench = type(judge.bench)(judge.survey, judge.bench.folder)
    judge._margins.clear()
    try:
        for name in names:
            finding = execute(checks[name], judge)
            if not finding.fine and not finding.optional and "/advisory." not in name:
                return f"{finding.outcome} {name}"
        return None
    finally:
        judge.bench.close()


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
    found = survey(Settings(server=FOLDER / "llama-server", timeout=10), Path(mkdtemp(dir=FOLDER)))
    (FOLDER / "survey.pickle").write_bytes(pickle.dumps(found))
    results = FOLDER / "caught.json"
    caught = {int(n): name for n, name in json.loads(results.read_text()).items()} if results.exists() else {}
    affected = defaultdict(list)
    with ProcessPoolExecutor(cores()) as pool:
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
    print(f"Of {len(sample)} mutants:", dict(Counter(caught.get(n, "survive").split()[0] for n in sample)))


if __name__ == "__main__":
    main()
