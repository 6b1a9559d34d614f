"""How a server writes its replies: whether it rounds, and which confidence it gives."""

from collections.abc import Sequence

from systemone_fixtures.cases import case
from systemone_reference import Reply

from ..checks.own_replies import STATES, TEAM, about
from ..comparison.conventions import FLOAT32, Conventions, decimals_in
from ..comparison.derived import CONFIDENCES, confidence_in_use
from ..comparison.replies import shape_difference
from ..core.findings import Finding
from ..core.options import MAKERS, Options

# With fewer levels, several formulas give the same confidence.
TELLING = [about(state, {**TEAM, "level": case.score(list("abcdef"))}) for state in STATES[:2]]


def conventions_in(replies: Sequence[Reply | Finding], options: Options) -> Conventions:
    """From replies to plain requests."""
    sound = [got for got in replies if isinstance(got, Reply) and got.status == 200 and not shape_difference(got)]
    decimals = decimals_in(sound)
    answers = [answer for got in sound for answer in got.body["answers"].values()]
    rounding = Conventions(decimals=decimals).rounding + FLOAT32
    choice, score = (
        confidence_in_use([answer for answer in answers if answer["type"] == kind], rounding)
        for kind in ("choice", "score")
    )
    return Conventions(options.dialect, decimals, choice, score, may_choose_confidence=options.rules != MAKERS)


def in_words(seen: Conventions) -> tuple[str, ...]:
    choice, score = (formula and CONFIDENCES[formula] for formula in (seen.choice_confidence, seen.score_confidence))
    formulas = {"confidence": choice} if choice == score else {"a choice's confidence": choice, "a score's": score}
    parts = [f"{what} is {name}" for what, name in formulas.items() if name]
    rounding = f"numbers are rounded to {seen.decimals} decimals" if seen.decimals else ""
    return tuple(filter(None, [rounding, ", and ".join(parts)]))
