"""A page as JUnit XML."""

from xml.etree import ElementTree as xml

from ..core.terminal import visible
from .page import Page

COUNTS = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


def junit(page: Page) -> str:
    root = xml.Element("testsuites", name="systemone-conformance")
    if page.report:
        root.set("time", str(page.report.seconds))
    names = dict.fromkeys(case.suite for case in page.cases)
    suites = {name: xml.SubElement(root, "testsuite", name=name) for name in names}
    lists = [(heading, "; ".join(lines)) for heading, lines in page.lists.items()]
    for suite in suites.values():
        properties = xml.SubElement(suite, "properties")
        for name, text in [*page.facts, *lists, ("verdict", page.line)]:
            xml.SubElement(properties, "property", name=visible(name), value=visible(text))
    for case in page.cases:
        element = xml.SubElement(suites[case.suite], "testcase", classname=case.suite, name=case.name)
        if case.outcome != "pass":
            kind = {"type": case.kind} if case.kind else {}
            xml.SubElement(element, case.outcome, kind, message=visible(case.message)).text = visible(case.text)
    for element in [root, *root]:
        for attribute, tag in COUNTS.items():
            element.set(attribute, str(len(element.findall(f".//{tag}"))))
    xml.indent(root)
    return xml.tostring(root, encoding="unicode", xml_declaration=True) + "\n"
