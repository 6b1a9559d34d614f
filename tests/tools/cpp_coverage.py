"""Which lines of server-decision.cpp the default `check` reaches. Run by `tox -e coverage`."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from relink import relink, server_source

NAME, TARGET = "server-decision.cpp", 0.97


def main() -> int:
    source = server_source(NAME)
    with tempfile.TemporaryDirectory() as name:
        server = relink(Path(name), {NAME: source}, ("--coverage", "-O0", "-fprofile-update=atomic"))
        status = subprocess.run(
            [sys.executable, "-m", "systemone_conformance", "check", "--no-replicas", "--server", server]
        ).returncode
        gcov = subprocess.run(
            ["gcov", "--json-format", "--stdout", f"{NAME}.o"], cwd=name, check=True, capture_output=True
        )
    counts: dict[int, int] = {}
    for file in json.loads(gcov.stdout)["files"]:
        for line in file["lines"] if file["file"].endswith(NAME) else ():
            counts[line["line_number"]] = counts.get(line["line_number"], 0) + line["count"]
    lines = source.splitlines()
    # gcov counts a lone brace when only an exception's clean-up passes it.
    counts = {number: count for number, count in counts.items() if lines[number - 1].strip(" });")}
    missed = sorted(number for number, count in counts.items() if not count)
    print("\nNot reached:", *(f"{number:>5}  {lines[number - 1].strip()[:110]}" for number in missed), sep="\n")
    share = 1 - len(missed) / len(counts)
    print(f"{len(counts) - len(missed)} of {len(counts)} lines: {share:.1%}")
    return status or share < TARGET


if __name__ == "__main__":
    sys.exit(main())
