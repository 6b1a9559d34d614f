"""Which requests are held out from the fit: those of a given test split, or else a share chosen by content."""

from collections import Counter
from collections.abc import Sequence

from .row import MISSING, Row, fields_found, paths_in, pick, plain, quoted

SPLITS = ("split", "partition", "set")
TESTS = ("test", "testing", "held out", "heldout", "held-out", "holdout")
VALIDATIONS = ("validation", "valid", "val", "dev", "eval")  # held out if there is no test split
HELD_OUT = 0.3


def find_split(sample: Sequence[Row], flag: str | None) -> str | None:
    """The field that names each row's split. Raises ValueError."""
    if flag:
        if all(pick(row.fields, flag) is MISSING for row in sample):
            raise ValueError(f"--split {flag!r} is not in it: {fields_found(sample)}")
        return flag
    paths = [path for path in paths_in(sample, 2) if not path.lower().startswith(("state.", "questions.", "labels."))]
    found = [path for path in paths if plain(path) in SPLITS] or [p for p in paths if p.lower().endswith(".split")]
    if len(found) > 1:
        raise ValueError(f"the split could be {quoted(found)}: add --split FIELD")
    return found[0] if found else None


def split_of(row: Row, path: str | None) -> str:
    name = pick(row.fields, path) if path else row.part
    return "" if name is None or name is MISSING else plain(str(name)[:100])


def held_out_splits(counts: Counter[str]) -> list[str]:
    """Nothing, unless that leaves rows on both sides.

    >>> held_out_splits(Counter(train=8, dev=1, test=1)), held_out_splits(Counter(train=8, dev=1))
    (['test'], ['dev'])
    >>> held_out_splits(Counter(dev=9))
    []
    """
    chosen = [name for name in counts if name in TESTS] or [name for name in counts if name in VALIDATIONS]
    return chosen if len(chosen) < len(counts) else []


def held_out_by_content(checksum: int) -> bool:
    """So the split ignores the order of the rows, and adding rows moves none."""
    return checksum % 1000 < 1000 * HELD_OUT
