"""Verdicts, the known-failure list, and that text from a server stays text in every form of the report."""

import fnmatch
import json
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import msgspec
import pytest
from serving import Planted
from systemone_conformance.checks.check import Check, Judged
from systemone_conformance.core.causes import PROMPT, Outage, WrongStatus
from systemone_conformance.core.findings import Known, NotJudged, Passed, Unsupported, failed, not_applicable
from systemone_conformance.core.options import Options
from systemone_conformance.core.setups import Setup
from systemone_conformance.core.terminal import CannotRun
from systemone_conformance.reports import building
from systemone_conformance.reports.html import html
from systemone_conformance.reports.junit import junit
from systemone_conformance.reports.known import read_known, updated_list
from systemone_conformance.reports.page import page_of
from systemone_conformance.reports.report import Entry, as_json, from_document
from systemone_conformance.reports.text import markdown, terminal
from systemone_conformance.targets.llama.output import build_in
from systemone_conformance.targets.survey import PROBES, Survey
from systemone_conformance.targets.target import Description
from systemone_fixtures.schemas import violation
from systemone_reference.families import FAMILIES

WRITERS = {
    "json": as_json,
    "junit": lambda report: junit(page_of(report)),
    "markdown": lambda report: markdown(page_of(report)),
    "html": lambda report: html(page_of(report)),
    "known": lambda report: updated_list(Path("absent"), report),
    "terminal": lambda report: terminal(report, details=True),
}
HOSTILE = "\x1b[2J\x07\u202e</dd><script>x</script>]]>\n::error::x\n```\n![](x) \ud800 s3cret"
WRONG = failed(PROMPT)


@pytest.fixture(autouse=True)
def own_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("SYSTEMONE_CACHE", str(tmp_path / "cache"))


def judged(family, requirement, name, finding):
    return Judged(Check(requirement, str(name), Setup(family), None), finding, Setup(family))


def report_from(checks, implementation="llama.cpp", entries=()):
    survey = Survey(Planted(None), PROBES, Description(implementation), ("kev",))
    return building.report_of(Options(), survey, checks, 1, entries)


def report_of(*findings, requirement="render.text"):
    return report_from([judged("kev", requirement if i else "render.text", i, x) for i, x in enumerate(findings)])


@pytest.mark.parametrize(
    ("second", "requirement", "verdict"),
    [
        (Known(("any-type",), WRONG), "render.text", "pass"),
        (WRONG, "render.text", "fail"),
        (WRONG, "advisory.sdk", "pass"),
        (NotJudged("why"), "render.text", "incomplete"),
        (Unsupported("why"), "render.text", "incomplete"),
        (Unsupported("why", optional=True), "json.valid", "pass"),
    ],
)
def test_verdict(second, requirement, verdict):
    report = report_of(Passed(), second, requirement=requirement)
    suites = ElementTree.fromstring(WRITERS["junit"](report))
    assert report.verdict == verdict
    assert (suites.get("failures"), suites.get("errors")) == {
        "pass": ("0", "0"),
        "fail": ("1", "0"),
        "incomplete": ("0", "1"),
    }[verdict]


def test_no_check_is_never_a_pass():
    assert report_of().verdict == report_of(Unsupported("why", optional=True)).verdict == "incomplete"


def every_family():
    findings = [Passed(gap=0.001, tolerance=0.006), Known(("any-type", "jinja-del"), WRONG)]
    results = [judged(f, "render.text", i, x) for f in (*FAMILIES, "json") for i, x in enumerate(findings)]
    return [*results, judged("kev", "media.order", "one", not_applicable("media", "it takes none"))]


def test_a_passing_run_takes_one_screen_and_ends_with_what_went_unchecked():
    report = report_from(every_family())
    lines = terminal(report).splitlines()
    assert len(lines) <= 25 and "2 known divergences of llama.cpp" in lines[-2]
    assert lines[-1].startswith("PASS") and lines[-1].endswith("Unchecked: media (kev).")
    assert all("is answered as a choice" in WRITERS[form](report) for form in ("terminal", "markdown", "html"))


def test_a_port_is_told_that_it_only_copies_a_divergence():
    assert "this server copies 2 divergences of llama.cpp" in terminal(report_from(every_family(), "my-port"))


def test_a_report_is_read_back_as_it_was_written():
    entry = Entry("kev/render.text.x", "a, b", "line 1", causes=(PROMPT.id,))
    report = report_from([*every_family(), judged("kev", "render.text", "x", WRONG)], entries=[entry])
    assert report.results[-1].listed == "a, b" and from_document(json.loads(as_json(report))) == report


def test_hostile_text_stays_text(monkeypatch):
    monkeypatch.setenv("SYSTEMONE_API_KEY", "s3cret")
    texts = dict.fromkeys(("detail", "expected", "got", "diff", "log"), HOSTILE)
    cause, request = WrongStatus(200, 500, stage="server", message=HOSTILE), HOSTILE.replace("\ud800", "")
    report = report_of(failed(cause, request, **texts), NotJudged(HOSTILE, HOSTILE, HOSTILE, request=request))
    assert all("<script>" in result.cause for result in report.results)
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
    "kev/render.text.a1": WRONG,
    "kev/render.text.a2": Passed(),
    "kev/render.text.b": failed(Outage("crash", 11)),
    "kev/render.text.c": Passed(),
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
    (entry,) = read_known(tmp_path / "known").values()
    entry = msgspec.structs.replace(entry, checks=len(fnmatch.filter([*FINDINGS, "lev/render.text.a"], entry.glob)))
    checks = [judged("kev", "render.text", name.rpartition(".")[2], each) for name, each in FINDINGS.items()]
    report = report_from(checks, entries=[entry])
    assert [result.id for result in report.results if result.outcome == "known"] == accepted
    assert [problem in text and "line 3" in text for text in report.reasons] == [True] * bool(problem)


@pytest.mark.parametrize(("text", "words"), [("kev/*\n", "has no reason"), ("# x known failures, format 3\n", "newer")])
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
