"""A snapshot as a file: JSON Lines, with a heading, a line for each request, and below it a line for each answer.

Nothing in it depends on the time or on a path, and one changed answer is one changed line. A publisher's own code
may write the shorter form that docs/publisher.md has, with a request and its answers in one line.
"""

import hashlib
import json
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass, field
from fileinput import FileInput
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, ValidationError, convert
from systemone_fixtures.models.header import is_gguf
from systemone_reference import Reply
from systemone_reference.values import Json

from ..comparison.noise import Floor
from ..comparison.pairs import UNRECORDED
from ..comparison.replies import error_message, tokens_in
from ..core.options import Fields
from ..core.terminal import CannotRun

FORMAT = 1
KIND = "systemone-snapshot"
DIGITS = 6
FIELDS = {"request", "state", "body", "prompts", "tokens", "status", "refusal", "input_tokens", "answers"}
Share = Annotated[float, Meta(ge=-1e-6, le=1 + 1e-6)]
Positive = Annotated[float, Meta(gt=0, le=1e300)]


@dataclass(frozen=True)
class Origin:
    model: str | None = None
    sha256: str | None = None
    projector_sha256: str | None = None
    weights: str | None = None
    build: str | None = None
    taken_from: str | None = None  # "url", "gguf" or "original"

    @property
    def runs_on(self) -> str:
        """A snapshot may be from another machine."""
        return "recorded" if self.taken_from in ("gguf", "original") else "url"

    def __str__(self) -> str:
        about = ", ".join(filter(None, [self.weights, self.sha256 and f"sha256 {self.sha256[:12]}"]))
        model = (self.model or "an unnamed model") + (f" ({about})" if about else "")
        return f"{model} on {self.build or 'an unknown build'}"


class Recorded(Struct, frozen=True):
    """This is what a snapshot has of a request."""

    state: str = ""  # how it starts, for whoever reads a diff
    body: str | dict[str, Any] = ""  # all of it, if that was asked for
    prompts: tuple[str, ...] = ()  # these two come from a publisher's own code
    tokens: tuple[tuple[int, ...], ...] = ()
    line: int = 0

    @property
    def text(self) -> str:
        return self.body if isinstance(self.body, str) else json.dumps(self.body)


@dataclass(frozen=True)
class Snapshot:
    origin: Origin
    floor: Floor | None
    replies: dict[str, Reply] = field(default_factory=dict)  # by the request's key
    requests: dict[str, Recorded] = field(default_factory=dict)

    @property
    def texts(self) -> set[tuple[str, str]]:
        """This is all that it shows of its requests."""
        return {(key, kept.text) for key, kept in self.requests.items()}

    def reply_to(self, request: str) -> Reply:
        return self.replies.get(key_of(request), UNRECORDED)


class _Answer(Struct):
    question: str
    type: Literal["choice", "score", "noul"]
    noul: Share = 0
    probabilities: Annotated[dict[str, Share], Meta(min_length=1)] = {}
    temperature: Positive = 1


def requests_of(snapshots: Iterable[Snapshot | None], fields: Fields) -> list[Recorded]:
    """These stand in for --requests."""
    if fields != Fields():
        raise CannotRun("--request, --state, --questions and --encoding describe --requests FILE, so they need it")
    for snapshot in filter(None, snapshots):
        if whole := [each for each in snapshot.requests.values() if each.body]:
            return whole
    raise CannotRun("give --requests FILE: only a snapshot that was taken --with-requests has its own")


def key_of(request: str) -> str:
    """Layout and escapes make no other request. The order of keys does, and so does 1.50 for 1.5.

    >>> key_of('{"a": "\\\\u00e9"}') == key_of('{"a":"é"}'), key_of('{"a":1.5}') == key_of('{"a":1.50}')
    (True, False)
    """

    def number(text: str) -> object:
        return {"number": text}  # every object of the request has the one key "", so none looks like this

    try:
        parts = json.loads(request, parse_float=number, parse_int=number, object_pairs_hook=lambda pairs: {"": pairs})
        text = json.dumps(parts)
    except (ValueError, RecursionError):
        text = ascii(request)
    return hashlib.sha256(text.encode()).hexdigest()[:20]


def refusal_in(reply: Reply) -> str:
    return "" if reply.status == 200 else f"{reply.status}: {error_message(reply)}"


def file_text(snapshot: Snapshot) -> str:
    floor = snapshot.floor and {name: float(f"{value:.3g}") for name, value in asdict(snapshot.floor).items()}
    lines = [{"kind": KIND, "format": FORMAT, **asdict(snapshot.origin), "noise_floor": floor}]
    for key, reply in snapshot.replies.items():
        first, *answers = lines_of(reply)
        kept = snapshot.requests[key]
        lines += [
            {"request": key, "state": kept.state, **first, **({"body": kept.body} if kept.body else {})},
            *answers,
        ]
    return "".join(json.dumps(line) + "\n" for line in lines)


