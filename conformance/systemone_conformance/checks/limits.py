"""What a server's own sizes keep it from answering. That is a limit of the deployment, and no fault."""

from collections.abc import Sequence
from dataclasses import dataclass

from systemone_fixtures.models.probes.catalogue import PROBES
from systemone_reference import Reply

from ..core.findings import Unsupported
from ..core.setups import USUAL, Settings, Setup
from ..targets.llama.output import Said, error_in

BATCH = "answers at most {:,} tokens; raise -ub, and -b with it"
CONTEXT = "answers at most {:,} tokens; raise -c, which the slots of -np share"
OPTIONS = "takes at most {:,} tokens for a question's options; raise -ub, and -b with it"
SHARED = "holds at most {:,} tokens for all the questions that it answers at once; raise -c"
IMAGES = "scales an image down to {:,} tokens; raise -ub, and -b with it"
UNSAID = "refuses a prompt of {:,} tokens"
BY_ERROR = {Said.OVER_THE_BATCH: BATCH, Said.OVER_THE_CONTEXT: CONTEXT, Said.OPTIONS_OVER_THE_BATCH: OPTIONS}


@dataclass(frozen=True)
class Limit:
    words: str  # one of those above
    tokens: int

    def __str__(self) -> str:
        return self.words.format(self.tokens)

    @property
    def finding(self) -> Unsupported:
        why = f"not applicable: the server {self}"
        return Unsupported(why, optional=True, unchecked="prompts past its limits", limit=str(self))


def longest_prompt(family: str, said: Settings) -> Limit | None:
    """Some families need the whole prompt in one micro-batch. For the others, the cache keeps one position free."""
    is_whole = family in PROBES and PROBES[family].one_batch
    limits = [Limit(BATCH, said.batch)] if is_whole and said.batch else []
    limits += [Limit(CONTEXT, said.context - (not is_whole))] if said.context else []
    return min(limits, key=lambda limit: limit.tokens, default=None)


def limit_met(got: Reply, setup: Setup, said: Settings, lengths: Sequence[int] = ()) -> Limit | None:
    """This is the limit for which the server rightly refuses a request. `lengths` are its prompts', if known.

    `said` has the sizes in force. A refusal that names a smaller one is a fault.
    """
    error = error_in(got)
    if error.said is Said.CONTEXT_IS_FULL and said.context:
        is_full = sum(lengths) >= said.context if lengths else said.context < (USUAL.context or 0)
        return Limit(SHARED, said.context) if is_full else None
    if error.said not in BY_ERROR or (lengths and max(lengths) <= error.most):
        return None
    in_force = (said.context or 0) - 1 if error.said is Said.OVER_THE_CONTEXT else said.batch or 0
    can_split = error.said is Said.OVER_THE_BATCH and not (setup.is_own or PROBES[setup.family].one_batch)
    return None if can_split or error.most < in_force else Limit(BY_ERROR[error.said], error.most)


def crowded(replies: Sequence[Reply], setup: Setup, said: Settings) -> Limit | None:
    """Requests that are sent together can fill a small context between them, and then even a short one is refused."""
    refused = (got for got in replies if len(replies) > 1 and error_in(got).said is Said.CONTEXT_IS_FULL)
    return next((limit_met(got, setup, said) for got in refused), None)
