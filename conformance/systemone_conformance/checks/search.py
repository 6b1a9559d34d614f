"""Running a property with hypothesis, to one finding."""

import zlib
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

import hypothesis
from hypothesis import strategies as st

from ..core.findings import FAIL, KNOWN, PASS, Finding, worst
from ..core.options import Settings

T = TypeVar("T")
SHRINK_STEPS = 150


class _Failed(Exception):
    pass


class _Enough(BaseException):
    """Not an Exception, so that hypothesis lets it through."""


def search(
    name: str, settings: Settings, strategy: st.SearchStrategy[T], trial: Callable[[T], Finding]
) -> tuple[Finding, T | None]:
    """The finding for all the examples, and the smallest failing example if there is one."""
    summary = Finding(PASS)
    failures: list[tuple[Finding, T]] = []
    steps = 0

    @hypothesis.seed(zlib.crc32(f"{settings.seed} {name}".encode()))
    @hypothesis.settings(
        max_examples=settings.examples,
        database=None,
        deadline=None,
        phases=[hypothesis.Phase.generate, hypothesis.Phase.shrink],
        suppress_health_check=list(hypothesis.HealthCheck),
        report_multiple_bugs=False,
        verbosity=hypothesis.Verbosity.quiet,
    )
    @hypothesis.given(strategy)
    def run(example: T) -> None:
        nonlocal summary, steps
        steps += bool(failures)
        if steps > SHRINK_STEPS:
            raise _Enough
        finding = trial(example)
        if finding.outcome == FAIL:
            failures.append((finding, example))
            raise _Failed
        # An input on which the server does exactly what a known divergence predicts has its own case.
        if finding.outcome != KNOWN:
            summary = worst([summary, finding])

    with suppress(_Failed, _Enough, hypothesis.errors.Flaky):
        run()
    return min(failures, key=lambda failure: len(failure[0].request)) if failures else (summary, None)
