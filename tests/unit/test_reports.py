"""Verdicts, the known-failure list, and that text from a server stays text in every form of the report."""

import json
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from serving import Planted
from systemone_conformance.core.checks import CheckId
from systemone_conformance.core.findings import Finding, Result, not_applicable
from systemone_conformance.core.options import Options
from systemone_conformance.core.terminal import CannotRun
from systemone_conformance.reports import known
from systemone_conformance.reports import report as reporting
from systemone_conformance.reports.html import html
from systemone_conformance.reports.junit import junit
from systemone_conformance.reports.known import read_known
from systemone_conformance.reports.stored import as_json, from_json
from systemone_conformance.reports.text import markdown, terminal
from systemone_conformance.targets.llama.log import build_in
from systemone_conformance.targets.survey import PROBES, Survey
from systemone_conformance.targets.target import Description
from systemone_fixtures.schemas import violation
from systemone_reference.families import FAMILIES

WRITERS = {
    "json": as_json,
    "junit": junit,
    "markdown": markdown,
    "html": html,
    "known": lambda report: known.first_list(report.results),
    "terminal": lambda report: terminal(report, details=True),
}
HOSTILE = "\x1b[2J\x07\u202e</dd><script>x</script>]]>\n::error::x\n```\n![](x) \ud800 s3cret"


@pytest.fixture(autouse=True)
def own_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("SYSTEMONE_CACHE", str(tmp_path / "cache"))


def report_from(results, implementation="llama.cpp"):
    survey = Survey(Planted(None), PROBES, Description(implementation), ("kev",))
    return reporting.report_of(Options(), survey, results, reporting.Remarks(), 1)


def report_of(*findings, requirement="render.text"):
    ids = [CheckId("kev", requirement if i else "render.text", str(i)) for i in range(len(findings))]
    return report_from(list(map(Result, ids, findings)))


@pytest.mark.parametrize(
    ("second", "requirement", "verdict"),
    [
        (Finding("known", divergences=("any-type",)), "render.text", "pass"),
        (Finding("fail"), "render.text", "fail"),
        (Finding("fail"), "advisory.sdk", "pass"),
        (Finding("not-judged"), "render.text", "incomplete"),
        (Finding("unsupported"), "render.text", "incomplete"),
        (Finding("unsupported", optional=True), "json.valid", "pass"),
    ],
)
def test_verdict(second, requirement, verdict):
    report = report_of(Finding("pass"), second, requirement=requirement)
    suites = ElementTree.fromstring(WRITERS["junit"](report))
    assert report.verdict == verdict
    assert (suites.get("failures"), suites.get("errors")) == {
        "pass": ("0", "0"),
        "fail": ("1", "0"),
        "incomplete": ("0", "1"),
    }[verdict]


def test_no_check_is_never_a_pass():
    assert report_of().verdict == report_of(Finding("unsupported", optional=True)).verdict == "incomplete"


def every_family():
    findings = [Finding("pass", gap=0.001, tolerance=0.006), Finding("known", divergences=("any-type", "jinja-del"))]
    results = [
        Result(CheckId(f, "render.text", str(i)), x) for f in (*FAMILIES, "json") for i, x in enumerate(findings)
    ]
    return [*results, Result(CheckId("kev", "media.order", "one"), not_applicable("media", "it takes none"))]


def test_a_passing_run_takes_one_screen_and_ends_with_what_went_unchecked():
    report = report_from(every_family())
    lines = terminal(report).splitlines()
    assert len(lines) <= 24 and "2 known divergences of llama.cpp" in lines[-2]
    assert lines[-1].startswith("PASS") and lines[-1].endswith("Unchecked: media (kev).")
    assert all("is answered as a choice" in WRITERS[form](report) for form in ("terminal", "markdown", "html"))


def test_a_port_is_told_that_it_only_copies_a_divergence():
    assert "this server copies 2 divergences of llama.cpp" in terminal(report_from(every_family(), "my-port"))


def test_a_report_is_read_back_as_it_was_written():
    report = report_from([*every_family(), Result(CheckId("kev", "render.text", "x"), Finding("known", listed="a, b"))])
    assert from_json(as_json(report)) == report


