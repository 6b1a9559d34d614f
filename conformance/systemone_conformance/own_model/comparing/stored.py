"""A snapshot as a file: JSON Lines, with a heading, a line for each request, and below it a line for each answer.

Nothing in it depends on the time or on a path, and one changed answer is one changed line.
"""

import json
import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path

from systemone_reference.values import QUESTION_TYPES, Json

from ...comparison.noise import Floor
from ...core.errors import CannotRun
from ...core.storage import write_text
from .records import Record, distribution

FORMAT = 1
KIND = "systemone-snapshot"
DIGITS = 6


@dataclass(frozen=True)
class Origin:
    """What gave the answers. Whatever is not known is None."""

    model: str | None = None
    sha256: str | None = None
    projector_sha256: str | None = None
    weights: str | None = None
    build: str | None = None
    taken_from: str | None = None  # "url", "gguf" or "original"

    def __str__(self) -> str:
        about = ", ".join(filter(None, [self.weights, self.sha256 and f"sha256 {self.sha256[:12]}"]))
        model = (self.model or "an unnamed model") + (f" ({about})" if about else "")
        return f"{model} on {self.build or 'an unknown build'}"


@dataclass(frozen=True)
class Snapshot:
    origin: Origin
    floor: Floor | None
    records: dict[str, Record] = field(default_factory=dict)  # by the request's key
    states: dict[str, str] = field(default_factory=dict)  # how each request's state starts, for whoever reads a diff


def write_snapshot(path: Path, snapshot: Snapshot) -> None:
    write_text(path, text_of(snapshot))


def text_of(snapshot: Snapshot) -> str:
    return "".join(json.dumps(line) + "\n" for line in _lines(snapshot))


def _lines(snapshot: Snapshot) -> Iterator[Json]:
    floor = snapshot.floor and {name: float(f"{value:.3g}") for name, value in asdict(snapshot.floor).items()}
    yield {"kind": KIND, "format": FORMAT, **asdict(snapshot.origin), "noise_floor": floor}
    for key, record in snapshot.records.items():
        heading = {"request": key, "state": snapshot.states.get(key, ""), "status": record.status}
        if record.status != 200:
            yield heading | {"refusal": record.refusal}
            continue
        yield heading | {"input_tokens": record.tokens, "answers": len(record.answers)}
        for name, answer in record.answers.items():
            line = {"question": name, "type": answer["type"]}
            if answer["type"] == "noul":
                line["noul"] = _rounded(answer["noul"])
            else:
                line["probabilities"] = {option: _rounded(p) for option, p in answer["probabilities"].items()}
            temperature = record.temperatures.get(name)
            yield line | ({"temperature": float(f"{temperature:.{DIGITS}g}")} if temperature else {})


def _rounded(p: float) -> float:
    """Both p and 1 - p keep their digits, since scores are their logarithms.

    >>> _rounded(0.123456789), _rounded(1.23456789e-9), _rounded(0.999876543219)
    (0.123457, 1.23457e-09, 0.999876543)
    """
    smaller = min(p, 1 - p)
    return round(p, DIGITS - 1 - math.floor(math.log10(smaller))) if smaller > 0 else p


def read_snapshot(path: Path) -> Snapshot:
    """Raises CannotRun for anything but a whole snapshot."""
    number = 0

    def values() -> Iterator[Json]:
        nonlocal number
        with path.open("rb") as file:
            for number, line in enumerate(file, start=1):  # noqa: B007 (it is for the message)
                if line.strip():
                    yield json.loads(line)

    if not is_snapshot(path):
        raise CannotRun(f"{path} is not a snapshot")
    try:
        lines = values()
        snapshot = _heading(next(lines), path)
        for line in lines:
            key = _typed(line["request"], str)
            snapshot.records[key], snapshot.states[key] = _record(line, lines), _typed(line["state"], str)
    except (ValueError, LookupError, TypeError, AttributeError, StopIteration, RecursionError, OverflowError):
        cure = "is it cut short, or is a merge unfinished? Restore it, or delete it and take it again"
        raise CannotRun(f"{path}, line {number}: the snapshot is damaged: {cure}") from None
    return snapshot


def is_snapshot(path: Path) -> bool:
    """It may yet be damaged."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(200)
    return KIND.encode() in start and not start.startswith(b"GGUF")


def _heading(line: Json, path: Path) -> Snapshot:
    if line["format"] != FORMAT:
        raise CannotRun(f"{path} is a snapshot of format {line['format']!r}, which needs a newer systemone-conformance")
    origin = Origin(**{name: _typed(line.get(name), str | None) for name in asdict(Origin())})
    floor = line.get("noise_floor")
    return Snapshot(origin, Floor(_positive(floor["here"]), _positive(floor["elsewhere"])) if floor else None)


def _record(line: Json, lines: Iterator[Json]) -> Record:
    if _typed(line["status"], int) != 200:
        return Record(line["status"], _typed(line["refusal"], str))
    record = Record(200, tokens=_typed(line["input_tokens"], int))
    for _ in range(line["answers"]):
        each = next(lines)
        name, numbers = _typed(each["question"], str), "noul" if each["type"] == "noul" else "probabilities"
        record.answers[name] = {"type": each["type"], numbers: each[numbers]}
        shares = distribution(record.answers[name]).values()
        if each["type"] not in QUESTION_TYPES or not shares or not all(-1e-6 <= p <= 1 + 1e-6 for p in shares):
            raise ValueError
        if "temperature" in each:
            record.temperatures[name] = _positive(each["temperature"])
    return record


def _typed(value: Json, kind: Json) -> Json:
    if not isinstance(value, kind):
        raise TypeError
    return value


def _positive(value: Json) -> float:
    if not 0 < value < math.inf:
        raise ValueError
    return float(value)
