"""Files as people keep them give the same result as clean ones, or an error that names the line."""

import gzip
import io
import json
import sys

import pyarrow
import pyarrow.parquet
import pytest
from systemone_conformance.commands.check import parse_check_flags
from systemone_conformance.core import text
from systemone_conformance.core.options import Fields
from systemone_conformance.core.terminal import CannotRun
from systemone_conformance.own_model.reading import rows as formats
from systemone_conformance.own_model.reading.labelled import Labelling, read_labelled
from systemone_conformance.own_model.reading.requests import read_requests
from systemone_fixtures.cases.case import choice, noul, score

QUESTIONS = {"team": choice(["billing", "Shipping"]), "angry": noul(), "level": score(["low", "high"])}
CLEAN = 'state,team,angry,level\n"Tür, zu\nspät",billing,yes,1\n fine,Shipping,no,\n'
REQUESTS = [{"state": "é [", "n": 1.5}, {"state": "x" * 300}]

DESK = choice(["loans", "rooms", "fines"])
ASKED = {"desk": DESK}
PAIRS = [("May I renew?", "loans"), ("Is room 4 free?", "rooms"), ("I lost a novel.", "fines")]
NATIVE = [{"state": state, "questions": ASKED, "labels": {"desk": label}} for state, label in PAIRS]
IDS = list(DESK["criteria"])


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def parquet(rows, **metadata):
    file = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows).replace_schema_metadata(metadata), file)
    return file.getvalue()


@pytest.fixture
def save(tmp_path):
    def write(content, name="data", encoding="utf-8"):
        content = lines(content) if isinstance(content, list) else content
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
        return str(tmp_path / name)

    return write


@pytest.fixture
def read(save, tmp_path):
    """Each distinct request, with its example."""

    def run(content, questions=None, name="data", encoding="utf-8", state=None, request=None, **labelling):
        fields = Fields(request, state, questions and save(json.dumps(questions), "questions.json"))
        source = "-" if content is None else save(content, name, encoding)
        found = read_labelled(source, fields, Labelling(**labelling))
        return list(zip(map(json.loads, found.requests), found.examples, strict=True))

    return run


@pytest.fixture
def rows(read):
    """Each state, with the keys of its labels by question."""
    return lambda *a, **k: [
        (request["state"], {name: label.key for name, label in example.labels.items()})
        for request, example in read(*a, **k)
    ]


@pytest.fixture
def keys(rows):
    """What a column of labels means to one question."""

    def run(labels, question, **flags):
        data = [{"text": str(number), "label": label} for number, label in enumerate(labels)]
        return [found["q"] for _, found in rows(data, question, **flags)]

    return run


@pytest.mark.parametrize(
    ("content", "encoding"),
    [
        *((CLEAN, encoding) for encoding in ("utf-8-sig", "utf-16", "utf-16-le", "utf-32", "cp1252")),
        (CLEAN.replace("level\n", 'level,"notes, misc"\r\n'), "utf-8"),
        (CLEAN.replace("level\n", 'level,"notes\nmisc"\r'), "utf-8"),
        (CLEAN.replace("no,\n", "no\n"), "utf-8"),
        (
            "sep=;\nTickets, May\n\n State ;LEVEL;Team;Angry;;\n"
            '"Tür, zu\nspät";HIGH;Billing ;TRUE;;\n;;;\n\n fine;N/A;shipping;0;;\n',
            "utf-8",
        ),
        ('id\tstate\tteam\tangry\tlevel\n7\t"Tür, zu\nspät"\tbilling\t1\t1.0\n8\t fine\tShipping\tN\t', "utf-8"),
        ('team, state, angry, level\nbilling, "Tür, zu\nspät", y, 1\nShipping, " fine", n, \n', "utf-8"),
    ],
)
def test_csv_variants(content, encoding, rows):
    assert rows(content, QUESTIONS, encoding=encoding) == [
        ("Tür, zu\nspät", {"team": "billing", "angry": "true", "level": "1"}),
        (" fine", {"team": "Shipping", "angry": "false"}),
    ]


