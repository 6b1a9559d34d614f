"""The one verdict. The command, the pytest adapter and every report take it from here."""

from collections.abc import Iterable, Sequence
from typing import Final, Literal, TypeAlias

from systemone_fixtures.records import JSON_GROUP

from ..core.findings import FAIL, NOT_JUDGED, PASS, UNSUPPORTED, Result

Verdict: TypeAlias = Literal["pass", "fail", "incomplete"]
INCOMPLETE: Final = "incomplete"
EXIT_STATUS: dict[Verdict, int] = {PASS: 0, FAIL: 1, INCOMPLETE: 3}


def counts(result: Result) -> bool:
    return result.id.binding and not result.finding.optional


def verdict_of(results: Iterable[Result], stale_entries: Sequence[str] = ()) -> Verdict:
    outcomes = {result.finding.outcome for result in results if counts(result)}
    if FAIL in outcomes or stale_entries:
        return FAIL
    return INCOMPLETE if not outcomes or outcomes & {NOT_JUDGED, UNSUPPORTED} else PASS


def unchecked_in(results: Sequence[Result]) -> list[str]:
    """What the results leave unchecked, each with the families that it holds for."""
    families: dict[str, list[str]] = {}
    for result in results:
        finding = result.finding
        unjudged = counts(result) and finding.outcome in (UNSUPPORTED, NOT_JUDGED)
        if result.id.binding and (what := finding.unchecked or ("some checks" if unjudged else "")):
            families.setdefault(what, []).append(result.id.family)

    def where(names: list[str]) -> str:
        if len({result.id.family for result in results}) == 1 or names == [JSON_GROUP]:
            return ""
        return f" ({', '.join(names)})" if len(names) <= 3 else f" ({len(names)} families)"

    return [what + where(list(dict.fromkeys(names))) for what, names in families.items()]
