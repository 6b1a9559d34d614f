"""The one parser of what llama-server prints: its log at verbosity 4, and the messages of its errors.

Messages are free, so nothing else in the suite reads one.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import Enum

from systemone_reference import Reply

from ...comparison.replies import error_message
from ...comparison.tolerance import FINE_CACHES, for_cache
from ...core.findings import Operations
from ...core.setups import Settings
from ...core.terminal import head, shorten
from ..target import Build, NotStarted

SOFTWARE = re.compile("llvmpipe|lavapipe|swiftshader|softpipe|basic render|software", re.I)
# These back ends also drive processors, and then a device has a processor's name. Elsewhere a built-in GPU can.
ALSO_FOR_PROCESSORS = ("sycl", "opencl", "openvino")
PROCESSOR = re.compile(r"\bcpu\b|processor|core\(tm\)|xeon|pentium|celeron|atom|epyc|ryzen|pthread|emulation", re.I)
SPECTRUM = "CPU (preparing audio)"
FLASH_ATTENTION = "FLASH_ATTN_EXT"
# These only move numbers. Every build looks up its embeddings on the CPU.
MOVES = ("GET_ROWS", "SET_ROWS", "CPY", "DUP", "CONT", "CONCAT", "PAD", "ROLL", "REPEAT", "FILL")
WHOLE_NAMES = {name[:10]: name for name in (FLASH_ATTENTION, "GATED_DELTA_NET")}  # the log has ten letters of a name


class Said(Enum):
    """These are the errors that the suite tells apart, by the pattern of their messages."""

    OVER_THE_BATCH = r"^input \((\d{1,9}) tokens\) is too large to process\. increase the physical batch size \("
    OVER_THE_CONTEXT = (
        r"^(?:input|request) \((\d{1,9}) tokens\) (?:is larger than the max|exceeds the available) context"
    )
    OPTIONS_OVER_THE_BATCH = r"^the question and its options \((\d{1,9}) tokens\) are too large to process\."
    OVER_THE_REFERENCE = r"^the prompt \((\d{1,9}) tokens\) does not fit the model's context$"  # as ports copy it
    CONTEXT_IS_FULL = "Context size has been exceeded"
    UNREADABLE_MEDIA = "Failed to load image or audio file"
    NOT_TOKENIZED = "^Failed to tokenize prompt$"
    UNEXPECTED_LAYOUT = "^unexpected layout of the decision prompt$"


@dataclass(frozen=True)
class Error:
    said: Said | None = None
    length: int | None = None  # of what did not fit
    most: int = 0  # tokens that would, if it says

    @property
    def is_over_a_size(self) -> bool:
        """The user chooses these sizes."""
        return self.said in (Said.OVER_THE_BATCH, Said.OVER_THE_CONTEXT, Said.OPTIONS_OVER_THE_BATCH)

    @property
    def prompt_length(self) -> int | None:
        return None if self.said is Said.OPTIONS_OVER_THE_BATCH else self.length


def error_in(reply: Reply) -> Error:
    """A size that is stated and yet not exceeded is no reason, so such a message counts as any other."""
    message = error_message(reply)
    for said in Said:
        if found := re.search(said.value, message):
            numbers = [int(number) for number in re.findall(r"\d{1,9}", message)] if found.groups() else []
            length, size, *_ = [*numbers, 0, 0]
            most = size - ("exceeds the available" in message)  # a cache keeps one position free
            return Error(said, length or None, most) if length > most or not length else Error()
    return Error()


def gist_of(reply: Reply, numbers: bool = False) -> str:
    """This is an error's message without what varies from one request to the next."""
    words = re.sub(
        r"^question(s\.| ').*?: | \(\d+( tokens)?\)|: line \d+ column \d+ \(char \d+\)", "", error_message(reply)
    )
    words = shorten(re.sub(r"\S+ is not a finite number", "a number is not finite", words), 200)
    return words if numbers else re.sub(r"\b\d+\b", "N", words)


def aborts_on_a_short_clip(log: str) -> bool:
    return "GGML_ASSERT(buf.size() > sizeof(float))" in log


def refuses_metaspace(log: str) -> bool:
    return "metaspace prepend_scheme 'always' is not supported for BPE vocab" in log


def build_in(log: str, version: str | None) -> Build:
    """Devices count only if weights were put on one: a build can list them and still run on the CPU."""
    buffers = [before.rpartition(" ")[2] for before in log.split(" model buffer size")[:-1]]
    holding = {backend_of(buffer) for buffer in buffers if "Host" not in buffer}
    listed = dict(re.findall(r"  - (\S+) *: (.*) \(\d+ MiB", log))
    in_use = dict(re.findall(r"using device (\S+) \((.*)\) \([^()]*\) - ", log))
    if members := re.findall(r": - device \d+: (\S+)", log):  # under -sm tensor they are one device, "Meta"
        in_use, holding = {name: listed.get(name, name) for name in members}, set(map(backend_of, members))
    in_use |= {
        name: listed[name] for name in re.findall(r"using (\S+) backend", log) if name in listed.keys() - {"CPU"}
    }
    if not holding & set(map(backend_of, in_use)):
        return Build(version, "cpu", listed.get("CPU")) if buffers else Build(version)
    first, *others = sorted((_device(*each) for each in in_use.items()), key=lambda each: each.backend not in holding)
    layers = re.findall(r"offloaded (\d+/\d+) layers", log)
    return replace(first, version=version, offloaded_layers=layers[-1] if layers else None, others=tuple(others))


