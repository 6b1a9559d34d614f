"""Check the pinned server under an imitation of a GPU's rounding, and tabulate the noise. Run by `tox -e rounding`.

    gpu_rounding.py cuda|metal [FLAG...]      the flags, and the exit status, are those of `check`

With `--json FILE` the report is kept, so that noise_tables.py can set it beside others.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import click
from systemone_conformance.commands.check import parse_check_flags
from systemone_conformance.core.terminal import CannotRun

sys.path.append(str(Path(__file__).parents[1] / "support"))
from stand_in_gpu import rounding_server

COLUMNS = {"cuda": "CUDA's rounding", "metal": "Metal's rounding"}
TIMEOUT = 900  # the imitation computes on one thread


def main(rounding="", *flags):
    if rounding not in COLUMNS:
        print(__doc__, file=sys.stderr)
        return 2
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        flags = [f"--timeout={TIMEOUT}", f"--json={folder / 'report.json'}", *flags]  # the user's come last, and win
        try:
            report = parse_check_flags(flags.copy()).json
        except (click.ClickException, CannotRun) as error:
            print(f"error: {error}", file=sys.stderr)
            return 2
        check = [sys.executable, "-m", "systemone_conformance", "check", "--server", rounding_server(folder, rounding)]
        status = subprocess.run([*check, *flags]).returncode
        if status in (0, 1, 3):  # there is a verdict
            tables = Path(__file__).with_name("noise_tables.py")
            subprocess.run([sys.executable, tables, f"{COLUMNS[rounding]}={report}"], check=True)
        return status


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