@pytest.mark.parametrize(
    ("content", "states"),
    [
        ('text,label\r\n"a\r\nb",loans\r\n"c\nd",rooms\r\n', ["a\r\nb", "c\nd"]),
        ('text\tlabel\n"Wide\tloans\nb\trooms\n5 in"\tloans\n', ['"Wide', "b", '5 in"']),
        ('text\tlabel\n"Hi," I said\tloans\n"all"\trooms\n', ['"Hi," I said', '"all"']),
        ('text\tlabel\n"say ""hi"""\tloans\n', ['say "hi"']),
        ('text,label\n[urgent] help,loans\n"{""a"": 1}",rooms\n', ["[urgent] help", '{"a": 1}']),
        ("text,label\n\x1b[31mred\x1b[0m,loans\n", ["\x1b[31mred\x1b[0m"]),
    ],
)
def test_a_state_is_the_text_of_its_cell(content, states, rows):
    assert [state for state, _ in rows(content, ASKED)] == states


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (CLEAN + "a,billing,maybe,1\n", "line 5: the label of 'angry': 'maybe' is not yes or no"),
        (CLEAN + "a, b,billing,no,1\n", "line 5: the row has 5 cells"),
        (CLEAN + '"open,billing,no,1\n', "line 5: .*quotes"),
        ("state,team,angry,level\n,billing,no,1\n", "no row has a state"),
        ("state,team,angry\na,billing,no\n", "no column is named 'level'"),
        ("state,team,angry,level,team\na,billing,no,1,Shipping\n", "several fields are named 'team'"),
        ("state,team,angry,level\n", "no rows"),
        (b"PK\x03\x04" + bytes(99), "is not text but application/zip"),
        (b"PAR1 cut short", "is not valid Parquet"),
    ],
)
def test_csv_errors(content, words, rows):
    with pytest.raises(CannotRun, match=words):
        rows(content, QUESTIONS)


def gold(label):
    return {"label": label, "probabilities": {key: 0.6 if key == label else 0.2 for key in IDS}}


SHAPES = {
    "expected": lambda state, label: {"state": state, "questions": ASKED, "expected": {"desk": label}, "lang": "en"},
    "in the question": lambda state, label: {"state": state, "questions": {"desk": {**DESK, "label": label}}},
    "gold objects": lambda state, label: {"state": state, "questions": ASKED, "labels": {"desk": gold(label)}},
    "JSON text": lambda state, label: {
        "state": json.dumps(state),
        "questions": json.dumps(ASKED),
        "gold": json.dumps({"desk": gold(label)}),
    },
    "a request inside": lambda state, label: {"id": 1, "body": {"state": state, "questions": ASKED}, "answer": label},
    "one question, beside its options": lambda state, label: {
        "state": state,
        "question": DESK,
        "labels": IDS,
        "expected": label,
    },
    "a question's parts": lambda state, label: {"text": state, **DESK, "target": [float(key == label) for key in IDS]},
    "text and category": lambda state, label: {"Text": state, "category": label},
    "class ids": lambda state, label: {"sentence": state, "label": IDS.index(label)},
    "ids beside names": lambda state, label: {"text": state, "label": IDS.index(label), "label_text": label},
    "a topic beside the label": lambda state, label: {"text": state, "label": label, "category": "library"},
    "votes": lambda state, label: {"text": state, "label": dict.fromkeys(IDS, 1) | {label: 3}},
}


@pytest.mark.parametrize("form", [lines, json.dumps, lambda rows: json.dumps({"data": rows}, indent=1)])
@pytest.mark.parametrize("shape", SHAPES)
def test_published_shapes_are_read_without_flags(shape, form, read):
    found = read(form([SHAPES[shape](*pair) for pair in PAIRS]), ASKED)
    assert [(request["state"], label.key) for request, example in found for label in example.labels.values()] == PAIRS
    for request, _ in found:
        assert list(request["questions"].values()) == [DESK]
        assert request.keys() <= {"state", "questions", "lang"}  # no label reaches the server


def test_what_was_taken_is_said(rows, capsys):
    rows("text,category,split\na,0,train\nb,2,test\nc,,test\n", ASKED)
    said = capsys.readouterr().err
    for words in ("state is 'text'", "labels are 'category'", "'0' is 'loans'", "holds out 'test'", "no label: 1 of"):
        assert words in said


