"""Running a property with hypothesis, to one finding."""

import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

import hypothesis
from hypothesis import strategies as st
from hypothesis.configuration import set_hypothesis_home_dir
from systemone_reference.runtime.engine import cache_root

from ..core.findings import FAIL, KNOWN, NOT_JUDGED, Finding, worst

T = TypeVar("T")
SHRINK_STEPS = 150
PASSED_OVER = 10  # for each example that is wanted

set_hypothesis_home_dir(cache_root().absolute() / "hypothesis")  # or it keeps its tables in the user's folder


class _Failed(Exception):
    pass


class _Enough(BaseException):
    """Not an Exception, so that hypothesis lets it through."""


def search(seed: str, examples: int, strategy: st.SearchStrategy[T], trial: Callable[[T], Finding]) -> Finding:
    """The smallest failure, or else the worst of the examples.

    An example that a known divergence accounts for shows nothing of the property, so another is drawn for it.
    """
    failures: list[Finding] = []
    judged: list[Finding] = []
    known: list[Finding] = []
    steps_since_failing = 0

    @hypothesis.seed(zlib.crc32(seed.encode()))
    @hypothesis.settings(
        max_examples=examples,
        database=None,
        deadline=None,
        derandomize=False,
        phases=[hypothesis.Phase.generate, hypothesis.Phase.shrink],
        suppress_health_check=list(hypothesis.HealthCheck),
        report_multiple_bugs=False,
        verbosity=hypothesis.Verbosity.quiet,
    )
    @hypothesis.given(strategy)
    def run(example: T) -> None:
        nonlocal steps_since_failing
        if failures:
            steps_since_failing += 1
        if steps_since_failing > SHRINK_STEPS or (not failures and len(known) >= PASSED_OVER * examples):
            raise _Enough
        finding = trial(example)
        if finding.outcome == FAIL:
            failures.append(finding)
            raise _Enough if finding.fatal else _Failed  # each step would wait for a crash or a time-out again
        (known if finding.outcome == KNOWN else judged).append(finding)
        hypothesis.assume(finding.outcome != KNOWN)

    with suppress(_Failed, _Enough, hypothesis.errors.Flaky, hypothesis.errors.Unsatisfiable):
        run()
    if failures:
        return min(failures, key=lambda failure: (not failure.fatal, len(failure.request)))
    if not judged or len(known) >= PASSED_OVER * examples:
        cause = "a known divergence accounts for nearly every generated example"
        example = known[0] if known else Finding(NOT_JUDGED)
        return replace(example, outcome=NOT_JUDGED, cause=cause, divergences=(), unchecked="some properties")
    return worst(judged)
