"""What is past a stated limit is refused before the work, and what is within it is unchanged."""

import json
import re
import tracemalloc
from dataclasses import replace
from pathlib import Path

import pytest
from serving import serving
from systemone_conformance.core.terminal import CannotRun
from systemone_conformance.oracle.opening import require_within_limits
from systemone_conformance.targets.client import Client
from systemone_fixtures.cases.case import body, noul
from systemone_fixtures.models.probes import templates
from systemone_fixtures.references import reference
from systemone_reference import BadModel, Prompt, respond
from systemone_reference.pipeline import scores_by_question
from systemone_reference.runtime import limits, runaways
from systemone_reference.template import compile_template
from systemone_reference.values import Ask, Pooled


def repeated(step, start="'ab'"):
    return f"{{% set n = namespace(x={start}) %}}{{% for i in range(99) %}}{{% set n.x = {step} %}}{{% endfor %}}"


BIG = "{% set s = 'a\t\n' * 3000 %}"
TREE = repeated("[n.x, n.x]")
RUNAWAYS = [
    "{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}",
    BIG + "{% for a in s %}{% for b in s if false %}{% endfor %}{% endfor %}",
    BIG + "{% for a in s recursive %}{{ loop(s) if loop.depth < 4 }}{% endfor %}",
    "{% macro f(n) %}{{ f(n - 1) ~ f(n - 1) if n }}{% endmacro %}{{ f(60) }}",
    "{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}",
    BIG + "{% for a in range(999) %}{{ s }}{% endfor %}",
    *(repeated(step) for step in ("n.x ~ n.x", "n.x + n.x", "[n.x, n.x] | join", "'%s%s' % (n.x, n.x)")),
    repeated("n.x * n.x", start=3),
    *(TREE + use for use in ("{{ n.x }}", "{{ n }}", "{{ n.x | tojson }}", "{{ n.x == n.x[0] }}")),
    repeated("(n.x, n.x)") + "{% if {n.x: 1} %}{% endif %}",
    "{% set l = [1] %}{% for i in range(99) %}{{ l.extend(l) }}{% endfor %}",
    *(
        f"{BIG}{{{{ {call} }}}}"
        for call in (
            *("9 ** (9 ** 9)", "'a' * 10 ** 8", "10 ** 8 * [0]", "1 | round(10 ** 8, 'ceil')"),
            *("'a' | center(100000000)", "'a'.ljust(10 ** 8)", "'1'.zfill(10 ** 8)", "s.expandtabs(10 ** 5)"),
            *("s | indent(10 ** 5)", "s | indent(s)", "s | replace('', s)", "s | replace(new=s, old='a')"),
            *(
                "s.replace('a', s)",
                "s | join(s)",
                "s[:99] | map('upper') | join(d=s)",
                "s.join(s)",
                "s.translate({97: s})",
            ),
            *("s | wordwrap(1, wrapstring=s)", "[1] | batch(10 ** 8, 0) | list", "[1] | slice(10 ** 8) | list"),
            *("[[1]] | tojson(indent=10 ** 8)", "['a'] | map('center', 10 ** 8) | list"),
            *("'%100000000d' % 1", "'%.*f' % (10 ** 8, 1)", "'%100000000d' | format(1)", "'%100000000d' is odd"),
            *("('%(a)s' * 9999) % {'a': s}", "'{:100000000}'.format(1)", "'{:{}}'.format(1, 10 ** 8)"),
            "('{0}' * 9999).format(s)",
        )
    ),
]


@pytest.mark.parametrize("source", RUNAWAYS)
def test_a_template_is_stopped_before_it_runs_away(source, monkeypatch):
    for name, most in (("MAX_STEPS", 15_000), ("MAX_VALUE", 100_000), ("MAX_HANDLED", 1_000_000)):
        monkeypatch.setattr(runaways, name, most)
    render = compile_template(source, limited=True)
    if "for " not in source and "macro" not in source:  # one call must be stopped before it takes the memory
        tracemalloc.start()
    try:
        with pytest.raises(BadModel, match=r"past the limit|too deeply"):
            render({})
        assert tracemalloc.get_traced_memory()[1] < 5_000_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "source", ["{% break %}", "{{ " + "(" * 300 + "1" + ")" * 300 + " }}", "{{ 1 | absent }}", " " * 100_001], ids=len
)
def test_a_template_that_does_not_compile_is_a_bad_model(source):
    with pytest.raises(BadModel, match="its template"):
        compile_template(source, limited=True)


