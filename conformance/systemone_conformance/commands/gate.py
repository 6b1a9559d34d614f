"""`check` from start to end. The command and the pytest adapter both run it from here."""

import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from fnmatch import filter as matching
from pathlib import Path, PurePath

from msgspec.structs import replace

from ..checks.check import Check
from ..core.options import Options
from ..core.spool import Spool
from ..core.terminal import CannotRun, note, progress
from ..oracle.opening import open_model, require_within_limits
from ..own_model.inspecting.inspection import Inspection, inspect_model
from ..reports.building import report_of
from ..reports.bundle import require_room, write_bundle
from ..reports.forms import require_outputs, write_outputs
from ..reports.known import read_known
from ..reports.report import Entry, Report
from ..run.executor import execute
from ..run.plan import all_checks, chosen_checks, left_out
from ..run.surveying import survey
from ..targets.survey import Survey
from ..targets.target import Target


@dataclass(frozen=True)
class Gate:
    """This is a target that has been surveyed, and the checks for it."""

    options: Options
    survey: Survey
    checks: list[Check]
    entries: list[Entry]
    requests: Spool
    inspection: Inspection
    folder: Path

    def run(self, checks: Sequence[Check], show: Callable[[Report], None] = lambda _: None) -> Report:
        """This runs some or all of the checks, and writes the files that the options ask for."""
        options, started = self.options, time.monotonic()
        note(f"Running {len(checks):,} checks; {self.survey.description.build}")
        with progress("Checking") as update:
            judged = execute(checks, options, self.survey, self.folder, lambda done: update(done, len(checks)))
        every_check = all_checks(options, self.survey, self.requests, self.survey.families) if self.entries else []
        every_id = [str(check.id) for check in every_check]
        entries = [replace(entry, checks=len(matching(every_id, entry.glob))) for entry in self.entries]
        left = left_out(options, self.survey, is_whole=len(judged) == len(self.checks))
        warnings, served = list(self.inspection.warnings), PurePath(self.survey.deployed.model_path).name
        if options.model and served not in ("", options.model.name):
            warnings.insert(0, f"the server says that it has {served}, not {options.model.name}")
        seconds = time.monotonic() - started
        report = report_of(options, self.survey, judged, seconds, entries, left, self.inspection.note, warnings)
        try:
            write_outputs(options, report)
            if options.bundle:
                write_bundle(options.bundle, report, judged, options, self.survey)
        finally:  # a full disk must not cost the verdict
            show(report)
        return report


@contextmanager
def open_gate(options: Options, target: Target | None = None) -> Iterator[Gate]:
    """Whatever is quick to refuse is looked at before a server is built or started."""
    inputs = [options.model, options.mmproj, options.requests, options.server, options.capabilities]
    require_outputs(options, [*inputs, options.fields.questions])
    entries = list(read_known(options.known).values()) if options.known else []
    if options.bundle:
        require_room(options.bundle)
    if options.folder and not options.folder.is_dir():
        raise CannotRun(f"--folder {options.folder} is no folder: make it first")
    requests, family, inspection = Spool(), None, Inspection()
    if options.requests:
        from ..own_model.reading.requests import read_requests  # the default check does without its libraries

        requests = Spool(written.text for written in read_requests(options.requests, options.fields))
    if options.model:
        with open_model(options.model, options.mmproj) as model:
            require_within_limits(model, requests)
            family, inspection = model.family.name, inspect_model(model, requests)
    with tempfile.TemporaryDirectory(prefix="systemone-", dir=options.folder) as name:
        folder = Path(name).absolute()
        if options.folder:  # the server may run as another user
            folder.chmod(0o755)
        found = survey(options, folder, family, target)
        yield Gate(options, found, chosen_checks(options, found, requests), entries, requests, inspection, folder)
