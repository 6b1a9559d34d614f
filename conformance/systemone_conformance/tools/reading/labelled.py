"""Requests with their right answers: JSON Lines, or a CSV beside a file of questions."""

import csv
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from systemone_reference.values import Json

from ...core.errors import CannotRun
from ...core.text import MAX_ROW, numbered_lines, open_text, place
from .answers import option_for, plain
from .requests import read_requests

DELIMITERS = ",;\t|"
TITLE_LINES = 20  # the header is sought among this many


@dataclass(frozen=True)
class Row:
    line: int
    request: str
    labels: dict[str, str]  # the right option's key, by question id


def read_labelled(source: str, questions_file: str | None) -> Iterator[Row]:
    questions = read_questions(questions_file) if questions_file else None
    if _is_json(source, questions is not None):
        return _json_rows(source, questions)
    if questions is None:
        raise CannotRun(f"{source} is not JSON: a CSV needs --questions FILE, which has the questions")
    return _csv_rows(source, questions)


def read_questions(source: str) -> dict[str, Json]:
    """The `questions` object of a request, alone or inside one."""
    first, *others = islice(read_requests(source), 2)
    questions = first.value.get("questions", first.value)
    if others or not (
        isinstance(questions, dict) and questions and all(isinstance(q, dict) for q in questions.values())
    ):
        raise CannotRun(f'{source} must be one object of questions by id, as a request\'s "questions" is')
    return questions


def _is_json(source: str, has_questions: bool) -> bool:
    if source == "-" or not Path(source).is_file():  # a pipe can be read only once
        return not has_questions
    with open_text(source) as file:
        return file.read(4096).lstrip()[:1] in ("{", "[", "") and not source.lower().endswith(".csv")


def _json_rows(source: str, shared: Json) -> Iterator[Row]:
    for written in read_requests(source):
        request, where = dict(written.value), place(source, written.line)
        labels = request.pop("labels", None)
        if not isinstance(labels, dict):
            raise CannotRun(f'{where}: there is no "labels" object: add {{"question id": right answer}}')
        if not isinstance(request.setdefault("questions", shared), dict):
            raise CannotRun(f'{where}: there is no "questions" object: add one, or give --questions')
        yield _row(source, written.line, request, labels)


def _row(source: str, line: int, request: Json, labels: Mapping[str, Json]) -> Row:
    found = {}
    for name, label in labels.items():
        question = request["questions"].get(name)
        try:
            if not isinstance(question, dict):
                raise ValueError("there is no such question")
            if (key := option_for(label, question)) is not None:
                found[name] = key
        except ValueError as error:
            raise CannotRun(f"{place(source, line)}: the label of {name!r}: {error}") from None
    return Row(line, json.dumps(request), found)


def _csv_rows(source: str, questions: dict[str, Json]) -> Iterator[Row]:
    lines = numbered_lines(source)
    number, header, delimiter = _find_header(source, lines, questions)
    titles = _cells(header, delimiter)
    columns = _columns(place(source, number), titles, ["state", *questions])
    width = max(i for i, title in enumerate(titles) if title) + 1  # spreadsheets add empty columns
    size = 0

    def bounded() -> Iterator[str]:
        nonlocal size
        for _, line in lines:
            size += len(line)
            if size > MAX_ROW:
                raise csv.Error(f"the row is longer than {MAX_ROW >> 20} MiB")
            yield line

    csv.field_size_limit(MAX_ROW)
    rows = csv.reader(bounded(), delimiter=delimiter, strict=True, skipinitialspace=delimiter + " " in header)
    while True:
        line, size = number + rows.line_num + 1, 0
        try:
            cells = next(rows, None)
        except csv.Error as error:
            raise CannotRun(f"{place(source, line)}: {error}: check this row's quotes") from None
        if cells is None:
            return
        if not any(map(plain, cells)) or list(map(plain, cells)) == titles:
            continue
        if len(cells) < width or any(map(plain, cells[width:])):
            problem = f"the row has {len(cells)} cells and the header {width}"
            raise CannotRun(f"{place(source, line)}: {problem}: quote any text that has {delimiter!r} or a line break")
        if not plain(state := cells[columns["state"]]):
            raise CannotRun(f"{place(source, line)}: the state is empty: fill it in, or remove the row")
        labels = {name: cells[columns[name]] for name in questions}
        yield _row(source, line, {"state": state, "questions": questions}, labels)


def _find_header(source: str, lines: Iterator[tuple[int, str]], questions: Json) -> tuple[int, str, str]:
    names = {plain(name) for name in questions}
    for number, line in islice(lines, TITLE_LINES):
        for delimiter in DELIMITERS:
            cells = _cells(line, delimiter)
            if "state" in cells and names & set(cells):
                return number, line, delimiter
    wanted = ", ".join(["state", *questions])
    raise CannotRun(f"{source}: none of its first {TITLE_LINES} lines is a header with the columns {wanted}")


def _cells(line: str, delimiter: str) -> list[str]:
    return [plain(cell) for cell in next(csv.reader([line[:100_000]], delimiter=delimiter, skipinitialspace=True), [])]


def _columns(where: str, header: list[str], names: list[str]) -> dict[str, int]:
    if len(set(map(plain, names))) < len(names):
        raise CannotRun(f"{where}: a CSV cannot tell apart the ids {', '.join(names)}: rename a question")
    for name in names:
        if (count := header.count(plain(name))) != 1:
            raise CannotRun(f"{where}: the header has {count} columns named {name!r}, and needs exactly one")
    return {name: header.index(plain(name)) for name in names}
