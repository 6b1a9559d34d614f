"""The pipeline is given a Model: an engine, a family, and the settings read from the file."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol, Self, TypeAlias

from .values import Json, Label, Option, Prompt, Question, Request, Scores, Tokens


class Engine(Protocol):
    """An engine holds the tokenizer and the weights. Nothing else in the pipeline does I/O."""

    metadata: Mapping[str, str]  # the GGUF's single values, as text
    label_texts: Sequence[str]  # <arch>.decision.labels
    control_texts: Sequence[str]
    user_defined_texts: Sequence[str]
    mask: int | None
    separator: int | None
    classes: int  # of a classifier; 0 if the model is none
    sees: bool
    hears: bool

    def tokenize(self, text: str, special: bool = True) -> Tokens:
        """No start token is added. With `special`, the text of a control token becomes that token."""

    def tokenize_media(self, text: str, media: Sequence[bytes]) -> Tokens:
        """Each MEDIA_MARKER becomes its file's positions. A start token is added if the vocabulary asks."""

    def spell(self, tokens: Sequence[int]) -> bytes: ...

    def score(self, prompts: Sequence[Prompt]) -> list[Scores]: ...

    def close(self) -> None: ...


Inputs: TypeAlias = dict[str, Json]
Formula: TypeAlias = Callable[[Sequence[float]], float]


@dataclass(frozen=True)
class Family:
    """A family is one row of families.py, which has the usual value of each field."""

    name: str
    requires: tuple[Callable[[Engine], object], ...]  # each raises BadModel

    # parsing
    body_rules: tuple[Callable[[Json], None], ...]  # each raises Refusal
    question_rules: tuple[Callable[[Json], Json], ...]  # each refuses a question, or fills it in
    max_options: int | None  # an alphabet, if the family has one, sets the limit instead
    max_levels: int | None
    min_levels: int
    order: Callable[[str, Json, list[Option]], list[Option]]
    takes_media: bool
    takes_video: bool
    takes_speech: bool

    # prompts
    state: Callable[[Engine, Json], Json]
    inputs: Callable[["Model", Request, Question], Inputs]
    alphabet: Callable[[Engine], tuple[Label, ...]] | None  # labels that are fixed when the model loads
    labels: Callable[["Model", Question], tuple[Label, ...]] | None
    layout: Callable[["Model", Request], list[Prompt]]
    both_orders: bool  # a choice is asked a second time, with its options reversed
    noul_ratings: int | None  # a noul is read from a scale of this many labels

    # answers
    bucket: Callable[[int], str]
    temperature: Callable[[float], float]  # from the one that the file stores to the one that is used
    calibrates_media: bool
    choice_confidence: Formula
    score_confidence: Formula
    score: Formula
    legend: Callable[[Json], Json]


@dataclass(frozen=True)
class Revision:
    """A revision is one state of the endpoint's rules, written as what the next revision changed."""

    id: str  # permanent
    alias: str = ""  # a second permanent name
    had: Mapping[str, Mapping[str, Json]] = field(default_factory=dict)  # by family, the fields as they were
    lacked: tuple[str, ...] = ()  # the families that the next revision added

    @property
    def name(self) -> str:
        return self.alias or self.id


@dataclass(frozen=True)
class Model:
    """This is a loaded decision model. Close it, or use it in a `with` block. Threads that share it take turns."""

    name: str
    family: Family
    engine: Engine
    template: Callable[[Inputs], str]
    alphabet: tuple[Label, ...]
    temperatures: Mapping[str, float]  # keyed as in the file: "choice.3_5", "noul", "image"
    score_bias: Mapping[tuple[int, int], float]  # by (number of levels, level)

    def close(self) -> None:
        self.engine.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