@pytest.mark.parametrize(
    ("content", "words", "flags", "state"),
    [
        ("p,h,label\na,b,rooms\n", "add --state FIELD: .* 'p', 'h', 'label'", {"state": "p,h"}, {"p": "a", "h": "b"}),
        ("text,body,label\na,b,rooms\n", "could be 'text', 'body': add --state", {"state": "body"}, "b"),
        ("text,y\na,rooms\n", "add --label FIELD: its fields are 'text', 'y'", {"labels": ["y"]}, "a"),
        ("text,label,gold\na,loans,rooms\n", "'label' or 'gold', which differ", {"labels": ["desk=gold"]}, "a"),
        ("text,label,intent\na,0,rooms\n", "'label' or 'intent', which differ", {"labels": ["intent"]}, "a"),
        ("text,state,category\na,open,rooms\n", "could be 'state', 'text': add --state", {"state": "text"}, "a"),
        ("text,state,category\na,open,rooms\n", "could be 'state', 'text': add --state", {"state": "state"}, "open"),
        ('{"train": [["a", "rooms"]]}', "add --state FIELD: .* '1', '2'", {"state": "1", "labels": ["2"]}, "a"),
        ("rooms,a\nrooms,a\n,b\n", "add --state", {"state": "2", "labels": ["1"]}, "a"),
        ([{"x": {"t": ["a"]}, "y": '{"z": "rooms"}'}], "'x.t'", {"state": "x.t.0", "labels": ["y.z"]}, "a"),
        (
            [{"a": NATIVE[0], "b": NATIVE[1]}],
            "could be 'a', 'b': add --request",
            {"request": "b", "labels": ["b.labels"]},
            PAIRS[1][0],
        ),
    ],
)
def test_where_it_is_ambiguous_the_error_names_the_flag_that_settles_it(content, words, flags, state, rows):
    with pytest.raises(CannotRun, match=words):
        rows(content, ASKED)
    assert rows(content, ASKED, **flags) == [(state, {"desk": "rooms"})]


@pytest.mark.parametrize(
    ("labels", "question", "flags", "expected"),
    [
        (["3", "1", "4"], score(list("12345")), {}, "203"),
        ([3, 1, 5], score(list("12345")), {}, "204"),
        ([3, 0, 4], score(list("12345")), {}, "304"),
        ([2], score(list("123")), {}, "2"),  # in JSON, a number is a level wherever it can be one
        ([2], score(list("123")), {"first_id": 1}, "1"),
        ([1, 3], score(["bad", "fair", "good"]), {}, "02"),
        ([1, 3], choice("abc"), {}, "ac"),
        ([1, -1, 2], choice("abc"), {"first_id": 0}, "bc"),
        ([1, 2], choice("210"), {}, "12"),
        ([True, 0], choice(["Y", "N"]), {}, "YN"),
        ([{"probabilities": [1, 3]}, ["a"], {"choice": "b"}], choice("ab"), {}, "bab"),
    ],
)
def test_the_whole_column_says_how_its_numbers_count(labels, question, flags, expected, keys):
    assert keys(labels, question, **flags) == list(expected)


@pytest.mark.parametrize(
    ("labels", "question", "words"),
    [
        (["Ab"], choice(["ab", "AB"]), "could be 'AB' or 'ab'"),
        ([1, 2], choice("abc"), "from 0 or from 1: add --first-id"),
        ([0, 3], choice("abc"), r"neither .* 3 \(.*line 2\) cannot be from 0; 0 \(.*line 1\) cannot be from 1"),
        (["a", 0], choice("abc"), "a number among names"),
        ([-1, 0, 1], choice("abc"), "'-1' is not one of"),
        ([{"a": 0.2, "b": 0.2}], choice("ab"), "add up to 0.4"),
        ([{"a": -1, "b": 2}], choice("ab"), "not a number from 0"),
        ([["a", "b"]], choice("abc"), "a list must be one label"),
        ([4.5], score(4), "'4' is not a level"),
        ([{"a": "1,000", "b": "20"}], choice("ab"), "the comma in '1,000' could mark thousands or decimals"),
    ],
)
def test_an_ambiguous_or_wrong_label_is_refused(labels, question, words, keys):
    with pytest.raises(CannotRun, match=words):
        keys(labels, question)


