"""How many mistakes below server-decision.cpp `check --family` catches, and whether it names their layer
and their operation.

    layer_mutation.py FOLDER [GLOB...]      with GLOBs, only the mistakes whose name, stage or layer matches one
    layer_mutation.py FOLDER N              every N-th

FOLDER keeps the build, and in results/ each mistake's report and output. Without GLOBs, a second run tries only
the mistakes that are not yet caught with exactly the right stage, or whose entry has changed. It exits 1 unless
every chosen mistake is caught, and no operation is misnamed.
"""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from deep_planting import Mistake, build, mistakes
from systemone_conformance.core.processes import cores
from systemone_conformance.reports.report import from_document
from systemone_conformance.reports.verdict import counts

sys.path.append(str(Path(__file__).parents[1] / "support"))
from stand_in_gpu import compile_back_end, server_with

EXACT, INCLUDED, MISSED = "right stage", "among others", "wrong stage"
SURVIVES, NOT_REACHED, NO_VERDICT = "survives", "not reached", "no verdict"
CAUGHT = (EXACT, INCLUDED, MISSED)
GRADES = (*CAUGHT, SURVIVES, NOT_REACHED, NO_VERDICT)
NAMINGS = NAMED, UNNAMED, MISNAMED = "named", "not named", "misnamed"
FEW = 3  # operations


@dataclass(frozen=True)
class Trial:
    """One run of the suite with one mistake on."""

    entry: str  # the mistake, as it then was
    status: int
    reached: bool
    stages: list[str]  # of the failures that count for the verdict
    causes: list[str]
    suspects: list[list[str]]  # the operations that each cause names


def kept(folder: Path, mistake: Mistake, suffix: str) -> Path:
    return folder / "results" / f"{mistake.name}.{suffix}"


def try_mistake(folder: Path, server: Path, mistake: Mistake) -> Trial:
    report, mark = kept(folder, mistake, "report.json"), kept(folder, mistake, "reached")
    report.unlink(missing_ok=True)
    mark.unlink(missing_ok=True)
    command = [sys.executable, "-m", "systemone_conformance", "check"]
    if mistake.devices:  # the trials for GPUs would take them many minutes
        server = server_with(folder / "stand-in-gpu.so", kept(folder, mistake, "sh"), mistake.devices, server=server)
        command += ["--case", "*.as-served", "--case", "replica.placement.*"]
    command += ["--server", server]
    command += ["--family", mistake.family, "--jobs", "1", "--timeout", "10", "--json", report]
    environment = {**os.environ, "MUTANT": mistake.name, "MUTANT_REACHED": str(mark)}
    environment["OMP_WAIT_POLICY"] = "passive"  # several servers share the cores, and threads that spin would crawl
    with kept(folder, mistake, "log").open("w") as log:
        status = subprocess.run(command, env=environment, stdout=log, stderr=subprocess.STDOUT).returncode
    results = from_document(json.loads(report.read_text())).results if report.exists() else []
    failures = [result for result in results if counts(result) and result.outcome == "fail"]
    stages = sorted({failure.stage for failure in failures})
    causes = list(dict.fromkeys(failure.cause for failure in failures))
    suspects = {frozenset(each.partition(":")[0] for each in fault.suspects) for fault in failures if fault.suspects}
    trial = Trial(repr(mistake), status, mark.exists(), stages, causes, list(map(sorted, suspects)))
    kept(folder, mistake, "trial.json").write_text(json.dumps(asdict(trial)))
    return trial


def settled_trial(folder: Path, mistake: Mistake) -> Trial | None:
    """An earlier run's, if it leaves nothing to improve."""
    file = kept(folder, mistake, "trial.json")
    if file.exists():
        trial = Trial(**json.loads(file.read_text()))
        if trial.entry == repr(mistake) and grade(mistake, trial) == EXACT and naming(mistake, trial) != MISNAMED:
            return trial
    return None


def grade(mistake: Mistake, trial: Trial) -> str:
    if trial.status == 0:
        return SURVIVES if trial.reached else NOT_REACHED
    # A run that is incomplete, could not start, or failed before the mistake had any part in it proves nothing.
    if not trial.stages or not trial.reached:
        return NO_VERDICT
    if trial.stages == [mistake.stage]:
        return EXACT
    return INCLUDED if mistake.stage in trial.stages else MISSED


def naming(mistake: Mistake, trial: Trial) -> str:
    """One cause that has suspects and not the true operation among them is enough to mislead."""
    if any(set(each).isdisjoint(mistake.operation.split()) for each in trial.suspects):
        return MISNAMED
    return NAMED if any(len(each) <= FEW for each in trial.suspects) else UNNAMED


def described(mistake: Mistake, trial: Trial) -> str:
    found = grade(mistake, trial)
    if found in CAUGHT:
        causes = f"{len(trial.causes)} causes, first" if len(trial.causes) > 1 else "1 cause"
        text = f"caught, {found} ({', '.join(trial.stages)}); {causes}: {trial.causes[0]}"
        text += f"; {mistake.operation} is {naming(mistake, trial)}: {trial.suspects}" if mistake.operation else ""
    else:
        outcome = f"{NO_VERDICT} (exit status {trial.status})" if found == NO_VERDICT else SURVIVES
        text = f"{outcome}, line {'reached' if trial.reached else 'not reached'}"
    return f"{mistake.name} [{mistake.family}]: {text}"


def print_table(grades: dict[Mistake, str], titles: tuple[str, ...]) -> None:
    rows: dict[str, list[str]] = {}
    for mistake, found in grades.items():
        rows.setdefault(mistake.layer, []).append(found)
    rows["all"] = list(grades.values())
    print(f"\n{'layer':<12}", *(f"{title:>13}" for title in ("mistakes", *titles)))
    for layer, row in rows.items():
        print(f"{layer:<12}", *(f"{number:>13}" for number in (len(row), *map(row.count, titles))))


def matches(mistake: Mistake, globs: list[str]) -> bool:
    return any(fnmatchcase(text, glob) for text in (mistake.name, mistake.stage, mistake.layer) for glob in globs)


def main() -> int:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    folder, globs = Path(sys.argv[1]).absolute(), sys.argv[2:]
    chosen = [mistake for mistake in mistakes() if not globs or matches(mistake, globs)]
    if globs and globs[0].isdecimal():
        chosen = list(mistakes())[:: int(globs[0])]
    if not chosen:
        sys.exit(f"no mistake matches {' or '.join(globs)}")
    (folder / "results").mkdir(parents=True, exist_ok=True)
    server = build(folder)
    if any(mistake.devices for mistake in chosen):
        compile_back_end(folder)

    def trial_of(mistake: Mistake) -> Trial:
        earlier = None if globs else settled_trial(folder, mistake)
        return earlier or try_mistake(folder, server, mistake)

    grades, namings = {}, {}
    with ThreadPoolExecutor(cores()) as pool:
        for mistake, trial in zip(chosen, pool.map(trial_of, chosen), strict=True):
            grades[mistake] = grade(mistake, trial)
            if mistake.operation and grades[mistake] in CAUGHT:
                namings[mistake] = naming(mistake, trial)
            print(described(mistake, trial), flush=True)
    print_table(grades, GRADES)
    print_table(namings, NAMINGS)
    return 0 if all(found in CAUGHT for found in grades.values()) and MISNAMED not in namings.values() else 1


if __name__ == "__main__":
    sys.exit(main())
