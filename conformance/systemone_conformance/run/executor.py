"""The one executor: shares the checks out among workers, and gathers a finding for each."""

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
from contextlib import closing
from dataclasses import replace
from itertools import count, groupby
from pathlib import Path

from ..checks.check import Check
from ..core.checks import CheckId
from ..core.findings import NOT_JUDGED, Finding
from ..core.options import Options
from ..core.processes import cores
from ..diagnosis.naming import would_differ
from ..diagnosis.root_causes import folded
from ..oracle.answers import Oracle
from ..targets.survey import PROBES, Survey
from .sharing import Findings, run_sharing
from .worker import Worker

MOST_ON_A_GPU = 4  # each server takes some of its memory
Batch = list[Check]  # checks that one worker runs in a row

_worker: Worker  # in each process of the pool


def execute(
    checks: Sequence[Check], options: Options, survey: Survey, folder: Path, update: Callable[[int], None]
) -> list[Finding]:
    """In the order of `checks`. `update` is told how many are done."""
    found = run_sharing(checks, lambda some: _execute(some, options, survey, folder, update, len(checks)))
    setups = {check.id: replace(check.setup, replica=None) for check in checks}
    with closing(Oracle(options, survey.revision.judged_by, survey.edition)) as oracle:

        def differs(check: CheckId, request: str, cause: str, other: str) -> bool:
            setup = setups[check]
            is_known = setup.projector in (None, "both", "vision")
            return is_known and would_differ(oracle.model(setup), request, cause, other)

        found = folded(found, differs)
    return [found[check.id] for check in checks]


def _execute(
    checks: list[Check], options: Options, survey: Survey, folder: Path, update: Callable[[int], None], total: int
) -> Findings:
    jobs, settled = _jobs(options, survey), total - len(checks)
    batches = _batches(checks, jobs)
    if min(jobs, len(batches)) <= 1:
        done = count(settled + 1)
        with closing(Worker(options, survey, folder)) as worker:
            findings = _run(worker, checks, lambda: update(next(done)))
        return {check.id: finding for check, finding in zip(checks, findings, strict=True)}

    found: Findings = {}
    # A forked worker has nothing to import. Elsewhere than on Linux, forking is not safe.
    context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    pool = ProcessPoolExecutor(min(jobs, len(batches)), context, _start_worker, (options, survey, folder))
    others = set(multiprocessing.active_children())
    try:
        pending = {pool.submit(_run_in_worker, batch): batch for batch in batches}
        for future in as_completed(pending):
            try:
                found |= zip((check.id for check in pending[future]), future.result(), strict=True)
            except BrokenProcessPool:
                break
            update(settled + len(found))
        pool.shutdown()
    finally:
        for process in set(multiprocessing.active_children()) - others:  # after Ctrl-C; their servers end with them
            process.kill()
        pool.shutdown(cancel_futures=True)
    lost = Finding(NOT_JUDGED, cause="a process of the suite died before this check: is there enough memory?")
    return {check.id: found.get(check.id, lost) for check in checks}


def _jobs(options: Options, survey: Survey) -> int:
    if survey.scope != PROBES:
        return 1
    return options.jobs or (min(cores(), MOST_ON_A_GPU) if survey.description.build.on_device else cores())


def _batches(checks: Sequence[Check], jobs: int) -> list[Batch]:
    """A family stays on one worker, which then measures it once. The last are split, so that all end together."""
    families = [list(group) for _, group in groupby(checks, lambda check: check.setup.family)]
    whole, last = families[:-jobs], families[-jobs:]
    parts = [part for family in last for part in _parts(family)]
    return whole + sorted(parts, key=_effort, reverse=True)


def _effort(batch: Batch) -> int:
    """In the time of a recorded case. Most of the others ask several requests, or the reference."""
    return sum(1 if check.recorded else 50 if check.trial else 10 for check in batch)


def _parts(family: Batch) -> Iterator[Batch]:
    for _, group in groupby(family, lambda check: (check.setup, check.recorded)):
        yield list(group)


def _run(worker: Worker, batch: Batch, tick: Callable[[], None] = lambda: None) -> list[Finding]:
    setups = groupby(batch, lambda check: check.setup)
    return [finding for _, group in setups for finding in worker.run(list(group), tick=tick)]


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


def _run_in_worker(batch: Batch) -> list[Finding]:
    try:
        return _run(_worker, batch)
    finally:
        _worker.stop_servers()