def lines_of(reply: Reply) -> list[Json]:
    if reply.status != 200:
        return [{"status": reply.status, "refusal": refusal_in(reply)}]
    lines = [{"status": 200, "input_tokens": tokens_in(reply), "answers": len(reply.body["answers"])}]
    for name, answer in reply.body["answers"].items():
        line = {"question": name, "type": answer["type"]}
        if answer["type"] == "noul":
            line["noul"] = _rounded(answer["noul"])
        else:
            line["probabilities"] = {option: _rounded(p) for option, p in answer["probabilities"].items()}
        if "temperature" in answer:
            line["temperature"] = float(f"{answer['temperature']:.{DIGITS}g}")
        lines.append(line)
    return lines


def _rounded(p: float) -> float:
    """Both p and 1 - p keep their digits, since scores are their logarithms.

    >>> _rounded(0.123456789), _rounded(1.23456789e-9), _rounded(0.999876543219)
    (0.123457, 1.23457e-09, 0.999876543)
    """
    smaller = min(p, 1 - p)
    return round(p, DIGITS - 1 - math.floor(math.log10(smaller))) if smaller > 0 else p


def is_snapshot(path: Path) -> bool:
    """It may yet be damaged."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return KIND.encode() in file.read(2**16).replace(b"\0", b"") and not is_gguf(path)  # UTF-16 has zeros


def read_snapshot(path: Path) -> Snapshot:
    with FileInput(path, encoding=json.detect_encoding(path.read_bytes())) as file:
        try:
            return _parsed(map(json.loads, filter(str.strip, file)), path, file.lineno)
        except ValidationError as error:
            cure = f"{error}; docs/publisher.md has the format"
        except UnicodeError:
            raise CannotRun(f"{path} is not valid text: save the snapshot as UTF-8") from None
        except (ValueError, LookupError, TypeError, AttributeError, StopIteration, RecursionError):
            cure = "each line must be one whole JSON object. Is it cut short, or is a merge unfinished?"
        raise CannotRun(f"{path}, line {file.lineno()}: the snapshot is damaged: {cure}")


def _parsed(lines: Iterator[Json], path: Path, line_number: Callable[[], int]) -> Snapshot:
    if convert((heading := next(lines))["format"], int) != FORMAT:
        raise CannotRun(f"{path} is a snapshot of format {heading['format']!r}: upgrade systemone-conformance")
    floor = convert(heading.get("noise_floor"), dict[str, Positive] | None)
    snapshot = Snapshot(convert(heading, Origin), Floor(floor["here"], floor["elsewhere"]) if floor else None)
    for line in lines:
        if unknown := line.keys() - FIELDS:
            raise ValidationError(f"there is no field {min(unknown)!r}")  # a misspelt "prompts" would check nothing
        kept = convert({**line, "line": line_number()}, Recorded)
        key = key_of(kept.text) if kept.body else convert(line["request"], str)
        reply, first = _reply(line, lines), snapshot.requests.setdefault(key, kept)
        if (first.prompts, first.tokens, snapshot.replies.setdefault(key, reply)) != (kept.prompts, kept.tokens, reply):
            raise ValidationError(f"line {first.line} has the same request, with other prompts or answers: keep one")
        if kept.prompts and kept.tokens and len(kept.prompts) != len(kept.tokens):
            raise ValidationError('"tokens" needs a list for each of "prompts"')
    return snapshot


def _reply(line: Json, lines: Iterator[Json]) -> Reply:
    if (status := convert(line.get("status", 200), int)) != 200:
        return Reply(status, {"error": line["refusal"].removeprefix(f"{status}: ")})
    if isinstance(line["answers"], dict):
        listed = [_own_answer(name, convert(each, dict)) for name, each in line["answers"].items()]
    else:
        listed = [next(lines) for _ in range(convert(line["answers"], int))]
    for answer in listed:
        if ("noul" if convert(answer, _Answer).type == "noul" else "probabilities") not in answer:
            raise ValidationError('an answer needs "noul" or "probabilities"')
    usage = {"input_tokens": convert(line.get("input_tokens"), int | None)}
    return Reply(200, {"answers": {each["question"]: each for each in listed}, "usage": usage})


def _own_answer(name: str, written: dict[str, Json]) -> Json:
    """A common factor would not show in the scores, so the shares of a softmax over all tokens are refused here."""
    answer = {"question": name} | {key: written[key] for key in _Answer.__struct_fields__[1:] if key in written}
    shares = convert(answer, _Answer).probabilities.values()
    if shares and not math.isclose(sum(shares), 1, abs_tol=0.02):
        raise ValidationError(f"the probabilities of {name!r} must add up to 1, not {sum(shares):.3g}")
    return answer