def _device(name: str, description: str) -> Build:
    backend = backend_of(name)
    is_software = SOFTWARE.search(description) or (backend in ALSO_FOR_PROCESSORS and PROCESSOR.search(description))
    return Build(None, backend, description, bool(is_software), device_id=name)


def backend_of(name: str) -> str:
    """It follows from the name of a device or of its buffer.

    >>> [backend_of(name) for name in ("MTL0_Mapped", "CUDA0", "GPUOpenCL", "RPC0[far:50052]")]
    ['metal', 'cuda', 'opencl', 'rpc']
    """
    word = re.split("[^a-z]", name.lower().removeprefix("gpu"))[0]
    return "metal" if word == "mtl" else word


def is_verbose(log: str) -> bool:
    return "llama_context: n_ubatch" in log


def settings_in(log: str) -> Settings:
    batch = re.search(r"llama_context: n_ubatch += (\d+)", log)
    threads = re.search(r"system_info: n_threads = (\d+)", log)
    cache = re.search(r"prompt cache is (enabled|disabled)", log)
    flash = re.findall(r"(?:flash_attn += |Flash Attention (?:not supported, set to )?)(enabled|disabled)", log)
    types = _cache_types_in(log)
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
    """GGML_SCHED_DEBUG=2 prints the graphs. Those of the loading are tries, and do not count."""
    found = set()
    for split in log.rpartition("model loaded")[2].split("## SPLIT #")[1:]:
        names = set(re.findall(r"node # *\d+ \( *(\w+)\):.* use=\d+,c=1:", split))
        device = split.split(maxsplit=2)[1]
        # A clip's spectrum has a graph without weights, so every build leaves it to the CPU. A network has norms.
        is_spectrum = device == "CPU" and "LOG" in names and not names & {"NORM", "RMS_NORM"}
        found |= {(SPECTRUM if is_spectrum else device, name) for name in names}
    return tuple(sorted((device, WHOLE_NAMES.get(name, name)) for device, name in found))


def fallen_back(operations: Iterable[tuple[str, str]]) -> list[str]:
    """This is the arithmetic that the CPU did. BLAS and AMX are on the CPU too.

    >>> fallen_back([("CPU", "GET_ROWS"), ("CUDA0", "MUL_MAT"), ("CPU", "RMS_NORM")])
    ['RMS_NORM']
    """
    return sorted(
        {name for device, name in operations if device in ("CPU", "BLAS", "AMX", "ZenDNN") and name not in MOVES}
    )


def _cache_types_in(log: str) -> list[str]:
    return re.findall(r"\b[KV] \((\w+)\): +[\d.]+ MiB", log)


def coarsest_cache(log: str, given: Iterable[str]) -> str | None:
    """The log of a model without a KV cache names none, and then the types that the user has given tell."""
    types = _cache_types_in(log) or given
    return max(types, key=lambda name: (0 if name in FINE_CACHES else for_cache(name), name != "f32"), default=None)


def image_cap_in(log: str) -> int | None:
    """The server scales an image down to so many tokens, if it must fit a micro-batch."""
    found = re.search(r"cap image_max_tokens \(original=\d+\) to (\d+)", log)
    return int(found[1]) if found else None


def last_words(log: str) -> str:
    """This is the line of any server's log that most likely says why it did not start."""
    errors = re.findall(r"^[\d.]+ E (.*)", log, re.M) or re.findall(r"^.*(?:\berror\b|failed to).*", log, re.M | re.I)
    return head((errors or log.splitlines()[-1:] or ["it printed nothing"])[0].strip(), 200)


def with_its_reason(failure: NotStarted) -> NotStarted:
    if failure.outage.is_fatal:
        return failure
    if re.search("unsupported decision model type|unknown model architecture", failure.log):
        return replace(failure, reason="unknown-model")
    if re.search(r"cache type \w+ with block size \d+ does not divide|requires flash.att", failure.log, re.I):
        return replace(failure, reason="cache-type")
    if image_cap_in(failure.log) and "is less than image_min_pixels" in failure.log:
        return replace(failure, reason="image-cap")
    if rejected := re.search(r"failed to init decision model: (.*)", failure.log):
        return replace(failure, reason="rejected", last_words=head(rejected[1], 200))
    return failure
