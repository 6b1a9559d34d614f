"""Files as people keep them give the same result as clean ones, or an error that names the line."""

import json

import pytest
from systemone_conformance.core import text
from systemone_conformance.core.errors import CannotRun
from systemone_conformance.tools.reading import requests
from systemone_conformance.tools.reading.answers import option_for
from systemone_conformance.tools.reading.labelled import read_labelled
from systemone_conformance.tools.reading.requests import read_requests
from systemone_fixtures.cases.case import choice, noul, score

QUESTIONS = {"team": choice(["billing", "Shipping"]), "angry": noul(), "level": score(["low", "high"])}
CLEAN = 'state,team,angry,level\n"Tür, zu\nspät",billing,yes,1\nfine,Shipping,no,\n'
REQUESTS = [{"state": "é [", "n": 1.5}, {"state": "x" * 300}]


@pytest.fixture
def save(tmp_path):
    def write(content, name="data.csv", encoding="utf-8"):
        (tmp_path / name).write_bytes(content.encode(encoding))
        return str(tmp_path / name)

    return write


@pytest.fixture
def rows(save):
    questions = save(json.dumps(QUESTIONS), "questions.json")
    return lambda *a, **k: [
        (json.loads(row.request)["state"], row.labels) for row in read_labelled(save(*a, **k), questions)
    ]


@pytest.mark.parametrize(
    ("content", "encoding"),
    [
        (CLEAN, "utf-8-sig"),
        (CLEAN.replace("\n", "\r\n"), "utf-16"),
        (CLEAN, "utf-16-le"),
        (
            "sep=;\nTickets, May\n\n State ;LEVEL;Team;Angry;;\n"
            '"Tür, zu\nspät";HIGH;Billing ;TRUE;;\n;;;\n\nfine;;shipping;0;;\n',
            "utf-8",
        ),
        ('id\tstate\tteam\tangry\tlevel\n7\t"Tür, zu\nspät"\tbilling\t1\t1.0\n8\tfine\tShipping\tN\t', "utf-8"),
    ],
)
def test_csv_variants(content, encoding, rows):
    expected = [
        ("Tür, zu\nspät", {"team": "billing", "angry": "true", "level": "1"}),
        ("fine", {"team": "Shipping", "angry": "false"}),
    ]
    assert rows(content, encoding=encoding) == rows(CLEAN) == expected


@pytest.mark.parametrize(
    ("content", "encoding", "words"),
    [
        (CLEAN, "cp1252", "line 2: the byte 0xfc is not UTF-8"),
        (CLEAN + "a,billing,maybe,1\n", "utf-8", "line 5: the label of 'angry': 'maybe' is not yes or no"),
        (CLEAN + "a, b,billing,no,1\n", "utf-8", "line 5: the row has 5 cells"),
        (CLEAN + '"open,billing,no,1\n', "utf-8", "line 5: .*quotes"),
        ("state,team,angry\n", "utf-8", "line 1: the header has 0 columns named 'level'"),
    ],
)
def test_csv_errors(content, encoding, words, rows):
    with pytest.raises(CannotRun, match=words):
        rows(content, encoding=encoding)


def test_an_ambiguous_label_is_refused():
    with pytest.raises(ValueError, match="could be 1 or 2"):
        option_for("2", score(["1", "2", "3"]))
    with pytest.raises(ValueError, match="could be AB or ab"):
        option_for("Ab", choice(["ab", "AB"]))
    assert option_for(2, score(["1", "2", "3"])) == "2"
    assert option_for(True, choice(["Yes", "No"])) == "Yes"


@pytest.mark.parametrize(
    "content",
    [
        json.dumps(REQUESTS),
        json.dumps(REQUESTS, indent=2),
        "\r\n\r\n".join(map(json.dumps, REQUESTS)),
        "".join(json.dumps(r, indent=1) for r in REQUESTS),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_request_files_stream(content, encoding, save, monkeypatch):
    monkeypatch.setattr(requests, "CHUNK", 7)
    assert [written.value for written in read_requests(save(content, encoding=encoding))] == REQUESTS


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("{}\n\n{'a': 1}\n", "line 3: not valid JSON"),
        ("[{},\n{}", "line 2: the array"),
        ("", "no request"),
        ("[1]", "should start"),
    ],
)
def test_request_errors(content, words, save):
    with pytest.raises(CannotRun, match=words):
        list(read_requests(save(content)))


def test_a_row_past_the_limit_is_refused(save, rows):
    with pytest.raises(CannotRun, match="line 2: the request is longer than 16 MiB"):
        list(read_requests(save('{}\n{"state": "' + "x" * (text.MAX_ROW + 9))))
    with pytest.raises(CannotRun, match="line 5 is longer than 16 MiB"):
        rows(CLEAN + "x" * (text.MAX_ROW + 9))
