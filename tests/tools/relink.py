"""A scratch llama-server that differs from the pinned build in a file or two. Linux and ninja only."""

import json
import shlex
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from systemone_conformance.targets.llama.build import build
from systemone_conformance.targets.llama.source import pinned_source

LIBRARY = "libllama-server-impl.so"


def server_source(name: str) -> str:
    return (pinned_source() / "tools/server" / name).read_text()


def relink(folder: Path, sources: dict[str, str], flags: tuple[str, ...] = (), limits: str = "") -> Path:
    """Compile `sources`, by their names in tools/server, in place of the pinned ones. Returns the server."""
    binaries = build()
    commands = {
        Path(each["file"]).name: each for each in json.loads((binaries.parent / "compile_commands.json").read_text())
    }

    def compile_one(name: str) -> str:
        (folder / name).write_text(sources[name])
        words = shlex.split(commands[name]["command"])
        include = f"-I{Path(commands[name]['file']).parent}"
        command = [*words[: words.index("-o")], include, "-w", *flags, "-c", name, "-o", f"{name}.o"]
        subprocess.run(command, cwd=folder, check=True)
        return str(folder / f"{name}.o")

    with ThreadPoolExecutor() as pool:
        objects = list(pool.map(compile_one, sources))
    listed = subprocess.run(
        ["ninja", "-t", "commands", "-s", f"bin/{LIBRARY}"],
        cwd=binaries.parent,
        check=True,
        capture_output=True,
        text=True,
    )
    link = shlex.split(listed.stdout.split("&&")[1])
    # Objects that come before the archive keep the linker from taking its own copies.
    at = link.index("-o")
    subprocess.run(
        [*link[:at], "-o", str(folder / LIBRARY), *flags, *objects, *link[at + 2 :]], cwd=binaries.parent, check=True
    )
    server = folder / "llama-server"
    run = shlex.quote(str(binaries / "llama-server"))
    server.write_text(f'#!/bin/sh\n{limits}\nLD_LIBRARY_PATH={shlex.quote(str(folder))} exec {run} "$@"\n')
    server.chmod(0o755)
    return server
