"""Running a property with hypothesis, to one finding."""

import zlib
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

import hypothesis
from hypothesis import strategies as st
from hypothesis.configuration import set_hypothesis_home_dir
from systemone_reference.runtime.engine import cache_root

from ..core.findings import Failed, Finding, Known, NotJudged, finding_of, worst

T = TypeVar("T")
SHRINK_STEPS = 150
PASSED_OVER = 10  # for each example that is wanted

set_hypothesis_home_dir(cache_root().absolute() / "hypothesis")  # or it keeps its tables in the user's folder


class _Failed(Exception):
    pass


class _Enough(BaseException):
    """It is no Exception, so that hypothesis lets it through."""


def search(seed: str, examples: int, strategy: st.SearchStrategy[T], check: Callable[[T], Finding]) -> Finding:
    """This finds the smallest failure, or else the worst of the examples.

    An example that a known divergence accounts for shows nothing of the property, so another is drawn for it.
    """
    failures: list[Failed] = []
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
        finding = finding_of(check, example)
        if isinstance(finding, Failed):
            failures.append(finding)
            raise _Enough if finding.fatal else _Failed  # each step would wait for a crash or a time-out again
        (known if isinstance(finding, Known) else judged).append(finding)
        hypothesis.assume(not isinstance(finding, Known))

    with suppress(_Failed, _Enough, hypothesis.errors.Flaky, hypothesis.errors.Unsatisfiable):
        run()
    if failures:
        return min(failures, key=lambda failure: (not failure.fatal, len(failure.request)))
    if not judged or len(known) >= PASSED_OVER * examples:
        why = "a known divergence accounts for nearly every generated example"
        return NotJudged(why, request=known[0].request if known else "", unchecked="some properties")
    return worst(judged)
