"""The sums of `compare`."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict
from statistics import fmean

from systemone_reference.values import Json

from ...comparison.pairs import Pair

LENGTHS = (64, 128, 256, 512, 1024, 4096)


def sums(pairs: Sequence[Pair]) -> dict[str, Json]:
    by_type = defaultdict(list)
    by_length = defaultdict(list)
    for pair in sorted(pairs, key=lambda pair: pair.tokens):
        length = next((f"up to {n} tokens" for n in LENGTHS if pair.tokens <= n), f"over {LENGTHS[-1]} tokens")
        by_type[pair.type].append(pair)
        by_length[length].append(pair)
    return {
        "all": _totals(pairs),
        "by_type": {name: _totals(found) for name, found in sorted(by_type.items())},
        "by_length": {name: _totals(found) for name, found in by_length.items()},
        "flips": [asdict(pair) for pair in pairs if pair.flips],
        "crossings": [asdict(pair) for pair in pairs if pair.crossed],
    }


def _totals(pairs: Sequence[Pair]) -> dict[str, float]:
    drifts = [pair.drift for pair in pairs] or [0.0]
    return {
        "questions": len(pairs),
        "mean_drift": fmean(drifts),
        "drift": max(drifts),
        "flips": sum(pair.flips for pair in pairs),
        "crossings": sum(bool(pair.crossed) for pair in pairs),
        "flips_within_noise": sum(pair.flips and pair.within_noise for pair in pairs),
        "crossings_within_noise": sum(bool(pair.crossed) and pair.within_noise for pair in pairs),
    }
