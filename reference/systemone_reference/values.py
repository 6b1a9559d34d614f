"""These frozen values pass from one stage to the next."""

from dataclasses import dataclass
from typing import Any, TypeAlias

Json: TypeAlias = Any  # whatever json.loads returns
Tokens: TypeAlias = tuple[int, ...]
Scores: TypeAlias = tuple[float, ...]

QUESTION_TYPES = ("choice", "score", "noul")
IMAGE, AUDIO = -1, -2  # stand among the tokens for each position that media takes
MEDIA_MARKER = "<__media__>"  # stands in a prompt's text for one file


@dataclass(frozen=True)
class Option:
    key: str
    description: Json


@dataclass(frozen=True)
class Question:
    id: str
    type: str
    instructions: Json
    options: tuple[Option, ...]  # in the order of the model's outputs
    speech: bytes | None = None  # the clip, if the question is spoken


@dataclass(frozen=True)
class Request:
    state: Json  # without its media parts
    questions: tuple[Question, ...]
    media: tuple[bytes, ...]


@dataclass(frozen=True)
class Label:
    """A label stands for an option in the prompt. Its score is the highest logit of its tokens."""

    text: str | None  # None: the template is not told
    tokens: Tokens


# A readout says where the scores are found once the model has read a prompt.


@dataclass(frozen=True)
class Logits:
    """Each label gives one score, read at its own position."""

    labels: tuple[Label, ...]
    positions: tuple[int, ...]
    groups: tuple[int, ...] = ()  # per token, if questions are packed: 0 is the state, k the k-th question


@dataclass(frozen=True)
class Column:
    """The scores are one column of the output embedding, at each marker."""

    markers: tuple[int, ...]
    column: int


@dataclass(frozen=True)
class Pointer:
    """With embeddings split as [q | k], each marker scores q(last token) . k(marker) / sqrt(len(q))."""

    markers: tuple[int, ...]


@dataclass(frozen=True)
class Spans:
    """The model's own head scores the marked spans; row i of its output is option i."""

    kinds: tuple[int, ...]  # per token: 0 unmarked, 1 noul, 2 choice, 3 score, 4 option


@dataclass(frozen=True)
class Pooled:
    """The scores are the pooled output of the whole prompt, one per class."""


Readout: TypeAlias = Logits | Column | Pointer | Spans | Pooled


@dataclass(frozen=True)
class Ask:
    """The next `count` scores of a prompt belong to this question."""

    question_id: str
    count: int
    backwards: bool = False


@dataclass(frozen=True)
class Prompt:
    """A prompt is one pass through the model. `text` is as rendered; `tokens` is what remains after any budget."""

    text: str
    tokens: Tokens
    readout: Readout
    asks: tuple[Ask, ...]
    media: tuple[bytes, ...] = ()
    cut: int = 0  # tokens that a budget dropped


@dataclass(frozen=True)
class Reading:
    """A reading records how one question's scores became probabilities."""

    question: Question
    scores: tuple[Scores, ...]  # from each prompt that asked it
    temperature: float
    probabilities: tuple[float, ...]


@dataclass(frozen=True)
class Decision:
    request: Request
    prompts: tuple[Prompt, ...]
    readings: tuple[Reading, ...]
    response: dict[str, Json]


@dataclass(frozen=True)
class Reply:
    status: int
    body: Json


class Refusal(Exception):
    """The endpoint answers with an error. The message is for people and is not specified."""

    def __init__(self, message: str, status: int = 400, kind: str = "") -> None:
        super().__init__(message)
        self.status = status
        self.kind = kind or {500: "server_error", 501: "not_supported_error"}.get(status, "invalid_request_error")

    @property
    def reply(self) -> Reply:
        return Reply(self.status, {"error": {"code": self.status, "message": str(self), "type": self.kind}})


class TooMany(Refusal):
    """The request is well-formed, but has more options, levels or files than the model takes."""


class BadModel(Exception):
    """The file cannot be served as a decision model."""


def require(condition: object, message: str, refusal: type[Refusal] = Refusal) -> None:
    if not condition:
        raise refusal(message)
