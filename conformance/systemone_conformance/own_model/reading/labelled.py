"""Labelled rows become distinct requests, each with its right answers and its side of the split."""

import hashlib
import json
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice

from systemone_reference.values import Json

from ...core.options import Fields
from ...core.spool import Spool
from ...core.terminal import CannotRun
from ...core.text import name_of
from .answers import Cell, Label, OptionNames, Way, options_of, read_cell, soft_label, way_of
from .requests import (
    MEDIA_FIELDS,
    QUESTION_PARTS,
    SAMPLE,
    Written,
    as_written,
    blaming,
    requests_in,
    shared_questions,
    show_first,
    tell,
    tell_left_out,
)
from .row import MISSING, fields_found, named, pick, quoted, require, tidied, unpacked

LABELS = (
    *("labels", "label", "gold", "gold_label", "expected", "answers", "answer", "targets", "target", "ground_truth"),
    *("label_text", "label_name", "class", "category", "intent", "sentiment", "rating", "stars", "probabilities"),
)
TESTS = ("test", "testing", "held out", "heldout", "held-out", "holdout")
VALIDATIONS = ("validation", "valid", "val", "dev", "eval")  # held out if there is no test split
HELD_OUT = 0.3
NO_SPLIT = "none"

Copies = list[tuple[str, dict[str, Cell]]]  # the split and the labels of each row that has one request


@dataclass(frozen=True)
class Labelling:
    """This is what the flags say of the labels."""

    labels: Sequence[str] = ()
    first_id: int | None = None
    split: str | None = None
    test: str | None = None  # a second file, all of it held out


@dataclass(frozen=True, slots=True)
class Example:
    """An example is a distinct request. Its text has the same place in `Labelled.requests`."""

    where: str
    labels: dict[str, Label]  # by question id
    held_out: bool


@dataclass(frozen=True)
class Labelled:
    rows: int
    examples: list[Example]
    requests: Spool
    split: str  # "given", "by content" or "none"


def read_labelled(source: str, fields: Fields, labelling: Labelling) -> Labelled:
    """Reads every row, so that a bad one is named before the long part of a run."""
    if labelling.test and labelling.split:
        raise CannotRun("give either --test FILE or --split FIELD")
    questions = shared_questions(source, fields)
    files = [(source, "train" if labelling.test or labelling.split == NO_SPLIT else "")]
    files += [(labelling.test, "test")] if labelling.test else []
    found: dict[tuple[int, bytes], Copies] = defaultdict(list)

    def distinct_requests() -> Iterator[str]:
        for name, part in files:
            for request, split, cells in _labelled_rows(name, part, fields, labelling, questions):
                sent = _as_sent(request.value)
                identity = json.dumps(sent, default=str).encode()
                copies = found[zlib.crc32(identity), hashlib.blake2b(identity, digest_size=16).digest()]
                if not copies:
                    with blaming(request.where):
                        yield as_written(sent)
                copies.append((split, cells))

    texts = Spool(distinct_requests())
    ways = _ways(source, found.values(), labelling.first_id)
    held_out = [NO_SPLIT] if labelling.split == NO_SPLIT else _choose_splits(source, found.values(), labelling.split)
    examples = [_example(copies, checksum, ways, held_out) for (checksum, _), copies in found.items() if copies]
    requests = Spool(text for text, copies in zip(texts, found.values(), strict=True) if copies)
    split = NO_SPLIT if labelling.split == NO_SPLIT else "given" if held_out else "by content"
    show_first(source, requests[0])
    return Labelled(sum(map(len, found.values())), examples, requests, split)


def _labelled_rows(
    source: str, part: str, fields: Fields, labelling: Labelling, questions: dict[str, Json] | None
) -> Iterator[tuple[Written, str, dict[str, Cell]]]:
    """Yields each request that has labels, with its split and those labels."""
    columns = [*LABELS, *(flag.split("=")[-1] for flag in labelling.labels)]
    requests = map(_whole, requests_in(source, fields, questions, columns))
    sample = list(islice(requests, SAMPLE))
    rows = [request.row for request in sample]
    with blaming(name_of(source)):
        label_fields = find_labels(sample, labelling.labels, labelling.first_id)
        path = require(rows, "--split", labelling.split) if labelling.split and not part else "split"
    tell(source, f"the labels are {quoted([*label_fields.shared, *label_fields.own.values()])}")

    unlabelled = []
    for count, request in enumerate(chain(sample, requests), start=1):  # noqa: B007
        with blaming(request.where):
            cells = label_fields.labels_in(request)
            split = part or pick(request.row.fields, path)
        if split in (None, MISSING):
            split = request.row.part or ""
        if cells:
            yield request, tidied(str(split)[:100]), cells
        else:
            unlabelled.append(request.where)
    tell_left_out(source, "label", unlabelled, count)


