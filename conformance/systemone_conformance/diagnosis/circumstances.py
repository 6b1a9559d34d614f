"""Whether a request to a probe is wrong only sometimes: by chance, beside other requests, or on a device."""

from dataclasses import replace
from itertools import takewhile

from ..checks.context import CheckContext
from ..comparison.compare import Comparison
from ..core import causes
from ..core.causes import Cause
from ..core.setups import USUAL, Setup

REPEATS = 24


def is_right_on(setup: Setup, context: CheckContext, request: str, seen: Comparison | None) -> bool:
    """`seen` is None after a crash, and then any reply is right."""
    got = context.servers.try_send(setup, request)
    return replace(seen, got=got).within(seen.tolerance.with_doubt).agrees if seen else bool(got.status)


def only_in_company(context: CheckContext, request: str, seen: Comparison | None, circumstance: str) -> Cause | None:
    """`circumstance` is that of the check, if it has one."""
    if not circumstance:
        return None
    context.servers.close()
    is_right_alone = is_right_on(replace(context.setup, settings=USUAL), context, request, seen)
    return causes.ONLY_WHEN.of(circumstance) if is_right_alone else None


def only_on_the_device(context: CheckContext, request: str, seen: Comparison | None) -> Cause | None:
    build, restarts = context.survey.description.build, context.survey.target.capabilities.restarts
    if build.on_device and restarts and is_right_on(replace(context.setup, on_cpu=True), context, request, seen):
        return causes.ON_DEVICE.of(build.device)
    return None


def is_wrong_by_chance(context: CheckContext, request: str, seen: Comparison) -> bool:
    """Two fresh servers get the request many times. A fault that needs earlier requests is alike on both."""

    def gaps() -> list[float]:
        context.servers.close()
        replies = (replace(seen, got=context.servers.try_send(context.setup, request)) for _ in range(REPEATS))
        return [each.gap for each in takewhile(lambda each: each.samples, replies)]

    pairs, allowed = list(zip(gaps(), gaps(), strict=False)), seen.tolerance.with_doubt
    context.servers.close()
    return any(min(pair) <= allowed < max(pair) / 2 for pair in pairs)
