"""Why a check fails, as data: the stage, what differs, and under which conditions.

Grouping failures, known failures and the verdict all read these fields. reports/wording.py alone makes words of them.
The names here appear in users' lists of known failures, so they are permanent.
"""

import re
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from typing import Literal, TypeAlias

Stage: TypeAlias = Literal[
    "parsing", "rendering", "tokens", "media", "labels", "calibration", "answer", "numerics", "server", "unexplained"
]
Part: TypeAlias = Literal["prompt", "numbers", "wire"]  # of the verdict; a fault in one does not hide the others


@dataclass(frozen=True)
class Conditions:
    """These say what a fault needs in order to show. Whatever is empty was not seen to matter."""

    extent: Literal["", "from", "up to", "at", "most"] = ""  # how `lengths` bound the wrong prompts
    lengths: tuple[int, ...] = ()
    request: str = ""  # the kind of request, as the fixtures describe it
    only_with: str = ""  # what the failing trial adds to the simpler ones
    device: str = ""
    on_cpu_too: bool = False
    seen_as: "Cause | None" = None  # a crash or a refusal, where there were no numbers to be wrong


@dataclass(frozen=True, kw_only=True)
class Cause:
    """A cause is what the failures of one mistake have in common. Its kinds are the classes below."""

    stage: Stage
    blames: str = ""  # the requirement that it breaks, which need not be the check's own
    conditions: Conditions = Conditions()
    on_wire: bool = False  # it is a fault of the wire format, though its stage is not
    in_no_part: bool = False  # it is a limit of the deployment, and the server is right
    vague: bool = field(default=False, compare=False)  # it says little, and gives way to one that accounts for it

    @property
    def part(self) -> Part | None:
        if self.in_no_part:
            return None
        if self.stage in ("rendering", "tokens", "media"):
            return "prompt"
        is_of_form = self.stage in ("parsing", "answer") and self.blames != "answer.noul"
        return "wire" if is_of_form or self.on_wire else "numbers"

    @property
    def id(self) -> str:
        """This names the cause in a list of known failures.

        >>> PROMPT.id, ROUNDED.of(4).id, WrongStatus(200, 500, stage="server", message="no").id
        ('rendering/prompt', 'calibration/rounded-4', 'server/200-500')
        """
        facts = [getattr(self, each.name) for each in fields(self) if not each.kw_only]
        facts += [self.conditions.extent, self.conditions.lengths]
        return "/".join([self.stage, "-".join(re.findall(r"[\w.]+", str([fact for fact in facts if fact])))])


@dataclass(frozen=True)
class Symptom(Cause):
    """This is one of the plain causes that are listed below."""

    name: str
    which: str = ""  # a further fact that some need, such as the device

    def of(self, which: object) -> "Symptom":
        return replace(self, which=str(which))


@dataclass(frozen=True)
class NamedMistake(Cause):
    """The reference gives the server's very replies if it makes this mistake of diagnosis/mistakes.py."""

    name: str


@dataclass(frozen=True)
class WrongStatus(Cause):
    expected: int
    got: int
    _: KW_ONLY
    message: str = ""  # of the side that refuses, without what varies from one request to the next
    on_wire: bool = True


@dataclass(frozen=True)
class WrongFormula(Cause):
    """A value does not follow from the reply's own probabilities. The formulas go by their functions' names."""

    value: str  # "score" or "confidence"
    used: str  # empty if no known formula fits, or several do
    _: KW_ONLY
    wanted: str
    stage: Stage = "answer"


@dataclass(frozen=True)
class Outage(Cause):
    """The server gives no reply, or does not load a model. No part of the verdict is to blame for that."""

    how: Literal["crash", "exit", "lateness", "endless", "silence", "cut-short"]
    number: float = 0  # the signal, the exit status, or the seconds waited
    loading: bool = False
    _: KW_ONLY
    stage: Stage = "server"

    @property
    def part(self) -> None:
        return None

    @property
    def is_fatal(self) -> bool:
        """To decline a model and exit is orderly. No list of known failures absorbs any other outage."""
        return not (self.loading and self.how == "exit")


@dataclass(frozen=True)
class WrongInTypes(Cause):
    """A replica is wrong in some types of weights."""

    wrong: tuple[str, ...]
    in_lookup: bool = False  # of embeddings, and not in a product
    _: KW_ONLY
    right: tuple[str, ...]
    stage: Stage = "numerics"


@dataclass(frozen=True)
class WrongInAttention(Cause):
    """A replica is right with an f32 cache and no flash attention, and wrong with other settings."""

    flash_attention: Literal["", "with", "without"]
    caches: tuple[str, ...]
    _: KW_ONLY
    stage: Stage = "numerics"


@dataclass(frozen=True)
class WrongInParts(Cause):
    """A replica is right once these parts of it are silenced. With none, it is wrong even when all are."""

    architecture: str
    parts: tuple[str, ...]
    _: KW_ONLY
    rivals: tuple[str, ...] = ()  # the parts that cannot be told from those
    stage: Stage = "numerics"


# The first step that is wrong, where no known mistake fits.
PROMPT = Symptom("prompt", stage="rendering")
TOKENS = Symptom("tokens", stage="tokens")
TEXT_CHANGED = Symptom("text-changed", stage="rendering", blames="render.text")
SOME_TEXT = Symptom("some-text", stage="rendering", blames="render.text")
BUDGET = Symptom("budget", stage="tokens")
OTHER_LENGTH = Symptom("other-length", stage="tokens", vague=True)
CUT = Symptom("cut", stage="parsing", blames="request.context", vague=True)
MEDIA = Symptom("media", stage="media", vague=True)
FORWARD = Symptom("forward-pass", stage="numerics", vague=True)
READOUT = Symptom("readout", stage="labels", vague=True)
SCALED = Symptom("scaled", stage="labels", blames="layout.readout", vague=True)
CALIBRATION = Symptom("calibration", stage="calibration")
TEMPERATURE = Symptom("temperature", stage="calibration", blames="calibration.temperature")
NOUL = Symptom("noul", stage="answer", blames="answer.noul")
COUNT = Symptom("input-tokens", stage="answer", blames="response.usage")
LEAN = Symptom("lean", stage="calibration")  # of many answers on a user's model; `which` is its shape