def _whole(request: Written) -> Written:
    if "state" not in request.value or not isinstance(request.value.get("questions"), dict):
        raise CannotRun(f'{request.where}: a request needs a "state", and "questions" or --questions FILE')
    return request


def _as_sent(request: dict[str, Json]) -> dict[str, Json]:
    """Keeps only what the endpoint reads, so that no label is sent and copies with another `id` are one."""
    questions = {
        name: {part: each[part] for part in QUESTION_PARTS if part in each} if isinstance(each, dict) else each
        for name, each in request["questions"].items()
    }
    others = {name: request[name] for name in (*MEDIA_FIELDS, "model") if request.get(name)}
    return {"state": request["state"], "questions": questions, **others}


def _ways(source: str, requests: Collection[Copies], first_id: int | None) -> dict[tuple[str, str], Way]:
    """Says how the numbers count, for each id and type of question."""
    columns = defaultdict(list)
    for copies in requests:
        for _, cells in copies:
            for name, cell in cells.items():
                columns[name, cell.type].append(cell)
    ways = {}
    for (name, kind), column in columns.items():
        with blaming(f"{name_of(source)}: the labels of {name!r}"):
            ways[name, kind] = way = way_of(column, first_id)
        number = next((cell for cell in column if cell.is_number), None)
        if number and len(ways) <= 10:
            how = "by name" if way is None else f"from {way}"
            tell(source, f"the numbers of {name!r} go {how}, so {number.value!r:.60} is {number.readings[way].key!r}")
    return ways


def _choose_splits(source: str, requests: Collection[Copies], flag: str | None) -> list[str]:
    """Returns the splits that are held out, and removes the rows of those that are not used."""
    splits = list({split: None for copies in requests for split, _ in copies})
    held_out = [name for name in splits if name in TESTS] or [name for name in splits if name in VALIDATIONS]
    fitted = [name for name in splits if name not in held_out]
    if "calibration" in fitted and len(fitted) > 1:  # the model has seen its training rows
        fitted = ["calibration"]
        for copies in requests:
            copies[:] = [row for row in copies if row[0] in fitted + held_out]
        tell(source, f"only the rows of {quoted(fitted + held_out)} are used")
    if held_out and fitted:
        tell(source, f"it fits on {quoted(fitted)} and holds out {quoted(held_out)}")
        return held_out
    if flag:
        problem = f"--split {flag!r} has the values {quoted(splits)}"
        raise CannotRun(f"{name_of(source)}: {problem}: it needs test or validation, and another to fit on")
    if any(splits):
        tell(source, f"{quoted(splits)} has no train and test rows, so 30% are held out")
    return []


def _example(copies: Copies, checksum: int, ways: dict[tuple[str, str], Way], held_out: list[str]) -> Example:
    where = next(iter(copies[0][1].values())).where
    by_question = defaultdict(list)
    for _, cells in copies:
        for name, cell in cells.items():
            by_question[name].append(cell.readings[ways[name, cell.type]])
    labels = {name: _voted(each) for name, each in by_question.items()}
    if held_out:
        return Example(where, labels, any(split in held_out for split, _ in copies))
    # By content, the split ignores the order of the rows, and adding rows moves none.
    return Example(where, labels, checksum % 1000 < 1000 * HELD_OUT)


def _voted(labels: list[Label]) -> Label:
    """Copies that disagree are votes, and so make a soft label."""
    if all(label == labels[0] for label in labels):
        return labels[0]
    return soft_label([pair for label in labels for pair in label.spread.items()])


