"""A row's labels are found by --label, or by the usual names if their values fit the questions."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from systemone_reference.values import Json

from .answers import Cell, Options, options_of, read_cell
from .requests import Written
from .row import MISSING, fields_found, named, pick, plain, quoted, require, unpacked

LABELS = (
    *("labels", "label", "gold", "gold_label", "expected", "answers", "answer", "targets", "target", "ground_truth"),
    *("label_text", "label_name", "class", "category", "intent", "sentiment", "rating", "stars", "probabilities"),
)


@dataclass(frozen=True)
class LabelFields:
    shared: Sequence[str]  # fields of the row, or of each question, that may label any question
    own: dict[str, str]  # a field for each question id, which wins over those
    first_id: int | None

    def labels_in(self, request: Written) -> dict[str, Cell]:
        """Raises ValueError."""
        found: dict[str, list[tuple[str, Cell]]] = defaultdict(list)
        for name, path, value in self._values(request):
            is_blank_id = self.first_id is not None and plain(str(value)[:9]) == "-1"
            if is_blank_id or value in (None, "", MISSING):
                continue
            try:
                options = options_of(request.value["questions"].get(name))
                if (classes := request.row.class_names.get(plain(path))) and isinstance(value, int):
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


def _class(number: int, classes: Sequence[str], options: Options) -> Json:
    if not 0 <= number < len(classes):  # -1 marks a row without a label
        return None
    if any(plain(name) in options.names for name in classes):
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
    own = {name: path for name, path in named(rows, ids).items() if plain(name) != "state"}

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