# Where the experiments are not yet made, cannot be made, or settle nothing.
UNDIAGNOSED = Symptom("undiagnosed", stage="unexplained", vague=True)
AFTER_THE_PROMPT = Symptom("after-the-prompt", stage="unexplained", vague=True)
BESIDE_A_DIVERGENCE = Symptom("beside-a-divergence", stage="unexplained", vague=True)
RIGHT_LENGTH = Symptom("right-length", stage="unexplained", vague=True)

# A request is right in one circumstance, and wrong in another.
FLAKY = Symptom("flaky", stage="server", vague=True)
BY_CHANCE = Symptom("by-chance", stage="numerics")
ONLY_WHEN = Symptom("only-when", stage="server", vague=True)  # `which` is a key of CIRCUMSTANCES in the wording
SEVERAL_QUESTIONS = Symptom("several-questions", stage="server", vague=True)
KEPT_CONNECTION = Symptom("kept-connection", stage="server", blames="state.repeat")
CACHED = Symptom("cached", stage="server", blames="state.repeat")
COPIED_ANSWERS = Symptom("copied-answers", stage="server", blames="request.questions")
ON_DEVICE = Symptom("on-device", stage="numerics", vague=True)
WITH_CACHE = Symptom("with-cache", stage="numerics")

# What a replica shows, beside the classes above.
JINJA = Symptom("jinja", stage="rendering", blames="replica.template")
TOKENIZER = Symptom("tokenizer", stage="tokens", blames="replica.tokenizer")
SERVED_ATTENTION = Symptom("served-attention", stage="numerics")
TOO_LOUD = Symptom("too-loud", stage="numerics")  # `which` is a key of LOUD_PLACES in the wording
PROJECTOR = Symptom("projector", stage="numerics")
READING_MEDIA = Symptom("reading-media", stage="numerics")
PROJECTOR_INPUT = Symptom("projector-input", stage="media")
MEDIA_COUNT = Symptom("media-count", stage="media")
MEDIA_POSITIONS = Symptom("media-positions", stage="media")

# What a reply shows by itself.
NO_JSON = Symptom("no-json", stage="answer", blames="response.shape")  # `which` is a key of BODIES in the wording
SCHEMA = Symptom("schema", stage="answer", blames="response.shape")
ERROR_CODE = Symptom("error-code", stage="answer", blames="response.shape")
OTHER_ANSWERS = Symptom("other-answers", stage="answer", blames="response.shape")
OUTPUT_TOKENS = Symptom("output-tokens", stage="answer", blames="response.usage")
FLOAT_COUNT = Symptom("float-count", stage="answer")
LEGEND = Symptom("legend", stage="answer", blames="answer.legend")
CHOICE = Symptom("choice", stage="answer", blames="answer.choice")
TIE = Symptom("tie", stage="answer", blames="answer.choice", vague=True)
SUM = Symptom("sum", stage="calibration", blames="calibration.softmax")
ROUNDED_SUM = Symptom("rounded-sum", stage="calibration", blames="calibration.softmax", on_wire=True)
ROUNDED = Symptom("rounded", stage="calibration", blames="calibration.softmax", on_wire=True)
NO_LIST_OF_FAULTS = Symptom("no-list-of-faults", stage="parsing")

# What a server's replies show against each other.
NOT_ITS_TEXT = Symptom("not-its-text", stage="rendering", vague=True)
DEPENDENT = Symptom("dependent", stage="unexplained", vague=True)
INCONSISTENT = Symptom("inconsistent", stage="unexplained", vague=True)  # `which` is as for ONLY_WHEN
RANDOM = Symptom("random", stage="numerics")
CONSTANT = Symptom("constant", stage="numerics")
COUNT_NOT_GROWING = Symptom("count-not-growing", stage="answer")

# Loading and settings.
FAULTY_MODEL = Symptom("faulty-model", stage="server", on_wire=True)
TOO_LONG = Symptom("too-long", stage="server", in_no_part=True)
CACHE_COST = Symptom("cache-cost", stage="numerics", blames="model.parity")  # `which` is the type of the KV cache
ONLY_CACHE_COST = Symptom("only-cache-cost", stage="numerics", blames="model.parity")  # and its replicas pass
SETTING_IGNORED = Symptom("setting-ignored", stage="server", on_wire=True)

# Constrained completion.
BAD_TOKENS = Symptom("bad-tokens", stage="tokens")
TOKENS_REFUSED = Symptom("tokens-refused", stage="tokens")
MERGED_REFUSED = Symptom("merged-refused", stage="tokens")
START_REFUSED = Symptom("start-refused", stage="tokens", blames="json.narrowing")
SINGLE_CHARACTERS = Symptom("single-characters", stage="answer")
EMPTY_ARRAY = Symptom("empty-array", stage="answer")
NO_MASK = Symptom("no-mask", stage="server", on_wire=True)

# Advice, and what only --strict fails.
CONTROL_TOKEN = Symptom("control-token", stage="tokens")
SERVER_ERROR = Symptom("server-error", stage="server", on_wire=True)
SDK_LOSES = Symptom("sdk-loses", stage="answer")
SDK_RAISES = Symptom("sdk-raises", stage="answer")
DIVERGENCE = Symptom("divergence", stage="unexplained")