@dataclass(frozen=True)
class LabelFields:
    shared: Sequence[str]  # fields of the row, or of each question, that may label any question
    own: dict[str, str]  # a field for each question id, which wins over those
    first_id: int | None

    def labels_in(self, request: Written) -> dict[str, Cell]:
        """Raises ValueError."""
        found: dict[str, list[tuple[str, Cell]]] = defaultdict(list)
        for name, path, value in self._values(request):
            is_blank_id = self.first_id is not None and tidied(str(value)[:9]) == "-1"
            if is_blank_id or value in (None, "", MISSING):
                continue
            try:
                options = options_of(request.value["questions"].get(name))
                if (classes := request.row.class_names.get(tidied(path))) and isinstance(value, int):
                    value = _class(value, classes, options)
                if cell := read_cell(value, options, request.where):
                    found[name].append((path, cell))
            except ValueError as error:
                raise ValueError(f"the label of {name!r}: {error}") from None
        return {name: _agreed(cells) for name, cells in found.items()}

    def _values(self, request: Written) -> Iterator[tuple[str, str, Json]]:
        """Yields a question's id, a field, and what that field holds for it."""
        questions, fields = request.value["questions"], request.row.fields
        for name, path in self.own.items():
            if name in questions:
                yield name, path, pick(fields, path)
        for path in self.shared:
            value = pick(fields, path)
            by_id = unpacked(value)
            if not isinstance(by_id, dict) or (len(questions) == 1 and by_id.keys().isdisjoint(questions)):
                if len(questions) > 1 and value not in (None, "", MISSING):
                    raise ValueError(f"{path!r} is one label, for several questions: add --label QUESTION=FIELD")
                by_id = dict.fromkeys(questions, value)
            inside = [(name, pick(each, path)) for name, each in questions.items()]
            for name, label in [*by_id.items(), *inside]:
                if name not in self.own:
                    yield name, path, label


def _class(number: int, classes: Sequence[str], options: OptionNames) -> Json:
    if not 0 <= number < len(classes):  # -1 marks a row without a label
        return None
    if any(tidied(name) in options.names for name in classes):
        return classes[number]
    if len(classes) != len(options.keys):
        raise ValueError(f"the file's classes are {quoted(classes)}: give the options these names")
    return number


def _agreed(cells: list[tuple[str, Cell]]) -> Cell:
    """Takes shares before names, and names before ids."""

    def worth(cell: Cell) -> tuple[bool, bool]:
        return any(label.shares for label in cell.readings.values()), not cell.is_number

    meanings = [{label.key for label in cell.readings.values()} for _, cell in cells]
    if not set.intersection(*meanings):
        paths = " or ".join(repr(path) for path, _ in cells)
        raise ValueError(f"the labels could be {paths}, which differ: add --label FIELD")
    return max((cell for _, cell in cells), key=worth)


def find_labels(sample: Sequence[Written], flags: Sequence[str], first_id: int | None) -> LabelFields:
    """Raises ValueError, with the flag to add."""
    rows = [request.row for request in sample]
    asked = [pair for request in sample for pair in request.value["questions"].items()]
    ids = dict(asked).keys()
    inside = {key for _, question in asked if isinstance(question, dict) for key in question}
    own = {name: path for name, path in named(rows, ids).items() if tidied(name) != "state"}

    shared = [flag for flag in flags if "=" not in flag]
    given = dict(flag.split("=", 1) for flag in flags if "=" in flag)
    for path in [*(set(shared) - inside), *given.values()]:
        require(rows, "--label", path)
    if unknown := given.keys() - ids:
        raise ValueError(f"--label: there is no question {quoted(unknown)}, only {quoted(ids)}")
    if flags:
        return LabelFields(shared, given if shared else own | given, first_id)
    if any(isinstance(row.fields.get("labels"), dict) for row in rows):
        return LabelFields(["labels"], {}, first_id)
    if own:
        lacking = ids - own.keys()
        if lacking and all(each.row.in_table and each.value["questions"].keys() == ids for each in sample):
            raise ValueError(f"no column is named {quoted(lacking)}: add one, or give --label QUESTION=FIELD")
        return LabelFields([], own, first_id)

    spelt = named(rows, LABELS)
    usual = [spelt.get(name, name) for name in LABELS if name in spelt or name in inside]
    fitting = [path for path in usual if _fits(LabelFields([path], {}, first_id), sample)]
    if not fitting and len(usual) != 1:  # if there is one, reading it names the row and the cause
        raise ValueError(f"no usual field holds the labels: add --label FIELD: {fields_found(rows)}")
    return LabelFields(fitting or usual, {}, first_id)


def _fits(fields: LabelFields, sample: Sequence[Written]) -> bool:
    """Says whether more rows have a label there than something else."""
    balance = 0
    for request in sample:
        try:
            balance += bool(fields.labels_in(request))
        except ValueError:
            balance -= 1
    return balance > 0