def test_soft_labels_keep_their_shares(read):
    labels = {"angry": 0.75, "level": {"label": 0, "score": 0.5, "probabilities": {"0": 0.5, "1": 0.5}}}
    ((_, example),) = read([{"state": "s", "gold": labels | {"team": {"billing": 1, "shipping": 3}}}], QUESTIONS)
    assert {name: (label.key, label.shares) for name, label in example.labels.items()} == {
        "angry": ("true", {"false": 0.25, "true": 0.75}),
        "level": ("0", {"0": 0.5, "1": 0.5}),
        "team": ("Shipping", {"billing": 0.25, "Shipping": 0.75}),
    }


def test_copies_of_a_request_are_one_and_their_labels_are_votes(read):
    copies = [{**row, "id": n} for n in range(3) for row in NATIVE] + [{**NATIVE[0], "labels": {"desk": "rooms"}}]
    found = [example for _, example in read(copies)]
    assert [each.held_out for each in found] == [each.held_out for _, each in read(NATIVE)]
    assert [each.labels["desk"].shares for each in found] == [{"loans": 0.75, "rooms": 0.25}, None, None]


def test_a_given_split_is_kept_and_no_request_is_on_both_sides(read, save):
    train, test = NATIVE, NATIVE[2:]
    marked = [{**row, "_meta": {"split": name}} for name, part in (("Train", train), ("dev", test)) for row in part]
    for found in (
        read(marked, split="_meta.split"),
        read(train, test=save(test, "test.jsonl")),
        read(json.dumps({"train": train, "test": test})),
    ):
        assert [example.held_out for _, example in found] == [False, False, True]
    with pytest.raises(CannotRun, match="it needs test or validation"):
        read(marked[:3], split="_meta.split")


def test_parquet(rows, read, monkeypatch):
    packed = [{**SHAPES["JSON text"](*pair), "state": '{"n": 20.0}' if pair == PAIRS[0] else pair[0]} for pair in PAIRS]
    assert [state for state, _ in rows(parquet(packed))] == [{"n": 20.0}, PAIRS[1][0], PAIRS[2][0]]

    features = {"info": {"features": {"label": {"_type": "ClassLabel", "names": ["rooms", "loans", "fines"]}}}}
    ids = parquet([{"text": "a", "label": 0}, {"text": "b", "label": -1}], huggingface=json.dumps(features))
    assert rows(ids, ASKED) == [("a", {"desk": "rooms"})]

    asked = [{"x": choice({"a": "A", "b": "B"})}, {"x": choice({"a": "A", "c": "C"})}, {"y": DESK}]
    structs = [{"state": "s", "questions": each, "labels": dict.fromkeys(each, 0)} for each in asked]
    assert [request["questions"] for request, _ in read(parquet(structs))] == asked

    with pytest.raises(CannotRun, match=r"row 1: .*binary data"):
        rows(parquet([{"state": b"\x89PNG", "label": "loans"}]), ASKED, name="images.parquet")
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(CannotRun, match=r"-m pip install 'pyarrow"):
        rows(ids, ASKED)


def test_a_pipe_and_a_packed_file_are_read_as_the_file_is(rows, monkeypatch):
    class Pipe(io.BytesIO):
        def seekable(self):
            return False

    data = [{"text": state, "label": label} for state, label in PAIRS]
    expected = rows(data, ASKED)
    assert rows(gzip.compress(lines(data).encode()), ASKED, name="data.jsonl.gz") == expected
    for content in (lines(data).encode(), parquet(data)):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(Pipe(content)))
        assert rows(None, ASKED) == expected


