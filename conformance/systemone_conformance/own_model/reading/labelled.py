"""Distinct requests with their right answers, from labelled rows."""

import hashlib
import json
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from systemone_reference.values import Json

from ...core.errors import CannotRun
from ...core.options import Fields
from ...core.spool import Spool
from ...core.text import name_of
from .answers import FIRST_IDS, Label, Numbering, Readings, Way, options_of, readings_of
from .labels import IN_QUESTION, LABELS, Asked, LabelFields, find_labels
from .layout import OTHER_PARTS, PARTS, Layout
from .requests import blaming, open_rows, shared_questions, tell, text_of
from .row import MISSING, Row, fields_found, paths_in, pick, plain, quoted

Column = tuple[str, str]  # a question's id and type


@dataclass(frozen=True)
class Labelling:
    """What the flags say of the labels."""

    labels: Sequence[str] = ()
    first_id: int | None = None
    split: str | None = None
    test: str | None = None  # a second file, all of it held out


@dataclass(frozen=True, slots=True)
class Example:
    """A distinct request. Its text is in the spool, in the same order."""

    where: str
    labels: dict[str, Label]  # by question id
    held_out: bool


@dataclass(frozen=True)
class Labelled:
    rows: int
    examples: list[Example]
    split_is_given: bool


@dataclass(slots=True)
class _Copies:
    """The rows that have one request."""

    where: str
    checksum: int
    labels: list[tuple[Column, Readings]] = field(default_factory=list)
    splits: list[str] = field(default_factory=list)


def read_labelled(source: str, fields: Fields, labelling: Labelling, spool: Spool) -> Labelled:
    """Reads every row, so that a bad one is named before the long part of a run."""
    if labelling.test and labelling.split:
        raise CannotRun("give either --test FILE or --split FIELD")
    reader = _Reader(fields, labelling, shared_questions(source, fields))
    parts = [(source, "train"), (labelling.test, "test")] if labelling.test else [(source, None)]
    spool.fill(text for name, split in parts for text in reader.new_requests(name, split))
    requests, said = list(reader.found.values()), []

    ways = {}
    for column, numbering in reader.numberings.items():
        with blaming(f"{name_of(source)}: the labels of {column[0]!r}"):
            ways[column], how = numbering.decide()
        said += [f"the labels of {column[0]!r} are {how}"] if how else []

    splits = Counter(split for copies in requests for split in copies.splits)
    held_out = held_out_splits(splits)
    if labelling.split and not held_out:
        problem = f"--split {labelling.split!r} has the values {quoted(list(splits)[:10])}"
        raise CannotRun(f"{name_of(source)}: {problem}: it needs test or validation, and another to fit on")
    examples = [
        Example(
            copies.where,
            _merged(copies, ways),
            any(split in held_out for split in copies.splits) if held_out else held_out_by_content(copies.checksum),
        )
        for copies in requests
    ]
    tell(source, said[:10] + _about_copies(requests, splits.total()) + _about_splits(requests, splits, held_out))
    return Labelled(splits.total(), examples, bool(held_out))


