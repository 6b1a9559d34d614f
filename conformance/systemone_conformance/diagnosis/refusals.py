"""Why a status is wrong. No numbers are there to go by."""

import re

from systemone_fixtures.records import encode
from systemone_reference import Reply
from systemone_reference.request import parse_json

from ..comparison.replies import counted_in, error_message
from ..core.terminal import shorten
from ..oracle.answers import is_too_long, prompts_of
from ..targets.llama.messages import over_any_size
from .diagnosis import Diagnosis
from .failed_request import Patient
from .steps import OTHER_LENGTH


def wrong_status(patient: Patient) -> Diagnosis:
    expected, got = patient.expected, patient.got
    if over_any_size(got) and (expected.status == 200 or is_too_long(expected)):
        return OTHER_LENGTH if got.status == 400 else _refused(expected, got, vague=True)
    if cut := _cut(patient):
        return cut
    if got.status == 200:
        cause = f"answers a request that must get {expected.status}: {_reason(expected)}"
        return Diagnosis("parsing", cause, vague=is_too_long(expected))
    return _refused(expected, got)


def _refused(expected: Reply, got: Reply, vague: bool = False) -> Diagnosis:
    if expected.status == 200:
        cause = f"a valid request gets {got.status}: {_reason(got)}"
        return Diagnosis("parsing" if got.status < 500 else "server", cause, vague=vague)
    if got.status == expected.status:
        return Diagnosis("parsing", f"refuses for another reason: {_reason(got)}", note=_reason(expected), vague=True)
    cause = f"refuses with {got.status} instead of {expected.status}"
    return Diagnosis("parsing", cause, note=_reason(expected), vague=500 in (got.status, expected.status))


def _reason(reply: Reply) -> str:
    """Without what differs from one request to the next."""
    words = re.sub(r"^question(s\.| ').*?: ", "", error_message(reply))
    words = re.sub(r"\S+ is not a finite number", "a number is not finite", words)
    return shorten(re.sub(r" \(\d+( tokens)?\)|: line \d+ column \d+ \(char \d+\)", "", words), 200)


def _cut(patient: Patient) -> Diagnosis | None:
    """A prompt that cannot fit was answered, with far fewer tokens than it has."""
    if not (is_too_long(patient.expected) and patient.got.status == 200):
        return None
    length = sum(len(prompt.tokens) for prompt in prompts_of(patient.model, encode(patient.request)))
    if (counted := counted_in(patient.got)) is None or counted >= length:
        return None
    body = parse_json(encode(patient.request))
    part = "state" if len(str(body["state"])) > len(str(body["questions"])) else "question"
    note = f"a prompt of {length} tokens does not fit, and was answered with {counted}"
    return Diagnosis("parsing", f"the {part} is cut", "request.context", note, vague=True)