@pytest.mark.parametrize(
    "content",
    [
        json.dumps(REQUESTS),
        json.dumps(REQUESTS, indent=2),
        "\r\n\r\n".join(map(json.dumps, REQUESTS)),
        "".join(json.dumps(r, indent=1) for r in REQUESTS),
        json.dumps(REQUESTS[0]) + "\n" + json.dumps(REQUESTS[1], indent=1),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_request_files(content, encoding, save):
    assert [written.value for written in read_requests(save(content, encoding=encoding))] == REQUESTS


def test_a_request_means_what_was_written_wherever_it_is_kept(save):
    state, questions = '{"z":20.0,"a":[20,1.50,1E2,1e999]}', '{"b":{"type":"noul"},"a":{"type":"noul"}}'
    request = f'{{"state":{state},"questions":{questions}}}'
    for content, fields in (
        (f"[{request}]", Fields()),
        (f'{{"id": 1, "request": {request}}}', Fields()),
        (json.dumps({"log": {"sent": request}}), Fields(request="log.sent")),
        (json.dumps({"state": state, "questions": questions}), Fields()),
        (f'{{"case": {{"facts": {state}}}}}', Fields(state="case.facts", questions=save(questions, "q.json"))),
    ):
        assert [written.text for written in read_requests(save(content), fields)] == [request]


def test_a_list_inside_a_row_is_not_taken_for_the_rows(rows):
    orders = [{"items": [{"n": n}], "y": "loans"} for n in range(2)]
    for part in (orders, orders[:1]):
        assert [state for state, _ in rows(part, ASKED, state="items", labels=["y"])] == [o["items"] for o in part]


def test_check_takes_the_same_flags():
    flags = ["--model", "m", "--state", "a.b"]
    assert parse_check_flags([*flags, "--requests", "r"]).fields == Fields(state="a.b")
    assert parse_check_flags([*flags, "--requests", "r", "--encoding", "cp1250"]).fields.encoding == "cp1250"
    with pytest.raises(CannotRun, match="so they need it"):
        parse_check_flags(flags)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("{}\n\n{'a': 1}\n", "line 3: not valid JSON"),
        ("[{},\n{}", "line 2: not valid JSON .* cut short"),
        ("", "no request"),
        ("[1]", "should start"),
        ('{"state": ' + "[" * 5000, "nested too deeply"),
        ("text\na\n", "give --questions"),
    ],
)
def test_request_errors(content, words, save):
    with pytest.raises(CannotRun, match=words):
        list(read_requests(save(content)))


def test_input_past_a_limit_is_refused(save, rows, monkeypatch):
    monkeypatch.setattr(text, "SAMPLE", 100)
    with pytest.raises(CannotRun, match="line 2 is longer than 16 MiB"):
        list(read_requests(save('{}\n{"state": "' + "x" * (text.MAX_ROW + 9))))
    with pytest.raises(CannotRun, match="line 5 is longer than 16 MiB"):
        rows(CLEAN + "x" * (text.MAX_ROW + 9), QUESTIONS)
    with pytest.raises(CannotRun, match="line 51: the byte 0xe9 is not valid text: save the file as UTF-8"):
        list(read_requests(save(b"{}\n" * 50 + b'{"state": "\xe9"}')))
    monkeypatch.setattr(formats, "MAX_DOCUMENT", 100)
    with pytest.raises(CannotRun, match="the limit for a JSON document"):
        list(read_requests(save(json.dumps(REQUESTS, indent=1))))


def test_a_fence_around_a_table_is_no_request(save):
    fields = Fields(questions=save(json.dumps(ASKED), "questions.json"))
    found = read_requests(save("```csv\ntext,id\nMay I renew?,7\n```\n"), fields)
    assert [each.value["state"] for each in found] == ["May I renew?"]


@pytest.mark.parametrize("title", ["", "Review\n", "Review,,,\n,,,\n", "Tickets,May\n"])
def test_a_row_of_data_is_never_taken_for_the_header(title, rows):
    body = "1,a,loans,email\n2,b,loans,phone\n3,Request,rooms,Message\n4,d,rooms,email\n"
    assert [state for state, _ in rows(f"{title}id,text,label,via\n{body}", ASKED)] == ["a", "b", "Request", "d"]
    with pytest.raises(CannotRun, match="add --state FIELD: its fields are 'id', 'subject'"):
        rows(f"id,subject,kind,via\n{body}", ASKED)


def test_media_are_sent_or_refused(read):
    row = {"text": "a", "label": "loans"}
    ((request, _),) = read([row | {"images": ["data:image/png;base64,AA=="]}], ASKED)
    assert request["images"] == ["data:image/png;base64,AA=="]
    with pytest.raises(CannotRun, match="line 1: 'images' must be a list of data: URLs"):
        read([row | {"images": ["cat.png"]}], ASKED)


