"""What every form of the report says, in the order that it says it."""

import shlex
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from systemone_fixtures.models.replicas.loud import RESIDUAL_STREAM
from systemone_fixtures.requirements import REQUIREMENTS

from ..checks.trials.trial import HEADROOM
from ..core.terminal import shorten
from ..divergences.catalogue import DIVERGENCES
from ..targets.llama.output import FLASH_ATTENTION
from ..targets.llama.server import IMPLEMENTATION
from .report import OUTCOMES, FamilySummary, Outcome, Report, Result

HEADLINES = {
    "pass": "the server conforms",
    "fail": "the server does not conform",
    "incomplete": "nothing failed, but a MUST went unjudged",
}
FAMILY_COLUMNS = ("family", "verdict", "pass", "fail", "known", "unjudged", "noise", "tolerance", "replicas")
FAILURES = "Failures"
MOST_SUSPECTS = 6  # to show with their shapes
PART_NAMES = {"prompt": "the prompt", "numbers": "the numbers", "wire": "the wire format"}
EXAMPLES = {divergence.example for divergence in DIVERGENCES.values()}


@dataclass(frozen=True)
class Group:
    """These results have one cause, which is shown once through the one with the shortest request."""

    title: str
    results: list[Result]

    @property
    def example(self) -> Result:
        def rank(result: Result) -> tuple[int, ...]:
            uncited = result.outcome == "known" and result.id not in EXAMPLES
            indirect = result.blames not in ("", result.requirement) or bool(result.shared_from)
            shows_little = not result.tensor and result.diff.count("\n") < 2
            return uncited, result.follows, result.borrowed, shows_little, indirect, len(result.request)

        return min(self.results, key=rank)

    @property
    def extent(self) -> str:
        families = list(dict.fromkeys(result.family for result in self.results))
        where = ", ".join(families) if len(families) <= 4 else f"{len(families)} families"
        following = sum(result.follows for result in self.results)
        consequences = f", {following:,} of them as a consequence" if following and self.results[1:] else ""
        return f"{counted(len(self.results), 'check')} in {where}{consequences}"

    def facts(self) -> list[tuple[str, str]]:
        example, server = self.example, self.example.started
        requirement = REQUIREMENTS[example.blames or example.requirement]
        others = sorted({result.requirement for result in self.results} - {requirement.id})
        rest = dict.fromkeys(each.partition(":")[0] for each in example.suspects[MOST_SUSPECTS:])
        more = f"\nand others: {', '.join(rest)}" if rest else ""
        facts = {
            "requirement": f"{requirement.id}: {requirement.text}",
            "seen in": self.extent + (f"; also under {shorten(', '.join(others), 150)}" if others else ""),
            "example": example.id,
            "detail": example.detail,
            "tensor": example.tensor,
            "operation": "\n".join(example.suspects[:MOST_SUSPECTS]) + more,
            "workaround": f"the server is right with {', or with '.join(example.switches)}" if example.switches else "",
            **{name: getattr(example, name) for name in ("diff", "expected", "got", "log", "request")},
            "model": ", with ".join(filter(None, [server.model, server.mmproj])) if server else "",
            "started": shlex.join([*server.variables, *server.command]) if server else "",
            "saved as": example.request_file,
            "repeat": example.repeat,
            "tensors": _for_a_porter(example),
        }
        return [(name, text) for name, text in facts.items() if text]


def _for_a_porter(result: Result) -> str:
    """The suite cannot see inside other servers, so it offers the right tensors to hold theirs against."""
    is_open = result.stage in ("numerics", "labels", "unexplained") and not result.tensor
    started = result.started
    if not (is_open and result.request_file and started and started.model.startswith(("probe-", "replica-"))):
        return ""
    command = ["explain", "--family", result.family, result.request_file, "--tensors", "right.npz"]
    return "" if started.mmproj.startswith("mmproj-replica") else f"systemone-conformance {shlex.join(command)}"


