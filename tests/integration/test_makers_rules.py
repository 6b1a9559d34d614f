"""The makers' rules with the released templates: their warnings, their commands and their page."""

import json
import re
import subprocess
import sys
from dataclasses import replace
from functools import cache
from pathlib import Path
from urllib.request import urlopen

import pytest
from meeting_models import model_for, model_of
from systemone_conformance.core.spool import Spool
from systemone_conformance.own_model.inspecting.inspection import inspect_model
from systemone_conformance.targets.llama.build import use_libraries
from systemone_conformance.targets.llama.templates import released_templates
from systemone_fixtures.cases import logic_cases
from systemone_fixtures.cases.case import asking, body, choice, noul, score
from systemone_fixtures.differences import DIFFERENCES, SECOND_HAND
from systemone_fixtures.meeting import differences_met, weightless
from systemone_fixtures.models.probes.catalogue import assemble, write_probe
from systemone_fixtures.models.probes.released import released_probes
from systemone_fixtures.records import encode
from systemone_reference import BadModel, Refusal, decide, load, respond
from systemone_reference.makers import MAKERS, under_makers_rules
from systemone_reference.makers.tokens import NFC_KEY
from thorough import of_which_in_ci

PAGE = Path(__file__).parents[2] / "docs/makers.md"
LONG_STATE = DIFFERENCES["state-cut"].request


@cache
def probe_of(family):
    return released_probes(family, released_templates()[family])["main"]


@pytest.mark.parametrize(("family", "name"), [(f, each.id) for each in DIFFERENCES.values() for f in each.families])
def test_a_differences_request_meets_it_and_no_other(family, name):
    difference = DIFFERENCES[name]
    met = differences_met(model_for(difference, probe_of(family)), difference.request)
    assert [each for each in met if each is difference or not each.routine] == [difference]


@pytest.mark.parametrize("family", of_which_in_ci(MAKERS, "laya", "kev", "openjev"))
def test_there_is_a_warning_exactly_when_the_rules_disagree(family):
    """With the probe's real scores, which the warnings do without."""

    def seen(model, request):
        try:
            decision = decide(model, request)
        except Refusal as refusal:
            return refusal.status
        return [(prompt.tokens, prompt.readout) for prompt in decision.prompts], decision.response

    usual = model_of(probe_of(family))
    requests = [encode(each.request) for each in logic_cases(family) if isinstance(each.request, str)]
    requests = [request for request in requests if len(request) < 200][::5]
    disagree = [seen(usual, request) != seen(under_makers_rules(usual), request) for request in requests]
    assert [bool(differences_met(usual, request)) for request in requests] == disagree
    assert not all(disagree)


@pytest.mark.parametrize(
    ("family", "request_", "words"),
    [
        ("openjev", body([True, "a"], noul({"true": 0})), ["[True, 'a']", "yes: 0\n"]),
        ("lev", asking(noul({"true": "", "false": ["é"]}, {"b": 1, "a": None})), ["{'b': 1, 'a': None}", "yes: \n"]),
        ("lev", asking(score([{"b": "é", "a": 1}, "é"])), ['{"a": 1, "b": "\\u00e9"}', ") é\n"]),
        ("kev", asking(choice({"x1": [], "x2": ""})), ["x1: <|box_end|>", "x2<|box_end|>"]),
    ],
)
def test_what_the_rows_that_were_only_read_print(family, request_, words):
    model = weightless(under_makers_rules(model_of(probe_of(family))))
    prompt = model.engine.spell(decide(model, request_).prompts[0].tokens).decode()
    assert all(each in prompt for each in words), prompt


