"""`check` from start to end. The command and the pytest adapter both run it from here."""

import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePath

from ..checks.check import Check
from ..core.errors import CannotRun
from ..core.findings import Result
from ..core.options import Options
from ..core.spool import Spool
from ..core.storage import require_writable, write_text
from ..core.terminal import note, progress
from ..oracle.opening import open_model, require_within_limits
from ..own_model.inspecting.inspection import Inspection, inspect_model
from ..reports import known
from ..reports.bundle import require_room, write_bundle
from ..reports.forms import outputs_of
from ..reports.report import Remarks, Report, report_of
from ..run.executor import execute
from ..run.plan import all_checks, chosen_checks, left_out
from ..run.surveying import survey
from ..targets.protocol import Target
from ..targets.survey import Survey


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
        every_id = [str(check.id) for check in every_check]
        deselected = ["all but the chosen checks"] if len(checks) < len(self.checks) else []
        remarks = Remarks(
            stale_entries=known.stale(results, self.entries, every_id),
            known_entries=known.counted(self.entries, every_id),
            left_out=[*left_out(options, self.survey), *deselected],
            about_the_model=self.inspection.note,
            warnings=[*self._other_file(), *self.inspection.warnings],
        )
        results = known.accepting(results, self.entries)
        report = report_of(options, self.survey, results, remarks, time.monotonic() - started)
        for path, form in outputs_of(options):
            write_text(path, form(report))
        if options.bundle:
            write_bundle(options.bundle, report, results, options, self.survey)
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
    require_writable([path for path, _ in outputs_of(options)], [*inputs, options.fields.questions])
    entries = known.read_known(options.known) if options.known else []
    if options.bundle:
        require_room(options.bundle)
    if options.folder and not options.folder.is_dir():
        raise CannotRun(f"--folder {options.folder} is no folder: make it first")
    with tempfile.TemporaryDirectory(prefix="systemone-", dir=options.folder) as name:
        folder, family, inspection = Path(name).absolute(), None, Inspection()
        if (
            options.folder and not options.requests
        ):  # the server may run as another user; the user's requests stay private
            folder.chmod(0o755)
        requests = Spool(folder)
        if options.requests:
            from ..own_model.reading.requests import read_requests  # the default check does without its libraries

            requests.fill(written.text for written in read_requests(options.requests, options.fields))
        if options.model:
            with open_model(options.model, options.mmproj) as model:
                require_within_limits(model, requests)
                family, inspection = model.family.name, inspect_model(model, requests)
        found = survey(options, folder, family, target)
        yield Gate(options, found, chosen_checks(options, found, requests), entries, requests, inspection, folder)