def counted(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def _grouped(results: Iterable[Result], titles: Callable[[Result], list[str]]) -> list[Group]:
    groups: dict[str, list[Result]] = {}
    for result in results:
        for title in titles(result):
            groups.setdefault(title, []).append(result)
    return [Group(*item) for item in sorted(groups.items(), key=lambda item: -len(item[1]))]


def _by_cause(result: Result) -> list[str]:
    has_a_stage = result.outcome == "fail" and result.stage not in (None, "unexplained")
    return [f"{result.stage}: {result.cause}" if has_a_stage else result.cause]


def _by_account(result: Result) -> list[str]:
    """A result that several divergences account for is listed under each."""
    if result.listed:
        return [f"listed: {result.listed}"]
    return [f"{name}: {DIVERGENCES[name].text}" for name in result.divergences] or _by_cause(result)


def sections(report: Report, details: bool = True) -> dict[str, list[Group]]:
    """Without `details`, these are only the sections that keep the run from passing."""

    def having(*outcomes: Outcome, binding: bool = True) -> list[Result]:
        results = (r for r in report.results if r.binding == binding and r.outcome in outcomes)
        return [result for result in results if details or not result.optional]

    found = {}
    if details:
        found["Known divergences"] = _grouped(having("known"), _by_account)
        advisory = having("fail", "known", "unsupported", "not-judged", binding=False)
        found["Advisory, apart from the verdict"] = _grouped(advisory, _by_account)
    found["Unsupported"] = _grouped(having("unsupported"), _by_cause)
    found["Not judged"] = _grouped(having("not-judged"), _by_cause)
    found[FAILURES] = _grouped((each for result in having("fail") for each in result.faults()), _by_cause)
    return {name: groups for name, groups in found.items() if groups}


def opening(report: Report) -> list[tuple[str, str]]:
    named = f"{report.revision_id} ({report.revision})" if report.revision_id not in (None, report.revision) else None
    wire = "; ".join([f"{report.dialect}'s dialect is expected", *report.conventions])
    headroom = "; ".join(sorted({each.limit for each in report.results if each.requirement == HEADROOM} - {""}))
    facts = {
        "target": report.target,
        "date": report.date and f"{report.date}, by {report.tool}",
        "runs on": "; ".join(filter(None, [str(report.build), report.settings_note, report.machine_note])),
        "changed": report.changed_settings,
        "computed": _computed(report.operations) if report.operations else "",
        "headroom": headroom and f"where real models' values reach {RESIDUAL_STREAM:,}, {headroom}",
        "revision": report.revision_note or named or report.revision or "not determined",
        "checked": report.scope_text + (f"; shard {report.shard}" if report.shard else ""),
        "wire": wire if report.conventions else "",
    }
    return [(name, text) for name, text in facts.items() if text]


def closing(report: Report) -> list[tuple[str, str]]:
    """This stands just before the verdict."""
    parts = "; ".join(f"{PART_NAMES[part]}: {outcome}" for part, outcome in report.parts.items())
    flags = " ".join(report.fitting_flags)
    hint = flags and f"every failure is a convention that another server may have: check it with {flags}"
    return [(name, text) for name, text in (("parts", parts), ("hint", hint)) if text]


def _computed(operations: dict[str, list[str]]) -> str:
    """What each device did is counted, and what the CPU did beside them is listed.

    >>> _computed({"CPU": ["GET_ROWS"], "CUDA0": ["FLASH_ATTN_EXT", "MUL_MAT"]})
    '2 operations on CUDA0; GET_ROWS on CPU; flash attention ran on CUDA0'
    """
    devices = [name for name in operations if not name.startswith("CPU")] or list(operations)[:1]
    parts = [f"{counted(len(operations[name]), 'operation')} on {name}" for name in devices]
    parts += [f"{', '.join(operations[name])} on {name}" for name in operations if name not in devices]
    flashed = " and ".join(device for device in operations if FLASH_ATTENTION in operations[device])
    return "; ".join([*parts, f"flash attention ran on {flashed}" if flashed else "flash attention did not run"])


def known_line(report: Report) -> str:
    """This says all that is known and advisory in one line, or is empty."""
    known = [result for result in report.results if result.binding and result.outcome == "known"]
    parts = []
    if names := list(dict.fromkeys(name for result in known for name in result.divergences)):
        some = f"of {IMPLEMENTATION} ({', '.join(names if len(names) <= 3 else [*names[:2], '...'])})"
        if report.implementation == IMPLEMENTATION or report.unchecked is None:
            parts.append(f"{counted(len(names), 'known divergence')} {some}")
        else:
            parts.append(f"this server copies {counted(len(names), 'divergence')} {some}, against the spec")
    if listed := [result for result in known if result.listed]:
        parts.append(counted(len(listed), "listed failure"))
    if advised := [r for r in report.results if not r.binding and r.outcome in ("fail", "known")]:
        parts.append(counted(len(advised), "advisory note"))
    return "; ".join(parts)


def verdict_line(report: Report) -> str:
    total = {outcome: sum(family.counts[outcome] for family in report.families) for outcome in OUTCOMES}
    counts = ", ".join(f"{count:,} {outcome}" for outcome, count in total.items() if count) or "no checks"
    headline = HEADLINES[report.verdict]
    if report.verdict == "fail" and not total["fail"]:
        headline = "the list of known failures is out of date"
    if report.verdict == "incomplete" and report.missing_shards:
        headline = "nothing failed, but a shard is missing"
    if report.verdict == "pass" and report.scope == "model-free":
        headline += ", as far as the model-free checks can see"
    line = f"{report.verdict.upper()}: {headline} ({counts}; {report.seconds:.0f} s)"
    line += "".join(f". Limit: it {limit}" for limit in report.limits)
    if report.model_flags:
        line += f". The server has {' and '.join(report.model_flags)}, which can change a right model's answers"
    unchecked = f"Unchecked: {'; '.join(report.unchecked)}." if report.unchecked else "No check was left out."
    return line if report.unchecked is None else f"{line}. {unchecked}"


def figure(value: float | None) -> str:
    return "-" if value is None else f"{value:.2g}"


def family_row(family: FamilySummary) -> list[str]:
    counts = family.counts
    numbers = [counts["pass"], counts["fail"], counts["known"], counts["unsupported"] + counts["not-judged"]]
    share = "-" if family.replicas is None else f"{family.replicas:.0%}"
    return [family.name, family.verdict, *map(str, numbers), figure(family.noise), figure(family.tolerance), share]
