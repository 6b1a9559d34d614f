"""Where a file's rows keep their labels: by --label, or by the usual names where only one fits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from systemone_reference.values import Json

from .answers import Named, Readings, is_whole_number, options_of, readings_of
from .row import MISSING, Row, fields_found, named, paths_in, pick, plain, quoted, unpacked

LABELS = (
    *("labels", "label", "gold", "gold_label", "expected", "answers", "answer", "targets", "target", "ground_truth"),
    *("label_text", "label_name", "class", "category", "intent", "sentiment", "rating", "stars", "probabilities"),
)
IN_QUESTION = ("label", "gold", "expected", "answer", "target")

Asked = tuple[Row, dict[str, Json]]  # a row, and its questions


@dataclass(frozen=True)
class LabelFields:
    whole: str | None = None  # a field with labels by question id, or with the label of a row's only question
    each: Mapping[str, str] = field(default_factory=dict)  # a field for each question id
    inside: str | None = None  # a key of each question

    def labels_in(self, row: Row, questions: dict[str, Json]) -> dict[str, Json]:
        """Raises ValueError."""
        found = self._whole(row, questions, self.whole) if self.whole else {}
        if self.inside:
            found |= {name: each.get(self.inside) for name, each in questions.items() if isinstance(each, dict)}
        return found | {name: _field(row, path) for name, path in self.each.items() if name in questions}

    @staticmethod
    def _whole(row: Row, questions: dict[str, Json], path: str) -> dict[str, Json]:
        value = _field(row, path)
        if isinstance(by_id := unpacked(value), dict) and (len(questions) > 1 or by_id.keys() & questions.keys()):
            return dict(by_id)
        if value is None or value == "":
            return {}
        if len(questions) > 1:
            raise ValueError(f"{path!r} is one label, for {len(questions)} questions: add --label QUESTION=FIELD")
        return dict.fromkeys(questions, value)

    def __str__(self) -> str:
        parts = [repr(self.whole)] if self.whole else []
        parts += [f"each question's {self.inside!r}"] if self.inside else []
        return ", ".join(parts + [f"{path!r} for {name!r}" for name, path in self.each.items()])

    @property
    def is_native(self) -> bool:
        own_columns = all(plain(name) == plain(path) for name, path in self.each.items())
        return self.whole in (None, "labels") and own_columns and not self.inside


def _field(row: Row, path: str) -> Json:
    value = pick(row.fields, path)
    names = next((names for column, names in row.class_names.items() if plain(column) == plain(path)), None)
    if names and isinstance(value, int):
        return Named(value, tuple(names)) if 0 <= value < len(names) else None  # -1 marks a row without a label
    return None if value is MISSING else value


def find_labels(sample: Sequence[Asked], flags: Sequence[str]) -> LabelFields:
    """Raises ValueError, with the fields found and the flag to add."""
    rows, ids = [row for row, _ in sample], list({name: None for _, asked in sample for name in asked})
    own_columns = {name: path for name in ids for path in named(rows, [name]) if plain(name) != "state"}
    if flags:
        return _given(rows, ids, flags, own_columns)
    if any(isinstance(row.fields.get("labels"), dict) for row in rows):
        return LabelFields("labels")

    candidates = [LabelFields(each=own_columns)] if own_columns else []
    candidates += [LabelFields(path) for path in named(rows, LABELS) if path not in own_columns.values()]
    keys = {key for _, asked in sample for each in asked.values() if isinstance(each, dict) for key in each}
    candidates += [LabelFields(inside=key) for key in IN_QUESTION if key in keys]
    tried = [(each, _try(each, sample)) for each in candidates]
    fitting = [(each, found) for each, found in tried if found]

    if own_columns and (not fitting or fitting[0][0].each):
        shared = all(list(asked) == ids for _, asked in sample)
        if shared and rows[0].in_table and (lacking := [name for name in ids if name not in own_columns]):
            cure = "add one, or give --label QUESTION=FIELD"
            raise ValueError(f"no column is named {quoted(lacking)}, so {cure}: {fields_found(rows)}")
        return candidates[0]
    if len(candidates) == 1:
        return candidates[0]  # if it does not fit, reading it names the row and the cause
    if fitting:
        return _most_telling(fitting)
    likely = [path for path in paths_in(rows, 2)[:200] if _try(LabelFields(path), sample)]
    flag = "--label FIELD" if all(len(asked) == 1 for _, asked in sample) else "--label [QUESTION=]FIELD"
    hint = f" (the values of {quoted(likely)} would fit)" if likely else ""
    raise ValueError(f"no field with a usual name holds the labels, so add {flag}{hint}: {fields_found(rows)}")


def _given(rows: Sequence[Row], ids: list[str], flags: Sequence[str], own_columns: dict[str, str]) -> LabelFields:
    def exists(path: str) -> bool:
        return any(pick(row.fields, path) is not MISSING for row in rows)

    wholes: list[str] = []
    each: dict[str, str] = {}
    for flag in flags:
        name, equals, path = flag.partition("=")
        if exists(flag) or not equals:
            name, path = "", flag
        if not exists(path):
            raise ValueError(f"--label {path!r} is not in it: {fields_found(rows)}")
        if name and name not in ids:
            raise ValueError(f"--label {flag!r}: there is no question {name!r}, only {quoted(ids[:30])}")
        if name in each or (wholes and not name):
            raise ValueError("give --label FIELD once, or --label QUESTION=FIELD once for each question")
        if name:
            each[name] = path
        elif len(ids) > 1 and (owner := [key for key, own in own_columns.items() if plain(own) == plain(path)]):
            each[owner[0]] = path
        else:
            wholes.append(path)
    return LabelFields(wholes[0], each) if wholes else LabelFields(each=own_columns | each)


Tried = dict[tuple[int, str], tuple[Json, Readings]]  # by row and question, the label and what it could mean


def _try(fields: LabelFields, sample: Sequence[Asked]) -> Tried:
    """The labels of the sample, or nothing unless most rows can be read."""
    found: Tried = {}
    failures = 0
    for index, (row, questions) in enumerate(sample):
        try:
            for name, label in fields.labels_in(row, questions).items():
                if readings := readings_of(label, options_of(questions.get(name))):
                    found[index, name] = label, readings
        except ValueError:
            failures += 1
    return found if len({index for index, _ in found}) > failures else {}


def _most_telling(fitting: list[tuple[LabelFields, Tried]]) -> LabelFields:
    """Among fields that say the same, as `label` and `label_text` do: shares before names, and names before ids."""

    def worth(entry: tuple[LabelFields, Tried]) -> tuple[int, bool, bool]:
        labels = entry[1].values()
        soft = any(each.shares for _, readings in labels for each in readings.values())
        return len(labels), soft, not any(is_whole_number(label) for label, _ in labels)

    best, its = max(fitting, key=worth)
    for _, other in fitting:
        if not _in_step(its, other):
            choices = " or ".join(str(each) for each, _ in fitting)
            raise ValueError(f"the labels could be {choices}, which differ: add --label FIELD")
    return best


def _in_step(first: Tried, second: Tried) -> bool:
    """Whether they name the same options, or the second has one id for each name that the first has."""
    pairs = [(first[key], second[key]) for key in first.keys() & second.keys()]

    def keys(readings: Readings) -> frozenset[str]:
        return frozenset(label.key for label in readings.values())

    if all(keys(a) & keys(b) for (_, a), (_, b) in pairs):
        return True
    seen = {(keys(a), str(label)) for (_, a), (label, _) in pairs}
    are_ids = all(is_whole_number(label) for _, label in seen) and all(len(names) == 1 for names, _ in seen)
    return are_ids and len(seen) == len({names for names, _ in seen}) == len({label for _, label in seen})
