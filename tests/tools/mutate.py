"""Both sets of planted mistakes. Run by `tox -e mutation`.

mutate.py FOLDER                   all of both
mutate.py FOLDER N                 every N-th mistake in the endpoint's logic (mutation.py)
mutate.py FOLDER layers [GLOB...]  those in the layers below it (layer_mutation.py)
mutate.py FOLDER layers N          every N-th of those
"""

import subprocess
import sys
import tempfile
from pathlib import Path


def run(script: str, *arguments: object) -> int:
    return subprocess.run([sys.executable, Path(__file__).with_name(script), *map(str, arguments)]).returncode


def main() -> int:
    folder, choice = Path(sys.argv[1]), sys.argv[2:]
    statuses = []
    if choice[:1] != ["layers"]:
        with tempfile.TemporaryDirectory() as scratch:
            statuses.append(run("mutation.py", scratch, *choice))
    if choice[:1] in ([], ["layers"]):
        # The build is kept, but every mistake is tried anew, since the suite may have changed.
        statuses.append(run("layer_mutation.py", folder, *(choice[1:] or ["*"])))
    return max(statuses)


if __name__ == "__main__":
    sys.exit(main())
