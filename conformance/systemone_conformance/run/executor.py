"""The one executor: it has workers run the checks, then diagnose the failures, and then finds their root causes."""

import multiprocessing
import os
import shutil
import signal
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from contextlib import closing, suppress
from itertools import groupby
from pathlib import Path
from typing import Any

from ..checks.check import Check, Judged
from ..core.findings import Failed, NotJudged
from ..core.options import Options
from ..core.processes import cores
from ..diagnosis.root_causes import with_root_causes
from ..oracle.answers import Oracle
from ..targets.survey import Survey
from .sharing import ById, run_sharing
from .worker import Worker, settles_a_bisect

MOST_ON_A_GPU = 4  # each server takes some of its memory
LOST = NotJudged("a process of the suite died before this check: is there enough memory?")
Batch = list[Check]  # checks that one worker runs in a row
Task = Callable[[Worker, Any], Iterator[Judged]]  # a method of Worker, which is given a batch

_worker: Worker  # in each process of the pool


class _Settled(Exception):
    """One failure is all that `git bisect` needs."""


def execute(
    checks: Sequence[Check], options: Options, survey: Survey, folder: Path, update: Callable[[int], None]
) -> list[Judged]:
    """The results are in the order of `checks`. `update` is told how many are done."""
    start = options, survey, folder

    def run_and_diagnose(some: list[Check]) -> ById:
        found = {check.id: Judged(check, LOST, check.setup) for check in some}
        done = len(checks) - len(some)
        for jobs, group in _in_turns(some, options, survey):
            for judged in _spread(Worker.run, _batches(group, jobs), jobs, start):
                found[judged.check.id] = judged
                update(done := done + 1)
                if settles_a_bisect(judged, options):
                    raise _Settled(judged)
            # These batches do not depend on the number of jobs or on which is quicker, so neither does the report.
            failures = (found[check.id] for check in group if isinstance(found[check.id].finding, Failed))
            kinds = groupby(failures, lambda judged: (judged.setup.family, bool(judged.check.trial)))
            diagnosed = _spread(Worker.diagnose, [list(each) for _, each in kinds if not options.bisect], jobs, start)
            found |= {judged.check.id: judged for judged in diagnosed}
        return found

    try:
        found = run_sharing(checks, run_and_diagnose)  # a result is shared only once its cause is known
    except _Settled as settled:
        return list(settled.args)
    with closing(Oracle(options, survey.revision.judged_by, survey.probe_format)) as oracle:
        for _, family in groupby(checks, lambda check: check.setup.family):
            found |= {each.check.id: each for each in with_root_causes([found[check.id] for check in family], oracle)}
    return [found[check.id] for check in checks]


def _in_turns(checks: Sequence[Check], options: Options, survey: Survey) -> Iterator[tuple[int, list[Check]]]:
    """This gives groups of checks, each after its number of jobs. Threads that must share a core are very slow."""
    said = survey.description

    def jobs(threads: int | None) -> int:
        fitting = min(cores(), MOST_ON_A_GPU) if said.build.on_device else max(1, cores() // (threads or 1))
        return (options.jobs or fitting) if survey.generates else 1

    generated = [check for check in checks if not check.setup.is_own]
    yield jobs(survey.usual.threads), [check for check in generated if not check.setup.is_as_served]
    yield jobs(said.settings.threads), [check for check in generated if check.setup.is_as_served]
    yield 1, [check for check in checks if check.setup.is_own]


def _spread(task: Task, batches: Sequence[Any], jobs: int, start: tuple[Options, Survey, Path]) -> Iterator[Judged]:
    """If a process dies, the results that are still missing never come."""
    if min(jobs, len(batches)) <= 1:
        with closing(Worker(*start)) as worker:
            yield from (judged for batch in batches for judged in task(worker, batch))
        return
    # A forked worker has nothing to import. Elsewhere than on Linux, forking is not safe.
    context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    pool = ProcessPoolExecutor(min(jobs, len(batches)), context, _start_worker, start)
    others = set(multiprocessing.active_children())
    try:
        with suppress(BrokenProcessPool):
            for future in as_completed([pool.submit(_run_in_worker, task, batch) for batch in batches]):
                yield from future.result()
        pool.shutdown()
    finally:
        for process in set(multiprocessing.active_children()) - others:  # after Ctrl-C; their servers end with them
            process.kill()
        pool.shutdown(cancel_futures=True)


def _batches(checks: Sequence[Check], jobs: int) -> list[Batch]:
    """A family stays on one worker, which then measures it once. The last are split, so that all end together."""
    families = [list(group) for _, group in groupby(checks, lambda check: check.setup.family)]
    last = (check for family in families[-jobs:] for check in family)
    parts = [list(group) for _, group in groupby(last, lambda check: (check.setup, check.recorded))]
    return families if jobs == 1 else families[:-jobs] + sorted(parts, key=_effort, reverse=True)


def _effort(batch: Batch) -> int:
    """The unit is the time of a recorded case. Most of the others ask several requests, or the reference."""
    return sum(1 if check.recorded else 50 if check.trial else 10 for check in batch)


def _start_worker(options: Options, survey: Survey, folder: Path) -> None:
    global _worker

    def end_with_parent() -> None:
        parent = multiprocessing.parent_process()
        assert parent
        parent.join()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles it
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=end_with_parent, daemon=True).start()
    own = Path(tempfile.mkdtemp(dir=folder))
    shutil.copymode(folder, own)  # a server in a container may run as another user
    _worker = Worker(options, survey, own)


def _run_in_worker(task: Task, batch: Any) -> list[Judged]:
    with closing(_worker.servers):
        return list(task(_worker, batch))
