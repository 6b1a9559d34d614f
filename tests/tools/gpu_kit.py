"""Everything that a check of a GPU build needs, in one folder, for a machine with no network. Run by `tox -e kit`.

    gpu_kit.py FOLDER [PYTHON]      PYTHON is that machine's version, such as 3.12; by default this one's

There, `sh FOLDER/run.sh OUTPUT` builds the pinned server and checks it.
"""

import shutil
import subprocess
import sys
import tarfile
import tomllib
from pathlib import Path

from systemone_conformance.targets.llama.source import pinned_source

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
NOT_FOR_CHECK = ("llama-cpp-python", "matplotlib", "pip", "pytest")
NOT_FOR_THE_BUILD = ("models", "tests", "examples", "pocs", "media", "conversion", "gguf-py")
# pip takes a wheel only if its tag is named exactly.
PLATFORMS = ["manylinux2014_x86_64", *(f"manylinux_2_{glibc}_x86_64" for glibc in (17, 24, 27, 28))]


def write_wheels(folder: Path, python: str) -> None:
    needs = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    command = [sys.executable, "-m", "pip", "download", "--quiet", "--only-binary=:all:", "--dest", folder]
    command += ["--python-version", python, *(f"--platform={name}" for name in PLATFORMS)]
    # `tokenizers` asks for a client of a model hub, which nothing here uses.
    subprocess.run([*command, "--no-deps", *(need for need in needs if need.startswith("tokenizers"))], check=True)
    subprocess.run([*command, *(n for n in needs if not n.startswith((*NOT_FOR_CHECK, "tokenizers")))], check=True)
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder], cwd=ROOT, check=True)


def write_source(path: Path) -> None:
    with tarfile.open(path, "w:xz", preset=3) as archive:
        for entry in sorted(pinned_source().iterdir()):
            if entry.name not in NOT_FOR_THE_BUILD and not entry.name.startswith("."):
                archive.add(entry, f"llama.cpp/{entry.name}")


def main() -> None:
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    folder = Path(sys.argv[1]).absolute()
    if folder.exists() and any(folder.iterdir()):
        sys.exit(f"{folder} has other things in it: give a new or empty folder")
    (folder / "wheels").mkdir(parents=True)
    write_wheels(folder / "wheels", sys.argv[2] if sys.argv[2:] else "{}.{}".format(*sys.version_info))
    write_source(folder / "llama.cpp.tar.xz")
    shutil.copy(HERE / "gpu_run.sh", folder / "run.sh")
    size = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
    print(f"Wrote {size / 2**20:.0f} MiB. On the machine with the GPU, run: sh {folder.name}/run.sh OUTPUT")


if __name__ == "__main__":
    main()
