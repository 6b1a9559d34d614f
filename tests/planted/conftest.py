import re

import pytest
from serving import report_on
from systemone_conformance.reports.text import terminal

# These name the machine, or the moment, or follow from other lines.
LEFT_OUT = re.compile(r"^ *(date|saved as|started|log|\|  ?(File|Traceback| ).*|.* noise +tolerance.*)( .*)?\n", re.M)


def lasting_part(report):
    """The report as the terminal shows it, from its first section on."""
    text = terminal(report, details=True)
    text = LEFT_OUT.sub("", text[text.find("\n\n") + 2 :] if "\n\n" in text else text.splitlines()[-1])
    if ".generated" in text:  # another release of Hypothesis draws other requests
        text = re.sub(r"^ +(request|detail|diff|expected|got|\|) .*\n", "", text, flags=re.M)
    # The last digits of a computed number differ between processors. Those in a prompt or a request do not.
    text = re.sub(r"(?m)^ +detail .*", lambda line: re.sub(r"(\.\d{10})\d+", r"\1...", line[0]), text)
    return re.sub(r"; \d+ s\)", ")", re.sub(r" \S+/failures/\w+", " SAVED", text))


@pytest.fixture
def findings(tmp_path, snapshot, monkeypatch):
    """Checks the reference with a fault planted in it, and gives the findings by id. The report is a snapshot."""
    monkeypatch.setenv("SYSTEMONE_CACHE", str(tmp_path))

    def run(fault, *cases, **options):
        report = report_on(tmp_path, fault, *cases, **options)
        assert lasting_part(report) == snapshot
        return {result.id: result for result in report.results}

    return run
