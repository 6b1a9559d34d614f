"""A scratch llama-server that differs from the pinned build in some source files. Linux and ninja only."""

import hashlib
import json
import re
import shlex
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from systemone_conformance.core.processes import cores
from systemone_conformance.targets.llama.build import build
from systemone_conformance.targets.llama.source import pinned_source


@dataclass(frozen=True)
class Unit:
    """One run of the compiler."""

    name: str  # of the file to compile, in the scratch folder
    texts: dict[str, str]  # that file and the changed ones that it includes, by name
    compiler: list[str]  # the command, without its input and output
    replaces: str  # the pinned build's object file


def server_source(name: str) -> str:
    return pinned_path(name).read_text()


def pinned_path(name: str) -> Path:
    """A source is named by its path in llama.cpp. For those of tools/server, the file's name is enough."""
    return pinned_source() / (name if "/" in name else f"tools/server/{name}")


def relink(folder: Path, sources: dict[str, str], flags: tuple[str, ...] = (), limits: str = "") -> Path:
    """Compile `sources`, which are texts by name, in place of the pinned ones. Returns the server.

    A source that is as it was in the last call for this folder is not compiled again. Headers cannot be replaced.
    """
    folder, binaries = folder.absolute(), build()
    changed = units(binaries.parent, folder, sources, flags)
    with ThreadPoolExecutor(cores()) as pool:
        objects = dict(pool.map(lambda unit: (unit.replaces, compiled(folder, unit)), changed))
    for library in binaries.glob("lib*.so*"):
        if not library.is_symlink():
            link(library, folder, objects, flags)
    server = folder / "llama-server"
    run = shlex.quote(str(binaries / "llama-server"))
    server.write_text(f'#!/bin/sh\n{limits}\nLD_LIBRARY_PATH={shlex.quote(str(folder))} exec {run} "$@"\n')
    server.chmod(0o755)
    return server


def units(pinned_build: Path, folder: Path, sources: dict[str, str], flags: tuple[str, ...]) -> list[Unit]:
    """The pinned build's runs of the compiler that read any of `sources`."""
    left = {pinned_path(name): name for name in sources}
    found = []
    for entry in json.loads((pinned_build / "compile_commands.json").read_text()):
        file, words = Path(entry["file"]), shlex.split(entry["command"])
        # CMake compiles the models in batches, each through a file of its own that only includes them.
        is_batch = file.parent.name == "Unity"
        members = [Path(path) for path in re.findall(r'#include "(.*)"', file.read_text())] if is_batch else [file]
        names = {path: left.pop(path) for path in members if path in left}
        if not names:
            continue
        texts = {name: sources[name] for name in names.values()}
        if is_batch:
            name = str(file.relative_to(pinned_build))
            texts[name] = "".join(f'#include "{folder / names[path] if path in names else path}"\n' for path in members)
        else:
            name = names[file]
        at = words.index("-o")
        neighbours = [f"-iquote{path.parent}" for path in names]  # a copy must still find the headers beside it
        found.append(Unit(name, texts, [*words[:at], *neighbours, "-w", *flags], replaces=words[at + 1]))
    if left:
        raise ValueError(f"the pinned build does not compile {', '.join(left.values())}")
    return found


def compiled(folder: Path, unit: Unit) -> str:
    """The path of the unit's object file."""
    output, stamp = folder / f"{unit.name}.o", folder / f"{unit.name}.digest"
    digest = hashlib.sha256(repr(unit).encode()).hexdigest()
    if not (output.exists() and stamp.exists() and stamp.read_text() == digest):
        stamp.unlink(missing_ok=True)
        for name, text in unit.texts.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)
        subprocess.run([*unit.compiler, "-c", unit.name, "-o", f"{unit.name}.o"], cwd=folder, check=True)
        stamp.write_text(digest)
    return str(output)


def link(library: Path, folder: Path, objects: dict[str, str], flags: tuple[str, ...]) -> None:
    """Link a copy of `library` into `folder`, if it holds any of the pinned object files that `objects` replaces."""
    pinned_build = library.parent.parent
    listed = subprocess.check_output(["ninja", "-t", "commands", "-s", f"bin/{library.name}"], cwd=pinned_build)
    words = shlex.split(listed.decode().split("&&")[1])
    words = [word for word in words if "--dependency-file" not in word]  # it would be written into the pinned build
    (soname,) = (word.removeprefix("-Wl,-soname,") for word in words if word.startswith("-Wl,-soname,"))
    output = folder / soname
    output.unlink(missing_ok=True)  # an earlier call's copy would hide the pinned library
    # Objects that come before an archive keep the linker from taking its own copies.
    archived = [ours for pinned, ours in objects.items() if archive_of(pinned) in words]
    if archived or objects.keys() & words:
        at = words.index("-o")
        inputs = [objects.get(word, word) for word in words[at + 2 :]]
        subprocess.run([*words[:at], "-o", str(output), *flags, *archived, *inputs], cwd=pinned_build, check=True)


def archive_of(object_file: str) -> str:
    """Where it goes if its target is a static library: a/CMakeFiles/b.dir/c.o goes into a/libb.a."""
    return re.sub(r"CMakeFiles/([^/]+)\.dir/.*", r"lib\1.a", object_file)
