"""`check` from start to end. The command and the pytest adapter both run it from here."""

import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePath

from .checks.check import Check
from .core import known
from .core.findings import Result
from .core.options import Options
from .core.spool import Spool
from .core.storage import require_writable, write_text
from .core.terminal import note, progress
from .oracle.opening import open_model
from .reports.html import html
from .reports.junit import junit
from .reports.report import Remarks, Report, report_of
from .reports.stored import as_json
from .reports.text import markdown
from .run.executor import execute
from .run.plan import all_checks, chosen_checks, left_out
from .run.surveying import survey
from .targets.protocol import Target
from .targets.survey import Survey
from .tools.inspection import Inspection, inspect_model
from .tools.reading.requests import read_requests


@dataclass(frozen=True)
class Gate:
    """A target that has been surveyed, and the checks for it."""

    options: Options
    survey: Survey
    checks: list[Check]
    entries: list[known.Entry]
    requests: Spool
    inspection: Inspection
    folder: Path

    def run(self, checks: Sequence[Check]) -> Report:
        """Run some or all of the checks, and write the files that the options ask for."""
        options, started = self.options, time.monotonic()
        note(f"Running {len(checks):,} checks; {self.survey.description.build}")
        with progress("Checking") as update:
            findings = execute(checks, options, self.survey, self.folder, lambda done: update(done, len(checks)))
        results = [Result(check.id, finding) for check, finding in zip(checks, findings, strict=True)]
        if options.strict:
            results = list(map(known.strictly, results))

        every_check = all_checks(options, self.survey, self.requests, self.survey.families) if self.entries else []
        deselected = ["all but the chosen checks"] if len(checks) < len(self.checks) else []
        remarks = Remarks(
            stale_entries=known.stale(results, self.entries, [str(check.id) for check in every_check]),
            left_out=[*left_out(options, self.survey), *deselected],
            about_the_model=self.inspection.note,
            warnings=[*self._other_file(), *self.inspection.warnings],
        )
        results = known.accepting(results, self.entries)
        report = report_of(options, self.survey, results, remarks, time.monotonic() - started)
        for path, form in _outputs(options):
            write_text(path, form(report))
        return report

    def _other_file(self) -> list[str]:
        served, given = PurePath(self.survey.description.model_path).name, self.options.model
        return (
            [f"the server says that it has {served}, not {given.name}"]
            if given and served not in ("", given.name)
            else []
        )


@contextmanager
def open_gate(options: Options, target: Target | None = None) -> Iterator[Gate]:
    """Raises CannotRun. Whatever is quick to refuse is looked at before a server is built or started."""
    inputs = [options.model, options.mmproj, options.requests, options.known, options.server, options.capabilities]
    require_writable([path for path, _ in _outputs(options)], [*inputs, options.fields.questions])
    entries = known.read_known(options.known) if options.known else []
    with tempfile.TemporaryDirectory(prefix="systemone-") as name:
        folder, family, inspection = Path(name), None, Inspection()
        requests = Spool(folder)
        if options.requests:
            requests.fill(written.text for written in read_requests(options.requests, options.fields))
        if options.model:
            with open_model(options.model, options.mmproj) as model:
                family, inspection = model.family.name, inspect_model(model, requests)
        found = survey(options, folder, family, target)
        yield Gate(options, found, chosen_checks(options, found, requests), entries, requests, inspection, folder)


def _outputs(options: Options) -> list[tuple[Path, Callable[[Report], str]]]:
    forms: list[tuple[Path | None, Callable[[Report], str]]] = [
        (options.json, as_json),
        (options.junit, junit),
        (options.markdown, markdown),
        (options.html, html),
        (options.write_known, lambda report: known.first_list(report.results)),
    ]
    return [(path, form) for path, form in forms if path]
