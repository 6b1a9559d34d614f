"""Which CUDA kernels a life-size model launches that its family's replicas never do. Run by `tox -e kernels`.

    cuda_kernels.py SERVER [GPU...]      SERVER is a CUDA build. No GPU is needed: idle_gpu.cpp stands in for each.

Each instance of a template counts as a kernel. It exits 1 if the replicas leave out a template altogether.
"""

import os
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path

from systemone_conformance.checks.trials.catalogue import trials_of
from systemone_conformance.checks.trials.trial import MEDIA
from systemone_conformance.core.options import Options
from systemone_conformance.core.processes import USER_ENVIRONMENT, cores
from systemone_conformance.core.setups import SERVED, Setup
from systemone_conformance.targets.choosing import choose_target
from systemone_conformance.targets.probe_formats import OURS
from systemone_conformance.targets.servers import launch_for
from systemone_fixtures.models.replicas import trunks
from systemone_fixtures.models.replicas.replica import Replica
from systemone_fixtures.models.replicas.requests import Writer
from systemone_fixtures.models.replicas.weight_types import BLOCKS, COMMON

# The compute capability and the multiprocessors. A build runs only on those from its own architecture on.
GPUS = {"H100": "9.0 132", "RTX-5090": "12.0 170", "RTX-5060": "12.0 30"}

# The widths and heads of public base models, with two or three blocks. lfm3 has no public one.
LIFE_SIZE = {
    "Qwen3.5-0.8B": ("openjev", (1024, 3584), trunks.QWEN35, (2, 8, 2, 16, 16)),
    "Qwen3.5-2B": ("openjev", (2048, 6144), trunks.QWEN35, (2, 8, 2, 16, 16)),
    "Qwen3.5-4B": ("kev", (2560, 9216), trunks.QWEN35, (2, 16, 4, 16, 32)),
    "Qwen3.5-4B, both ways": ("vllm-d3", (2560, 9216), trunks.QWEN35, (2, 16, 4, 16, 32)),
    "Qwen3.5-9B": ("clef", (4096, 12288), trunks.QWEN35, (2, 16, 4, 16, 32)),
    "Qwen3.5-27B": ("openjev", (5120, 17408), trunks.QWEN35, (2, 24, 4, 16, 48)),
    "Qwen3-0.6B": ("vllm-decision2", (1024, 3072), trunks.QWEN3, (2, 16, 8)),
    "Qwen3-4B": ("vllm-decision2", (2560, 9728), trunks.QWEN3, (2, 32, 8)),
    "ModernBERT-large": ("laya", (1024, 2624), {}, None),
    "LFM2-350M": ("lfm2-d1-omni", (1024, 4608), trunks.LFM2, [0, 8]),
    "LFM2-2.6B": ("lfm2-d1", (2048, 10752), trunks.LFM2, [0, 8, 0]),
    "lfm3, as large": ("lfm3-d1", (2048, 10752), trunks.LFM3, (["convolution", "full", "window"], 16, 4)),
    "Granite-4.0-micro": ("granite-switch", (2560, 8192), trunks.GRANITE, (2, 40, 8)),
}
LENGTHS = (*range(1, 18), *range(20, 129, 4), *range(150, 2000, 97))
for name, (_, _, table, row) in LIFE_SIZE.items():
    table[name] = row


def life_size_runs(name):
    family, widths = LIFE_SIZE[name][:2]
    for kind in (*COMMON[1:], *(("Q5_0", "Q5_1", "IQ4_NL") if family == "laya" else ())):
        if kind not in BLOCKS or widths[1] % BLOCKS[kind].weights == 0:
            setup = Setup(family, settings=SERVED, replica=Replica(name, kind, stretched=widths))
            yield setup, Writer(family).lengths(*LENGTHS)


def replica_runs(family):
    return [(trial.setup, trial.queries()) for trial in trials_of(family).values() if trial.requirement != MEDIA]


def launched(server, gpus, run):
    """Pairs of a GPU and a kernel."""
    (setup, queries), found, options = run, set(), Options(server=server)
    with tempfile.TemporaryDirectory() as folder:
        launch = launch_for(options, setup, *OURS.write(Path(folder), setup))
        for gpu in gpus:
            USER_ENVIRONMENT.update(GPU_MODEL=GPUS[gpu], GPU_LAUNCHES=f"{folder}/{gpu}")
            started = choose_target(options).start(launch)
            assert hasattr(started, "client"), started
            try:
                assert all(started.client.ask(query.request.encode()).status == 200 for query in queries), setup
            finally:
                started.stop()
            assert Path(folder, gpu).exists(), f"{server} launched no kernel: is it a CUDA build?"
            names = subprocess.check_output(["c++filt", "-p"], input=Path(folder, gpu).read_text(), text=True)
            found |= {(gpu, kernel) for kernel in names.splitlines()}
    return found


def stand_in(folder):
    """Under the driver's name, so that the server loads without one."""
    toolkit = Path(os.environ.get("CUDA_PATH", "/usr/local/cuda"))
    library, source = folder / "libcuda.so.1", Path(__file__).with_name("idle_gpu.cpp")
    compiler = ["c++", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", f"-I{toolkit / 'include'}"]
    subprocess.run([*compiler, source, "-o", library], check=True)
    USER_ENVIRONMENT.update(LD_PRELOAD=str(library), GGML_CUDA_DISABLE_GRAPHS="1")


def template_of(launch):
    gpu, kernel = launch
    return gpu, kernel.split("<")[0]


def main():
    if len(sys.argv) < 2 or not GPUS.keys() >= set(sys.argv[2:]):
        sys.exit(f"{__doc__}GPU is one of {', '.join(GPUS)}.")
    server, gpus = Path(sys.argv[1]), sys.argv[2:] or list(GPUS)
    left_out, is_whole, counts = set(), True, Counter()
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(cores()) as pool:
        stand_in(Path(folder))

        def kernels(runs):
            return set().union(*pool.map(partial(launched, server, gpus), runs))

        of_replicas = cache(lambda family: kernels(replica_runs(family)))
        print(f"{'reached, of all':<24}", *(f"{gpu:>12}" for gpu in gpus))
        for name, (family, *_) in LIFE_SIZE.items():
            wanted, reached = kernels(life_size_runs(name)), of_replicas(family)
            total, met = (Counter(gpu for gpu, _ in some) for some in (wanted, wanted & reached))
            print(f"{name:<24}", *(f"{met[gpu]} of {total[gpu]}".rjust(12) for gpu in gpus), flush=True)
            counts.update(met=met.total(), total=total.total())
            left_out |= {kernel for _, kernel in wanted - reached}
            is_whole &= set(map(template_of, wanted)) <= set(map(template_of, reached))
    print(f"{counts['met']:,} of {counts['total']:,} in all. Left out:", *sorted(left_out), sep="\n")
    return 0 if is_whole else 1


if __name__ == "__main__":
    sys.exit(main())
