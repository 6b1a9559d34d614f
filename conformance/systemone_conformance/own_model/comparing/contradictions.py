"""The values in a side's answers that do not follow from its own probabilities."""

from collections.abc import Iterable
from dataclasses import replace

from systemone_reference import Reply
from systemone_reference.families import FAMILIES, USUAL

from ...comparison.conventions import Conventions, decimals_of
from ...comparison.form import wrong_values
from ...comparison.formulas import CONFIDENCES
from ...core.options import TYPESAFE
from ...reports.wording import words_for
from ..sides import Side


def contradictions(side: Side, replies: Iterable[Reply]) -> list[str]:
    """Any known formula will do for the confidence. Without the side's file, so will any family's for the score."""
    answers = [answer for got in replies for answer in got.body.get("answers", {}).values()]
    answers = [answer for answer in answers if "confidence" in answer and answer["type"] != "noul"]
    decimals = decimals_of({share for answer in answers for share in answer["probabilities"].values()})
    seen = Conventions(TYPESAFE, min(decimals or 6, 6))  # a server may compute in float32
    scores = dict.fromkeys(each.score for each in ([side.model.family] if side.model else FAMILIES.values()))
    found = []
    for kind in ("choice", "score"):
        candidates = [
            replace(USUAL, score=score, choice_confidence=confidence, score_confidence=confidence)
            for score in scores
            for confidence in CONFIDENCES
        ]
        for answer in (answer for answer in answers if answer["type"] == kind):
            faults = [list(wrong_values(answer, None, each, seen)) for each in candidates]
            if all(faults):
                cause, detail = min(faults, key=len)[0]
                found.append(f"{words_for(cause)} ({detail})")
                break
            candidates = [each for each, wrong in zip(candidates, faults, strict=True) if not wrong]
    return found