class _Reader:
    def __init__(self, fields: Fields, labelling: Labelling, questions: dict[str, Json] | None) -> None:
        self._fields, self._labelling, self._questions = fields, labelling, questions
        self.found: dict[bytes, _Copies] = {}
        self.numberings: dict[Column, Numbering] = {}

    def new_requests(self, source: str, split: str | None) -> Iterator[str]:
        """The text of each labelled request that has not been seen."""
        flags = self._labelling.labels
        opened = open_rows(source, self._fields, self._questions, [*LABELS, *(flag.split("=")[-1] for flag in flags)])
        sample = _asked(opened.sample, opened.layout, source)
        with blaming(name_of(source)):
            label_fields = find_labels(sample, flags)
            split_field = None if split else find_split(opened.sample, self._labelling.split)
        said = [] if label_fields.is_native else [f"the labels are {label_fields}"]
        tell(source, opened.layout.taken + said + ([f"the split is {split_field!r}"] if split_field else []))

        labelled, unlabelled = 0, []
        for row in opened.rows:
            with blaming(where := row.where(source)):
                if not (labels := self._labels(row, opened.layout, label_fields, where)):
                    unlabelled.append(where)
                    continue
                labelled += 1
                request = _without_labels(opened.layout.request_in(row)[0], label_fields)
                identity = _identity(request)
                digest = hashlib.blake2b(identity, digest_size=16).digest()
                text = None if digest in self.found else text_of(request)
                copies = self.found.setdefault(digest, _Copies(where, zlib.crc32(identity)))
                copies.labels += labels
                copies.splits.append(split or split_of(row, split_field))
            if text:
                yield text
        if not labelled:
            raise CannotRun(f"{name_of(source)} has no labelled row: {label_fields} is blank in all of them")
        if unlabelled:
            tell(source, [f"left out for having no label: {len(unlabelled):,} of its rows, first {unlabelled[0]}"])

    def _labels(self, row: Row, layout: Layout, fields: LabelFields, where: str) -> list[tuple[Column, Readings]]:
        questions, found, first_id = layout.questions_of(row), [], self._labelling.first_id
        for name, label in fields.labels_in(row, questions).items():
            if label is None or (first_id is not None and plain(str(label)[:9]) == "-1"):
                continue
            try:
                options = options_of(questions.get(name))
                if readings := readings_of(label, options):
                    column = (name, options.type)
                    given = None if first_id is None else FIRST_IDS[first_id]
                    self.numberings.setdefault(column, Numbering(options.type, given)).see(
                        label, readings, options, where
                    )
                    found.append((column, readings))
            except ValueError as error:
                raise ValueError(f"the label of {name!r}: {error}") from None
        return found


def _asked(sample: Sequence[Row], layout: Layout, source: str) -> list[Asked]:
    found = []
    for row in sample:
        with blaming(row.where(source)):
            found.append((row, layout.questions_of(row)))
    return found


def _without_labels(request: dict[str, Json], fields: LabelFields) -> dict[str, Json]:
    """A server must never be told the answer."""
    if "state" not in request:
        raise ValueError('there is no "state"')
    hidden = {plain(path.split(".")[0]) for path in (fields.whole or "", *fields.each.values(), *LABELS)}
    kept = {key: value for key, value in request.items() if key in ("state", "questions") or plain(key) not in hidden}
    kept["questions"] = {
        name: {key: part for key, part in each.items() if key not in IN_QUESTION} if isinstance(each, dict) else each
        for name, each in request["questions"].items()
    }
    return kept


def _identity(request: dict[str, Json]) -> bytes:
    """Only what the endpoint reads, so that copies with another `id` are one request."""
    questions = {
        name: {part: each[part] for part in PARTS if part in each} if isinstance(each, dict) else each
        for name, each in request["questions"].items()
    }
    others = {name: request[name] for name in OTHER_PARTS if request.get(name)}
    return json.dumps({"state": request["state"], "questions": questions, **others}, default=str).encode()


def _merged(copies: _Copies, ways: dict[Column, Way]) -> dict[str, Label]:
    """Copies that disagree are votes, and so make a soft label."""
    by_question = defaultdict(list)
    for column, readings in copies.labels:
        by_question[column[0]].append(readings[ways[column]])
    merged = {}
    for name, labels in by_question.items():
        if all(label == labels[0] for label in labels):
            merged[name] = labels[0]
            continue
        shares: dict[str, float] = defaultdict(float)
        for label in labels:
            for key, share in label.spread.items():
                shares[key] += share / len(labels)
        merged[name] = Label(max(sorted(shares), key=shares.__getitem__), dict(shares))
    return merged


def _about_copies(requests: Sequence[_Copies], rows: int) -> list[str]:
    return [f"{rows:,} rows hold {len(requests):,} distinct requests, which count once"] if rows > len(requests) else []


def _about_splits(requests: Sequence[_Copies], splits: Counter[str], held_out: list[str]) -> list[str]:
    if not held_out:
        names = [name for name in splits if name][:10]
        return [f"{quoted(names)} gives no train and test rows, so 30% are held out by content"] if names else []
    fitted = [name for name in splits if name not in held_out][:10]
    said = [f"it fits on {quoted(fitted)} and holds out {quoted(held_out)}"]
    if shared := sum(len({split in held_out for split in copies.splits}) > 1 for copies in requests):
        said.append(f"requests that are on both sides are only held out: {shared:,}")
    return said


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
