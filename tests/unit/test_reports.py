"""Verdicts, the known-failure list, and that text from a server stays text in every form of the report."""

import json
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import pytest
from systemone_conformance.checks.check import Check
from systemone_conformance.core.errors import CannotRun
from systemone_conformance.core.findings import Finding
from systemone_conformance.core.known import apply_known, read_known
from systemone_conformance.core.options import Settings
from systemone_conformance.gate import WRITERS
from systemone_conformance.reports.report import document
from systemone_conformance.reports.text import terminal
from systemone_conformance.run.survey import PROBES, Survey
from systemone_conformance.targets.llama.log import Build, from_log
from systemone_conformance.targets.servers import Setup
from systemone_fixtures.schemas import violation

HOSTILE = "\x1b[2J\x07\u202e</dd><script>x</script>]]>\n::error::x\n```\n![](x) \ud800 s3cret"


@pytest.fixture(autouse=True)
def own_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("SYSTEMONE_CACHE", str(tmp_path / "cache"))


def report_of(*findings, requirement="render.text"):
    checks = [Check(requirement if i else "render.text", str(i), Setup("kev"), None) for i in range(len(findings))]
    survey = Survey(Settings(), Path(), PROBES, Build(), ("kev",), "pinned")
    return document(Settings(), survey, checks, {c.id: f for c, f in zip(checks, findings, strict=True)}, [], 1)


@pytest.mark.parametrize(
    ("second", "requirement", "verdict"),
    [
        (Finding("known", divergence="any-type"), "render.text", "pass"),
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
    assert report["verdict"] == verdict
    assert (suites.get("failures"), suites.get("errors")) == {
        "pass": ("0", "0"),
        "fail": ("1", "0"),
        "incomplete": ("0", "1"),
    }[verdict]


def test_no_check_is_never_a_pass():
    assert report_of()["verdict"] == report_of(Finding("unsupported", optional=True))["verdict"] == "incomplete"


def test_hostile_text_stays_text(monkeypatch):
    monkeypatch.setenv("SYSTEMONE_API_KEY", "s3cret")
    fields = dict.fromkeys(("cause", "detail", "expected", "got", "diff", "log"), HOSTILE)
    report = report_of(
        *(Finding(outcome, request=HOSTILE.replace("\ud800", ""), **fields) for outcome in ("fail", "not-judged"))
    )
    assert violation("report", report) is None
    forms = {name: write(report) for name, write in WRITERS.items()} | {"terminal": terminal(report)}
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
    "kev/a.1": Finding("fail"),
    "kev/a.2": Finding("pass"),
    "kev/b": Finding("fail", fatal=True),
    "kev/c": Finding("pass"),
}


@pytest.mark.parametrize(
    ("line", "known", "problem"),
    [
        ("kev/a.*  # floats", ["kev/a.1"], None),
        ("kev/b a crash", [], None),
        ("kev/c fixed since", [], "no longer fails"),
        ("kev/typo why", [], "matches no check"),
        ("lev/* not in this run", [], None),
    ],
)
def test_known_list(line, known, problem, tmp_path):
    (tmp_path / "known").write_text(f"\r\n# note\r\n{line}\r\n", encoding="utf-16")
    counted, problems = apply_known(FINDINGS, read_known(tmp_path / "known"), [*FINDINGS, "lev/a"], strict=False)
    assert [name for name, finding in counted.items() if finding.outcome == "known"] == known
    assert [problem in text and "line 3" in text for text in problems] == [True] * bool(problem)


@pytest.mark.parametrize(("text", "words"), [("kev/*\n", "has no reason"), ("# x known failures, format 2\n", "newer")])
def test_a_bad_known_list_is_refused(text, words, tmp_path):
    (tmp_path / "known").write_text(text)
    with pytest.raises(CannotRun, match=words):
        read_known(tmp_path / "known")


def test_a_written_list_accepts_its_run(cli, monkeypatch):
    monkeypatch.delenv("SYSTEMONE_CACHE")
    arguments = ("check", "--family", "kev", "--case", "render.floats.[wn]*", "--strict")
    assert cli(*arguments, "--write-known", "known.txt").returncode == 1
    assert cli(*arguments, "--known", "known.txt").returncode == 0
    assert cli(*arguments[:-1], "--known", "known.txt").returncode == 1  # stale without --strict


@pytest.mark.parametrize(
    ("device", "buffer", "backend", "problem"),
    [
        ("CUDA0 (NVIDIA H100)", "CUDA0", "cuda", None),
        ("MTL0 (Apple M2)", "MTL0_Mapped", "metal", None),
        ("CUDA0 (NVIDIA H100)", "CUDA_Host", "cpu", "no layer"),
        ("Vulkan0 (llvmpipe (LLVM 15.0.6, 256 bits))", "Vulkan0", "vulkan", "software device"),
    ],
)
def test_a_gpu_counts_only_if_it_is_real_and_holds_weights(device, buffer, backend, problem):
    build = from_log(
        f"using device {device} (unknown id) - 9 MiB free\noffloaded 2/2 layers\n {buffer} model buffer size = 1", None
    )
    assert build.backend == backend
    assert problem in build.why_no_gpu() if problem else build.why_no_gpu() is None
