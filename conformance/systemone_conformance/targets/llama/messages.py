"""What llama-server's error messages say. Messages are free, so only these very words are read."""

import re
from dataclasses import dataclass

from systemone_reference import Reply

from ...comparison.replies import error_message

LENGTH, LIMIT = r"\((?P<length>\d{1,9}) tokens\)", r"(?P<limit>\d{1,9})"
OVER_THE_BATCH = (
    rf"input {LENGTH} is too large to process\. increase the physical batch size \(current batch size: {LIMIT}\)"
)
OVER_THE_CONTEXT = (
    rf"input {LENGTH} is larger than the max context size \({LIMIT} tokens\)\. skipping",
    rf"request {LENGTH} exceeds the available context size \({LIMIT} tokens\), try increasing it",
)
OPTIONS_OVER_THE_BATCH = (
    rf"the question and its options {LENGTH} are too large to process\. "
    rf"increase the batch size \(current batch size: {LIMIT}\)"
)


@dataclass(frozen=True)
class Oversize:
    length: int
    limit: int


def _oversize(reply: Reply, *forms: str) -> Oversize | None:
    for form in forms:
        if (found := re.fullmatch(form, error_message(reply))) and int(found["length"]) >= int(found["limit"]):
            return Oversize(int(found["length"]), int(found["limit"]))
    return None


def over_the_batch(reply: Reply) -> Oversize | None:
    """A prompt that must be computed at once, and is too long for that."""
    return _oversize(reply, OVER_THE_BATCH)


def prompt_too_long(reply: Reply) -> Oversize | None:
    return _oversize(reply, OVER_THE_BATCH, *OVER_THE_CONTEXT)


def over_any_size(reply: Reply) -> bool:
    return bool(_oversize(reply, OVER_THE_BATCH, *OVER_THE_CONTEXT, OPTIONS_OVER_THE_BATCH))