def test_hostile_text_stays_text(monkeypatch):
    monkeypatch.setenv("SYSTEMONE_API_KEY", "s3cret")
    fields = dict.fromkeys(("cause", "detail", "expected", "got", "diff", "log"), HOSTILE)
    report = report_of(
        *(Finding(outcome, request=HOSTILE.replace("\ud800", ""), **fields) for outcome in ("fail", "not-judged"))
    )
    assert violation("report", json.loads(as_json(report))) is None
    forms = {name: write(report) for name, write in WRITERS.items()}
    for name, text in forms.items():
        assert text.encode() and not any(bad in text for bad in ("\x1b", "\x07", "\u202e", "s3cret")), name
    assert not any(line.lstrip().startswith("::") for line in forms["terminal"].splitlines())
    assert "<script>" in ElementTree.fromstring(forms["junit"]).find(".//failure").text
    assert "<script>" in json.loads(forms["json"])["results"][0]["got"]
    assert "script" not in "".join(forms["markdown"].split("````")[::2])

    tags = set()
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, _: tags.add(tag)
    parser.feed(forms["html"])
    assert "dd" in tags and not tags & {"script", "img", "link", "a"}


FINDINGS = {
    "kev/render.text.a1": Finding("fail"),
    "kev/render.text.a2": Finding("pass"),
    "kev/render.text.b": Finding("fail", fatal=True),
    "kev/render.text.c": Finding("pass"),
}


@pytest.mark.parametrize(
    ("line", "accepted", "problem"),
    [
        ("kev/render.text.a*  # floats", ["kev/render.text.a1"], None),
        ("kev/render.text.b a crash", [], None),
        ("kev/render.text.c fixed since", [], "no longer fails"),
        ("kev/typo why", [], "matches no check"),
        ("lev/* not in this run", [], None),
    ],
)
def test_known_list(line, accepted, problem, tmp_path):
    (tmp_path / "known").write_text(f"\r\n# note\r\n{line}\r\n", encoding="utf-16")
    results, entries = (
        [Result(CheckId.parse(name), each) for name, each in FINDINGS.items()],
        read_known(tmp_path / "known"),
    )
    assert [str(r.id) for r in known.accepting(results, entries) if r.finding.outcome == "known"] == accepted
    problems = known.stale(results, entries, [*FINDINGS, "lev/render.text.a"])
    assert [problem in text and "line 3" in text for text in problems] == [True] * bool(problem)


@pytest.mark.parametrize(("text", "words"), [("kev/*\n", "has no reason"), ("# x known failures, format 2\n", "newer")])
def test_a_bad_known_list_is_refused(text, words, tmp_path):
    (tmp_path / "known").write_text(text)
    with pytest.raises(CannotRun, match=words):
        read_known(tmp_path / "known")


@pytest.mark.parametrize(
    ("device", "buffer", "backend", "problem"),
    [
        ("CUDA0 (NVIDIA H100)", "CUDA0", "cuda", None),
        ("MTL0 (Apple M2)", "MTL0_Mapped", "metal", None),
        ("GPUOpenCL (Adreno 830)", "OpenCL", "opencl", None),
        ("Meta(CUDA0,CUDA1) (Meta(NVIDIA H100,NVIDIA H100))", "Meta(CUDA0,CUDA1)", "cuda", None),
        ("RPC0 (far:50052)", "RPC0[far:50052]", "rpc", "does not say"),
        ("CUDA0 (NVIDIA H100)", "CUDA_Host", "cpu", "no layer"),
        ("Vulkan0 (llvmpipe (LLVM 15.0.6, 256 bits))", "Vulkan0", "vulkan", "software device"),
    ],
)
def test_a_gpu_counts_only_if_it_is_real_and_holds_weights(device, buffer, backend, problem):
    build = build_in(
        f"using device {device} (unknown id) - 9 MiB free\noffloaded 2/2 layers\n {buffer} model buffer size = 1", None
    )
    assert build.backend == backend
    assert problem in build.why_no_gpu() if problem else build.why_no_gpu() is None