def test_load_takes_the_rules(tmp_path):
    """On llama.cpp's own tokenizer, which does not compose although the file asks for it."""
    use_libraries()
    file = assemble(probe_of("laya"))
    file.metadata[NFC_KEY] = True
    path = file.write(tmp_path / "laya.gguf")
    apart, composed = body("cafe\u0301", noul()), body("café", noul())
    with load(path) as usual, load(path, rules="makers") as makers:
        assert decide(makers, LONG_STATE).response["usage"]["input_tokens"] == 512
        assert respond(makers, apart) == respond(usual, composed) != respond(usual, apart)
        assert differences_met(usual, apart) == [DIFFERENCES["text-composed"]]
    with pytest.raises(BadModel, match="not known for granite-switch"):
        load(write_probe(tmp_path, "granite-switch"), rules="makers")
    with pytest.raises(ValueError, match=r"rules must be one of llama\.cpp, makers"):
        load(path, rules="mine")


def test_inspection_warns_once_of_each_difference(tmp_path):
    spool = Spool([asking(choice()), asking(noul()), LONG_STATE, asking(score(3)), LONG_STATE])
    warnings = inspect_model(model_of(probe_of("laya")), spool).warnings
    assert [text.partition(". ")[0] for text in warnings if "own Python" in text] == [
        "laya's own Python differs on request 3, 5 (state-cut)",
        "laya's own Python differs on 2 of your requests (entropy-confidence)",
    ]


def test_explain(cli):
    assert "(state-cut in docs/makers.md)" in cli("explain", "--family", "laya", LONG_STATE).stdout
    ran = cli("explain", "--family", "laya", "--rules", "makers", "--json", LONG_STATE)
    shown = json.loads(ran.stdout)
    assert "released template" in ran.stderr and len(shown["prompts"][0]["tokens"]) == 512
    assert shown["differences"] == [{"id": "state-cut", "text": DIFFERENCES["state-cut"].text}]
    refused = json.loads(cli("explain", "--family", "kev", "--json", body(None, noul())).stdout)
    assert refused["status"] == 400 and [each["id"] for each in refused["differences"]] == ["null-state-answered"]
    unknown = cli("explain", "--family", "granite-switch", "--rules", "makers", body())
    assert unknown.returncode == 2 and "leave out --rules" in unknown.stderr


def test_serve():
    command = [sys.executable, "-m", "systemone_conformance", "serve", "--family=laya", "--rules=makers", "--port=0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = next(line.split()[-1] for line in server.stderr if line.startswith("Serving"))
            with urlopen(url, LONG_STATE.encode()) as reply:
                got = json.load(reply)
        finally:
            server.terminate()
    expected = decide(replace(under_makers_rules(model_of(probe_of("laya"))), name=got["model"]), LONG_STATE)
    assert got == expected.response


def row(difference):
    """Long runs are shortened, and what cannot be seen is escaped."""
    request = re.sub(r"c{40,}", lambda hit: f"ccc… ({len(hit[0]):,} letters)", difference.request)
    request = re.sub(r'"2":null,.*("\d+":null)', r"… \1", request)
    request = re.sub("[\u0301\u200b]", lambda hit: json.dumps(hit[0])[1:-1], request)
    needs = f" The model file must have {difference.file}." if difference.file else ""
    families = [f"{name} ({SECOND_HAND[name]})" if name in SECOND_HAND else name for name in difference.families]
    cells = [f"`{difference.id}`", ", ".join(families), difference.text + needs, f"`{request}`"]
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def test_the_page_is_current(request):
    heading = ["| Id | Families | Difference | Smallest request |", "|---|---|---|---|"]
    table = "\n".join([*heading, *map(row, DIFFERENCES.values())])
    current = re.sub(
        r"(?s)(<!-- generated: \w+ -->\n).*(<!-- end -->)", lambda m: f"{m[1]}{table}\n{m[2]}", PAGE.read_text()
    )
    if request.config.getoption("--snapshot-update"):
        PAGE.write_text(current)
    assert PAGE.read_text() == current
    sources = current.partition("## Sources")[2].partition("Three families")[0]
    assert set(MAKERS) == {
        name for cell in re.findall(r"(?m)^\| ([a-z][^|]*) \|", sources) for name in cell.split(", ")
    }
