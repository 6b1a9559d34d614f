"""The report as JUnit XML: a suite for each family."""

from xml.etree import ElementTree as xml

from ..core.terminal import visible
from .outline import Group, about, closing, verdict_line
from .report import Report

COUNTS = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


def junit(report: Report) -> str:
    root = xml.Element("testsuites", name="systemone-conformance", time=str(report.seconds))
    suites = {family.name: xml.SubElement(root, "testsuite", name=family.name) for family in report.families}
    changes = [(heading, "; ".join(lines)) for heading, lines in report.changes.items()]
    for suite in suites.values():
        properties = xml.SubElement(suite, "properties")
        for name, text in [*about(report), *closing(report), *changes, ("verdict", verdict_line(report))]:
            xml.SubElement(properties, "property", name=name, value=visible(text))
    for result in report.results:
        case = xml.SubElement(suites[result.family], "testcase", classname=result.family, name=result.id)
        message = visible(result.listed or result.divergence or result.cause)
        if result.outcome == "fail" and result.binding:
            failure = xml.SubElement(case, "failure", message=message, type=result.requirement)
            facts = [pair for each in result.faults() for pair in [("cause", each.cause), *Group("", [each]).facts()]]
            failure.text = visible("\n".join(f"{name}: {text}" for name, text in facts))
        elif result.outcome != "pass":
            xml.SubElement(case, "skipped", message=f"{result.level} {result.outcome}: {message}")
    # A reader that only counts failures must not take an incomplete run, or a stale list, for a pass.
    if report.reasons or report.verdict == "incomplete":
        suite = xml.SubElement(root, "testsuite", name="run")
        case = xml.SubElement(suite, "testcase", classname="run", name="verdict")
        message = visible("; ".join(report.reasons) or "a MUST went unjudged")
        xml.SubElement(case, "failure" if report.verdict == "fail" else "error", message=message)
    for element in [root, *root]:
        for attribute, tag in COUNTS.items():
            element.set(attribute, str(len(element.findall(f".//{tag}"))))
    xml.indent(root)
    return xml.tostring(root, encoding="unicode", xml_declaration=True) + "\n"
