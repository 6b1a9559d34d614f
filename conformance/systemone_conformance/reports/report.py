"""The report of one run, as its JSON has it. Every form is drawn from this.

Fields are only ever added, so every release's reports are format 1.
"""

import json
from collections.abc import Iterator
from typing import Annotated, Literal, TypeAlias, get_args

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace
from systemone_fixtures.requirements import REQUIREMENTS
from systemone_reference.values import Json

from ..core.causes import Part, Stage
from ..core.options import LLAMA_CPP
from ..targets.survey import Scope
from ..targets.target import Build

FORMAT = 1
Outcome: TypeAlias = Literal["pass", "fail", "known", "unsupported", "not-judged"]
Verdict: TypeAlias = Literal["pass", "fail", "incomplete"]
OUTCOMES: tuple[Outcome, ...] = get_args(Outcome)
LISTED = "listed: "  # format 1 has one field for the divergences and for the reason in the user's list
Shards = Annotated[str, Meta(pattern=r"^[1-9]\d{0,5}/[1-9]\d{0,5}(, [1-9]\d{0,5}/[1-9]\d{0,5})*$")]


class Invocation(Struct, frozen=True):
    """This is how a server was started."""

    model: str
    mmproj: str
    command: tuple[str, ...]
    variables: tuple[str, ...]  # NAME=VALUE, for those that the suite sets
    settings: str


class Stated(Struct, frozen=True, omit_defaults=True, kw_only=True):
    """This is a finding in words, or one fault of it."""

    outcome: Outcome
    stage: Stage | None = None
    part: Part | None = None
    cause: str = ""
    cause_ids: tuple[str, ...] = ()  # of that cause, and of its own if it is a consequence of that
    reply: str = ""  # the status, count of tokens and gap of a wrong reply that is the same in every run
    blames: str = ""
    follows: bool = False
    flag: str = ""
    detail: str = ""
    expected: str = ""
    got: str = ""
    diff: str = ""
    log: str = ""
    request: str = ""
    tensor: str = ""  # the first that is wrong
    suspects: tuple[str, ...] = ()  # each is an operation of ggml, and after a colon its types and shapes
    switches: tuple[str, ...] = ()  # each makes the server right


class Result(Stated, frozen=True, omit_defaults=True, kw_only=True):
    id: str
    family: str
    requirement: str
    level: Literal["MUST", "ADVISORY"]
    gap: float | None = None
    tolerance: float | None = None
    fatal: bool = False
    optional: bool = False
    unchecked: str = ""
    limit: str = ""
    divergence: str = ""
    shared_from: str = ""
    borrowed: bool = False  # its request and its server are those of a simpler check that fails too
    also: tuple[Stated, ...] = ()  # further faults of the same reply
    model: str = ""
    server: Invocation | int | None = None  # the JSON has its place in a list, since many checks share one
    repeat: str = ""  # the command that runs this check again
    request_file: str = ""

    @property
    def binding(self) -> bool:
        return self.level == "MUST"

    @property
    def started(self) -> Invocation | None:
        return self.server if isinstance(self.server, Invocation) else None

    @property
    def fine(self) -> bool:
        return self.outcome in ("pass", "known")

    @property
    def listed(self) -> str:
        """This is the reason that the user's list of known failures gives."""
        return self.divergence.removeprefix(LISTED) if self.divergence.startswith(LISTED) else ""

    @property
    def divergences(self) -> list[str]:
        return self.divergence.split(", ") if self.divergence and not self.listed else []

    def faults(self) -> Iterator["Result"]:
        """This gives a result for each fault of a failure, whether it is listed or not."""
        if self.outcome == "fail" or self.listed:
            yield from (self, *(replace(self, **msgspec.structs.asdict(each)) for each in self.also))


class Entry(Struct, frozen=True, omit_defaults=True):
    """This is a line of a list of known failures."""

    glob: str
    reason: str
    where: str
    checks: int | None = None  # that it matches, with those that the run left out, if that is known
    causes: tuple[str, ...] = ()
    reply: str = ""


class FamilySummary(Struct, frozen=True):
    name: str
    verdict: Verdict | Literal["unsupported"]
    counts: dict[Outcome, int]  # of the checks that count for the verdict
    signal: float | None
    noise: float | None
    tolerance: float | None
    replicas: float | None = None  # the largest share of its limit that a passing trial used


class Report(Struct, frozen=True, kw_only=True):
    format: Literal[1] = 1
    tool: str
    verdict: Verdict = "incomplete"
    reasons: list[str] = []  # for the verdict, other than the results
    target: str
    scope: Scope
    scope_text: str
    revision: str | None  # its name
    build: Build
    seed: int
    examples: int
    strict: bool
    shard: Shards | None
    seconds: float
    warnings: list[str]
    families: list[FamilySummary] = []
    revision_id: str | None = None
    revision_note: str = ""
    implementation: str = ""
    settings_note: str = ""
    machine_note: str = ""
    changed_settings: str = ""  # where the suite runs the server otherwise than the user does
    model_flags: list[str] = []  # the server's flags that change the model
    limits: list[str] = []  # what the server cannot do with the user's settings
    unchecked: list[str] | None = None  # None where the report does not say
    operations: dict[str, list[str]] = {}  # by the device that was seen to run them
    dialect: str = LLAMA_CPP
    rules: str = LLAMA_CPP
    model_format: str = "gguf"
    parts: dict[Part, Outcome] = {}
    conventions: list[str] = []  # how the server was seen to write its replies
    fitting_flags: list[str] = []  # with these, nothing that failed would have
    date: str = ""  # when the run ended, in UTC
    flags: dict[str, list[str]] | None = None  # of `check`, that chose the target and the checks
    left_out: list[str] = []  # what the user's choice of checks leaves unchecked
    missing_shards: list[str] = []
    known_entries: list[Entry] = []
    changes: dict[str, list[str]] = {}  # from an older report: lines by their heading
    servers: list[Invocation] = []  # only in the JSON
    results: list[Result]


def as_json(report: Report) -> str:
    servers = list(dict.fromkeys(each.started for each in report.results if each.started))
    numbers: dict[object, int] = {server: number for number, server in enumerate(servers)}
    results = [replace(each, server=numbers.get(each.server)) for each in report.results]
    document = msgspec.to_builtins(replace(report, servers=servers, results=results))
    if report.unchecked is None:
        del document["unchecked"]
    return json.dumps(document, indent=1) + "\n"


def from_document(document: Json) -> Report:
    """This raises msgspec's ValidationError, or LookupError for a server or requirement that there is not."""
    report = msgspec.convert(document, Report)
    if unknown := {result.requirement for result in report.results} - REQUIREMENTS.keys():
        raise LookupError(f"the requirement {min(unknown)}")
    results = [
        replace(each, server=report.servers[each.server]) if isinstance(each.server, int) else each
        for each in report.results
    ]
    return replace(report, servers=[], results=results)
