"""The report as JUnit XML: a suite for each family."""

from xml.etree import ElementTree as xml

from ..core.findings import FAIL, PASS
from ..core.terminal import visible
from .outline import Group, about, closing, one_by_one, verdict_line
from .report import Report


def junit(report: Report) -> str:
    root = xml.Element("testsuites", name="systemone-conformance", time=str(report.seconds))
    suites = {family.name: xml.SubElement(root, "testsuite", name=family.name) for family in report.families}
    for suite in suites.values():
        properties = xml.SubElement(suite, "properties")
        for name, text in [
            *about(report),
            *closing(report),
            *((name, "; ".join(own)) for name, own in report.changes.items()),
            ("verdict", verdict_line(report)),
        ]:
            xml.SubElement(properties, "property", name=name, value=visible(text))
    for result in report.results:
        check, finding = result.id, result.finding
        case = xml.SubElement(suites[check.family], "testcase", classname=check.family, name=str(check))
        message = visible(finding.listed or ", ".join(finding.divergences) or finding.cause)
        if finding.outcome == FAIL and check.binding:
            failure = xml.SubElement(case, "failure", message=message, type=check.requirement)
            facts = [
                pair
                for each in one_by_one(result)
                for pair in [("cause", each.finding.cause), *Group("", [each]).facts()]
            ]
            failure.text = visible("\n".join(f"{name}: {text}" for name, text in facts))
        elif finding.outcome != PASS:
            xml.SubElement(case, "skipped", message=f"{check.level} {finding.outcome}: {message}")
    # A reader that only counts failures must not take an incomplete run, or a stale list, for a pass.
    if report.reasons or report.verdict == "incomplete":
        case = xml.SubElement(
            xml.SubElement(root, "testsuite", name="run"), "testcase", classname="run", name="verdict"
        )
        message = visible("; ".join(report.reasons) or "a MUST went unjudged")
        xml.SubElement(case, "failure" if report.verdict == FAIL else "error", message=message)
    for element in [root, *root]:
        for attribute, tag in {
            "tests": "testcase",
            "failures": "failure",
            "errors": "error",
            "skipped": "skipped",
        }.items():
            element.set(attribute, str(len(element.findall(f".//{tag}"))))
    xml.indent(root)
    return xml.tostring(root, encoding="unicode", xml_declaration=True) + "\n"