ORDINARY = (
    "{% macro show(v, d=0) %}{{ caller() if caller }}{% for k in v if k != 'no' %}{{ k }}{{ loop.index }}"
    "{{ loop.cycle('a', 'b') }}{% else %}none{% endfor %}{% endmacro %}{% call show(state) %}c{% endcall %}"
    "{% filter upper %}{{ '%5s|%03d' % (id, 7) }}{{ '{0:>4}{x}'.format(id, x=2 ** 5) }}{% endfilter %}"
    "{{ options | map(attribute='key') | select('ne', 'x') | join(', ') }}{{ '-'.join(options | map('string')) }}"
    "{% for o in options %}{{ o['key'].replace('k', 'K')[::-1] }}{{ 1 < loop.length <= 2 }}{% break %}{% endfor %}"
    "{{ absent }}{{ absent | default('d') | trim }}{{ [1, 2] | sum }}{{ 'a\nb' | indent(2) }}{{ 3 is odd }}"
)


@pytest.mark.parametrize("source", [ORDINARY, templates.JINJA, templates.LABEL], ids=len)
def test_limits_change_no_text(source):
    options = [{"key": "k", "description": [1.5, None]}, {"key": "l", "description": None}]
    for name in re.findall(r"id == '(\w+)'", source) or ["q"]:
        state = "a_b " if name == "slice" else {"x": ["é", 2], "no": 1}
        inputs = {"id": name, "state": state, "options": options, "instructions": "i"}
        assert compile_template(source, limited=True)(inputs) == compile_template(source)(inputs) != ""


def asking(count, state="s"):
    return json.dumps({"state": state, "questions": {f"q{n}": noul() for n in range(count)}})


@pytest.mark.parametrize(
    ("family", "write", "words"),
    [
        ("kev", lambda: " " * (limits.MAX_BODY + 1), "bytes"),
        ("clef", lambda: asking(limits.MAX_QUESTIONS + 1), "questions"),
        ("h2o-lightning", lambda: body("s" * limits.MAX_TEXT), "state and questions"),
        ("kev", lambda: body(json.loads("[" * 100 + "0," * 20_000 + "0" + "]" * 100)), "state and questions"),
        ("lev", lambda: asking(40, "s" * 1_000_000), "all the prompts"),
        ("nimble", lambda: asking(1000), "all the prompts"),
    ],
)
def test_a_request_past_a_limit_is_refused_before_rendering(family, write, words):
    model = replace(reference(family), template=None)
    reply = respond(model, write())
    assert reply.status == 413 and words in reply.body["error"]["message"]
    with pytest.raises(CannotRun, match="request 2 is too large"):
        require_within_limits(model, [body(), write()])


def test_each_prompt_is_read_once_however_many_questions_there_are():
    prompts = [Prompt("", (), Pooled(), (Ask(str(n), 2), Ask("last", 2, backwards=True))) for n in range(3)]
    found = scores_by_question(iter(prompts), iter([(0, 1, 2, 3)] * 3))
    assert found == {"0": [(0, 1)], "1": [(0, 1)], "2": [(0, 1)], "last": [(3, 2)] * 3}


def test_the_server_answers_a_huge_body_and_a_runaway_and_lives_on():
    def answer(text):
        model = reference("openjev")
        return respond(replace(model, template=compile_template("{{ 9 ** (9 ** 9) if id == 'q1' }}.", True)), text)

    with serving(answer) as url:
        bodies = b" " * (limits.MAX_BODY + 1), asking(2).encode(), asking(1).encode()
        assert [Client(url, 30).ask(each).status for each in bodies] == [413, 500, 200]


def test_a_dict_is_no_body():
    with pytest.raises(TypeError, match=r"not dict: use json\.dumps"):
        respond(reference("kev"), json.loads(body()))


def test_the_docs_state_each_limit():
    page = (Path(__file__).parents[2] / "docs/limits.md").read_text()
    for module in (limits, runaways):
        for name in (name for name in vars(module) if name.startswith("MAX_")):
            value = getattr(module, name)
            assert (f"{value >> 20} MiB" if name == "MAX_BODY" else f"{value:,}") in page, name
