"""What llama-server's log says: of its device and settings at verbosity 4, and of why it did not start."""

import re
from dataclasses import replace

from ...comparison.tolerance import FINE_CACHES, for_cache
from ...core.checks import Settings
from ...core.terminal import head
from ..operations import ARITHMETIC, Operations
from ..protocol import Build, NotStarted

SOFTWARE = re.compile("llvmpipe|lavapipe|swiftshader|softpipe|basic render|software", re.I)
SPECTRUM = "CPU (preparing audio)"
STAMP = re.compile(r"^[\d.]+ [A-Z] ")


def build_in(log: str, version: str | None) -> Build:
    """A device counts only if weights were put on it: a build can list one and still run on the CPU."""
    buffers = [before.rpartition(" ")[2] for before in log.split(" model buffer size")[:-1]]
    layers = re.findall(r"offloaded (\d+/\d+) layers", log)
    for name, device in re.findall(r"using device (\S+) \((.*)\) \([^()]*\) - ", log):
        backend = backend_of(name)
        if any(backend_of(buffer) == backend and "Host" not in buffer for buffer in buffers):
            return Build(version, backend, device, bool(SOFTWARE.search(device)), layers[-1] if layers else None, name)
    if not buffers:
        return Build(version)
    cpu = re.search(r"- CPU +: (.*) \(\d+ MiB", log)
    return Build(version, "cpu", cpu[1] if cpu else None)


def backend_of(name: str) -> str:
    """From the name of a device or of its buffer. "Meta" is several devices that share each tensor.

    >>> [backend_of(name) for name in ("MTL0_Mapped", "Meta(CUDA0,CUDA1)", "GPUOpenCL", "RPC0[far:50052]")]
    ['metal', 'cuda', 'opencl', 'rpc']
    """
    word = re.split("[^a-z]", name.lower().removeprefix("meta(").removeprefix("gpu"))[0]
    return "metal" if word == "mtl" else word


def is_verbose(log: str) -> bool:
    return "llama_context: n_ubatch" in log


def settings_in(log: str) -> Settings:
    batch = re.search(r"llama_context: n_ubatch += (\d+)", log)
    threads = re.search(r"system_info: n_threads = (\d+)", log)
    cache = re.search(r"prompt cache is (enabled|disabled)", log)
    flash = re.findall(r"(?:flash_attn += |Flash Attention (?:not supported, set to )?)(enabled|disabled)", log)
    types = cache_types_in(log)
    return Settings(
        batch=int(batch[1]) if batch else None,
        threads=int(threads[1]) if threads else None,
        cache=cache[1] == "enabled" if cache else None,
        flash_attention=flash[-1] == "enabled" if flash else None,
        cache_types=(types[0], types[1]) if types else None,
    )


def without_graphs(log: str) -> str:
    """They are nearly all of a traced log, and slow to search."""
    return "\n".join(line for line in log.splitlines() if "node #" not in line)


def operations_in(log: str) -> Operations:
    """From the graphs that GGML_SCHED_DEBUG=2 prints. Those of the loading are tries, and do not count."""
    found = set()
    for split in log.rpartition("model loaded")[2].split("## SPLIT #")[1:]:
        names = set(re.findall(r"node # *\d+ \( *(\w+)\):.* use=\d+,c=1:", split))
        device = split.split(maxsplit=2)[1]
        # A clip's spectrum has a graph without weights, so every build leaves it to the CPU. A network has norms.
        is_spectrum = device == "CPU" and "LOG" in names and not names & {"NORM", "RMS_NORM"}
        found |= {(SPECTRUM if is_spectrum else device, name) for name in names}
    # The log has ten letters of a name.
    whole = {name[:10]: name for name in ARITHMETIC}
    return tuple(sorted((device, whole.get(name, name)) for device, name in found))


def cache_types_in(log: str) -> list[str]:
    """Nothing for a model that has no KV cache."""
    return re.findall(r"\b[KV] \((\w+)\): +[\d.]+ MiB", log)


def coarsest(cache_types: list[str]) -> str:
    """
    >>> coarsest(["f16", "q8_0"]), coarsest(["q4_0", "q8_0"])
    ('q8_0', 'q4_0')
    """
    return max(cache_types, key=lambda name: (0 if name in FINE_CACHES else for_cache(name), name != "f32"))


def with_its_reason(failure: NotStarted) -> NotStarted:
    errors = [line for line in failure.log.splitlines() if re.match(r"[\d.]+ E ", line)]
    failure = replace(failure, last_words=head(STAMP.sub("", errors[0] if errors else failure.last_words), 200))
    if failure.kind != "exited":
        return failure
    if re.search("unsupported decision model type|unknown model architecture", failure.log):
        return replace(failure, kind="unknown-model")
    if re.search(r"cache type \w+ with block size \d+ does not divide|requires flash.att", failure.log, re.I):
        return replace(failure, kind="cache-type")
    if rejected := re.search(r"failed to init decision model: (.*)", failure.log):
        return replace(failure, kind="rejected", last_words=head(rejected[1], 200))
    return failure
