"""The three parts of a verdict. Each is judged by itself, so that a fault in one does not hide those in another."""

from collections.abc import Sequence
from typing import Final, Literal, TypeAlias

from .findings import FAIL, NOT_JUDGED, PASS, Finding, Outcome, Result

Part: TypeAlias = Literal["prompt", "numbers", "wire"]
PROMPT: Final = "prompt"
NUMBERS: Final = "numbers"
WIRE: Final = "wire"
PARTS: tuple[Part, ...] = (PROMPT, NUMBERS, WIRE)


def part_of(fault: Finding) -> Part:
    if fault.stage in ("rendering", "tokens", "media"):
        return PROMPT
    if fault.blames in ("answer.noul", "calibration.softmax"):
        return WIRE if "rounded" in fault.cause else NUMBERS
    if fault.stage == "server":
        return NUMBERS if fault.gap is not None else WIRE
    return WIRE if fault.stage in ("parsing", "answer") else NUMBERS


def verdicts_by_part(results: Sequence[Result], has_reference: bool) -> dict[Part, Outcome]:
    """A part passes only if something of it was compared. Listed failures do not count."""
    findings = [result.finding for result in results if result.id.binding]
    failed = {part_of(fault) for finding in findings for fault in finding.faults}
    compared = {part for finding in findings for part in finding.right_parts} if has_reference else set()
    if has_reference and any(each.outcome == PASS and each.gap is not None for each in findings):
        compared = {PROMPT, NUMBERS}
    compared |= {WIRE} if any(each.outcome in (PASS, FAIL) for each in findings) else set()
    return {part: FAIL if part in failed else PASS if part in compared else NOT_JUDGED for part in PARTS}
