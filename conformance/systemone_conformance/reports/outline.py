"""What every form of the report says, in the order that it says it."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from systemone_fixtures.requirements import REQUIREMENTS
from systemone_reference.values import Json

from ..core.findings import FAIL, KNOWN, NOT_JUDGED, UNSUPPORTED
from ..core.terminal import shorten
from ..diagnosis.divergences import DIVERGENCES
from ..targets.llama.log import Build

HEADLINES = {
    "pass": "the server conforms",
    "fail": "the server does not conform",
    "incomplete": "nothing failed, but a MUST went unjudged",
}


@dataclass(frozen=True)
class Group:
    """Results with one cause, shown once through the one with the shortest request."""

    title: str
    results: list[Json]

    @property
    def example(self) -> Json:
        cited = {divergence.example for divergence in DIVERGENCES.values()}

        def rank(result: Json) -> tuple[bool, bool, bool, int]:
            own = result.get("blames", result["requirement"]) == result["requirement"]
            return (
                result["outcome"] == KNOWN and result["id"] not in cited,
                not own,
                "diff" not in result,
                len(result.get("request", "")),
            )

        return min(self.results, key=rank)

    @property
    def extent(self) -> str:
        families = list(dict.fromkeys(result["family"] for result in self.results))
        where = ", ".join(families) if len(families) <= 4 else f"{len(families)} families"
        return f"{len(self.results)} check{'s' * (len(self.results) > 1)} in {where}"

    def facts(self) -> list[tuple[str, str]]:
        example = self.example
        requirement = REQUIREMENTS[example.get("blames") or example["requirement"]]
        others = sorted({result["requirement"] for result in self.results} - {requirement.id})
        facts = {
            "requirement": f"{requirement.id}: {requirement.text}",
            "seen in": self.extent + (f"; also under {shorten(', '.join(others), 150)}" if others else ""),
            "example": example["id"],
            "detail": example.get("detail"),
            "expected": example.get("expected"),
            "got": example.get("got"),
            "diff": example.get("diff"),
            "log": example.get("log"),
            "request": example.get("request"),
            "saved as": example.get("request_file"),
            "repeat": example.get("repeat"),
        }
        return [(name, text) for name, text in facts.items() if text]


def _grouped(results: Iterable[Json], title: Callable[[Json], str]) -> list[Group]:
    groups: dict[str, list[Json]] = {}
    for result in results:
        groups.setdefault(title(result), []).append(result)
    return [Group(*item) for item in sorted(groups.items(), key=lambda item: -len(item[1]))]


def _cause(result: Json) -> str:
    stage, cause = result.get("stage", ""), result.get("cause", "")
    return cause if not stage or cause.startswith(stage) or result["outcome"] != FAIL else f"{stage}: {cause}"


def _known(result: Json) -> str:
    name = result.get("divergence", "")
    return f"{name}: {DIVERGENCES[name].text}" if name in DIVERGENCES else name or _cause(result)


def _each_divergence(results: Iterable[Json]) -> Iterator[Json]:
    """A result that several divergences account for is listed under each."""
    for result in results:
        names = result["divergence"].split(", ")
        yield from (
            [{**result, "divergence": name} for name in names] if set(names) <= DIVERGENCES.keys() else [result]
        )


def sections(report: Json) -> dict[str, list[Group]]:
    def having(level: str, *outcomes: str) -> list[Json]:
        return [r for r in report["results"] if r["level"] == level and r["outcome"] in outcomes]

    found = {
        "Known divergences": _grouped(_each_divergence(having("MUST", KNOWN)), _known),
        "Advisory, apart from the verdict": _grouped(having("ADVISORY", FAIL, KNOWN, UNSUPPORTED, NOT_JUDGED), _known),
        "Unsupported": _grouped(having("MUST", UNSUPPORTED), _cause),
        "Not judged": _grouped(having("MUST", NOT_JUDGED), _cause),
        "Failures": _grouped(having("MUST", FAIL), _cause),
    }
    return {name: groups for name, groups in found.items() if groups}


def about(report: Json) -> list[tuple[str, str]]:
    return [
        ("target", report["target"]),
        ("runs on", str(Build(**report["build"]))),
        ("revision", report["revision"] or "not determined, so the checks that depend on it are left out"),
        ("checked", report["scope_text"] + (f"; shard {report['shard']}" if report["shard"] else "")),
    ]


def verdict_line(report: Json) -> str:
    total = {
        outcome: sum(family["counts"][outcome] for family in report["families"])
        for outcome in ("pass", FAIL, KNOWN, UNSUPPORTED, NOT_JUDGED)
    }
    counts = ", ".join(f"{count:,} {outcome}" for outcome, count in total.items() if count) or "no checks"
    headline = (
        "the list of known failures is out of date"
        if report["reasons"] and report["verdict"] == FAIL and not total[FAIL]
        else HEADLINES[report["verdict"]]
    )
    partial = (
        ", as far as the model-free checks can see"
        if report["scope"] == "model-free" and report["verdict"] == "pass"
        else ""
    )
    return f"{report['verdict'].upper()}: {headline}{partial} ({counts}; {report['seconds']:.0f} s)"


def figure(value: float | None) -> str:
    return "-" if value is None else f"{value:.2g}"


FAMILY_COLUMNS = ("family", "verdict", "pass", "fail", "known", "unjudged", "noise", "tolerance")


def family_row(family: Json) -> list[str]:
    counts = family["counts"]
    numbers = [counts["pass"], counts[FAIL], counts[KNOWN], counts[UNSUPPORTED] + counts[NOT_JUDGED]]
    return [family["name"], family["verdict"], *map(str, numbers), figure(family["noise"]), figure(family["tolerance"])]