@pytest.mark.parametrize(
    ("state", "encoding"),
    [
        ("Czy mogę przedłużyć wypożyczenie książki?", "cp1250"),
        ("Θέλω πάλι το βιβλίο;", "cp1253"),
        ("Можно продлить книгу?", "cp1251"),
        ("本を延長できますか", "cp932"),
    ],
)
def test_a_code_page_is_detected_and_named(state, encoding, rows, capsys):
    assert rows(f"text,label\n{state},loans\n", ASKED, encoding=encoding) == [(state, {"desk": "loans"})]
    assert f"is read as {encoding}" in capsys.readouterr().err


def test_a_stray_byte_does_not_make_utf8_a_code_page(rows):
    with pytest.raises(CannotRun, match=r"line 3: the byte 0xe9 .* --encoding"):
        rows("text,label\nTür zu spät,loans\n".encode() + b"caf\xe9,rooms\n", ASKED)


def test_a_given_encoding_is_that_of_the_rows_alone(save):
    source, questions = save("text\nTür\n", encoding="cp850"), save('{"é": {"type": "noul"}}', "q.json")
    (written,) = read_requests(source, Fields(questions=questions, encoding="cp850"))
    assert written.value == {"state": "Tür", "questions": {"é": {"type": "noul"}}}
    with pytest.raises(CannotRun, match="--encoding 'latin-99' is unknown"):
        list(read_requests(source, Fields(encoding="latin-99")))


def test_rows_kept_for_calibration_are_the_only_ones_fitted_on(read):
    found = read("text,label,split\na,loans,train\nb,loans,calibration\nc,loans,dev\nd,rooms,test\n", ASKED)
    assert [(request["state"], example.held_out) for request, example in found] == [("b", False), ("d", True)]


def test_a_split_inside_another_field_counts_only_if_it_is_named(read):
    marked = [{**row, "_meta": {"split": name}} for row, name in zip(NATIVE, ("a", "test", "a"), strict=True)]
    assert [each.held_out for _, each in read(marked)] == [each.held_out for _, each in read(NATIVE)]
    assert [each.held_out for _, each in read(marked, split="_meta.split")] == [False, True, False]


def test_shares_are_taken_in_the_rows_that_have_them(read):
    asked = [noul() | {"label": True}, noul() | {"label": True, "target": {"false": 0.4, "true": 0.6}}]
    data = [{"state": str(n), "questions": {"q": each}} for n, each in enumerate(asked)]
    assert [each.labels["q"].spread for _, each in read(data)] == [{"true": 1}, {"false": 0.4, "true": 0.6}]
    assert [each.labels["q"].spread for _, each in read(data, labels=["label"])] == [{"true": 1}] * 2


@pytest.mark.parametrize(
    ("content", "question"),
    [
        ([{"text": "a", "label": 2.4}, {"text": "b", "label": 0.0}], score(4)),
        ("text;label\na;3,4\nb;1\n", score(list("12345"))),
    ],
)
def test_a_mean_rating_is_shared_between_two_levels(content, question, read):
    spreads = [example.labels["q"].spread for _, example in read(content, question)]
    assert spreads == [pytest.approx({"2": 0.6, "3": 0.4}), {"0": 1}]


def test_a_row_without_a_state_is_left_out_and_counted(rows, capsys):
    assert [state for state, _ in rows("label,review\n1,a\n0,\n0,b\n", noul())] == ["a", "b"]
    assert "no state: 1 of its rows" in capsys.readouterr().err


def test_a_very_wide_table_is_read(rows):
    header = ",".join(f"c{n}" for n in range(20_000))
    assert rows(f"{header},text,label\n{'0,' * 20_000}a,loans\n", ASKED) == [("a", {"desk": "loans"})]


def test_no_list_of_a_document_is_dropped_silently(save, capsys):
    document = {"hard_test": [["a", "rooms"]], "train": [["b", "loans"]], "extra": [["c", "fines"]]}
    fields = Fields(state="1", questions=save(json.dumps(ASKED), "questions.json"))
    found = read_labelled(save(json.dumps(document)), fields, Labelling(["2"]))
    assert [each.held_out for each in found.examples] == [True, False]
    assert "the rows under 'extra' are left out" in capsys.readouterr().err


def test_with_no_split_every_row_is_fitted_on(save):
    rows = [{**row, "split": "test"} for row in NATIVE]
    assert not any(each.held_out for each in read_labelled(save(rows), Fields(), Labelling(split="none")).examples)
